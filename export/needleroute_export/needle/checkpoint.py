"""Loads Needle from its release containers (a pickle, or PyTorch safetensors) or a bundle."""

import dataclasses
import json
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from needleroute_export.needle.network import Needle, NeedleShape
from needleroute_export.needle.unpickle import read_arrays
from needleroute_export.needle.weights import WEIGHTS_FILE, Tensors, load_weights, restore
from needleroute_runtime.bundle import MANIFEST, Bundle, open_bundle
from needleroute_runtime.errors import ModelUnavailableError
from needleroute_runtime.hub import Source, fetch
from needleroute_runtime.needle.model import KIND, PICKLE_FILE, TOKENIZER_FILE, TORCH_FILE
from needleroute_runtime.needle.tokenizer import NeedleTokenizer

RELEASED = "Cactus-Compute/needle"
CONFIG_FILE = "config.json"
TOKENIZER_FILES = ("tokenizer/needle.model", "needle.model", TOKENIZER_FILE)

_TORCH_CONFIG_KEYS = {
    "hidden_size": "d_model",
    "num_attention_heads": "num_heads",
    "num_key_value_heads": "num_kv_heads",
}
_ATTENTION_PARTS = {
    **{f"{part}_proj": "kernel" for part in ("q", "k", "v", "out")},
    **{f"{part}_norm": "scale" for part in ("q", "k")},
}
# Our name: the pickle's name, and PyTorch's.
_SINGLE_TENSORS = {
    "embedding.embedding": ("embedding/embedding", "model.embed_tokens.weight"),
    "encoder_norm.scale": ("encoder/final_norm/scale", "model.encoder.final_norm.weight"),
    "decoder_norm.scale": ("decoder/ZCRMSNorm_0/scale", "model.decoder.norm.weight"),
}
_HEAD_TENSORS = {
    "head.hidden.kernel": "contrastive_hidden/kernel",
    "head.hidden.bias": "contrastive_hidden/bias",
    "head.proj.kernel": "contrastive_proj/kernel",
}
# Our stack: its side, its gate, and the (pickle, PyTorch) names of its norm and its attention.
_STACKS = {
    "encoder": ("encoder", "attn_gate", ("ZCRMSNorm_0", "input_layernorm"), ("self_attn",) * 2),
    "decoder_self": (
        "decoder",
        "self_attn_gate",
        ("ZCRMSNorm_0", "input_layernorm"),
        ("self_attn",) * 2,
    ),
    "decoder_cross": (
        "decoder",
        "cross_attn_gate",
        ("ZCRMSNorm_1", "encoder_attn_layer_norm"),
        ("cross_attn", "encoder_attn"),
    ),
}
_DAMAGE = (
    *(OSError, EOFError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError),
    *(RecursionError, MemoryError, pickle.UnpicklingError, SafetensorError),
)


@dataclass(frozen=True)
class Checkpoint:
    network: Needle
    tokenizer: NeedleTokenizer
    source: str
    threshold: float = 0.0
    """Only fine-tuning measures the confidence that calls need."""


def load_checkpoint(source: str) -> Checkpoint:
    """Load a folder or a hub name, or raise `ModelUnavailableError`."""
    folder = _locate(source)
    if (folder / MANIFEST).exists():
        return checkpoint_in(open_bundle(folder, KIND))
    try:
        network = _from_pickle(folder) if (folder / PICKLE_FILE).exists() else _from_torch(folder)
    except _DAMAGE as error:
        raise ModelUnavailableError(f"{source} is not a Needle checkpoint: {error!r}") from error
    path = next((folder / name for name in TOKENIZER_FILES if (folder / name).is_file()), None)
    if path is None:
        raise ModelUnavailableError(f"{source} has no tokenizer ({' or '.join(TOKENIZER_FILES)})")
    tokenizer = NeedleTokenizer(path.read_bytes())
    if len(tokenizer) != network.shape.vocab_size:
        raise ModelUnavailableError(
            f"{path} has {len(tokenizer)} pieces, but the weights have {network.shape.vocab_size}"
        )
    return Checkpoint(network, tokenizer, source)


