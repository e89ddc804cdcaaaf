"""Needle's building blocks: gated grouped-query attention, with no feed-forward layers.

Operands are kept at equal rank and products use `jnp.matmul`, since anything else converts to
ONNX with copies and shape arithmetic around it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax

KeysAndValues = tuple[Array, Array]
"""Each is (batch, key/value heads, length, head width)."""
Rotation = tuple[Array, Array]

MASKED = float(np.finfo(np.float32).min)


def norm(width: int, rngs: nnx.Rngs) -> nnx.RMSNorm:
    return nnx.RMSNorm(width, epsilon=1e-6, rngs=rngs)


def positions(length: int) -> Array:
    return lax.iota(jnp.int32, length)  # jax2onnx cannot convert `arange` of a symbolic length.


def rotation(at: Array, head_width: int, theta: float) -> Rotation:
    """Return the cosines and signed sines that turn both halves of a head, by position."""
    rates = theta ** (-jnp.arange(0, head_width, 2, dtype=jnp.float32) / head_width)
    angles = at.astype(jnp.float32)[:, None] * rates
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return (
        jnp.concatenate([cos, cos], axis=-1).reshape(1, 1, -1, head_width),
        jnp.concatenate([-sin, sin], axis=-1).reshape(1, 1, -1, head_width),
    )


def key_bias(visible: Array) -> Array:
    """Turn (batch, keys) booleans into what attention adds to its scores."""
    return jnp.where(visible, 0.0, MASKED)[:, None, None, :]


class Projection(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (inputs, outputs)))

    def __call__(self, x: Array) -> Array:
        return jnp.matmul(x, self.kernel[...])


class Attention(nnx.Module):
    def __init__(self, width: int, heads: int, kv_heads: int, rngs: nnx.Rngs) -> None:
        self.head_width = width // heads
        self.kv_heads = kv_heads
        kv_width = kv_heads * self.head_width
        self.q_proj = Projection(width, width, rngs)
        self.k_proj = Projection(width, kv_width, rngs)
        self.v_proj = Projection(width, kv_width, rngs)
        self.out_proj = Projection(width, width, rngs)
        self.q_norm = norm(self.head_width, rngs)
        self.k_norm = norm(self.head_width, rngs)

    def remember(self, x: Array, turn: Rotation | None = None) -> KeysAndValues:
        keys = _rotate(self.k_norm(self._heads(self.k_proj(x))), turn)
        return keys, self._heads(self.v_proj(x))

    def __call__(
        self, x: Array, memory: KeysAndValues, bias: Array | None, turn: Rotation | None = None
    ) -> Array:
        keys, values = memory
        queries = _rotate(self.q_norm(self._heads(self.q_proj(x))), turn)
        batch, heads, length, _ = queries.shape
        # Heads that share keys are stacked along the length, so the keys are never copied.
        stacked = heads // self.kv_heads * length
        grouped = queries.reshape(batch, self.kv_heads, stacked, self.head_width)
        scores = jnp.matmul(grouped, keys.transpose(0, 1, 3, 2)) * self.head_width**-0.5
        weights = jax.nn.softmax(scores if bias is None else scores + bias)
        mixed = jnp.matmul(weights, values).reshape(queries.shape)
        return self.out_proj(mixed.transpose(0, 2, 1, 3).reshape(x.shape))

    def _heads(self, x: Array) -> Array:
        batch, length, width = x.shape
        split = x.reshape(batch, length, width // self.head_width, self.head_width)
        return split.transpose(0, 2, 1, 3)


class GatedAttention(nnx.Module):
    """One residual step. Called without a memory, it attends to its own input."""

    def __init__(self, width: int, heads: int, kv_heads: int, rngs: nnx.Rngs) -> None:
        self.norm = norm(width, rngs)
        self.attention = Attention(width, heads, kv_heads, rngs)
        self.gate = nnx.Param(jnp.zeros(()))

    def __call__(
        self,
        x: Array,
        bias: Array | None,
        turn: Rotation | None = None,
        memory: KeysAndValues | None = None,
    ) -> Array:
        normed = self.norm(x)
        memory = memory or self.attention.remember(normed, turn)
        return x + jax.nn.sigmoid(self.gate[...]) * self.attention(normed, memory, bias, turn)


class ContrastiveHead(nnx.Module):
    def __init__(self, width: int, out_width: int, rngs: nnx.Rngs) -> None:
        self.hidden = nnx.Linear(width, width // 4, rngs=rngs)
        self.proj = Projection(width // 4, out_width, rngs)

    def __call__(self, pooled: Array) -> Array:
        z = self.proj(jax.nn.relu(self.hidden(pooled)))
        return z / jnp.sqrt((z * z).sum(axis=-1, keepdims=True) + 1e-12)

    @property
    def is_trained(self) -> bool:
        """A head that has decayed to zeros gives every text the same vector."""
        return all(
            float(jnp.abs(each.kernel[...]).max()) > 1e-4 for each in (self.hidden, self.proj)
        )


def _rotate(x: Array, turn: Rotation | None) -> Array:
    if turn is None:
        return x
    cos, sin = turn
    first, second = jnp.split(x, 2, axis=-1)
    return x * cos + jnp.concatenate([second, first], axis=-1) * sin
