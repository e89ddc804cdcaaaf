"""Needle's golden data: a tiny model with random weights, and the reference code's outputs."""

import json
from pathlib import Path

from needleroute_runtime.needle.tokenizer import NeedleTokenizer
from needleroute_runtime.tools import ToolSpec

GOLDEN = Path(__file__).parents[1] / "data" / "needle"
EVERYDAY = Path(__file__).parents[2] / "training_data" / "everyday"
CASES = json.loads((GOLDEN / "text_cases.json").read_bytes())
TOKENIZER = NeedleTokenizer((GOLDEN / "tokenizer.model").read_bytes())


def tool(name, description="", /, required=(), **properties):
    """Build a tool whose parameters are schemas, or just the names of types."""
    schemas = {key: {"type": p} if isinstance(p, str) else p for key, p in properties.items()}
    schema = {"type": "object", "properties": schemas, "required": list(required)}
    return ToolSpec(
        id=f"s__{name}", server="s", name=name, description=description, input_schema=schema
    )


def _golden_tool(flat):
    required = [name for name, each in flat["parameters"].items() if each["required"]]
    return tool(flat["name"], flat["description"], required, **flat["parameters"])


TOOLS = [_golden_tool(flat) for flat in CASES["tools"]]


class Steered:
    """Wraps a backend so that it prefers the tokens of `script`, at the cost of the real steps."""

    def __init__(self, backend, script):
        self.backend, self.script = backend, script
        self.cache_shape, self.encode, self.embed = (
            backend.cache_shape,
            backend.encode,
            backend.embed,
        )

    def step(self, tokens, position, cache, source):
        logits, entries = self.backend.step(tokens, position, cache, source)
        logits = logits.copy()
        for row, token in zip(logits, self.script[position[0] :], strict=False):
            row[token] += 100
        return logits, entries
