"""What Anthropic's and Bedrock's APIs share: alternating turns of blocks, and stop reasons."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from needleroute.cascade.providers.base import Stop
from needleroute.cascade.request import Message

Block = dict[str, Any]

STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "refusal": "refused",
    "guardrail_intervened": "refused",
    "content_filtered": "refused",
    "malformed_model_output": "malformed",
    "malformed_tool_use": "malformed",
    "schema_enforcement_failed": "malformed",
}


def turns(messages: Sequence[Message], blocks: Callable[[Message], list[Block]]) -> list[Block]:
    """Tool results belong to the user's turn, and neighbours with one role are merged."""
    return [
        {"role": role, "content": [block for message in group for block in blocks(message)]}
        for role, group in groupby(messages, lambda m: "user" if m.role == "tool" else m.role)
    ]
