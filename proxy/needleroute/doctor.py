"""The state of everything, with what to do about each problem."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from needleroute.config import Config
from needleroute.config.loader import find_config
from needleroute.inventory import Server
from needleroute.metrics.report import summarize
from needleroute.policy.risk import CALL_TOOLS
from needleroute.policy.rules import Globs
from needleroute.stores.sqlite import StoreError

_BACKEND_FIXES = {
    "jax": "Reinstall onnxruntime, or run `needleroute export`, to get the fast path back.",
    "keywords": "Check toolgate.embedding_model, or reinstall NeedleRoute.",
}


def examine(
    config: Config,
    config_path: Path | None,
    servers: Sequence[Server],
    routing: Mapping[str, Any] | None,
    period: str = "24h",
    *,
    timeline: bool = False,
) -> dict[str, Any]:
    """`routing` is `Router.describe()`, or None while the models load."""
    path = find_config(config_path)
    cascade = _cascade(config)
    problems = [
        *_server_problems(servers, path),
        *_routing_problems(routing),
        *_cascade_problems(cascade),
        *_idle_globs(config, servers),
    ]
    try:
        metrics = summarize(config, period, timeline=timeline)
    except StoreError as error:
        metrics = None
        problems.append(_problem("metrics", str(error), "Move that file away to start afresh."))
    return {
        "config": str(path) if path.exists() else None,
        "tools": sum(len(server.tools) for server in servers),
        "servers": [server_row(server) for server in servers],
        **(routing or {"backend": None}),
        "endpoints": cascade["endpoints"],
        "budgets": cascade["budgets"],
        "changed_tools": [
            {"id": change.id, "new": change.approved is None, "blocked": change.blocked}
            for server in servers
            for change in server.changes
        ],
        "metrics": metrics,
        "problems": problems,
    }


def server_row(server: Server) -> dict[str, Any]:
    risks = Counter(tool.risk for tool in server.tools)
    return {
        "name": server.name,
        "state": server.state,
        "tools": len(server.tools),
        "risks": {risk: risks[risk] for risk in CALL_TOOLS},
        "error": server.error,
        "needs_login": server.needs_login,
    }


def login_command(server: str, config_path: Path | str) -> str:
    option = [] if Path(config_path) == find_config() else ["--config", str(config_path)]
    return shlex.join(["needleroute", "login", server, *option])


def _problem(subject: str, problem: str, fix: str = "") -> dict[str, str]:
    return {"subject": subject, "problem": problem, "fix": fix}


def _cascade(config: Config) -> dict[str, Any]:
    if not config.escalation and not config.cascade.endpoints:
        return {"endpoints": [], "budgets": [], "problem": None}
    from needleroute.cascade.report import cascade_report

    return cascade_report(config)


def _server_problems(servers: Sequence[Server], path: Path) -> Iterator[dict[str, str]]:
    if not servers:
        fix = f"Run `needleroute init`, or add upstream_servers to {path}."
        yield _problem("config", "no server is configured", fix)
    for server in servers:
        if server.needs_login:
            yield _problem(
                server.name, "needs a login", f"Run `{login_command(server.name, path)}`."
            )
        elif server.error:
            fix = (
                f"Check its entry in {path}, and that it works when you run or call it by hand."
                " A program gets your environment variables only through `env` and `inherit_env`."
            )
            yield _problem(server.name, server.error, fix)
        elif server.state == "unknown":
            yield _problem(server.name, "has never been started", "Run `needleroute index`.")
        for text in server.problems:
            problem, _, fix = text.partition("; ")
            yield _problem(server.name, problem, fix and f"{fix[0].upper()}{fix[1:]}.")


def _routing_problems(routing: Mapping[str, Any] | None) -> Iterator[dict[str, str]]:
    if routing is None:
        return
    if fix := _BACKEND_FIXES.get(routing["backend"]):
        yield _problem("backend", f"{routing['backend']} is in use: {routing['reason']}", fix)
    elif not routing["calibrated"]:
        problem = "it has no calibrated confidence, so `route` decides nothing locally"
        yield _problem("model", problem, "Use the default model, or run `needleroute finetune`.")
    if reason := routing["models"]["arguments"]["reason"]:
        yield _problem(
            "needle", reason, "Check needle.model_path, or unset it for the shipped model."
        )


def _cascade_problems(cascade: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    if cascade["problem"]:
        yield _problem("state", cascade["problem"], "Check state.url, and that the store is up.")
    for endpoint in cascade["endpoints"]:
        if endpoint["problem"]:
            yield _problem(endpoint["id"], endpoint["problem"])
        elif endpoint["state"] == "OPEN":
            fix = "It is tried again by itself. If this lasts, check its key, model and quota."
            yield _problem(endpoint["id"], "its circuit breaker is open after failures", fix)
    for budget in cascade["budgets"]:
        if budget["state"] == "blocked":
            problem = f"the {budget['scope']} budget is spent, so no provider is called"
            yield _problem(budget["name"], problem, "Raise it under cascade.budgets, or wait.")


def _idle_globs(config: Config, servers: Sequence[Server]) -> Iterator[dict[str, str]]:
    """A typing error in a glob is otherwise silent. Excluded tools are not here to be matched."""
    if not servers or any(server.state != "ready" for server in servers):
        return
    tools = [(tool.id, tool.server, tool.name) for server in servers for tool in server.tools]
    names = {name for id_, server, own in tools for name in (id_, own, f"{server}__{own}")}
    for key, patterns in (
        ("gating.always_include", config.gating.always_include),
        ("examples", config.examples),
    ):
        for pattern in patterns:
            globs = Globs([pattern])
            if pattern not in names and not any(globs.match(*tool) for tool in tools):
                yield _problem(key, f"{pattern} matches no tool", "See `needleroute tools`.")
