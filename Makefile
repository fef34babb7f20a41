PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-real test-install soak bench bench-real docs lint pin

demo: .venv/ready
	$(BIN)/sennit run examples/cross_validation/cross_validation.py --dir build/demo

test: .venv/ready
	$(BIN)/pytest -n 4 -q

# Against real Slurm, Grid Engine, HTCondor and sshd. It installs them, so it needs root on Debian 12.
test-real:
	testbed/run sh -c 'pytest -q tests/real -m whole_cluster && \
		pytest -n 6 -q tests/real -m "not whole_cluster"'

# From a wheel and from Git, on each supported Python.
test-install:
	tests/installed/run

# Over 1,000 faults in real runs, on the test bed. SOAK="--seed 7 --places ssh" passes options.
soak:
	TESTBED_SCHEDULERS="slurm ssh" testbed/run env -C tests python -m soak $(SOAK)

bench: .venv/ready
	$(BIN)/python benchmarks/wide.py

bench-real:
	TESTBED_SCHEDULERS="slurm ssh" testbed/run python benchmarks/wide.py batch-jobs pilots ssh

docs: .venv/ready
	$(BIN)/mkdocs build --strict

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrite the pins after editing the dependencies in pyproject.toml. mpi4py is left out:
# MPI listens on every address, so only the test bed, which has a network of its own, runs it.
pin: .venv/ready
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra examples --extra drmaa --extra galaxy --extra web \
		--universal --python-version 3.15 --upgrade --no-header --no-annotate --quiet -o requirements.txt

.venv/ready: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.txt -e .
	$(BIN)/python -m compileall -q src
	touch $@
