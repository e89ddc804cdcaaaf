"""Fixtures for tests of the cascade. Import them into a conftest."""

import time
import uuid

import pytest

from needleroute.cascade.engine import Cascade
from needleroute.cascade.scripted.server import ScriptedProvider
from needleroute.config import Config
from tests.support.redis_server import RedisServer

PRICE = {"input": 1, "output": 5}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def provider():
    with ScriptedProvider() as server:
        yield server


@pytest.fixture
def endpoint(provider):
    """Make an endpoint's settings. Its model has the same name."""
    return lambda name, tier="fast_local", **settings: provider.endpoint(
        name, tier=tier, **{"price": PRICE, **settings}
    )


@pytest.fixture
def tiers(endpoint):
    return [
        endpoint("small", price={"input": 0.1, "output": 0.5}),
        endpoint("medium", "balanced"),
        endpoint("large", "frontier_reasoning", price={"input": 10, "output": 50}),
    ]


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def state(request):
    """The `state` section, for each store in turn."""
    if request.param == "sqlite":
        return {}
    return {"url": request.getfixturevalue("shared_redis").url, "prefix": uuid.uuid4().hex}


@pytest.fixture
def build():
    """Make a cascade from its endpoints and the other keys of its section."""
    made = []

    def build(*endpoints, state=None, **section):
        sections = {"cascade": {"endpoints": endpoints, **section}, "state": state or {}}
        made.append(Cascade(Config.model_validate(sections)))
        return made[-1]

    yield build
    for cascade in made:
        cascade.close()


@pytest.fixture
def skip_time(monkeypatch):
    """Move the wall clock forward."""

    def skip(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return skip


def path_of(outcome):
    """The hops of a result or an error."""
    return [(hop.endpoint_id, hop.outcome) for hop in outcome.receipt.hops]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
