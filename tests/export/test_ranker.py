import json
import shutil

import numpy as np
import onnx
import pytest

from needleroute_export.bert_weights import load_bert
from needleroute_export.ranker import ExportError, FlaxRanker
from needleroute_runtime.errors import ModelUnavailableError
from needleroute_runtime.hub import MINILM, Source, fetch_checkpoint
from needleroute_runtime.ranker_bundle import (
    GRAPH,
    SCORER,
    SHIPPED,
    Recipe,
    load_bundle,
    load_optimum,
)
from tests.support.ranker import sample, shipped

TEXTS = ["hi", "Wie spät ist es in Köln? 東京", "list the open pull requests " * 40]


@pytest.fixture(scope="module")
def flax():
    return FlaxRanker(Recipe.of(SHIPPED))


def test_flax_matches_an_independent_export_of_minilm():
    ours = FlaxRanker(Recipe(MINILM)).encoder
    theirs = load_optimum(Source("Xenova/all-MiniLM-L6-v2")).encoder
    for text in TEXTS:
        ids = theirs.tokenize(text)
        np.testing.assert_allclose(ours.network(ids), theirs.network(ids), atol=1e-4)
        np.testing.assert_allclose(ours.embed(text), theirs.embed(text), atol=1e-5)


def test_export_reproduces_the_shipped_model(flax, tmp_path):
    flax.export(tmp_path / "ranker")
    exported = load_bundle(tmp_path / "ranker")
    assert (tmp_path / "ranker" / SCORER).read_bytes() == (SHIPPED / SCORER).read_bytes()
    for text in TEXTS + [example.request for example in sample().examples]:
        # Merging the adapter rounds differently on other processors, which can flip a few weights.
        assert exported.encoder.embed(text) @ shipped().encoder.embed(text) > 0.99


def test_every_matrix_and_table_in_the_shipped_graph_is_int8():
    tensors = onnx.load(SHIPPED / GRAPH).graph.initializer
    matrices = [tensor for tensor in tensors if len(tensor.dims) == 2 and min(tensor.dims) > 1]
    assert len(matrices) == 6 * 4 + 2
    assert {tensor.data_type for tensor in matrices} == {onnx.TensorProto.INT8}


def test_the_check_refuses_a_graph_that_disagrees(flax):
    int8 = (SHIPPED / GRAPH).read_bytes()
    with pytest.raises(ExportError, match="disagrees with Flax"):
        flax.check(fp32=int8, int8=int8)


def test_the_models_stay_within_their_size_limits():
    def megabytes(folder):
        return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6

    assert megabytes(SHIPPED) <= 35
    assert megabytes(SHIPPED.parent.parent) <= 60


def test_a_checkpoint_of_another_shape_is_refused(tmp_path):
    config = json.loads((fetch_checkpoint(MINILM) / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "mpnet"}))
    with pytest.raises(ModelUnavailableError, match="only BERT"):
        load_bert(tmp_path)


def test_other_weights_than_the_pinned_ones_are_refused(tmp_path):
    shutil.copy(SHIPPED / "adapter.safetensors", tmp_path / "model.safetensors")
    with pytest.raises(ModelUnavailableError, match="checksum"):
        fetch_checkpoint(Source(str(tmp_path), sha256=MINILM.sha256))
