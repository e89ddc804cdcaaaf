"""Decides whether an answer may be given to the caller."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from needleroute.cascade.providers.base import Answer
from needleroute.cascade.request import AgentStepRequest, InvalidRequestError, from_json, to_json

MAX_REFUSAL_LENGTH = 400
MAX_SCHEMA_BYTES = 256_000
_REFUSAL = re.compile(
    r"(?:(?:i['’]?m |i am )?sorry|i apologi[sz]e|unfortunately|as an ai[^,.]*)?[,.]? ?(?:but )?"
    r"i(?: can['’]?t| cannot| won['’]t|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:help|assist|comply|provide|fulfil+|answer|do) ?(?:you )?(?:with )?(?:that|this|your|\.)",
    re.IGNORECASE,
)
_QUOTING_TASK = re.compile(r"translat|transcri|repeat|rephrase|rewrite|proofread", re.IGNORECASE)


class Rejection(NamedTuple):
    outcome: str
    detail: str


def rejection(answer: Answer, request: AgentStepRequest) -> Rejection | None:
    if answer.stop != "complete":
        return Rejection(answer.stop, f"the provider marked the answer as {answer.stop}")
    problem = _bad_calls(answer, request) if answer.tool_calls else _bad_text(answer, request)
    wanted, confidence = request.min_confidence, answer.confidence
    if problem is None and wanted and confidence is not None and confidence < wanted:
        return Rejection("low_confidence", f"the confidence is {confidence:.2f}, under {wanted:g}")
    return problem


def schema_error(schema: Any, value: object) -> str | None:
    from needleroute.schemas import validation_error  # Slow to import, and often not needed.

    return validation_error(schema, value)


def check_output_schema(schema: dict[str, Any]) -> None:
    """Every answer would fail a broken schema, so refuse it before any is paid for."""
    text = to_json(schema)
    if len(text) > MAX_SCHEMA_BYTES:
        raise InvalidRequestError(f"require_json_schema is over {MAX_SCHEMA_BYTES:,} bytes")
    if problem := _schema_problem(text):
        raise InvalidRequestError(f"require_json_schema is malformed: {problem}")


@lru_cache(maxsize=128)
def _schema_problem(text: bytes) -> str | None:
    from needleroute.schemas import schema_problem

    return schema_problem(from_json(text))


def _bad_calls(answer: Answer, request: AgentStepRequest) -> Rejection | None:
    schemas = {tool.name: tool.parameters for tool in request.tools_schema}
    for call in answer.tool_calls:
        if call.name not in schemas:
            return Rejection("unknown_tool", f"the tool {call.name[:100]!r} was not offered")
        if error := schema_error(schemas[call.name], call.arguments):
            return Rejection("invalid_arguments", f"invalid arguments for {call.name}: {error}")
    return None


def _bad_text(answer: Answer, request: AgentStepRequest) -> Rejection | None:
    text = answer.text.strip()
    if not text:
        return Rejection("empty", "the answer is empty")
    if len(text) <= MAX_REFUSAL_LENGTH and _REFUSAL.match(text) and not _may_quote(request):
        return Rejection("refused", "the model declined to answer")
    if request.require_tool_call:
        return Rejection("no_tool_call", "the model answered without calling a tool")
    if request.require_json_schema is not None:
        try:
            value = from_json(text)
        except ValueError as cause:
            return Rejection("invalid_json", f"the answer is not JSON: {cause}")
        if error := schema_error(request.require_json_schema, value):
            return Rejection("schema_mismatch", error)
    return None


def _may_quote(request: AgentStepRequest) -> bool:
    """The words of a refusal are a good answer when the task is to translate them."""
    return bool(
        _QUOTING_TASK.search(f"{(request.system_prompt or '')[:200]} {request.prompt[:200]}")
    )
