"""Pad whose amounts are both a graph input and an initializer."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def build():
    graph = helper.make_graph(
        [helper.make_node("Pad", ["X", "Pads"], ["Y"])],
        "pad",
        [
            helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 2]),
            helper.make_tensor_value_info("Pads", TensorProto.INT64, [4]),
        ],
        [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [2, 3])],
        [numpy_helper.from_array(np.int64([0, 0, 1, 1]), "Pads")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
