import numpy as np
import pytest
from onnx import numpy_helper

from needleroute_export.convert import to_onnx
from needleroute_export.quantize import quantize_int8
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.session import open_session

MATRIX = np.random.default_rng(0).normal(size=(128, 64)).astype(np.float32)


@pytest.fixture(scope="module")
def product():
    return quantize_int8(to_onnx(lambda x: x @ MATRIX, {"x": (["T", 128], np.float32)}, ["y"]))


def test_a_quantised_product_is_close_to_the_float_one(product):
    x = np.random.default_rng(1).normal(size=(7, 128)).astype(np.float32)
    [y] = open_session(product.SerializeToString()).run(None, {"x": x})
    assert np.linalg.norm(y - x @ MATRIX) < 0.03 * np.linalg.norm(x @ MATRIX)


def test_samples_keep_one_loud_channel_from_drowning_the_others():
    x = np.random.default_rng(1).normal(size=(40, 128)).astype(np.float32)
    x[:, 5] *= 300
    matrix = MATRIX.copy()
    matrix[5] /= 300
    graph = to_onnx(lambda x: x @ matrix, {"x": (["T", 128], np.float32)}, ["y"])

    def error(samples):
        session = open_session(quantize_int8(graph, samples).SerializeToString())
        return np.linalg.norm(session.run(None, {"x": x[20:]})[0] - x[20:] @ matrix)

    assert error([{"x": x[:20]}]) < error([]) / 10


def test_pairs_of_products_cannot_saturate_on_a_cpu_without_vnni(product):
    arrays = map(numpy_helper.to_array, product.graph.initializer)
    [weights] = [array for array in arrays if array.dtype == np.int8]
    assert 2 * 255 * int(np.abs(weights).max()) <= np.iinfo(np.int16).max


def test_a_matrix_that_would_stay_float_is_an_error():
    graph = to_onnx(lambda x: x + MATRIX, {"x": ([128, 64], np.float32)}, ["y"])
    with pytest.raises(NeedleRouteError, match="could not be quantised"):
        quantize_int8(graph)
