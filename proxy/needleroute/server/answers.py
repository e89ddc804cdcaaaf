"""The results of the proxy's own tools. Their text says the same in few tokens."""

from collections.abc import Mapping
from typing import Any

from needleroute.wire.codec import encode
from needleroute.wire.protocol import Json, object_at

_SAID_BY_THE_SIGNATURE = {"$schema", "type", "title", "properties", "required"}


def result(structured: Json, text: str | None = None) -> Json:
    text = compact(structured) if text is None else text
    return {"content": [{"type": "text", "text": text}], "structuredContent": structured}


def failure(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def compact(value: object) -> str:
    return encode(value).decode()


class Wording:
    """Keeps each tool's signature, so that a schema is walked once."""

    def __init__(self) -> None:
        self._signatures: dict[str, tuple[object, str]] = {}

    def search(self, answer: Json) -> str:
        lines = [*map(self._hit, answer["tools"])] or ["No tools found."]
        confidence = answer["confidence"]
        sureness = "unknown" if confidence is None else f"{confidence:.2f}"
        lines.append(f"confidence {sureness}, backend {answer['backend']}")
        return "\n".join(lines + _server_notes(answer))

    def route(self, answer: Json) -> str:
        tool, confidence = answer["tool"], answer["confidence"]
        verdict = f"{answer['decided_by']}: {tool['id'] if tool else 'no tool'}"
        if answer["arguments"] is not None:
            verdict += f" {compact(answer['arguments'])}"
        if confidence is not None:
            verdict += f", confidence {confidence:.2f}"
        lines = [verdict, answer["reason"]]
        if answer["result"] is None:
            # With a tool chosen, only its signature is of use.
            shown = [hit for hit in answer["candidates"] if not tool or hit["id"] == tool["id"]]
            lines += map(self._hit, shown)
        if tool and (others := [h["id"] for h in answer["candidates"] if h["id"] != tool["id"]]):
            lines.append(f"other candidates: {', '.join(others)}")
        return "\n".join(lines + _server_notes(answer))

    def _hit(self, hit: Json) -> str:
        schema = hit["inputSchema"]
        known = self._signatures.get(hit["id"])
        if known is None or known[0] is not schema:
            known = self._signatures[hit["id"]] = (schema, signature(schema))
        description = _one_line(hit["description"])
        return f"{hit['id']} [{hit['risk']} {hit['score']:.2f}] {description}\n  {known[1]}"


def signature(schema: Json) -> str:
    """Write `(path: string "Where", depth?: integer = 1 {"minimum":0})`, losing no constraint."""
    required = schema.get("required")
    required = {*map(str, required)} if isinstance(required, list) else set()
    parameters = [
        f"{name}{'' if name in required else '?'}: {_parameter(value)}"
        for name, value in object_at(schema, "properties").items()
    ]
    rest = {key: value for key, value in schema.items() if key not in _SAID_BY_THE_SIGNATURE}
    if rest.get("additionalProperties") is False:
        del rest["additionalProperties"]
    return f"({', '.join(parameters)}){f' {compact(rest)}' if rest else ''}"


def _parameter(schema: Any) -> str:
    if not isinstance(schema, dict):
        return compact(schema)
    rest = {key: value for key, value in schema.items() if key != "title"}
    words = [_take_type(rest)]
    if "default" in rest:
        words.append(f"= {compact(rest.pop('default'))}")
    if isinstance(rest.get("description"), str):
        words.append(compact(_one_line(rest.pop("description"))))
    return " ".join([*words, compact(rest)] if rest else words)


def _take_type(schema: Json) -> str:
    """Name the type as `string`, `string[]` or `string|null`, and remove what that says."""
    choices = schema.get("anyOf")
    if isinstance(schema.get("type"), str):
        if schema["type"] == "array" and _is_bare_type(schema.get("items")):
            del schema["type"]
            return f"{schema.pop('items')['type']}[]"
        return str(schema.pop("type"))
    if choices and isinstance(choices, list) and all(map(_is_bare_type, choices)):
        return "|".join(choice["type"] for choice in schema.pop("anyOf"))
    return "any"


def _is_bare_type(schema: object) -> bool:
    return isinstance(schema, dict) and len(schema) == 1 and isinstance(schema.get("type"), str)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _server_notes(answer: Mapping[str, Any]) -> list[str]:
    lines = [f"still starting: {', '.join(answer['pending'])}"] if answer.get("pending") else []
    lines += [f"failed: {name} {error}" for name, error in answer.get("failed", {}).items()]
    lines += [f"{name} says: {text}" for name, text in answer.get("instructions", {}).items()]
    return lines
