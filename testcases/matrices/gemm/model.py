"""Gemm with every combination of transposes. No two sizes are equal, so a wrong axis cannot pass."""

from onnx import TensorProto, helper

M, K, N = 3, 4, 5


def build(transA, transB):
    shapes = {"A": [K, M] if transA else [M, K], "B": [N, K] if transB else [K, N], "C": [N]}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    # The output has no shape here. The model stage infers it.
    output = helper.make_tensor_value_info("Y", TensorProto.FLOAT, None)
    node = helper.make_node("Gemm", list(shapes), ["Y"], alpha=0.5, beta=2.0, transA=transA, transB=transB)
    graph = helper.make_graph([node], "gemm", inputs, [output])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
