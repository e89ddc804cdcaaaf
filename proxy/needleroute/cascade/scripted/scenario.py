"""Six made-up endpoints on the scripted provider, and the steps that the demo sends them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from needleroute.cascade.engine import Cascade
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.scripted.replies import Reply
from needleroute.cascade.scripted.server import ScriptedProvider
from needleroute.config import Config

LABEL = (
    "Scripted: a loopback HTTP server gives every answer, fault and token count, at made-up "
    "prices. No model is called, so the savings say nothing about real traffic or quality."
)
ENDPOINTS = [
    ("small-a", "openai", "fast_local", 0.1, 0.4),
    ("small-b", "openai", "fast_local", 0.2, 0.8),
    ("medium-a", "openai", "balanced", 0.4, 2),
    ("medium-b", "anthropic", "balanced", 1, 5),
    ("large-a", "anthropic", "frontier_reasoning", 3, 15),
    ("large-b", "openai", "frontier_reasoning", 5, 25),
]
TICKET = {
    "type": "object",
    "properties": {
        "intent": {"enum": ["billing", "outage", "security"]},
        "urgent": {"type": "boolean"},
    },
    "required": ["intent", "urgent"],
}
LOOKUP = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
TOOLS = [{"name": name, "inputSchema": LOOKUP} for name in ("get_order", "get_customer")]
BROKEN_JSON = Reply(text='{"intent": "outage", "urg')


def rate_limit(wait_ms: int) -> Reply:
    return Reply(status=429, headers={"retry-after-ms": str(wait_ms)})


class DemoStep(NamedTuple):
    request: AgentStepRequest
    fault: Reply | None
    """What the first endpoint to be asked replies."""


def demo_steps() -> list[DemoStep]:
    def step(name: str, prompt: str, fault: Reply | None = None, **fields: Any) -> DemoStep:
        return DemoStep(AgentStepRequest(prompt, step_id=name, workflow_id="demo", **fields), fault)

    return [
        step("intent", "Classify the ticket about a double charge.", schema=TICKET),
        step("intent-respaced", "classify the ticket  about a double charge", schema=TICKET),
        step("entities", "Extract the names: Ana and Bo met Chen in Lyon."),
        step("lookup", "Find order 1042.", tools=TOOLS),
        step("broken-json", "Classify the ticket about a blank page.", BROKEN_JSON, schema=TICKET),
        step("rate-limit", "Find customer 77.", rate_limit(30_000), tools=TOOLS),
        step("breaker-open", "Find order 1043.", tools=TOOLS),
        step("architecture", "Design a distributed ledger and explain its trade-offs."),
        step("severity", "Tag the severity of a disk that is 91% full."),
        step("severity-again", "Tag the severity of a disk that is 91% full."),
        step("one-digit-off", "Tag the severity of a disk that is 31% full."),
        step("audit", "Audit this lock for a race or a deadlock: with a: with b: swap()"),
        step("summary", "Summarise: the deploy failed at noon and was rolled back."),
        step("sql", "Write a SQL query for each region's refunds by month."),
        step("unsure", "Label the mood: well, great.", Reply(logprob=-0.9), min_confidence=0.8),
        step("proof", "Prove that the retry loop ends."),
        step("cut-off", "Translate into French: all is well.", Reply(text="Tout", stop="length")),
        step("summary-again", "Summarise: the deploy failed at noon and was rolled back."),
        step("postmortem", "Draft a postmortem with the root cause of the outage."),
        step("final-check", "Is 17:00 later than 16:30?"),
    ]


@contextmanager
def scripted_cascade(provider: ScriptedProvider) -> Iterator[Cascade]:
    """Its state is in a temporary folder, apart from the user's ledger and receipts."""
    endpoints = [
        provider.endpoint(name, dialect, tier=tier, price={"input": read, "output": written})
        for name, dialect, tier, read, written in ENDPOINTS
    ]
    budgets = {"tenant_usd": 1000, "workflow_usd": 100}
    config = Config.model_validate({"cascade": {"endpoints": endpoints, "budgets": budgets}})
    with provider, TemporaryDirectory() as folder, Cascade(config, folder=Path(folder)) as cascade:
        yield cascade
