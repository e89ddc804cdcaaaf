"""Rewrites a float graph so that its matrices and embedding tables are int8.

Weights get one scale for each output channel or table row. Activations are quantised at run time
with one scale for each tensor, so the runtime never puts two texts in one call.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from needleroute_export.levelling import Sample, excesses
from needleroute_runtime.errors import NeedleRouteError

MIN_WEIGHT_SIZE = 4096
TABLE_RANGE = 127
# Without VNNI, x86 adds pairs of uint8 x int8 products in 16 bits: 2 * 255 * 64 still fits.
MATRIX_RANGE = 64
_PRODUCTS = ("Gemm", "MatMul")
_ORT_DOMAIN = "com.microsoft"


def quantize_int8(model: onnx.ModelProto, samples: Sequence[Sample] = ()) -> onnx.ModelProto:
    """Return an int8 copy of `model`. Fails if a large float matrix would be left in it.

    Typical inputs in `samples` make the copy more exact, and a little slower.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    rewriter = _Rewriter(model, samples)
    nodes = [new for node in graph.node for new in rewriter.rewrite(node)]
    used = {name for node in nodes for name in node.input}
    if missed := sorted(used & rewriter.matrices.keys()):
        raise NeedleRouteError(f"these weights could not be quantised: {', '.join(missed)}")
    tensors = [tensor for tensor in graph.initializer if tensor.name in used]
    tensors += rewriter.added.values()
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.initializer.extend(tensors)
    result.opset_import.append(helper.make_opsetid(_ORT_DOMAIN, 1))
    return result


class _Rewriter:
    def __init__(self, model: onnx.ModelProto, samples: Sequence[Sample]) -> None:
        arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.matrices = {
            name: array
            for name, array in arrays.items()
            if array.dtype == np.float32 and array.ndim == 2 and array.size >= MIN_WEIGHT_SIZE
        }
        multiplied = {
            node.input[0]
            for node in model.graph.node
            if node.op_type in _PRODUCTS and node.input[1] in self.matrices
        }
        self.excesses = excesses(model, multiplied, samples)
        self.added: dict[str, onnx.TensorProto] = {}

    def rewrite(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        if node.op_type == "Gather" and node.input[0] in self.matrices and not options.get("axis"):
            return self._lookup(node)
        is_plain_product = (
            node.op_type in _PRODUCTS
            and not options.get("transA")
            and options.get("alpha", 1) == 1
            and options.get("beta", 1) in (0, 1)
        )
        if is_plain_product and node.input[1] in self.matrices:
            bias = node.input[2:] if options.get("beta", 1) else []
            return self._product(node, bias, transposed=bool(options.get("transB")))
        return [node]

    def _product(
        self, node: onnx.NodeProto, bias: Sequence[str], *, transposed: bool
    ) -> list[onnx.NodeProto]:
        activations, name = node.input[:2]
        matrix = self.matrices[name].T if transposed else self.matrices[name]
        name = f"{name}.{'rows' if transposed else 'columns'}"
        nodes = []
        if (excess := self.excesses.get(activations)) is not None:
            matrix = matrix * excess[:, None]
            name, levelled = f"{name}.{activations}", f"{node.output[0]}.levelled"
            divisor = self._add(f"{activations}.level", 1 / excess)
            nodes.append(helper.make_node("Mul", [activations, divisor], [levelled]))
            activations = levelled
        values, scales = _quantize(matrix, MATRIX_RANGE, axis=0)
        inputs = [
            activations,
            self._add(f"{name}.int8", values),
            self._add(f"{name}.scales", scales[0]),
            *(["", *bias] if bias else []),
        ]
        product = helper.make_node("DynamicQuantizeMatMul", inputs, node.output, domain=_ORT_DOMAIN)
        return [*nodes, product]

    def _lookup(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        name, indices = node.input
        values, steps = _quantize(self.matrices[name], TABLE_RANGE, axis=1)
        table, scales = self._add(f"{name}.int8", values), self._add(f"{name}.scales", steps)
        rows, floats, row_scales = (f"{node.output[0]}.{step}" for step in ("i8", "f32", "scale"))
        return [
            helper.make_node("Gather", [table, indices], [rows]),
            helper.make_node("Cast", [rows], [floats], to=onnx.TensorProto.FLOAT),
            helper.make_node("Gather", [scales, indices], [row_scales]),
            helper.make_node("Mul", [floats, row_scales], node.output),
        ]

    def _add(self, name: str, array: np.ndarray) -> str:
        self.added[name] = numpy_helper.from_array(array, name)
        return name


def _quantize(matrix: np.ndarray, limit: int, *, axis: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(matrix).max(axis=axis, keepdims=True), 1e-12) / limit
    return np.rint(matrix / scales).astype(np.int8), scales.astype(np.float32)
