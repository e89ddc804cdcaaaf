"""JSON with comments and trailing commas, as editors' settings files have them."""

import re

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?(?:\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")
_NOT_A_LINE_BREAK = re.compile(r"[^\r\n]")


def without_comments(text: str) -> str:
    return _COMMENT.sub(_blank, text)


def to_json(text: str) -> str:
    """Blank out what JSON forbids. Every other character keeps its position."""
    return _TRAILING_COMMA.sub(_blank, without_comments(text))


def _blank(match: re.Match[str]) -> str:
    return _NOT_A_LINE_BREAK.sub(" ", match[0]) if match[1] else match[0]
