"""Add, Identity and Abs in a row. An optimizer may drop the Identity, and must keep the result."""

from onnx import TensorProto, helper


def build():
    x, y, z = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3, 4]) for name in "XYZ")
    nodes = [
        helper.make_node("Add", ["X", "Y"], ["sum"]),
        helper.make_node("Identity", ["sum"], ["same"]),
        helper.make_node("Abs", ["same"], ["Z"]),
    ]
    graph = helper.make_graph(nodes, "add_identity_abs", [x, y], [z])
    # Name the opset: the default is the newest, which engines may not load yet.
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
