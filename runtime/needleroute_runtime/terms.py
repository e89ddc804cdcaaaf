"""Splits text in any script into words and keyword terms."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

# Defined by what separates words, since `\w` would break them at combining marks.
_WORD = re.compile(
    r"[^\s\x00-/:-@\[-`{-\xbf\u060c\u061f\u0964\u2000-\u2bff\u3000-\u3004\u3008-\u303f\ud800-\udfff]{1,64}"
)
_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not mark the words.
_UNSPACED = re.compile(r"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]+)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_STOP_WORDS = frozenset(
    """a am an and are as at be been but by can could did do does for from had has have he her his
    how i if in into is it its just m me my of on or our please s she should so some t that the
    their them then there these they this those to us ve was we were what when which who will with
    would you your""".split()  # noqa: SIM905
)
_STEMMER = Stemmer.Stemmer("english", 0)


def clean(text: str, limit: int) -> str:
    """Return the first `limit` characters on one line, without the code points UTF-8 forbids."""
    return " ".join(_SURROGATE.sub(" ", text[: 4 * limit]).split())[:limit]


def spell_out(identifier: str) -> str:
    """Turn `getHTTPResponse` or `get_http-response` into `get http response`."""
    return " ".join(_WORD.findall(_CASE_BOUNDARY.sub(" ", identifier))).lower()


def terms(text: str) -> list[str]:
    """Return the stemmed keywords of `text`, in order."""
    words = _WORD.findall(unicodedata.normalize("NFKC", text))
    return list(chain.from_iterable(map(_word_terms, words)))


@lru_cache(maxsize=1 << 15)
def _word_terms(word: str) -> tuple[str, ...]:
    found: list[str] = []
    for index, run in enumerate(_UNSPACED.split(word)):
        if index % 2:
            found += [*run, *map("".join, pairwise(run))]
        elif run:
            parts = _CASE_BOUNDARY.split(run)
            # The whole word is kept too, so that "github" finds "GitHub".
            folded = [part.casefold() for part in (parts if len(parts) == 1 else [*parts, run])]
            found += _STEMMER.stemWords([part for part in folded if part not in _STOP_WORDS])
    return tuple(found)
