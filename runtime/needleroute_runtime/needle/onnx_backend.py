"""Runs an exported Needle on onnxruntime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from needleroute_runtime.needle.decoding import Floats, Ids
from needleroute_runtime.session import open_session

ENCODER_GRAPH = "encoder.int8.onnx"
STEP_GRAPH = "step.int8.onnx"


class OnnxNeedle:
    def __init__(self, encoder: Path, step: Path) -> None:
        self._encoder = open_session(encoder)
        self._step = open_session(step)
        _, _, cache, *source = self._step.get_inputs()
        tensors, heads, _, width = cache.shape
        self.cache_shape = tensors, heads, width
        self._source_names = [each.name for each in source]

    def embed(self, ids: Sequence[int]) -> Floats:
        vector: Floats = self._encode(ids, ["vector"])[0][0]
        return vector

    def encode(self, ids: Sequence[int]) -> dict[str, Floats]:
        return dict(zip(self._source_names, self._encode(ids, self._source_names), strict=True))

    def step(self, tokens: Ids, position: Ids, cache: Floats, source: Any) -> tuple[Floats, Floats]:
        inputs = {"tokens": tokens, "position": position, "cache": cache, **source}
        logits, entries = self._step.run(None, inputs)
        return logits, entries

    def _encode(self, ids: Sequence[int], outputs: list[str]) -> Any:
        return self._encoder.run(outputs, {"source": np.array([ids], np.int32)})
