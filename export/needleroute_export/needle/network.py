"""Needle, Cactus Compute's 26M-parameter encoder-decoder for tool calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from needleroute_export.needle.layers import (
    MASKED,
    ContrastiveHead,
    GatedAttention,
    KeysAndValues,
    Rotation,
    key_bias,
    norm,
    positions,
    rotation,
)


@dataclass(frozen=True)
class NeedleShape:
    """The defaults are those that a checkpoint's config leaves out."""

    vocab_size: int = 8192
    d_model: int = 128
    num_heads: int = 4
    num_kv_heads: int = 2
    num_encoder_layers: int = 2
    num_decoder_layers: int = 2
    contrastive_dim: int = 128
    rope_theta: float = 10_000.0
    pad_token_id: int = 0

    @property
    def head_width(self) -> int:
        return self.d_model // self.num_heads

    @property
    def cache_shape(self) -> tuple[int, int, int]:
        return 2 * self.num_decoder_layers, self.num_kv_heads, self.head_width


RELEASED_SHAPE = NeedleShape(
    d_model=512, num_heads=8, num_kv_heads=4, num_encoder_layers=12, num_decoder_layers=8
)


class Needle(nnx.Module):
    def __init__(self, shape: NeedleShape, rngs: nnx.Rngs) -> None:
        def blocks(count: int) -> nnx.List[GatedAttention]:
            sizes = shape.d_model, shape.num_heads, shape.num_kv_heads
            return nnx.List(GatedAttention(*sizes, rngs) for _ in range(count))

        self.shape = shape
        self.embedding = nnx.Embed(shape.vocab_size, shape.d_model, rngs=rngs)
        self.encoder = blocks(shape.num_encoder_layers)
        self.encoder_norm = norm(shape.d_model, rngs)
        self.decoder_self = blocks(shape.num_decoder_layers)
        self.decoder_cross = blocks(shape.num_decoder_layers)
        self.decoder_norm = norm(shape.d_model, rngs)
        self.head = ContrastiveHead(shape.d_model, shape.contrastive_dim, rngs)

    def encode(self, source: Array) -> Array:
        x, bias = self._embed(source), self.source_bias(source)
        turn = self._rotation(positions(source.shape[1]))
        for block in self.encoder:
            x = block(x, bias, turn)
        encoded: Array = self.encoder_norm(x)
        return encoded

    def source_bias(self, source: Array) -> Array:
        return key_bias(source != self.shape.pad_token_id)

    def pool(self, source: Array, encoded: Array) -> Array:
        weights = (source != self.shape.pad_token_id).astype(jnp.float32)[..., None]
        return (encoded * weights).sum(axis=1) / jnp.maximum(weights.sum(axis=1), 1)

    def retrieval_vector(self, source: Array) -> Array:
        return self.head(self.pool(source, self.encode(source)))

    def cross_memory(self, encoded: Array) -> list[KeysAndValues]:
        return [block.attention.remember(encoded) for block in self.decoder_cross]

    def __call__(self, source: Array, target: Array) -> Array:
        """Return the logits after each target token."""
        at = positions(target.shape[1])
        causal = self._causal_bias(at, at)
        y, turn, bias = self._embed(target), self._rotation(at), self.source_bias(source)
        memories = self.cross_memory(self.encode(source))
        for own, cross, memory in zip(self.decoder_self, self.decoder_cross, memories, strict=True):
            y = cross(own(y, causal, turn), bias, memory=memory)
        return self._logits(y)

    def step(
        self,
        tokens: Array,
        position: Array,
        cache: Array,
        source_bias: Array,
        memories: Sequence[KeysAndValues],
    ) -> tuple[Array, Array]:
        """Decode the next tokens of one sequence. Return their logits and their cache entries.

        `position`, of shape (1,), is that of the first token. `cache` is (keys and values by
        layer, heads, capacity, head width), and is filled below `position`.
        """
        at, slots = position + positions(tokens.shape[0]), positions(cache.shape[2])
        y, turn = self._embed(tokens[None]), self._rotation(at)
        never = np.iinfo(np.int32).max
        bias = self._causal_bias(at, jnp.concatenate([jnp.where(slots < position, 0, never), at]))
        entries: list[Array] = []
        for own, cross, memory in zip(self.decoder_self, self.decoder_cross, memories, strict=True):
            key, value = own.attention.remember(own.norm(y), turn)
            index = len(entries)
            keys = jnp.concatenate([cache[index : index + 1], key], axis=2)
            values = jnp.concatenate([cache[index + 1 : index + 2], value], axis=2)
            y = cross(own(y, bias, turn, (keys, values)), source_bias, memory=memory)
            entries += [key, value]
        return self._logits(y).reshape(tokens.shape[0], -1), jnp.concatenate(entries)

    def _causal_bias(self, queries: Array, keys: Array) -> Array:
        stacked = jnp.concatenate([queries] * (self.shape.num_heads // self.shape.num_kv_heads))
        return jnp.where(keys[None, :] <= stacked[:, None], 0.0, MASKED)[None, None]

    def _embed(self, ids: Array) -> Array:
        return self.embedding(ids) * math.sqrt(self.shape.d_model)

    def _rotation(self, at: Array) -> Rotation:
        return rotation(at, self.shape.head_width, self.shape.rope_theta)

    def _logits(self, y: Array) -> Array:
        with jax.ensure_compile_time_eval():  # So that ONNX holds a matrix that can be quantised.
            kernel = self.embedding.embedding[...].T
        return jnp.matmul(self.decoder_norm(y), kernel)
