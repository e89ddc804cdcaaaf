"""A low-rank change to BERT's matrices: all that training alters, and small enough to ship."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from safetensors.numpy import load_file, save_file

from needleroute_export.bert import Bert, BertLayer

Adapter = dict[str, jax.Array]
"""`LAYER.MATRIX.down` and `LAYER.MATRIX.up`, whose product is added to that matrix."""

_MATRICES = ("qkv", "attention_out", "expand", "contract")


def new_adapter(model: Bert, *, rank: int) -> Adapter:
    """Return an adapter that changes nothing yet."""
    random = np.random.default_rng(0)
    adapter = {}
    for number, layer in enumerate(model.layers):
        for name in _MATRICES:
            inputs, outputs = getattr(layer, name).kernel.shape
            down = random.normal(0, inputs**-0.5, (inputs, rank))
            adapter[f"{number}.{name}.down"] = jnp.asarray(down, jnp.float32)
            adapter[f"{number}.{name}.up"] = jnp.zeros((rank, outputs), jnp.float32)
    return adapter


def attach(model: Bert, adapter: Adapter) -> Bert:
    """Return `model` with the adapter beside its matrices, where gradients are cheap."""
    adapted = nnx.clone(model)
    for layer, name, down, up in _pairs(adapted, adapter):
        setattr(layer, name, _Adapted(getattr(layer, name), down, up))
    return adapted


def merge(model: Bert, adapter: Adapter) -> Bert:
    """Return `model` with the adapter added into its matrices, where it costs nothing to run."""
    merged = nnx.clone(model)
    for layer, name, down, up in _pairs(merged, adapter):
        linear = getattr(layer, name)
        linear.kernel = nnx.Param(linear.kernel[...] + down @ up)
    return merged


def average(adapters: Sequence[Adapter], strength: float) -> Adapter:
    """Return one adapter, of their summed rank, that makes `strength` times their mean change."""
    return {
        name: jnp.vstack([each[name] for each in adapters]) * (strength / len(adapters))
        if name.endswith(".up")
        else jnp.hstack([each[name] for each in adapters])
        for name in adapters[0]
    }


def save_adapter(adapter: Adapter, path: Path) -> None:
    save_file({name: np.asarray(array, np.float16) for name, array in adapter.items()}, path)


def load_adapter(path: Path) -> Adapter:
    return {name: jnp.asarray(array, jnp.float32) for name, array in load_file(path).items()}


def _pairs(model: Bert, adapter: Adapter) -> Iterator[tuple[BertLayer, str, jax.Array, jax.Array]]:
    for key, down in adapter.items():
        number, name, factor = key.split(".")
        if factor == "down":
            yield model.layers[int(number)], name, down, adapter[f"{number}.{name}.up"]


class _Adapted(nnx.Module):
    def __init__(self, linear: nnx.Linear, down: jax.Array, up: jax.Array) -> None:
        self.linear = linear
        self.down = nnx.Param(down)
        self.up = nnx.Param(up)

    def __call__(self, inputs: jax.Array) -> jax.Array:
        return self.linear(inputs) + inputs @ self.down[...] @ self.up[...]
