.PHONY: docs test-install

docs: .venv/ready
	$(BIN)/mkdocs build --strict

# From a wheel and from Git, on each supported Python.
test-install:
	tests/installed/run
