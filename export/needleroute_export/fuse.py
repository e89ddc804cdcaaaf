"""Replaces the sixteen small steps of each BERT attention with ONNX's one `Attention` operator."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from needleroute_export.bert import BertConfig
from needleroute_runtime.errors import NeedleRouteError

# The main path, from the attention's output back to the product that holds its inputs.
_STEPS = (
    "Reshape",
    "Transpose",
    "MatMul",
    "Softmax",
    "Mul",
    "MatMul",
    "Split",
    "Transpose",
    "Reshape",
)


def fuse_attention(model: onnx.ModelProto, config: BertConfig) -> onnx.ModelProto:
    makers = {name: node for node in model.graph.node for name in node.output}

    def packed_inputs(name: str) -> str | None:
        for step in _STEPS:
            if name not in makers or makers[name].op_type != step:
                return None
            name = makers[name].input[0]
        return name

    sources = {name: source for name in makers if (source := packed_inputs(name))}
    if len(sources) != config.num_hidden_layers:
        raise NeedleRouteError("this release of jax2onnx writes attention in an unknown way")
    # Going backwards leaves out the steps whose results are no longer needed.
    needed = {output.name for output in model.graph.output}
    nodes = []
    for node in reversed(model.graph.node):
        name = node.output[0]
        steps = _attention(sources[name], name, config) if name in sources else [node]
        for step in reversed(steps):
            if needed.intersection(step.output):
                needed.update(step.input)
                nodes.append(step)

    shapes = {
        "batch_shape": [1, -1, 3 * config.hidden_size],
        "rows_shape": [-1, config.hidden_size],
    }
    tensors = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    tensors += [numpy_helper.from_array(np.array(v, np.int64), key) for key, v in shapes.items()]
    graph = helper.make_graph(nodes[::-1], "bert", model.graph.input, model.graph.output, tensors)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _attention(source: str, result: str, config: BertConfig) -> list[onnx.NodeProto]:
    batch, mixed, *parts = (f"{result}.{part}" for part in ("batch", "mixed", "q", "k", "v"))
    heads = config.num_attention_heads
    return [
        helper.make_node("Reshape", [source, "batch_shape"], [batch]),
        helper.make_node("Split", [batch], parts, axis=2, num_outputs=3),
        helper.make_node("Attention", parts, [mixed], q_num_heads=heads, kv_num_heads=heads),
        helper.make_node("Reshape", [mixed, "rows_shape"], [result]),
    ]
