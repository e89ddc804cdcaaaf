"""The ranking model on disk: our own bundles, and ONNX folders that optimum wrote."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import needleroute_models
from needleroute_runtime.bundle import Bundle, BundleError, checksum, open_bundle
from needleroute_runtime.encoder import Encoder, TextTokenizer, onnx_network, read_pooling
from needleroute_runtime.errors import ModelUnavailableError
from needleroute_runtime.hub import Source, fetch
from needleroute_runtime.lessons import Lessons
from needleroute_runtime.ranking import RankingModel
from needleroute_runtime.scorer import UNFITTED, Scorer

KIND = "ranker"
SHIPPED = Path(needleroute_models.__file__).parent / KIND
GRAPH = "encoder.int8.onnx"
TOKENIZER = "tokenizer.json"
ADAPTER = "adapter.safetensors"
SCORER = "scorer.json"
LESSONS = "lessons.npz"
_OPTIMUM_GRAPHS = ("model.onnx", "model_quantized.onnx", "model_optimized.onnx")


@dataclass(frozen=True)
class Recipe:
    """What a ranker is made from: enough to export it again or to run it in JAX."""

    base: Source
    adapter: Path | None = None
    scorer: Scorer = UNFITTED
    lessons: Lessons | None = None

    @classmethod
    def of(cls, folder: Path) -> Self:
        bundle = open_bundle(folder, KIND)
        adapter = bundle.file(ADAPTER) if ADAPTER in bundle.checksums else None
        try:
            return cls(Source(**bundle.metadata["base"]), adapter, *_learned(bundle))
        except (KeyError, TypeError) as error:
            raise BundleError(f"the manifest in {folder} does not name its base model") from error


def load_bundle(folder: Path) -> RankingModel:
    bundle = open_bundle(folder, KIND)
    encoder = Encoder(
        TextTokenizer(bundle.file(TOKENIZER)),
        onnx_network(bundle.file(GRAPH)),
        bundle.metadata.get("pooling", "mean"),
        bundle.checksums[GRAPH],
    )
    return RankingModel(encoder, *_learned(bundle))


def load_optimum(source: Source) -> RankingModel:
    folder = fetch(source, ("*.json", "model.onnx", "onnx/model.onnx"))
    paths = (place / name for name in _OPTIMUM_GRAPHS for place in (folder, folder / "onnx"))
    graph = next(filter(Path.is_file, paths), None)
    if graph is None:
        raise ModelUnavailableError(f"{source.name} has no model.onnx")
    tokenizer = TextTokenizer(folder / TOKENIZER)
    return RankingModel(
        Encoder(tokenizer, onnx_network(graph), read_pooling(folder), checksum(graph))
    )


def _learned(bundle: Bundle) -> tuple[Scorer, Lessons | None]:
    return (
        Scorer.load(bundle.file(SCORER)) if SCORER in bundle.checksums else UNFITTED,
        Lessons.load(bundle.file(LESSONS)) if LESSONS in bundle.checksums else None,
    )
