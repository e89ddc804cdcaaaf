"""Keeps tool names and argument keys in Needle's output to those on offer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from needleroute_runtime.needle.prompt import serialise
from needleroute_runtime.needle.tokenizer import NeedleTokenizer


class Vocabulary:
    """Finds tokens by their text, so that no step has to scan them all."""

    def __init__(self, tokenizer: NeedleTokenizer) -> None:
        self.texts = [tokenizer.token_text(token) for token in range(len(tokenizer))]
        self._spelling: dict[str, list[int]] = defaultdict(list)
        self._closing: dict[str, list[int]] = defaultdict(list)
        for token, text in enumerate(self.texts):
            before, quote, _ = text.partition('"')
            if text:
                (self._closing if quote else self._spelling)[before].append(token)

    def continuing(self, rest: str) -> list[int]:
        """Return the tokens that spell the start of `rest`, or all of it and a closing quote."""
        starts = (self._spelling.get(rest[:end], ()) for end in range(1, len(rest) + 1))
        return [*(token for tokens in starts for token in tokens), *self._closing.get(rest, ())]


class Constraint:
    """Follows the output character by character, and says which tokens may come next."""

    def __init__(self, vocabulary: Vocabulary, keys: Mapping[str, Sequence[str]]) -> None:
        self._vocabulary = vocabulary
        self._keys = {name: [serialise(key)[1:-1] for key in keys[name]] for name in keys}
        self._output = ""
        self._depth = 0
        self._arguments_depth: int | None = None
        self._tool = ""
        self._string: str | None = None
        self._escaped = False
        self._naming = False
        self._candidates: Sequence[str] = ()

    def allowed(self) -> list[int] | None:
        """Return the tokens that may come next, in rising order, or None if all may."""
        if self._string is None:
            return None
        tokens = {
            token
            for candidate in self._candidates
            if candidate.startswith(self._string)
            for token in self._vocabulary.continuing(candidate[len(self._string) :])
        }
        return sorted(tokens) or None

    def accept(self, token: int) -> None:
        for character in self._vocabulary.texts[token]:
            if self._string is None:
                self._read_structure(character)
            elif character == '"' and not self._escaped:
                if self._naming:
                    self._tool = self._string
                self._string = None
            else:
                self._string += character
                self._escaped = character == "\\" and not self._escaped
            self._output += character

    def _read_structure(self, character: str) -> None:
        if character == '"':
            self._open_string()
        elif character in "{[":
            self._depth += 1
            opens_arguments = character == "{" and self._output.endswith('"arguments":')
            if opens_arguments and self._arguments_depth is None:
                self._arguments_depth = self._depth
        elif character in "}]":
            if self._depth == self._arguments_depth:
                self._arguments_depth = None
            self._depth -= 1

    def _open_string(self) -> None:
        self._string = ""
        self._naming = self._arguments_depth is None and self._output.endswith('"name":')
        if self._naming:
            self._candidates = list(self._keys)
        elif self._depth == self._arguments_depth and self._output.endswith(("{", ",")):
            self._candidates = self._keys.get(self._tool, ())
        else:
            self._candidates = ()
