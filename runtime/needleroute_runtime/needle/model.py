"""Needle's two jobs: scoring a shortlist, and writing the call."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Self

from needleroute_runtime.bundle import Bundle
from needleroute_runtime.calls import Proposal
from needleroute_runtime.needle.constraint import Constraint, Vocabulary
from needleroute_runtime.needle.decoding import NeedleBackend, greedy_tokens
from needleroute_runtime.needle.onnx_backend import ENCODER_GRAPH, STEP_GRAPH, OnnxNeedle
from needleroute_runtime.needle.prompt import fit_prompt, retrieval_ids
from needleroute_runtime.needle.tokenizer import END, NeedleTokenizer
from needleroute_runtime.tools import ToolSpec

MAX_OUTPUT_TOKENS = 511
CACHED_TOOL_VECTORS = 4096
KIND = "needle"
TOKENIZER_FILE = "tokenizer.model"
CONTAINERS = PICKLE_FILE, TORCH_FILE = "needle.pkl", "model.safetensors"


class NeedleModel:
    def __init__(
        self,
        backend: NeedleBackend,
        tokenizer: NeedleTokenizer,
        *,
        head_trained: bool,
        threshold: float,
    ) -> None:
        self.backend = backend
        self.tokenizer = tokenizer
        self.head_trained = head_trained
        self.threshold = threshold
        self._vocabulary = Vocabulary(tokenizer)
        self._embed_tool = lru_cache(CACHED_TOOL_VECTORS)(backend.embed)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return cls(
            OnnxNeedle(bundle.file(ENCODER_GRAPH), bundle.file(STEP_GRAPH)),
            NeedleTokenizer(bundle.file(TOKENIZER_FILE).read_bytes()),
            head_trained=bundle.metadata["head_trained"],
            threshold=bundle.metadata["threshold"],
        )

    def scores(self, request: str, tools: Sequence[ToolSpec]) -> list[float] | None:
        if not self.head_trained or not (ids := retrieval_ids(self.tokenizer, request)):
            return None
        query = self.backend.embed(ids)
        tool_ids = (tuple(retrieval_ids(self.tokenizer, tool)) for tool in tools)
        return [float(query @ self._embed_tool(ids)) for ids in tool_ids]

    def propose(self, request: str, candidates: Sequence[ToolSpec]) -> Proposal | None:
        """Return the call that Needle writes, if it writes exactly one.

        The confidence is the probability that Needle gives to its own output.
        """
        prompt = fit_prompt(self.tokenizer, request, candidates)
        if prompt is None:
            return None
        constraint = Constraint(self._vocabulary, prompt.keys)
        steps = greedy_tokens(self.backend, prompt.ids, constraint, prompt.likely)
        tokens, confidence = [], 1.0
        for token, log_probability in islice(steps, MAX_OUTPUT_TOKENS):
            tokens.append(token)
            confidence *= math.exp(log_probability)
            if confidence < self.threshold:
                return None
        if tokens[-1] != END:
            return None
        match _parse(self.tokenizer.decode(tokens[:-1])):
            case [{"name": str(name), "arguments": dict(arguments)}] if name in prompt.keys:
                return Proposal(list(prompt.keys).index(name), arguments, confidence)
        return None


def _parse(output: str) -> object:
    try:
        return json.loads(output.strip().removeprefix("<tool_call>"))
    except (ValueError, RecursionError):
        return None
