"""Writes Needle as a bundle: two int8 ONNX graphs, the tokenizer and the Flax weights."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from needleroute_export.convert import Signature, to_onnx
from needleroute_export.needle.checkpoint import Checkpoint, load_checkpoint
from needleroute_export.needle.jax_backend import JaxNeedle, encoder_graph, step_graph
from needleroute_export.needle.network import Needle
from needleroute_export.needle.weights import save_weights
from needleroute_export.quantize import quantize_int8
from needleroute_runtime.bundle import Bundle, open_bundle, write_bundle
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.needle.decoding import STEP_TOKENS, Decoder, NeedleBackend
from needleroute_runtime.needle.model import KIND, TOKENIZER_FILE, NeedleModel
from needleroute_runtime.needle.onnx_backend import ENCODER_GRAPH, STEP_GRAPH, OnnxNeedle
from needleroute_runtime.needle.prompt import source_ids
from needleroute_runtime.needle.tokenizer import END, TOOL_CALL

MIN_COSINE = 0.98

_PROBE_REQUEST = "What is the weather in Oslo?"
_PROBE_TOOL = {
    "name": "get_weather",
    "description": "Report the weather in a city.",
    "parameters": {"city": {"type": "string", "description": "The city.", "required": True}},
}
_PROBE_CALL = '[{"name":"get_weather","arguments":{"city":"Oslo"}}]'


def export_needle(source: str, out_dir: Path) -> Bundle:
    """Export a folder or a hub name into `out_dir`.

    Raises `ModelUnavailableError` when the checkpoint cannot be had.
    """
    return write_needle(load_checkpoint(source), out_dir)


def write_needle(
    checkpoint: Checkpoint,
    out_dir: Path,
    choose_threshold: Callable[[NeedleModel], float] | None = None,
) -> Bundle:
    network = checkpoint.network
    graphs = {name: quantize_int8(graph) for name, graph in float_graphs(network).items()}
    metadata = {
        "source": checkpoint.source,
        "shape": dataclasses.asdict(network.shape),
        "head_trained": network.head.is_trained,
        "threshold": checkpoint.threshold,
    }
    with write_bundle(out_dir, KIND, metadata) as staging:
        for name, graph in graphs.items():
            onnx.save(graph, staging / name)
        (staging / TOKENIZER_FILE).write_bytes(checkpoint.tokenizer.model)
        save_weights(network, staging)
        exported = OnnxNeedle(staging / ENCODER_GRAPH, staging / STEP_GRAPH)
        metadata["cosine_to_flax"] = _checked_cosine(checkpoint, exported)
        if choose_threshold is not None:
            model = NeedleModel(exported, checkpoint.tokenizer, head_trained=False, threshold=0)
            metadata["threshold"] = choose_threshold(model)
    return open_bundle(out_dir, KIND)


def float_graphs(network: Needle) -> dict[str, onnx.ModelProto]:
    tensors, heads, width = network.shape.cache_shape
    source: dict[str, Signature] = {
        "source_bias": ((1, 1, 1, "S"), np.float32),
        **{f"memory_{n}": ((1, heads, "S", width), np.float32) for n in range(tensors)},
    }
    step: dict[str, Signature] = {
        "tokens": ((STEP_TOKENS,), np.int32),
        "position": ((1,), np.int32),
        "cache": ((tensors, heads, "T", width), np.float32),
    }
    return {
        ENCODER_GRAPH: to_onnx(
            partial(encoder_graph, network), {"source": ((1, "S"), np.int32)}, ["vector", *source]
        ),
        STEP_GRAPH: to_onnx(partial(step_graph, network), step | source, ["logits", "entries"]),
    }


def _checked_cosine(checkpoint: Checkpoint, exported: NeedleBackend) -> float:
    """Return the lowest cosine between the two backends' logits along a sample call."""
    source = source_ids(checkpoint.tokenizer, _PROBE_REQUEST, [_PROBE_TOOL])
    target = [END, TOOL_CALL, *checkpoint.tokenizer.encode(_PROBE_CALL)]
    ours, flax = (
        forced_logits(backend, source, target)
        for backend in (exported, JaxNeedle(checkpoint.network))
    )
    lowest = min(np.corrcoef(one, other)[0, 1] for one, other in zip(ours, flax, strict=True))
    if not lowest >= MIN_COSINE:
        raise NeedleRouteError(
            f"the int8 export of {checkpoint.source} strays from Flax: the cosine of its logits "
            f"is {lowest:.3f}, below {MIN_COSINE}; run it with --reference instead"
        )
    return round(float(lowest), 4)


def forced_logits(backend: NeedleBackend, source: list[int], target: list[int]) -> np.ndarray:
    """Return the logits after each token of `target`, by cached steps."""
    decoder, starts = Decoder(backend, source), range(0, len(target), STEP_TOKENS)
    return np.concatenate([decoder.feed(target[at : at + STEP_TOKENS], at) for at in starts])
