"""Sums up the recorded events."""

import math
import re
import sqlite3
import time
from typing import Any

from needleroute.config import Config
from needleroute.metrics.store import reading
from needleroute.metrics.tokens import METHOD
from needleroute_runtime.errors import NeedleRouteError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PERIOD = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?"
    r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)"
)
_TOP_TOOLS = 10
_TIMELINE_STEPS = 48
_RECENT = "FROM events WHERE time >= :since"


class PeriodError(NeedleRouteError):
    exit_code = 2


def period_seconds(period: str) -> float:
    match = _PERIOD.fullmatch(period.strip().lower())
    if not match or not float(match[1]):
        raise PeriodError(f"{period!r} is not a period; write one such as 30m, 24h, 7d or 2w")
    return float(match[1]) * _UNIT_SECONDS[match[2][0]]


def summarize(config: Config, period: str = "24h", *, timeline: bool = False) -> dict[str, Any]:
    """A decision is a search or a route. Rates are shares of routes; None where there are none."""
    seconds = period_seconds(period)
    window = {"since": time.time() - seconds, "step": seconds / _TIMELINE_STEPS}
    with reading(config) as database:
        summary = {
            "period": period,
            "enabled": config.metrics.enabled,
            **_totals(database, window, config.metrics.usd_per_million_tokens),
            "latency_ms": _latencies(database, window),
            "top_tools": _top_tools(database, window),
            "escalation_reasons": dict(
                database.execute(
                    f"SELECT cause, count(*) {_RECENT} AND kind = 'route' AND outcome != 'local'"
                    " GROUP BY 1 ORDER BY 2 DESC, 1",
                    window,
                )
            ),
            "method": METHOD,
        }
        if timeline:
            summary["timeline"] = _timeline(database, window)
    return summary


def _totals(database: sqlite3.Connection, window: dict[str, float], price: float) -> dict[str, Any]:
    row = database.execute(
        "SELECT total(kind = 'search'), total(kind = 'route'), total(kind = 'call'),"
        " total(outcome = 'error'), total(outcome = 'local'), total(outcome = 'escalated'),"
        " total(tokens_baseline), total(tokens_used), total(escalation_tokens), total(cost_usd),"
        f" avg(confidence), avg(latency_ms) FILTER (WHERE kind != 'call') {_RECENT}",
        window,
    ).fetchone()
    searches, routes, calls, errors, local, escalated, baseline, used, asked = map(int, row[:9])
    cost_usd, confidence, latency_ms = row[9:]
    return {
        "total_decisions": searches + routes,
        "searches": searches,
        "routes": routes,
        "calls": calls,
        "failed_calls": errors,
        "local": local,
        "escalated": escalated,
        "undecided": routes - local - escalated,
        "local_share": local / routes if routes else None,
        "escalation_rate": escalated / routes if routes else None,
        "average_confidence": confidence,
        "average_latency_ms": latency_ms,
        "tokens_used": used + asked,
        "tokens_saved": baseline - used - asked,
        "escalation_tokens": asked,
        "escalation_cost_usd": cost_usd,
        "usd_saved": (baseline - used) * price / 1e6 - cost_usd,
        "usd_per_million_tokens": price,
    }


def _latencies(
    database: sqlite3.Connection, window: dict[str, float]
) -> dict[str, dict[str, float]]:
    percentiles = {}
    for kind in ("search", "route", "call"):
        rows = database.execute(f"SELECT latency_ms {_RECENT} AND kind = '{kind}'", window)
        if ordered := sorted(latency for (latency,) in rows):
            percentiles[kind] = {
                f"p{rank}": ordered[math.ceil(len(ordered) * rank / 100) - 1]
                for rank in (50, 95, 99)
            }
    return percentiles


def _top_tools(database: sqlite3.Connection, window: dict[str, float]) -> list[dict[str, Any]]:
    rows = database.execute(
        f"SELECT tool, sum(kind != 'call'), sum(kind = 'call') {_RECENT} AND tool IS NOT NULL"
        f" GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {_TOP_TOOLS}",
        window,
    )
    return [{"tool": tool, "picked": picked, "called": called} for tool, picked, called in rows]


def _timeline(database: sqlite3.Connection, window: dict[str, float]) -> list[dict[str, Any]]:
    """For each step: tokens saved, and routes by why they left the machine, or `local`."""
    steps: list[dict[str, Any]] = [
        {"time": window["since"] + index * window["step"], "tokens_saved": 0, "routes": {}}
        for index in range(_TIMELINE_STEPS)
    ]
    rows = database.execute(
        f"SELECT min(CAST((time - :since) / :step AS INTEGER), {_TIMELINE_STEPS - 1}),"
        " CASE outcome WHEN 'local' THEN 'local' ELSE cause END, count(*),"
        f" sum(tokens_baseline - tokens_used - escalation_tokens) {_RECENT} AND kind != 'call'"
        " GROUP BY 1, 2",
        window,
    )
    for index, cause, count, saved in rows:
        steps[index]["tokens_saved"] += saved
        if cause:
            steps[index]["routes"][cause] = count
    return steps
