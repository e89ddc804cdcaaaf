"""Estimates tokens. Agents' tokenizers differ, so we count characters of compact JSON."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

CHARACTERS_PER_TOKEN = 4
METHOD = (
    "Each search or route is set against loading every upstream tool definition once. Used is the"
    " proxy's own tool list, its answer and any escalation. A token is taken as"
    f" {CHARACTERS_PER_TOKEN} characters of compact JSON."
)
_FIELDS_SENT_TO_MODELS = ("name", "description", "inputSchema")
_compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def text_tokens(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def definition_tokens(definitions: Iterable[Mapping[str, Any]]) -> int:
    """Count only the fields that clients pass on to a model."""
    return text_tokens(
        sum(
            len(_compact({key: tool[key] for key in _FIELDS_SENT_TO_MODELS if key in tool}))
            for tool in definitions
        )
    )
