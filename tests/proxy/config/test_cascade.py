import json

import pytest

from needleroute.config import ConfigError, load_config

LOCAL = {"id": "a", "provider": "openai", "model": "m"}


@pytest.fixture
def load(tmp_path):
    def load(**sections):
        path = tmp_path / "config.yaml"
        path.write_text(json.dumps(sections))
        return load_config(path)

    return load


def test_secrets_stay_out_of_the_configs_text(load):
    endpoint = LOCAL | {"api_key": "hunter2", "tier": "FRONTIER"}
    config = load(cascade={"endpoints": [endpoint]}, state={"url": "redis://:hunter2@127.0.0.1"})
    assert "hunter2" not in repr(config)
    assert config.cascade.endpoints[0].tier == "frontier_reasoning"


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"cascade": {"endpoints": [LOCAL, LOCAL]}}, "two endpoints have the id 'a'"),
        ({"cascade": {"endpoints": [LOCAL], "baseline": "b"}}, "baseline 'b'"),
        ({"cascade": {"endpoints": [LOCAL | {"price": {"input": 1}}]}}, "output"),
        ({"cascade": {"budgets": {"tenant_usd": -1}}}, "tenant_usd"),
        ({"escalation": {"provider": "anthropic"}}, "needs a `model`"),
        ({"escalation": {"base_url": "127.0.0.1:8080"}}, "http://"),
        ({"escalation": {"base_url": "http://me:hunter2@127.0.0.1"}}, "credentials"),
        ({"state": {"url": "postgres://me:hunter2@127.0.0.1"}}, "redis://"),
    ],
)
def test_mistakes_are_named(load, sections, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load(**sections)
    assert "hunter2" not in str(caught.value)
