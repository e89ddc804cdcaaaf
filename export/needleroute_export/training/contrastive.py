"""Trains the encoder's adapter so that each request lies nearest to its own tool."""

from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from needleroute_export.adapter import Adapter, attach
from needleroute_export.bert import MASKED, Bert
from needleroute_export.training.batches import MAX_REQUESTS, MAX_TOOLS, Batch, Pool
from needleroute_export.training.loop import Schedule, train
from needleroute_runtime.encoder import Pooling

RANK = 32
COSINE_SCALE = 20.0
# "No tool fits" competes at this cosine, so that a cosine means something by itself.
NO_TOOL_COSINE = 0.35


def train_adapter(
    base: Bert,
    adapter: Adapter,
    pooling: Pooling,
    pools: Sequence[tuple[Pool, float]],
    schedule: Schedule,
    checkpoint: Path | None = None,
) -> Adapter:
    """Draw each batch from one of `pools`, by the share given beside it."""

    def make_batch(random: np.random.Generator) -> Batch:
        pool, _ = pools[random.choice(len(pools), p=[share for _, share in pools])]
        return pool.batch(random)

    def loss(adapter: Adapter, batch: Batch) -> jax.Array:
        tools, requests = jnp.split(_embed(attach(base, adapter), pooling, batch), [MAX_TOOLS])
        cosines = jnp.pad(requests @ tools.T, ((0, 0), (0, 1)), constant_values=NO_TOOL_COSINE)
        logits = jnp.where(batch.rivals, COSINE_SCALE * cosines, MASKED)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.answers.clip(0))
        return jnp.mean(losses, where=batch.answers >= 0)

    return train(adapter, loss, make_batch, schedule, checkpoint=checkpoint, label="encoder")


def _embed(model: Bert, pooling: Pooling, batch: Batch) -> jax.Array:
    same_text = batch.slots[:, :, None] == batch.slots[:, None, :]
    # A row at a time fits the CPU's cache, which makes this faster than vmap.
    states = jax.lax.map(lambda row: model(*row), (batch.ids, same_text, batch.positions))
    pooled = batch.slots if pooling == "mean" else jnp.where(batch.positions == 0, batch.slots, -1)
    membership = jax.nn.one_hot(pooled.ravel(), MAX_TOOLS + MAX_REQUESTS)
    sums: jax.Array = membership.T @ states.reshape(pooled.size, -1)
    return sums / jnp.sqrt(jnp.sum(sums**2, axis=1, keepdims=True) + 1e-6)