def checkpoint_in(bundle: Bundle) -> Checkpoint:
    shape = NeedleShape(**bundle.metadata["shape"])
    return Checkpoint(
        load_weights(partial(Needle, shape), bundle.file(WEIGHTS_FILE)),
        NeedleTokenizer(bundle.file(TOKENIZER_FILE).read_bytes()),
        bundle.metadata["source"],
        bundle.metadata["threshold"],
    )


def _locate(source: str) -> Path:
    """The pickle comes first, since only it has the head."""
    folder = fetch(Source(source), [PICKLE_FILE, *TOKENIZER_FILES, MANIFEST])
    if (folder / PICKLE_FILE).exists():
        return folder
    return fetch(Source(source), ["*.safetensors", "*.json"])


def _from_pickle(folder: Path) -> Needle:
    stored = read_arrays(folder / PICKLE_FILE)
    shape = _shape({name.removeprefix("config/"): value for name, value in stored.items()})
    names = {**{ours: name for ours, (name, _) in _SINGLE_TENSORS.items()}, **_HEAD_TENSORS}
    tensors = {ours: stored[f"params/{name}"] for ours, name in names.items()}
    for ours, side, layer, name, _ in _layer_tensors(shape):
        tensors[ours] = stored[f"params/{side}/layers/{side.title()}Block_0/{name}"][layer]
    return _network(shape, tensors)


def _from_torch(folder: Path) -> Needle:
    if not (folder / TORCH_FILE).exists():
        raise ModelUnavailableError(f"{folder} holds neither {PICKLE_FILE} nor {TORCH_FILE}")
    config = json.loads((folder / CONFIG_FILE).read_bytes())
    shape = _shape({_TORCH_CONFIG_KEYS.get(key, key): value for key, value in config.items()})
    stored = load_file(folder / TORCH_FILE)
    tensors = {ours: stored[name] for ours, (_, name) in _SINGLE_TENSORS.items()}
    for ours, side, layer, _, name in _layer_tensors(shape):
        tensors[ours] = stored[f"model.{side}.layers.{layer}.{name}"].T.squeeze()
    hidden = shape.d_model // 4  # This container has no head.
    sizes = [(shape.d_model, hidden), (hidden,), (hidden, shape.contrastive_dim)]
    return _network(shape, tensors | dict(zip(_HEAD_TENSORS, map(np.zeros, sizes), strict=True)))


def _shape(config: Mapping[str, Any]) -> NeedleShape:
    if not config.get("no_feedforward", True):
        raise ValueError("no_feedforward is false, and feed-forward layers are not supported")
    fields = (field.name for field in dataclasses.fields(NeedleShape))
    return NeedleShape(**{name: config[name] for name in fields if name in config})


def _layer_tensors(shape: NeedleShape) -> Iterator[tuple[str, str, int, str, str]]:
    """Yield our name, the side, the layer, and the names in the pickle and in PyTorch."""
    for stack, (side, gate, norm, attention) in _STACKS.items():
        for layer in range(getattr(shape, f"num_{side}_layers")):
            ours = f"{stack}.{layer}"
            yield f"{ours}.gate", side, layer, gate, gate
            yield f"{ours}.norm.scale", side, layer, f"{norm[0]}/scale", f"{norm[1]}.weight"
            for part, leaf in _ATTENTION_PARTS.items():
                theirs = f"{attention[0]}/{part}/{leaf}", f"{attention[1]}.{part}.weight"
                yield f"{ours}.attention.{part}.{leaf}", side, layer, *theirs


def _network(shape: NeedleShape, tensors: Tensors) -> Needle:
    """Both containers store a norm's scale less one."""
    scaled = {
        name: np.asarray(tensor, np.float32) + name.endswith(".scale")
        for name, tensor in tensors.items()
    }
    return restore(partial(Needle, shape), scaled)
