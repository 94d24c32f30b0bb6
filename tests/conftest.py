"""Fixtures of the tests that drive the built command, and their report to ctest."""
from collections.abc import Iterator

import pytest

from support.lab import Lab, new_lab

CTEST_SKIPPED = 77


@pytest.fixture
def lab() -> Iterator[Lab]:
    """Four hosts and four spines."""
    with new_lab() as fresh:
        yield fresh


@pytest.fixture(params=[0, 1], ids=["clean", "lossy"])
def fabric(request: pytest.FixtureRequest) -> Iterator[Lab]:
    """Two hosts, once without loss and once with 1%."""
    with new_lab("--hosts", "2") as fresh:
        fresh.do("loss", str(request.param))
        yield fresh


def pytest_sessionfinish(session: pytest.Session) -> None:
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.exitstatus == 0 and reporter and reporter.stats.get("skipped"):
        session.exitstatus = CTEST_SKIPPED
