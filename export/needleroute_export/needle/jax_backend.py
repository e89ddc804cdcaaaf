"""Runs Needle on jitted JAX. The ONNX graphs are converted from the same two functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array

from needleroute_export.needle.checkpoint import Checkpoint
from needleroute_export.needle.network import Needle
from needleroute_export.needle.weights import jitted
from needleroute_runtime.needle.decoding import Floats, Ids
from needleroute_runtime.needle.model import NeedleModel

SOURCE_STEP = 32
"""Sources are padded to a multiple of this, since each new length is compiled afresh."""


def encoder_graph(network: Needle, source: Array) -> tuple[Array, ...]:
    """Return the retrieval vector, then what `step_graph` takes after the cache."""
    encoded = network.encode(source)
    memories = (tensor for memory in network.cross_memory(encoded) for tensor in memory)
    return network.head(network.pool(source, encoded)), network.source_bias(source), *memories


def step_graph(
    network: Needle, tokens: Array, position: Array, cache: Array, bias: Array, *memories: Array
) -> tuple[Array, Array]:
    pairs = list(zip(memories[::2], memories[1::2], strict=True))
    return network.step(tokens, position, cache, bias, pairs)


class JaxNeedle:
    def __init__(self, network: Needle) -> None:
        self.cache_shape = network.shape.cache_shape
        self._pad = network.shape.pad_token_id
        self._encoder = jitted(encoder_graph, network)
        self._step = jitted(step_graph, network)

    def embed(self, ids: Sequence[int]) -> Floats:
        return np.asarray(self._encode(ids)[0])[0]  # type: ignore[no-any-return]

    def encode(self, ids: Sequence[int]) -> Any:
        return self._encode(ids)[1:]

    def step(self, tokens: Ids, position: Ids, cache: Floats, source: Any) -> tuple[Floats, Floats]:
        logits, entries = self._step(tokens, position, cache, *source)
        return np.asarray(logits), np.asarray(entries)

    def _encode(self, ids: Sequence[int]) -> Any:
        padding = [self._pad] * (-len(ids) % SOURCE_STEP)
        return self._encoder(np.array([[*ids, *padding]], np.int32))


def reference_model(checkpoint: Checkpoint) -> NeedleModel:
    return NeedleModel(
        JaxNeedle(checkpoint.network),
        checkpoint.tokenizer,
        head_trained=checkpoint.network.head.is_trained,
        threshold=checkpoint.threshold,
    )
