"""Puts a request into terms that every provider accepts, and the answer back into the user's."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from needleroute.cascade.providers.base import Answer, Call
from needleroute.cascade.request import AgentStepRequest, Message, StepTool, to_json
from needleroute.config.cascade import ProviderConfig

ANSWER_TOOL = "needleroute_answer"
_VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_COMBINATORS = ("oneOf", "anyOf", "allOf")
_DEFINITIONS = ("$defs", "definitions")
_FENCED = re.compile(r"```(?:json)?\n(.*)```", re.DOTALL)


def to_call(
    request: AgentStepRequest, config: ProviderConfig, *, has_json_mode: bool, timeout_s: float
) -> Call:
    system = [request.system_prompt, *(m.content for m in request.messages if m.role == "system")]
    messages = [_aliased(message) for message in request.messages if message.role != "system"]
    if request.prompt.strip():
        messages.append(Message(role="user", content=request.prompt))
    tools = [
        StepTool(name=alias(t.name), description=t.description, parameters=flattened(t.parameters))
        for t in request.tools_schema
    ]
    schema = None if request.require_tool_call else request.require_json_schema
    must_call_tool = request.require_tool_call
    if schema is not None and has_json_mode:  # Some servers use the schema only to mask tokens.
        system.append(f"Answer with JSON that fits this schema: {to_json(schema).decode()}")
    elif schema is not None:
        tools.append(_answer_tool(schema))
        system.append(f"Give your final answer by calling {ANSWER_TOOL}.")
        must_call_tool = True
    return Call(
        system="\n\n".join(filter(None, system)),
        messages=messages,
        tools=tools,
        must_call_tool=must_call_tool and _can_force_tools(config),
        json_schema=_response_schema(schema) if schema is not None and has_json_mode else None,
        max_tokens=request.max_tokens or config.max_tokens,
        temperature=config.temperature if request.temperature is None else request.temperature,
        wants_confidence=bool(request.min_confidence),
        timeout_s=timeout_s,
    )


def from_answer(answer: Answer, request: AgentStepRequest) -> Answer:
    schema, text = request.require_json_schema, answer.text
    if schema is None and not answer.tool_calls:
        return answer
    names = {alias(tool.name): tool.name for tool in request.tools_schema}
    calls = []
    for call in answer.tool_calls:
        if schema is not None and call.name == ANSWER_TOOL:
            value = call.arguments if _is_object(schema) else call.arguments.get("value")
            text = to_json(value).decode()
        else:
            calls.append(call.model_copy(update={"name": names.get(call.name, call.name)}))
    if schema is not None and (fenced := _FENCED.fullmatch(text.strip())):
        text = fenced[1].strip()
    return replace(answer, text=text, tool_calls=tuple(calls))


def alias(name: str) -> str:
    """One bad tool name fails a whole request, so send a valid one that is still unique."""
    if _VALID_NAME.fullmatch(name) and name != ANSWER_TOOL:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:51]}_{digest}"


def flattened(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse combinators at the root. Answers are checked against the original."""
    flat = {key: rule for key, rule in schema.items() if key not in (*_COMBINATORS, "not", "$ref")}
    flat["type"] = "object"
    properties: dict[str, list[Any]] = {}
    required = []
    for keyword, branch in _branches(schema):
        if isinstance(branch.get("properties"), dict):
            for name, rule in branch["properties"].items():
                properties.setdefault(name, [])
                if rule not in properties[name]:
                    properties[name].append(rule)
        if keyword == "allOf" and isinstance(branch.get("required"), list):
            required += [name for name in branch["required"] if isinstance(name, str)]
    flat["properties"] = {
        name: rules[0] if len(rules) == 1 else {"anyOf": rules}
        for name, rules in properties.items()
    }
    if required:
        flat["required"] = list(dict.fromkeys(required))
    return flat


def _branches(schema: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    branches = [("allOf", schema)]
    for keyword in _COMBINATORS:
        if isinstance(schema.get(keyword), list):
            branches += [(keyword, part) for part in schema[keyword][:64] if isinstance(part, dict)]
    for keyword, branch in list(branches):
        match str(branch.get("$ref")).split("/"):
            case ["#", section, name] if isinstance(schema.get(section), dict):
                if isinstance(target := schema[section].get(name), dict):
                    branches.append((keyword, target))
    return branches


def _is_object(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "object"


def _response_schema(schema: dict[str, Any]) -> dict[str, Any]:
    is_combined = any(keyword in schema for keyword in _COMBINATORS)
    return flattened(schema) if is_combined and _is_object(schema) else schema


def _answer_tool(schema: dict[str, Any]) -> StepTool:
    if not _is_object(schema):
        value = {key: rule for key, rule in schema.items() if key not in _DEFINITIONS}
        shared = {key: schema[key] for key in _DEFINITIONS if key in schema}
        schema = {"properties": {"value": value}, "required": ["value"], **shared}
    return StepTool(name=ANSWER_TOOL, description="The final answer.", parameters=flattened(schema))


def _aliased(message: Message) -> Message:
    if not message.tool_calls:
        return message
    calls = tuple(call.model_copy(update={"name": alias(call.name)}) for call in message.tool_calls)
    return message.model_copy(update={"tool_calls": calls})


def _can_force_tools(config: ProviderConfig) -> bool:
    if config.force_tools is not None:
        return config.force_tools
    if re.search(r"(sonnet|opus)-5", config.model):
        return False
    return config.provider != "bedrock" or bool(re.search(r"^$|claude|nova", config.model))
