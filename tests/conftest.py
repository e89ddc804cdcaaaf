import os

import pytest

os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Give every test an empty NEEDLEROUTE_HOME."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("NEEDLEROUTE_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
