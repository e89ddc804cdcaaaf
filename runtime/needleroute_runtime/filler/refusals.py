"""Fillings that are refused whatever the network's odds, since they would lose part of a value."""

import re
from collections.abc import Sequence

from needleroute_runtime.filler.doubts import Pick
from needleroute_runtime.filler.grid import Grid
from needleroute_runtime.literals import Word

_ADDRESS = re.compile(r"^[~.]*[/\\]\w|[/\\].*[/\\]|\w@\w|^[\w-]{2,}\.[a-zA-Z]{2,4}$")
_MAY_PRECEDE = set("\"'`“‘([{<=:,#@")
_MAY_FOLLOW = re.compile(r"(?:['’]s)?[\"'`”’)\]}>.,;:!?]*")


def is_refused(grid: Grid, picks: Sequence[Pick], about: str) -> bool:
    """`about` is the tool's own text, which a request may repeat without giving a value."""
    spans = [index for pick in picks for index in pick.span]
    used = set(spans)
    spare = (word.text for index, word in enumerate(grid.words) if index not in used)
    texts = (pick.span for pick in picks if pick.span and not pick.slot.is_numeric)
    return (
        len(used) < len(spans)
        or any(_ADDRESS.search(text) and text.lower() not in about.lower() for text in spare)
        or any(_is_cut(grid, span, used) for span in texts)
    )


def _is_cut(grid: Grid, span: range, used: set[int]) -> bool:
    """Say whether the text goes on beyond the span, as in "Asia/Tokyo", "*.log" or "New York"."""
    words, first, last = grid.words, span[0], span[-1]
    has_head = first and _touches(words, first - 1) and words[first - 1].text not in _MAY_PRECEDE
    if has_head and not {first - 2, first - 1} & used:
        return True
    end = last
    while _touches(words, end) and end + 1 not in used:
        end += 1
    tail = grid.request[words[last].end : words[end].end]
    if _touches(words, end):  # Another value starts here, after a separator at most.
        return end - last > 3
    if tail:
        return not _MAY_FOLLOW.fullmatch(tail)
    following = words[last + 1].text if last + 1 < len(words) and last + 1 not in used else " "
    is_path = "/" in words[last].text or "\\" in words[last].text
    if is_path:
        return following[0].isupper() or following[0] in "0123456789(-"
    return words[last].text.istitle() and following.istitle() and following[:2] not in ("I", "I'")


def _touches(words: Sequence[Word], index: int) -> bool:
    return index + 1 < len(words) and words[index].end == words[index + 1].start
