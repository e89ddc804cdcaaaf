"""The one JSON Schema check.

Schemas come from upstream servers and agents, so a check fetches nothing and is bounded in depth
and time. Python's `re` cannot be interrupted, so a schema's own patterns never reach it.
"""

import re
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

MAX_CPU_SECONDS = 1.0
MAX_DEPTH = 160
MAX_PATTERN_SIZE = 100_000
MAX_MESSAGE = 300

_LITERALS = {"const", "enum", "default", "examples"}
_NAMED_SCHEMAS = {"properties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_PATTERN_PART = re.compile(r"\\.|\[(?:\\.|[^]\\]){0,999}]|\{(\d+)[\d,]*}|.", re.DOTALL)

Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError] | None]


class _TooCostlyError(Exception):
    pass


@dataclass(slots=True)
class _Allowance:
    deadline: float
    depth: int = 0
    steps: int = 0

    def seconds_left(self) -> float:
        left = self.deadline - time.thread_time()
        if left <= 0:
            raise TimeoutError
        return left


_allowance: ContextVar[_Allowance] = ContextVar("allowance")


def validation_error(schema: Mapping[str, Any] | bool, value: object) -> str | None:
    """Say why `value` breaks `schema`, or return None. What cannot be checked does not pass."""
    _allowance.set(_Allowance(time.thread_time() + MAX_CPU_SECONDS))
    try:
        dialect = _bounded(validators.validator_for(schema, default=Draft202012Validator))
        validator = dialect(_defused(schema, value), registry=Registry())
        error = best_match(validator.iter_errors(value))
    except Unresolvable as cause:
        return _unresolved(cause.ref)
    except TimeoutError:
        return f"the schema takes more than {MAX_CPU_SECONDS:g} s to check"
    except (_TooCostlyError, RecursionError):
        return "the schema or the value is nested or repeated too deeply to check"
    except Exception as cause:  # jsonschema fails in many ways on a malformed schema.
        return _shortened(f"the schema is malformed: {cause}")
    return None if error is None else _shortened(f"{error.json_path}: {error.message}")


def schema_problem(schema: Mapping[str, Any]) -> str | None:
    """Say why no value could be checked against `schema`, or return None."""
    if not isinstance(schema.get("$schema", ""), str):
        return "$schema is not a string"
    dialect = validators.validator_for(schema, default=Draft202012Validator)
    if problem := validation_error(dialect.META_SCHEMA, schema):
        return problem
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        part, resolver = pending.pop()
        if isinstance(part.contents, Mapping) and "$ref" in part.contents:
            try:
                resolver.lookup(part.contents["$ref"])
            except (Unresolvable, ValueError):
                return _unresolved(part.contents["$ref"])
        pending += [(child, resolver.in_subresource(child)) for child in part.subresources()]
    return None


def _unresolved(reference: str) -> str:
    return _shortened(f"the schema refers to {reference!r}, which is not part of it")


def _shortened(message: str) -> str:
    half = MAX_MESSAGE // 2
    return message if len(message) <= MAX_MESSAGE else f"{message[:half]}…{message[-half:]}"


@cache
def _bounded(dialect: Any) -> Any:
    keywords = {**dialect.VALIDATORS, "pattern": _pattern, "uniqueItems": _unique_items}
    extend: Any = validators.extend
    return extend(dialect, {name: _metered(check) for name, check in keywords.items()})


def _metered(check: Keyword) -> Keyword:
    def metered(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        allowance = _allowance.get()
        allowance.steps += 1
        if allowance.steps % 32 == 0:  # Reading the CPU clock is a system call.
            allowance.seconds_left()
        if allowance.depth >= MAX_DEPTH:
            raise _TooCostlyError
        allowance.depth += 1
        try:
            yield from check(validator, rule, value, schema) or ()
        finally:
            allowance.depth -= 1

    return metered


def _defused(node: Any, value: object) -> Any:
    """Copy a schema without what would escape the bounds.

    `$schema` makes jsonschema switch to a stock validator. Several keywords match the keys of
    `patternProperties` with `re`, so each becomes a plain list of the names that it matches.
    """
    if isinstance(node, list | tuple):
        return [_defused(item, value) for item in node]
    if not isinstance(node, Mapping):
        return node
    copy = {}
    for keyword, rule in node.items():
        if keyword in _LITERALS:
            copy[keyword] = rule
        elif keyword in _NAMED_SCHEMAS and isinstance(rule, Mapping):
            copy[keyword] = {name: _defused(part, value) for name, part in rule.items()}
        elif keyword == "patternProperties":
            copy[keyword] = {
                f"(?#{number}){_names_matching(pattern, value)}": _defused(part, value)
                for number, (pattern, part) in enumerate(rule.items())
            }
        elif keyword != "$schema":
            copy[keyword] = _defused(rule, value)
    return copy


def _names_matching(pattern: str, value: object) -> str:
    names = [re.escape(name) for name in sorted(set(_names(value))) if _matches(pattern, name)]
    return rf"\A(?:{'|'.join(names)})\Z" if names else "(?!)"


def _names(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _names(item)


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _matches(pattern: str, text: str) -> bool:
    return _compiled(pattern).search(text, timeout=_allowance.get().seconds_left()) is not None


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> regex.Pattern[str]:
    if len(pattern) > MAX_PATTERN_SIZE or _unrolled_size(pattern) > MAX_PATTERN_SIZE:
        raise _TooCostlyError
    return regex.compile(pattern)


def _unrolled_size(pattern: str) -> int:
    """The size of a pattern with its counted repeats written out, as the compiler writes them."""
    groups: list[list[int]] = [[0]]
    for part in _PATTERN_PART.finditer(pattern):
        if part[0] == "(":
            groups.append([0])
        elif part[0] == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size)
        elif part[1]:
            groups[-1][-1] = min(groups[-1][-1] * max(int(part[1][:9]), 1), MAX_PATTERN_SIZE + 1)
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))


def _unique_items(_: Any, unique: bool, value: Any, __: Any) -> Iterator[ValidationError]:
    """jsonschema's own check compares every pair of objects."""
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("the array has non-unique elements")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return isinstance(value, bool), value
