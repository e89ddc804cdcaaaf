import os
import signal

import pytest

os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
)
# A run in the background ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Give every test an empty NEEDLEROUTE_HOME."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("NEEDLEROUTE_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


MAY_SKIP_IN_CI = {
    "needs_released_needle": "needs the released Needle weights from the hub",
    "needs_provider_keys": "needs a real provider's keys",
}


def pytest_configure(config):
    for name, meaning in MAY_SKIP_IN_CI.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    may_skip = any(item.get_closest_marker(name) for name in MAY_SKIP_IN_CI)
    if report.skipped and os.environ.get("CI") and not may_skip:
        report.outcome, report.longrepr = "failed", f"nothing may skip in CI: {report.longrepr}"
    return report
