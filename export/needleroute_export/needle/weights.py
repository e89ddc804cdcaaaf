"""Moves a Flax model's parameters to and from flat maps, files and compiled functions."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from safetensors.numpy import load_file, save

from needleroute_runtime.errors import ModelUnavailableError

WEIGHTS_FILE = "weights.safetensors"

Model = TypeVar("Model", bound=nnx.Module)
Tensors = Mapping[str, np.ndarray]


def tensors_of(model: nnx.Module) -> dict[str, np.ndarray]:
    flat = nnx.to_flat_state(nnx.state(model))
    return {_name(path): np.asarray(variable[...]) for path, variable in flat}


def restore(build: Callable[[nnx.Rngs], Model], tensors: Tensors) -> Model:
    """Return the model that `build` makes, holding `tensors` as float32."""
    graph, state = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
    for path, variable in nnx.to_flat_state(state):
        name, shape = _name(path), variable.get_value().shape
        tensor = np.asarray(tensors[name], np.float32)
        if tensor.shape != shape:
            raise ModelUnavailableError(f"{name} is {tensor.shape}, but the config says {shape}")
        if not np.isfinite(tensor).all():
            raise ModelUnavailableError(f"{name} holds numbers that are not finite")
        variable.set_value(jnp.asarray(tensor))
    return nnx.merge(graph, state)


def as_stored(model: Model) -> Model:
    """Round the weights as saving them would, so that what is measured is what is kept."""
    rounded: Model = jax.tree.map(lambda tensor: _narrowed(tensor).astype(jnp.float32), model)
    return rounded


def save_weights(model: nnx.Module, folder: Path) -> None:
    tensors = {name: _narrowed(tensor) for name, tensor in tensors_of(model).items()}
    (folder / WEIGHTS_FILE).write_bytes(save(tensors))


def load_weights(build: Callable[[nnx.Rngs], Model], path: Path) -> Model:
    return restore(build, load_file(path))


def jitted(function: Callable[..., Any], model: nnx.Module) -> Callable[..., Any]:
    """Compile `function(model, ...)`, walking the model once and not on every call."""
    leaves, structure = jax.tree.flatten(model)

    @jax.jit
    def run(weights: list[jax.Array], *inputs: Any) -> Any:
        return function(jax.tree.unflatten(structure, weights), *inputs)

    return partial(run, leaves)


def _narrowed(tensor: np.ndarray) -> np.ndarray:
    """Matrices, which are nearly all of the size, are stored as float16."""
    return tensor.astype(np.float16) if tensor.ndim > 1 else tensor


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))
