"""Finds the activation channels that run far above the others.

A few such channels would use up a tensor's int8 range, so quantisation divides them by their excess
and moves it into the matrix that follows.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from needleroute_runtime.session import open_session

Sample = Mapping[str, np.ndarray]
OUTLIER_GAIN = 2
OUTLIER_PEAK = 3
USUAL_PEAK_QUANTILE = 0.9
# Moving all of a peak would only pass the problem on to the weights.
MOVED_EXPONENT = 0.75


def excesses(
    model: onnx.ModelProto, activations: Collection[str], samples: Sequence[Sample]
) -> dict[str, np.ndarray]:
    """Return each channel's excess, at least 1, for those `activations` in which any stands out."""
    return _measured(model, sorted(activations), samples) | _of_layer_norms(model.graph)


def _of_layer_norms(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    gains = {
        node.output[0]: np.abs(numpy_helper.to_array(tensors[node.input[1]]))
        for node in graph.node
        if node.op_type == "LayerNormalization" and node.input[1] in tensors
    }
    found = {name: np.maximum(gain / np.median(gain), 1) for name, gain in gains.items()}
    return {name: excess for name, excess in found.items() if excess.max() >= OUTLIER_GAIN}


def _measured(
    model: onnx.ModelProto, names: Sequence[str], samples: Sequence[Sample]
) -> dict[str, np.ndarray]:
    if not samples:
        return {}
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(probe.SerializeToString())
    runs = [[np.abs(rows).max(axis=0) for rows in session.run(names, each)] for each in samples]
    found = {}
    for name, *maxima in zip(names, *runs, strict=True):
        peaks = np.max(maxima, axis=0)
        excess = np.maximum(peaks / np.quantile(peaks, USUAL_PEAK_QUANTILE), 1)
        if excess.max() >= OUTLIER_PEAK:
            found[name] = (excess**MOVED_EXPONENT).astype(np.float32)
    return found
