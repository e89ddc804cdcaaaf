"""The filler in Flax: run as the JAX backend, or exported to a checked int8 bundle."""

import dataclasses
import shutil
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from needleroute_export.bert_weights import load_bert
from needleroute_export.convert import to_onnx
from needleroute_export.filler.network import Committee, FillerShape, padded
from needleroute_export.needle.weights import WEIGHTS_FILE, jitted, load_weights, save_weights
from needleroute_export.quantize import quantize_int8
from needleroute_export.ranker import ExportError, jax_network
from needleroute_runtime.bundle import Bundle, open_bundle, write_bundle
from needleroute_runtime.datasets import SAMPLE, load_dataset
from needleroute_runtime.encoder import TextTokenizer, onnx_network
from needleroute_runtime.filler.grid import Inputs, lay_out, outcome_logits
from needleroute_runtime.filler.model import (
    GRID_GRAPH,
    KIND,
    TOKENIZER_FILE,
    WORDS_GRAPH,
    Filler,
    Scorer,
    onnx_scorer,
    outcome_chances,
)
from needleroute_runtime.filler.states import WordStates
from needleroute_runtime.hub import MINILM, fetch_checkpoint
from needleroute_runtime.marking import NEVER

BASE_LAYERS = 3
MAX_DRIFT = 0.05
"""The most that int8 may move the probability of a row's outcomes, on average."""


class Base:
    """The lower layers of MiniLM, exactly as published."""

    def __init__(self) -> None:
        folder = fetch_checkpoint(MINILM)
        self.tokenizer = folder / TOKENIZER_FILE
        self.bert = load_bert(folder, layers=BASE_LAYERS)

    @cached_property
    def graph(self) -> bytes:
        graph = to_onnx(lambda ids: self.bert(ids), {"input_ids": (["T"], np.int32)}, ["states"])
        return bytes(quantize_int8(graph).SerializeToString())

    def jax_states(self) -> WordStates:
        return WordStates(TextTokenizer(self.tokenizer), jax_network(self.bert))

    @cached_property
    def int8_states(self) -> WordStates:
        return WordStates(TextTokenizer(self.tokenizer), onnx_network(self.graph), None)

    def int8_filler(self, network: Committee) -> Filler:
        """Return the filler as it would be exported, before it is calibrated."""
        return Filler(self.int8_states, onnx_scorer(grid_graph(network)), [], NEVER)


def export_filler(out_dir: Path, source: Path) -> Bundle:
    """Convert the Flax weights in the bundle at `source` again, into `out_dir`."""
    bundle = open_bundle(source, KIND)
    return write_filler(Base(), network_in(bundle), bundle.metadata, out_dir)


def write_filler(
    base: Base, network: Committee, metadata: Mapping[str, Any], out_dir: Path
) -> Bundle:
    graph = grid_graph(network)
    metadata = {
        **metadata,
        "base": {**dataclasses.asdict(MINILM), "layers": BASE_LAYERS},
        "shape": dataclasses.asdict(network.shape),
        "int8_drift": _checked_drift(base, network, graph),
    }
    with write_bundle(out_dir, KIND, metadata) as staging:
        (staging / WORDS_GRAPH).write_bytes(base.graph)
        (staging / GRID_GRAPH).write_bytes(graph)
        shutil.copyfile(base.tokenizer, staging / TOKENIZER_FILE)
        save_weights(network, staging)
    return open_bundle(out_dir, KIND)


def network_in(bundle: Bundle) -> Committee:
    shape = FillerShape(**bundle.metadata["shape"])
    return load_weights(partial(Committee, shape), bundle.file(WEIGHTS_FILE))


def reference_filler(bundle: Bundle) -> Filler:
    calibration, threshold = bundle.metadata["calibration"], bundle.metadata["threshold"]
    return Filler(Base().jax_states(), jax_scorer(network_in(bundle)), calibration, threshold)


def grid_graph(network: Committee) -> bytes:
    shape = network.shape
    sizes = {
        "word_states": ("W", shape.state_width),
        "word_cues": ("W", shape.word_cues),
        "row_states": ("R", 3 * shape.state_width),
        "row_cues": ("R", shape.row_cues),
        "pair_cues": ("R", "W", shape.pair_cues),
    }
    inputs = {name: (size, np.float32) for name, size in sizes.items()}
    graph = to_onnx(lambda *arrays: network(Inputs(*arrays)), inputs, ["verdicts", "spans"])
    return bytes(quantize_int8(graph).SerializeToString())


def jax_scorer(network: Committee) -> Scorer:
    run = jitted(Committee.__call__, network)

    def score(inputs: Inputs) -> np.ndarray:
        rows, columns, _ = inputs.pair_cues.shape
        height, width = (
            max(least, 1 << (n - 1).bit_length()) for n, least in ((rows, 8), (columns, 32))
        )
        masks = np.arange(width) < columns, np.arange(height) < rows
        verdicts, spans = map(np.asarray, run(padded(inputs, height, width), *masks))
        return outcome_logits(verdicts[:, :rows], spans[:, :rows, :columns, :columns])

    return score


def _checked_drift(base: Base, network: Committee, graph: bytes) -> float:
    """Compare the int8 graphs with Flax on the sample's requests, or raise."""
    sample = load_dataset(SAMPLE)
    tools = {tool.id: tool for tool in sample.tools}
    cases = [(each.request, tools[each.gold[0]]) for each in sample.examples[::3] if each.gold]

    def chances(states: WordStates, score: Scorer) -> list[np.ndarray]:
        grids = filter(None, (lay_out(*case, states) for case in cases))
        return [row for grid in grids for row in outcome_chances(grid, score(grid.inputs))]

    flax = chances(base.jax_states(), jax_scorer(network))
    int8 = chances(base.int8_states, onnx_scorer(graph))
    drift = float(np.mean([np.abs(a - b).sum() / 2 for a, b in zip(flax, int8, strict=True)]))
    if not drift <= MAX_DRIFT:
        raise ExportError(
            f"the filler's export disagrees with Flax: its probabilities move by {drift:.3f}"
            f" (at most {MAX_DRIFT})"
        )
    return round(drift, 4)
