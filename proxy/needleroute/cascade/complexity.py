"""How hard a step is, from 0 to 1, and the tier to start in."""

import math
import re
import string
from dataclasses import dataclass
from typing import Any

from needleroute.cascade.request import AgentStepRequest
from needleroute.config.cascade import TIERS, Tier

THRESHOLDS = (0.33, 0.66)
TIGHT_SLA_MS = 280
SAMPLE_CHARS = 1500
"""Only this much of each end of a prompt is read, which bounds the time."""
MAX_SCHEMA_NODES = 150
WEIGHTS = {
    "reasoning_marker_score": 0.9,
    "code_density_score": 0.4,
    "tool_complexity_score": 0.55,
    "token_volume_score": 0.4,
}

_MARKERS = {
    0.8: "prove proof derive disprove formally",
    0.5: "design architect architecture redesign theorem lemma invariant invariants audit "
    "tradeoff tradeoffs postmortem linearizability rigorous rigorously",
    0.42: "explain compare analyze analyse evaluate implement debug refactor optimize optimise "
    "diagnose critique review plan solve investigate assess justify sql",
    0.25: "why write draft fix propose strategy algorithm distributed concurrency concurrent "
    "deadlock race consensus scalable migration vulnerabilities vulnerability threat "
    "correctness induction complexity root failover consistency fault trade",
}
_MARKER_WEIGHTS = {word.encode(): w for w, words in _MARKERS.items() for word in words.split()}
_CLERICAL = re.compile(
    r"\s*(?:please\s+)?(?:classify|extract|label|tag|translate|summari[sz]e|format|convert|"
    r"categori[sz]e|reformat|spell|count|list)\b[^:\n.]*",
    re.IGNORECASE,
)
_TO_SPACES = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_CODE_SIGNS = ("{", ";\n", "=", "()", "->", "::", "):", "\n    ", "\n\t", "_")


@dataclass(frozen=True, slots=True)
class Complexity:
    score: float
    tier: Tier
    features: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        return {"score": self.score, "tier": self.tier, "features": self.features}


def step_text(request: AgentStepRequest) -> str:
    """The prompt, or else the last thing that the user said."""
    asked = (m.content for m in reversed(request.messages) if m.role == "user")
    text = request.prompt.strip() or next(asked, "")
    if len(text) <= 2 * SAMPLE_CHARS:
        return text
    return f"{text[:SAMPLE_CHARS]}\n{text[-SAMPLE_CHARS:]}"


def hand_features(request: AgentStepRequest) -> dict[str, float]:
    text = step_text(request)
    length = len(request.prompt) + len(request.system_prompt or "")
    length += sum(len(message.content) for message in request.messages)
    values = (_reasoning(text), _code_density(text), _tool_complexity(request), _volume(length))
    return {name: round(value, 4) for name, value in zip(WEIGHTS, values, strict=True)}


def hand_score(features: dict[str, float]) -> float:
    """Each feature is a separate chance that the step is hard."""
    return 1 - math.prod(1 - weight * features[name] for name, weight in WEIGHTS.items())


def assess(request: AgentStepRequest, features: dict[str, float]) -> Complexity:
    """The higher of the hand-made score and the learned one, if that is among the features."""
    score = max(hand_score(features), features.get("learned_score", 0))
    level = sum(score >= threshold for threshold in THRESHOLDS)
    if request.latency_sla_ms is not None and request.latency_sla_ms < TIGHT_SLA_MS:
        level = max(level - 1, 0)
    return Complexity(round(score, 4), TIERS[level], features)


def _reasoning(text: str) -> float:
    """In a clerical task, the words of the material to work on say nothing about the task."""
    clerical = _CLERICAL.match(text)
    words = (clerical[0] if clerical else text).lower().encode(errors="replace")
    found = _MARKER_WEIGHTS.keys() & words.translate(_TO_SPACES).split()
    score = 1 - math.prod(1 - _MARKER_WEIGHTS[word] for word in found)
    return score / 2 if clerical else score


def _code_density(text: str) -> float:
    signs = sum(map(text.count, _CODE_SIGNS)) + 3 * text.count("```")
    return min(signs / (12 + len(text) / 50), 1)


def _tool_complexity(request: AgentStepRequest) -> float:
    tools = request.tools_schema
    depth = _depth([request.require_json_schema, *(tool.parameters for tool in tools[:16])])
    nesting = min(max(depth - 3, 0) / 8, 1)
    if not tools:
        return 0.7 * nesting
    return 0.6 + 0.2 * min(len(tools) / 16, 1) + 0.2 * nesting


def _depth(level: list[Any]) -> int:
    depth = 0
    while depth < 12 and (nodes := [n for n in level[:MAX_SCHEMA_NODES] if isinstance(n, dict)]):
        level = [child for node in nodes for child in node.values()]
        depth += 1
    return depth


def _volume(characters: int) -> float:
    """0 for an empty prompt and 1 at about 16,000 tokens."""
    return min(math.log1p(characters / 256) / math.log(257), 1)
