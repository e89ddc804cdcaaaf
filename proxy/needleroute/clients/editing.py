"""Adds and removes servers in a client's file, leaving every other character as it was."""

import json
import re
import textwrap
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import tomlkit

from needleroute.config.dialects import section
from needleroute.config.jsonc import to_json, without_comments

_GAP = re.compile(r"[\s:,]*")
_COMMA = re.compile(r"\s*,")
_REST_OF_LINE = re.compile(r"[ \t]*\r?\n")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    start: int
    value_start: int
    end: int


def edit_servers(
    text: str, syntax: str, keys: Sequence[str], remove: Iterable[str], add: Mapping[str, Any]
) -> str:
    """`keys` lead to the table of servers, which must exist."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if syntax == "toml":
        return _edit_toml(text, keys, remove, add, newline)
    for name in (*remove, *add):
        text = _remove_member(text, keys, name)
    for name, entry in add.items():
        text = _add_member(text, keys, name, entry, newline)
    return text


def _edit_toml(
    text: str, keys: Sequence[str], remove: Iterable[str], add: Mapping[str, Any], newline: str
) -> str:
    names = {*remove, *add}
    # tomlkit would take a table away with the comments that introduce the next one.
    kept, is_leaving = [], False
    for line in text.replace("\r\n", "\n").split("\n"):
        if line.lstrip().startswith("["):
            with suppress(tomllib.TOMLDecodeError):  # It may be a line of an array.
                is_leaving = not names.isdisjoint(section(tomllib.loads(line), *keys))
        if not is_leaving or line.lstrip()[:1] in ("", "#"):
            kept.append(line)

    document = tomlkit.parse("\n".join(kept))
    for name in names:  # Those that are written inline.
        section(document, *keys).pop(name, None)
    text = tomlkit.dumps(document).rstrip("\n") + "\n"
    if add:
        text += "\n" + tomlkit.dumps(reduce(lambda inner, key: {key: inner}, reversed(keys), add))
    return text.replace("\n", newline)


def _members(text: str, keys: Sequence[str]) -> tuple[int, dict[str, _Member], int]:
    """The object at `keys`: where it opens, its members by name, and where it closes."""
    plain = to_json(text)
    opening = plain.index("{")
    for key in (*keys, None):
        members, position = {}, opening + 1
        while plain[position := _skip(plain, position)] != "}":
            name, after_name = _decode(plain, position)
            value_start = _skip(plain, after_name)
            members[name] = _Member(position, value_start, _decode(plain, value_start)[1])
            position = members[name].end
        if key is not None:
            opening = members[key].value_start
    return opening, members, position


def _skip(plain: str, position: int) -> int:
    return position + len(next(_GAP.finditer(plain, position))[0])


def _remove_member(text: str, keys: Sequence[str], name: str) -> str:
    _, members, _ = _members(text, keys)
    if name not in members:
        return text
    start, _, end = members[name]
    bare = without_comments(text)
    if comma := _COMMA.match(bare, end):
        text = text[: comma.end() - 1] + text[comma.end() :]
    before = text[:start]
    if (rest := _REST_OF_LINE.match(text, end)) and before.rstrip(" \t").endswith("\n"):
        before, end = before.rstrip(" \t"), rest.end()
    if not comma and len(members) > 1:  # It was the last, so the comma before it goes.
        previous = bare.rindex(",", 0, start)
        before = before[:previous] + before[previous + 1 :]
    return before + text[end:]


def _add_member(text: str, keys: Sequence[str], name: str, entry: object, newline: str) -> str:
    """Insert it first, where no comma or comment of another member is in the way."""
    opening, members, closing = _members(text, keys)
    outer = _indentation(text, opening)
    inner = max((_indentation(text, member.start) for member in members.values()), default="")
    step = inner.removeprefix(outer) or outer[: len(outer) // len(keys)] or "  "
    member = f"{json.dumps(name, ensure_ascii=False)}: {json.dumps(entry, indent=step)}"
    member = "\n" + textwrap.indent(member, outer + step) + ("," if members else "")
    if "\n" not in text[opening:closing] and not members:
        member += "\n" + outer
    return text[: opening + 1] + member.replace("\n", newline) + text[opening + 1 :]


def _indentation(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]
