"""This process's counters, in Prometheus's text format. Labels never hold users' text."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate

from needleroute.metrics.store import Event

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Counters:
    """Not thread-safe: the recorder holds a lock around it."""

    def __init__(self) -> None:
        self._requests: Counter[tuple[str, str]] = Counter()
        self._causes: Counter[str] = Counter()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(_BUCKETS_S) + 1))
        self._seconds: dict[str, float] = defaultdict(float)
        self._tokens = {"baseline": 0, "used": 0, "escalation": 0}
        self._cost_usd = 0.0

    def add(self, event: Event) -> None:
        seconds = event.latency_ms / 1000
        self._requests[event.kind, event.outcome] += 1
        self._buckets[event.kind][bisect_left(_BUCKETS_S, seconds)] += 1
        self._seconds[event.kind] += seconds
        self._tokens["baseline"] += event.tokens_baseline
        self._tokens["used"] += event.tokens_used
        self._tokens["escalation"] += event.escalation_tokens
        self._cost_usd += event.cost_usd
        if event.cause and event.outcome != "local":
            self._causes[event.cause] += 1

    def text(self, tools: Mapping[str, int], dropped: int) -> str:
        lines: list[str] = []

        def family(name: str, kind: str, meaning: str) -> None:
            lines.extend(
                (f"# HELP needleroute_{name} {meaning}", f"# TYPE needleroute_{name} {kind}")
            )

        def sample(name: str, value: float, **labels: str) -> None:
            pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
            lines.append(f"needleroute_{name}{f'{{{pairs}}}' if pairs else ''} {value}")

        family("requests_total", "counter", "Searches, routes and calls, by outcome.")
        for (kind, outcome), count in self._requests.items():
            sample("requests_total", count, kind=kind, outcome=outcome)
        family("escalations_total", "counter", "Routes not decided locally, by cause.")
        for cause, count in self._causes.items():
            sample("escalations_total", count, cause=cause)
        family("latency_seconds", "histogram", "Time to answer.")
        for kind, buckets in self._buckets.items():
            for bound, count in zip((*_BUCKETS_S, "+Inf"), accumulate(buckets), strict=True):
                sample("latency_seconds_bucket", count, kind=kind, le=str(bound))
            sample("latency_seconds_sum", self._seconds[kind], kind=kind)
            sample("latency_seconds_count", sum(buckets), kind=kind)
        family("tokens_total", "counter", "Tokens saved are baseline less used and escalation.")
        for kind, count in self._tokens.items():
            sample("tokens_total", count, kind=kind)
        family("escalation_cost_usd_total", "counter", "Spent on escalations.")
        sample("escalation_cost_usd_total", self._cost_usd)
        family("tools", "gauge", "Tools that clients can reach, by server.")
        for server, count in tools.items():
            sample("tools", count, server=server)
        family("metrics_dropped_total", "counter", "Records that could not be stored.")
        sample("metrics_dropped_total", dropped)
        return "\n".join(lines) + "\n"
