import numpy as np
import onnx
import pytest

from needleroute_export.needle import export
from needleroute_export.needle.checkpoint import load_checkpoint
from needleroute_export.needle.export import float_graphs, forced_logits, write_needle
from needleroute_export.needle.weights import tensors_of
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.needle.model import NeedleModel
from needleroute_runtime.needle.onnx_backend import ENCODER_GRAPH, STEP_GRAPH, OnnxNeedle
from needleroute_runtime.needle.tokenizer import END, TOOL_CALL
from tests.support.needle import CASES, TOKENIZER, TOOLS, Steered


@pytest.fixture(scope="module")
def bundle(checkpoint, tmp_path_factory):
    return write_needle(checkpoint, tmp_path_factory.mktemp("export") / "needle")


def test_the_float_graphs_match_the_reference(checkpoint, golden, tmp_path):
    for name, graph in float_graphs(checkpoint.network).items():
        onnx.save(graph, tmp_path / name)
    backend = OnnxNeedle(tmp_path / ENCODER_GRAPH, tmp_path / STEP_GRAPH)
    for row, source in enumerate(golden["src_ids"].tolist()):
        logits = forced_logits(backend, source, golden["tgt_ids"][row].tolist())
        np.testing.assert_allclose(logits, golden["logits"][row], atol=2e-5)
        np.testing.assert_allclose(backend.embed(source), golden["contrastive"][row], atol=2e-5)


def test_the_int8_model_scores_as_the_reference_does(bundle, golden):
    scores = NeedleModel.from_bundle(bundle).scores(CASES["retrieval_texts"][0], TOOLS)
    expected = golden["text_contrastive"][3:] @ golden["text_contrastive"][0]
    np.testing.assert_allclose(scores, expected, atol=0.05)
    assert {"DynamicQuantizeMatMul"} < {
        n.op_type for n in onnx.load(bundle.file(STEP_GRAPH)).graph.node
    }


def test_a_bundle_keeps_the_flax_weights(bundle, checkpoint):
    reloaded = load_checkpoint(str(bundle.folder)).network
    np.testing.assert_equal(tensors_of(reloaded), tensors_of(checkpoint.network))


def test_an_export_that_strays_is_not_kept(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MIN_COSINE", 1)
    with pytest.raises(NeedleRouteError, match="strays from Flax"):
        write_needle(checkpoint, tmp_path / "needle")
    assert not (tmp_path / "needle").exists()


def propose(bundle, output):
    model = NeedleModel.from_bundle(bundle)
    model.backend = Steered(model.backend, [TOOL_CALL, *TOKENIZER.encode(output), END])
    return model.propose("read notes.txt", TOOLS)


def test_a_written_call_is_mapped_back_to_its_tool(bundle):
    call = propose(bundle, '[{"name":"fs_read_file","arguments":{"path":"café.txt"}}]')
    assert (call.candidate, call.arguments) == (1, {"path": "café.txt"})
    assert call.confidence > 0.99


@pytest.mark.parametrize(
    "output",
    [
        "[]",
        '[{"name":"get_time","arguments":{}},{"name":"get_time","arguments":{}}]',
        '[{"name":"get_time","arguments":{}',
        '[{"name":"get_time","arguments":[]}]',
        "[" * 600,
    ],
)
def test_anything_but_one_whole_call_is_no_proposal(bundle, output):
    assert propose(bundle, output) is None
