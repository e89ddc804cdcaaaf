"""Turns a JAX function into an ONNX graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax2onnx
import onnx
from jax.typing import DTypeLike

Signature = tuple[Sequence[int | str], DTypeLike]
"""An input's shape, in which a name stands for a dimension that varies, and its type."""


def to_onnx(
    function: Callable[..., Any], inputs: Mapping[str, Signature], outputs: Sequence[str]
) -> onnx.ModelProto:
    scope = jax.export.SymbolicScope()
    shapes = [
        jax.ShapeDtypeStruct(  # type: ignore[no-untyped-call]
            jax.export.symbolic_shape(",".join(map(str, shape)), scope=scope), dtype
        )
        for shape, dtype in inputs.values()
    ]
    graph = jax2onnx.to_onnx(
        function,
        shapes,
        input_names=list(inputs),
        output_names=outputs,
        normalization_mode="prefer_native",
    )
    assert isinstance(graph, onnx.ModelProto)
    return graph
