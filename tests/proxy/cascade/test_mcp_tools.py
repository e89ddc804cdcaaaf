import pytest

from needleroute.cascade import mcp_tools
from needleroute.cascade.report import cascade_report
from needleroute.cascade.request import AgentStepRequest, InvalidRequestError
from needleroute.cascade.scripted.replies import Reply
from needleroute.config import Config
from tests.support.redis_server import free_port

pytestmark = pytest.mark.anyio


@pytest.fixture
def call(build, tiers):
    cascade = build(*tiers, budgets={"tenant_usd": 20})
    return lambda name, tenant=None, **fields: mcp_tools.call(cascade, name, fields, tenant=tenant)


def test_the_step_tool_offers_every_field_of_a_request():
    offered = mcp_tools.DEFINITIONS[0]["inputSchema"]["properties"]
    assert set(offered) == set(AgentStepRequest.model_fields)


async def test_the_four_tools(call, provider):
    provider.queue(Reply(status=429), Reply(text="hi", tokens=(10, 2)))
    step = await call("route_agent_step", prompt="hello", tenant_id="acme", workflow_id="w")
    assert (step["output"], step["tool_calls"], step["cached"]) == ("hi", [], False)
    assert [hop["outcome"] for hop in step["receipt"]["hops"]] == ["rate_limited", "ok"]

    (health,) = (await call("inspect_endpoint_health", endpoint_id="small"))["endpoints"]
    assert (health["state"], health["rate_limits"], health["error_rate"]) == ("OPEN", 1, 1)

    budget = await call("check_budget_status", tenant_id="acme", workflow_id="w")
    assert (budget["tenant"]["limit_usd"], budget["workflow"]["spent_tokens"]) == (20, 12)

    hard = await call("classify_task_complexity", prompt="Prove the theorem.")
    assert (set(hard), hard["tier"]) == ({"score", "tier", "features"}, "frontier_reasoning")


async def test_the_tokens_tenant_beats_the_requests(call):
    step = await call("route_agent_step", "acme", prompt="hello", tenant_id="rival")
    assert step["receipt"]["tenant_id"] == "acme"
    budget = await call("check_budget_status", "nosy", tenant_id="acme")
    assert (budget["tenant"]["name"], budget["tenant"]["spent_usd"]) == ("nosy", 0)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("route_agent_step", {}),
        ("route_agent_step", {"prompt": "hi", "self": 1}),
        ("check_budget_status", {"tenant_id": ["acme"]}),
        ("check_budget_status", {"tenant_id": "\ud800"}),
        ("inspect_endpoint_health", {"endpoint_id": "absent"}),
    ],
)
async def test_bad_arguments(call, name, fields):
    with pytest.raises(InvalidRequestError):
        await call(name, **fields)


async def test_the_report_lists_budgets_and_problems(call, tiers, endpoint):
    await call("route_agent_step", prompt="hello", tenant_id="acme", workflow_id="w")
    sections = {"cascade": {"endpoints": [*tiers, endpoint("keyless", api_key_env="UNSET_KEY")]}}
    report = cascade_report(Config.model_validate(sections))
    assert [(b["scope"], b["name"]) for b in report["budgets"]] == [
        ("tenant", "acme"),
        ("workflow", "w"),
    ]
    assert "UNSET_KEY" in report["endpoints"][-1]["problem"]

    sections["state"] = {"url": f"redis://:hunter2@127.0.0.1:{free_port()}"}
    report = cascade_report(Config.model_validate(sections))
    assert "Redis" in report["problem"]
    assert "hunter2" not in str(report)
