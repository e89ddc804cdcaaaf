"""Turns what is wrong with a config into one message: the key, the fault and the fix."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from needleroute_runtime.errors import NeedleRouteError

_MAX_FAULTS_SHOWN = 5
_EXPECTED = {
    "model_type": "should be a section of `key: value` lines",
    "dict_type": "should be a section of `key: value` lines",
    "tuple_type": "should be a list, such as [a, b]",
    "string_type": "should be text; put it in quotes",
    "bool_parsing": "should be true or false",
    "int_parsing": "should be a whole number, such as 10",
    "int_from_float": "should be a whole number, such as 10",
    "float_parsing": "should be a number, such as 0.7",
    "missing": "is missing; add it",
}


class ConfigError(NeedleRouteError):
    exit_code = 2


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_spelling = {_spelling(choice): choice for choice in choices}
    matches = difflib.get_close_matches(_spelling(word[:100]), by_spelling, n=1, cutoff=cutoff)
    return by_spelling[matches[0]] if matches else None


def describe(error: ValidationError, root: type[BaseModel]) -> str:
    """Never quotes a value, since it may be a secret."""
    faults = error.errors(include_url=False, include_input=False)
    lines = [_fault(root, fault) for fault in faults[:_MAX_FAULTS_SHOWN]]
    if len(faults) > len(lines):
        lines.append(f"and {len(faults) - len(lines)} more")
    return "; ".join(lines)


def key_path(location: Sequence[str | int]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).removeprefix(".")


def _fault(root: type[BaseModel], fault: Any) -> str:
    location = fault["loc"]
    if fault["type"] == "extra_forbidden":
        text = f"unknown key; {_suggestion(root, location)}"
    else:
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        text = _EXPECTED.get(fault["type"], message)
    return f"{key_path(location)}: {text}" if location else text


def _suggestion(root: type[BaseModel], location: Sequence[str | int]) -> str:
    section, key = root, str(location[-1])
    for part in location[:-1]:
        if isinstance(part, str) and part in section.model_fields:
            section = _section_in(section.model_fields[part].annotation) or section
    keys = [name for name, field in section.model_fields.items() if not field.exclude]
    if match := closest(key, keys, cutoff=0.75):
        return f"did you mean `{match}`?"
    for name, field in root.model_fields.items():  # A slip of indentation.
        other = _section_in(field.annotation)
        if other and key in other.model_fields:
            return f"did you mean to put it under `{name}`?"
    if match := closest(key, keys):
        return f"did you mean `{match}`?"
    if key in root.model_fields:
        return "did you mean to put it at the top level?"
    return f"remove it, or use one of: {', '.join(keys)}"


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _spelling(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")
