"""How hard a step is, from 0 to 1, and the tier to start in."""

import math
import re
import string
from dataclasses import dataclass
from itertools import pairwise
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

_VERBS = {
    0.8: "prove disprove derive formally",
    0.55: "design redesign architect audit",
    0.42: "explain compare analyze analyse evaluate implement debug refactor optimize optimise "
    "diagnose critique review plan solve investigate assess justify",
    0.2: "why write draft fix propose",
}
_TOPICS = (
    "proof theorem lemma invariant invariants induction correctness rigorous architecture "
    "tradeoff tradeoffs offs distributed concurrency concurrent deadlock consensus scalable "
    "failover consistency fault migration algorithm sql vulnerability vulnerabilities postmortem"
)
_TOPIC_WEIGHT = 0.25
_VERB_WEIGHTS = {word: weight for weight, words in _VERBS.items() for word in words.split()}
_TOPIC_WORDS = frozenset(_TOPICS.split())
_BEFORE_AN_ORDER = frozenset({".", "and", "then", "please", "you", "me", "also", "now", "first"})
_CLERICAL = re.compile(
    r"\s*(?:please\s+)?(?:classify|extract|label|tag|translate|summari[sz]e|format|convert|"
    r"categori[sz]e|reformat|spell)\b[^:\n.]*",
    re.IGNORECASE,
)
_CLAUSE_ENDS = b".,:;!?\n"
_SEPARATORS = _CLAUSE_ENDS + string.punctuation.encode().translate(None, _CLAUSE_ENDS)
_SIMPLIFY = bytes.maketrans(_SEPARATORS, (b"." * len(_CLAUSE_ENDS)).ljust(len(_SEPARATORS)))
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


def is_clerical(text: str) -> bool:
    """Whether the task is to extract, classify or the like, which is easy on any topic."""
    return _CLERICAL.match(text) is not None


def assess(request: AgentStepRequest, learned: float | None = None) -> Complexity:
    """Each feature is a separate chance that the step is hard.

    A `learned` score may raise the result, and replaces it where the features found little.
    """
    features = _hand_features(request)
    score = 1 - math.prod(1 - weight * features[name] for name, weight in WEIGHTS.items())
    if learned is not None:
        features["learned_score"] = round(learned, 4)
        score = learned if score < THRESHOLDS[0] else max(score, learned)
    level = sum(score >= threshold for threshold in THRESHOLDS)
    if request.latency_sla_ms is not None and request.latency_sla_ms < TIGHT_SLA_MS:
        level = max(level - 1, 0)
    return Complexity(round(score, 4), TIERS[level], features)


def _hand_features(request: AgentStepRequest) -> dict[str, float]:
    text = step_text(request)
    length = len(request.prompt) + len(request.system_prompt or "")
    length += sum(len(message.content) for message in request.messages)
    values = (_reasoning(text), _code_density(text), _tool_complexity(request), _volume(length))
    return {name: round(value, 4) for name, value in zip(WEIGHTS, values, strict=True)}


def _reasoning(text: str) -> float:
    """A verb counts where it gives an order. A clerical task's material does not count at all."""
    clerical = _CLERICAL.match(text)
    task = (clerical[0] if clerical else text).lower().encode(errors="replace")
    words = task.translate(_SIMPLIFY).decode().replace(".", " . ").split()
    orders = {word for before, word in pairwise([".", *words]) if before in _BEFORE_AN_ORDER}
    easy = math.prod(1 - _VERB_WEIGHTS[verb] for verb in sorted(_VERB_WEIGHTS.keys() & orders))
    return 1 - easy * (1 - _TOPIC_WEIGHT) ** len(_TOPIC_WORDS.intersection(words))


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
