import pytest

from bench.harness import TABLES
from tests.conftest import anyio_backend, home  # noqa: F401


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(3600))


def pytest_terminal_summary(terminalreporter):
    for title, rows in TABLES:
        terminalreporter.section(title)
        for name, figures in rows.items():
            cells = "  ".join(f"{column} {value:9.3f}" for column, value in figures.items())
            terminalreporter.line(f"{name:34} {cells}")
