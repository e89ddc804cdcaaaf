import numpy as np
import pytest

from needleroute_export.filler.export import export_filler, reference_filler
from needleroute_runtime.bundle import open_bundle
from needleroute_runtime.datasets import load_dataset
from needleroute_runtime.filler.model import KIND, SHIPPED, Filler
from needleroute_runtime.marking import labelled_calls
from tests.support.needle import EVERYDAY


@pytest.fixture(scope="module")
def calls():
    everyday = load_dataset(EVERYDAY)
    return labelled_calls(everyday.tools, everyday.examples)[:30]


def proposals(filler, calls):
    return [filler.propose(call.request, [call.tool]) for call in calls]


@pytest.fixture(scope="module")
def shipped(calls):
    return proposals(Filler.from_bundle(open_bundle(SHIPPED, KIND)), calls)


def test_export_reproduces_the_shipped_filler(tmp_path, calls, shipped):
    exported = Filler.from_bundle(export_filler(tmp_path / "filler", SHIPPED))
    assert any(shipped)
    assert proposals(exported, calls) == shipped


def test_jax_fills_as_onnx_does_where_that_is_sure(calls, shipped):
    reference = proposals(reference_filler(open_bundle(SHIPPED, KIND)), calls)
    pairs = [(a, b) for a, b in zip(shipped, reference, strict=True) if a and a.confidence > 0.9]
    assert len(pairs) > 5
    assert all(onnx.arguments == jax.arguments for onnx, jax in pairs)
    np.testing.assert_allclose(
        *zip(*((a.confidence, b.confidence) for a, b in pairs), strict=True), atol=0.05
    )


def test_the_bundle_is_within_its_size():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 25_000_000
