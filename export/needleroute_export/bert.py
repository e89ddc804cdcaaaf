"""BERT in Flax: MiniLM and every embedding model of the same shape."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx

MASKED = -1e9


@dataclass(frozen=True)
class BertConfig:
    """The names are those of the hub's `config.json`."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    layer_norm_eps: float


def _layer_norm(config: BertConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.hidden_size, epsilon=config.layer_norm_eps, rngs=rngs)


class BertLayer(nnx.Module):
    def __init__(self, config: BertConfig, rngs: nnx.Rngs) -> None:
        width = config.hidden_size
        self.heads = config.num_attention_heads
        self.qkv = nnx.Linear(width, 3 * width, rngs=rngs)
        self.attention_out = nnx.Linear(width, width, rngs=rngs)
        self.attention_norm = _layer_norm(config, rngs)
        self.expand = nnx.Linear(width, config.intermediate_size, rngs=rngs)
        self.contract = nnx.Linear(config.intermediate_size, width, rngs=rngs)
        self.output_norm = _layer_norm(config, rngs)

    def __call__(self, states: jax.Array, visible: jax.Array | None = None) -> jax.Array:
        states = self.attention_norm(states + self.attention_out(self._attend(states, visible)))
        hidden = nnx.gelu(self.expand(states), approximate=False)
        output: jax.Array = self.output_norm(states + self.contract(hidden))
        return output

    def _attend(self, states: jax.Array, visible: jax.Array | None) -> jax.Array:
        width = states.shape[1]
        head_width = width // self.heads
        heads = self.qkv(states).reshape(-1, 3 * self.heads, head_width)
        query, key, value = jnp.split(heads.transpose(1, 0, 2), 3)
        scores = jnp.matmul(query, key.transpose(0, 2, 1)) * head_width**-0.5
        if visible is not None:
            scores = jnp.where(visible, scores, MASKED)
        mixed = jnp.matmul(jax.nn.softmax(scores), value)
        return mixed.transpose(1, 0, 2).reshape(-1, width)


class Bert(nnx.Module):
    """Maps token ids to token states. The one token type in use is folded into `positions`."""

    def __init__(self, config: BertConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.words = nnx.Embed(config.vocab_size, config.hidden_size, rngs=rngs)
        self.positions = nnx.Embed(config.max_position_embeddings, config.hidden_size, rngs=rngs)
        self.embedding_norm = _layer_norm(config, rngs)
        self.layers = nnx.List(BertLayer(config, rngs) for _ in range(config.num_hidden_layers))

    def __call__(
        self, ids: jax.Array, visible: jax.Array | None = None, positions: jax.Array | None = None
    ) -> jax.Array:
        """Encode one sequence of `ids`; `jax.vmap` makes batches.

        `visible`, [length] or [length, length], says which keys each token may attend to. With
        `positions` it lets several texts share a sequence.
        """
        if positions is None:
            positions = jax.lax.iota(jnp.int32, ids.shape[0])  # jax2onnx cannot trace arange here.
        states: jax.Array = self.embedding_norm(self.words(ids) + self.positions(positions))
        for layer in self.layers:
            states = layer(states, visible)
        return states
