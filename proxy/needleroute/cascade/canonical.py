"""When two prompts count as the same, and a fingerprint for those that are merely alike."""

import hashlib
import re
import unicodedata
from itertools import pairwise

MAX_SIMHASH_WORDS = 2000
_VERBATIM = re.compile(r"""["'`‘’“”«»„「『{}\[\]<>|\t]""")
_OPENER = re.compile(
    r"(Please|What|Which|Who|When|Where|Why|How|Is|Are|Can|Could|Does|Do|Show|List|Give|Tell|"
    r"Explain|Describe|Summari[sz]e|Classify|Extract|Translate|Write|Find) "
)
_SPACES = re.compile(" {2,}")


def canonical(prompt: str) -> str:
    """Fold only what cannot change the meaning: spacing, a final stop and an opener's capital.

    Spacing may matter in quotes, code or several lines, so such a prompt is only trimmed.
    """
    text = unicodedata.normalize("NFC", prompt).rstrip()
    if "\n" in text or _VERBATIM.search(text):
        return text.lstrip("\r\n")
    text = _SPACES.sub(" ", text.lstrip())
    # "5!", "n!" and "U.S." keep their mark, as does the text that follows a colon.
    last_word = text[:-1].rpartition(" ")[2]
    if text.endswith((".", "!")) and len(last_word) > 1 and last_word.isalpha() and ":" not in text:
        text = text[:-1]
    return text[0].lower() + text[1:] if _OPENER.match(text) else text


def simhash(text: str) -> int:
    """64 bits over words, word pairs and 4-grams, weighted 3, 2 and 1."""
    import numpy as np

    words = text.casefold().split(maxsplit=MAX_SIMHASH_WORDS)[:MAX_SIMHASH_WORDS]
    pairs = list(map(" ".join, pairwise(words)))
    grams = [word[start : start + 4] for word in words for start in range(len(word[:64]) - 3)]
    digests = b"".join(
        hashlib.blake2b(feature.encode(), digest_size=8).digest()
        for feature in (*words, *pairs, *grams)
    )
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, 64)
    weights = np.repeat([3, 2, 1], [len(words), len(pairs), len(grams)])
    return int.from_bytes(np.packbits(2 * (weights @ bits) > weights.sum()).tobytes())
