"""Loads a hub-format BERT checkpoint into the Flax model."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from safetensors import SafetensorError
from safetensors.numpy import load_file

from needleroute_export.bert import Bert, BertConfig
from needleroute_runtime.errors import ModelUnavailableError

_LINEARS = {
    "attention_out": "attention.output.dense",
    "expand": "intermediate.dense",
    "contract": "output.dense",
}
_NORMS = {"attention_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"}


def load_bert(folder: Path, *, layers: int | None = None) -> Bert:
    """Read `config.json` and `model.safetensors`, keeping only the first `layers` if given."""
    try:
        config = _read_config(folder / "config.json")
        if layers is not None:
            config = dataclasses.replace(config, num_hidden_layers=layers)
        tensors = {
            name.removeprefix("bert."): tensor.astype(np.float32)
            for name, tensor in load_file(folder / "model.safetensors").items()
        }
        parameters = _rename(tensors, config)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise ModelUnavailableError(f"{folder} is not a BERT checkpoint: {error!r}") from error
    graph, state = nnx.split(nnx.eval_shape(lambda: Bert(config, nnx.Rngs(0))))
    nnx.replace_by_pure_dict(state, parameters)
    return nnx.merge(graph, state)


def _read_config(path: Path) -> BertConfig:
    values = json.loads(path.read_bytes())
    shape = (
        values.get("model_type"),
        values.get("hidden_act"),
        values.get("position_embedding_type", "absolute"),
    )
    if shape != ("bert", "gelu", "absolute"):
        raise ValueError(f"only BERT with GELU and absolute positions is supported, not {shape}")
    return BertConfig(
        **{field.name: values[field.name] for field in dataclasses.fields(BertConfig)}
    )


def _rename(tensors: Mapping[str, np.ndarray], config: BertConfig) -> dict[str, Any]:
    def linear(*names: str) -> dict[str, Any]:
        return {
            "kernel": jnp.asarray(np.concatenate([tensors[f"{n}.weight"] for n in names]).T),
            "bias": jnp.asarray(np.concatenate([tensors[f"{n}.bias"] for n in names])),
        }

    def norm(name: str) -> dict[str, Any]:
        scale, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
        return {"scale": jnp.asarray(scale), "bias": jnp.asarray(bias)}

    def layer(prefix: str) -> dict[str, Any]:
        attention = (f"{prefix}.attention.self.{part}" for part in ("query", "key", "value"))
        return {
            "qkv": linear(*attention),
            **{ours: linear(f"{prefix}.{theirs}") for ours, theirs in _LINEARS.items()},
            **{ours: norm(f"{prefix}.{theirs}") for ours, theirs in _NORMS.items()},
        }

    words, positions, types = (
        tensors[f"embeddings.{table}_embeddings.weight"]
        for table in ("word", "position", "token_type")
    )
    return {
        "words": {"embedding": jnp.asarray(words)},
        "positions": {"embedding": jnp.asarray(positions + types[0])},
        "embedding_norm": norm("embeddings.LayerNorm"),
        "layers": {n: layer(f"encoder.layer.{n}") for n in range(config.num_hidden_layers)},
    }
