"""Every configured server with the tools that the policy admits, for commands and the dashboard."""

from dataclasses import dataclass, field
from typing import Literal

from needleroute.config import Config
from needleroute.policy.policy import Change, Policy
from needleroute.policy.tool import Tool
from needleroute.upstreams.survey import stored_reports, survey

Connect = Literal["all", "unknown", "none"]


@dataclass(frozen=True)
class Server:
    name: str
    state: str
    """`ready`, `failed`, `disabled`, or `unknown` if it has never been tried."""
    error: str | None = None
    needs_login: bool = False
    tools: list[Tool] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


def take_inventory(config: Config, connect: Connect = "unknown") -> list[Server]:
    """`connect` says which servers to start and ask; `unknown` includes those that last failed."""
    reports = survey(config) if connect == "all" else stored_reports(config)
    if connect == "unknown":
        unknown = {report.name for report in reports if report.state in ("unknown", "failed")}
        if untried := tuple(s for s in config.upstream_servers if s.name in unknown):
            fresh = {
                r.name: r for r in survey(config.model_copy(update={"upstream_servers": untried}))
            }
            reports = [fresh.get(report.name, report) for report in reports]

    policy, servers = Policy(config), []
    for report in reports:
        admission = policy.admit(report.name, report.definitions)
        is_ready = report.state == "ready"
        if is_ready and (change := policy.instructions_change(report.name, report.instructions)):
            admission.changes.append(change)
            admission.problems.append("has new instructions; review with `needleroute approve`")
        found = admission.tools, admission.problems, admission.changes
        servers.append(Server(report.name, report.state, report.error, report.needs_login, *found))
    unusable = config.unusable_servers.items()
    return servers + [Server(name, "failed", f"in the config: {why}") for name, why in unusable]
