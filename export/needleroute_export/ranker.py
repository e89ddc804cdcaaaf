"""The ranker in Flax: run as the JAX backend, or exported to a checked int8 bundle."""

import dataclasses
import hashlib
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from needleroute_export.adapter import load_adapter, merge
from needleroute_export.bert import Bert
from needleroute_export.bert_weights import load_bert
from needleroute_export.convert import to_onnx
from needleroute_export.fuse import fuse_attention
from needleroute_export.quantize import quantize_int8
from needleroute_runtime import ranker_bundle
from needleroute_runtime.bundle import checksum, write_bundle
from needleroute_runtime.datasets import SAMPLE, load_dataset
from needleroute_runtime.encoder import Encoder, Network, TextTokenizer, onnx_network, read_pooling
from needleroute_runtime.errors import ModelUnavailableError
from needleroute_runtime.hub import fetch_checkpoint
from needleroute_runtime.ranker_bundle import Recipe
from needleroute_runtime.ranking import RankingModel
from needleroute_runtime.views import request_view, views

MAX_FP32_ERROR = 1e-4
MIN_INT8_COSINE = 0.99
SHORTEST_PADDING = 16


class ExportError(ModelUnavailableError):
    """An exported graph disagrees with the Flax model that it came from."""


class FlaxRanker:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.checkpoint = fetch_checkpoint(recipe.base)
        self.base_checksum = recipe.base.sha256 or checksum(self.checkpoint / "model.safetensors")
        self.bert = load_bert(self.checkpoint)
        fingerprint = f"jax {self.base_checksum}"
        if recipe.adapter is not None:
            self.bert = merge(self.bert, load_adapter(recipe.adapter))
            fingerprint += checksum(recipe.adapter)
        self.encoder = Encoder(
            TextTokenizer(self.checkpoint / ranker_bundle.TOKENIZER),
            jax_network(self.bert),
            read_pooling(self.checkpoint),
            fingerprint,
        )

    def ranking_model(self) -> RankingModel:
        return RankingModel(self.encoder, self.recipe.scorer, self.recipe.lessons)

    @cached_property
    def _int8(self) -> tuple[bytes, dict[str, float]]:
        graph = to_onnx(
            lambda ids: self.bert(ids), {"input_ids": (["T"], np.int32)}, ["last_hidden_state"]
        )
        graph = fuse_attention(graph, self.bert.config)
        ids = map(self.encoder.tokenize, _sample_texts(start=2))
        samples = [{"input_ids": np.array(each, np.int32)} for each in ids]
        int8 = quantize_int8(graph, samples).SerializeToString()
        return int8, self.check(graph.SerializeToString(), int8)

    def int8_encoder(self) -> Encoder:
        """Return the encoder that `export` would write."""
        graph, _ = self._int8
        fingerprint = hashlib.sha256(graph).hexdigest()
        return dataclasses.replace(
            self.encoder, network=onnx_network(graph), fingerprint=fingerprint
        )

    def export(
        self, folder: Path, notes: Mapping[str, Any] = {}, model: RankingModel | None = None
    ) -> dict[str, float]:
        """Write the bundle, with `notes` in its manifest, and return its agreement with Flax.

        `model` brings a newly fitted scorer and lessons, in place of the recipe's.
        """
        int8, agreement = self._int8
        model = model or self.ranking_model()
        base = dataclasses.replace(self.recipe.base, sha256=self.base_checksum)
        metadata = {
            **notes,
            "base": dataclasses.asdict(base),
            "pooling": self.encoder.pooling,
            "agreement": agreement,
        }
        with write_bundle(folder, ranker_bundle.KIND, metadata) as staging:
            (staging / ranker_bundle.GRAPH).write_bytes(int8)
            tokenizer = ranker_bundle.TOKENIZER
            shutil.copyfile(self.checkpoint / tokenizer, staging / tokenizer)
            if self.recipe.adapter is not None:
                shutil.copyfile(self.recipe.adapter, staging / ranker_bundle.ADAPTER)
            if model.scorer.calibration is not None:
                model.scorer.save(staging / ranker_bundle.SCORER)
            if model.lessons is not None:
                model.lessons.save(staging / ranker_bundle.LESSONS)
        return agreement

    def check(self, fp32: bytes, int8: bytes) -> dict[str, float]:
        """Compare both graphs with Flax on texts that quantisation did not see, or raise."""
        texts = _sample_texts(start=0)

        def embed(network: Network) -> np.ndarray:
            encoder = dataclasses.replace(self.encoder, network=network)
            return np.array([encoder.embed(text) for text in texts])

        expected = embed(self.encoder.network)
        error = float(np.abs(embed(onnx_network(fp32)) - expected).max())
        cosine = float(np.vecdot(embed(onnx_network(int8)), expected).mean())
        if not (error <= MAX_FP32_ERROR and cosine >= MIN_INT8_COSINE):
            raise ExportError(
                f"the export of {self.recipe.base.name} disagrees with Flax: fp32 is off by"
                f" {error:.1e} (at most {MAX_FP32_ERROR}) and int8 has a mean cosine of"
                f" {cosine:.4f} (at least {MIN_INT8_COSINE})"
            )
        return {"fp32_max_error": error, "int8_mean_cosine": cosine}


def _sample_texts(start: int) -> list[str]:
    """Return every fourth request and tool of the bundled sample."""
    sample = load_dataset(SAMPLE)
    requests = [request_view(example.request) for example in sample.examples[start::4]]
    return requests + [views(tool).whole for tool in sample.tools[start::4]]


def jax_network(bert: Bert) -> Network:
    structure, weights = nnx.split(bert)

    @jax.jit
    def forward(weights: nnx.State[Any, Any], ids: jax.Array, visible: jax.Array) -> jax.Array:
        return nnx.merge(structure, weights)(ids, visible)

    def run(ids: list[int]) -> np.ndarray:
        # Padding to a power of two bounds the number of shapes to compile.
        size = max(SHORTEST_PADDING, 1 << (len(ids) - 1).bit_length())
        padded = np.zeros(size, np.int32)
        padded[: len(ids)] = ids
        return np.asarray(forward(weights, padded, np.arange(size) < len(ids)))[: len(ids)]

    return run
