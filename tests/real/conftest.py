"""These tests need real schedulers: `make test-real`. A test that is skipped here has failed."""

import pytest
from hosts import Laptop


def refuse_to_skip(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in tests/real: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return refuse_to_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return refuse_to_skip((yield))


@pytest.fixture
def laptop(tmp_path):
    laptop = Laptop(tmp_path)
    yield laptop
    laptop.close()
