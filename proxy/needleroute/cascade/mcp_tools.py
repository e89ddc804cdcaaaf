"""The cascade's four MCP tools. Importing this module is cheap."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from needleroute.config.cascade import TIERS

if TYPE_CHECKING:
    from needleroute.cascade.engine import Cascade

_TEXT = {"type": "string"}
_OBJECTS = {"type": "array", "items": {"type": "object"}}
_OWNERS = {"tenant_id": _TEXT, "workflow_id": _TEXT}
_TASK = {
    "prompt": _TEXT,
    "system_prompt": _TEXT,
    "messages": {**_OBJECTS, "description": "Earlier turns, each with a role and content."},
    "tools_schema": {**_OBJECTS, "description": "Tools, each with a name and an inputSchema."},
    "require_json_schema": {"type": "object", "description": "The answer must fit this schema."},
    "latency_sla_ms": {"type": "number"},
}
_LIMITS = {
    "require_tool_call": {"type": "boolean"},
    "max_tokens": {"type": "integer"},
    "temperature": {"type": "number"},
    "max_cost_usd": {"type": "number"},
    "min_confidence": {"type": "number"},
    "tier": {"type": "string", "enum": list(TIERS)},
    "use_cache": {"type": "boolean"},
    "step_id": _TEXT,
}


def _definition(
    name: str, description: str, properties: dict[str, Any], *, is_free: bool = True
) -> dict[str, Any]:
    required = {"required": ["prompt"]} if "prompt" in properties else {}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, **required},
        "annotations": {
            "readOnlyHint": is_free,
            "destructiveHint": False,
            "openWorldHint": not is_free,
        },
    }


DEFINITIONS = [
    _definition(
        "route_agent_step",
        "Have the cheapest adequate language model answer a prompt, within a budget. "
        "Returns the validated output or tool calls, and a signed receipt. Runs no tools.",
        _TASK | _LIMITS | _OWNERS,
        is_free=False,
    ),
    _definition(
        "classify_task_complexity",
        "Score how hard a prompt is, from 0 to 1, and name its model tier. Calls no provider.",
        _TASK,
    ),
    _definition(
        "inspect_endpoint_health",
        "Show each model endpoint's circuit breaker, error counts and latency.",
        {"endpoint_id": _TEXT},
    ),
    _definition(
        "check_budget_status",
        "Show what a tenant and a workflow have spent, and their limits.",
        _OWNERS,
    ),
]


async def call(
    cascade: "Cascade", name: str, arguments: Mapping[str, Any], *, tenant: str | None
) -> dict[str, Any]:
    """A `tenant` that the transport vouches for replaces the one in the arguments."""
    from needleroute.cascade.request import AgentStepRequest, InvalidRequestError
    from needleroute.cascade.threads import in_thread

    fields = dict(arguments) if tenant is None else {**arguments, "tenant_id": tenant}
    match name:
        case "route_agent_step":
            return (await cascade.aexecute_cascade(AgentStepRequest(**fields))).to_dict()
        case "classify_task_complexity":
            request = AgentStepRequest(**fields)
            return (await in_thread(lambda: cascade.classify(request))).to_dict()
        case "check_budget_status":
            owner = AgentStepRequest(**{**fields, "prompt": name})  # Checks the two names.
            return await in_thread(
                lambda: cascade.budget_status(owner.tenant_id, owner.workflow_id)
            )
        case "inspect_endpoint_health":
            wanted = fields.get("endpoint_id")
            endpoints = [e for e in await in_thread(cascade.health) if wanted in (None, e["id"])]
            if not endpoints:
                known = ", ".join(endpoint.id for endpoint in cascade.endpoints)
                raise InvalidRequestError(f"no endpoint has that id; the ids are {known}")
            return {"endpoints": endpoints}
    raise InvalidRequestError(f"{name!r} is not one of the cascade's tools")
