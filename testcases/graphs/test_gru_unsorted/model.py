"""A bidirectional GRU that feeds two 1x1 Convs. The nodes are out of order; the model stage sorts them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

STEPS, BATCH, FEATURES, HIDDEN, DIRECTIONS = 4, 8, 12, 8, 2


def build():
    nodes = [
        helper.make_node("Conv", ["states", "left_kernel"], ["left"], kernel_shape=[1, 1]),
        helper.make_node("Relu", ["left"], ["rectified"]),
        helper.make_node("Conv", ["states", "right_kernel"], ["right"], kernel_shape=[1, 1]),
        helper.make_node(
            "GRU",
            ["X", "W", "R", "B", "", "initial_h"],
            ["states"],
            direction="bidirectional",
            hidden_size=HIDDEN,
        ),
        helper.make_node("Add", ["rectified", "right"], ["Y"]),
    ]
    weights = {
        "W": (DIRECTIONS, 3 * HIDDEN, FEATURES),
        "R": (DIRECTIONS, 3 * HIDDEN, HIDDEN),
        "B": (DIRECTIONS, 6 * HIDDEN),
        "left_kernel": (3, DIRECTIONS, 1, 1),
        "right_kernel": (3, DIRECTIONS, 1, 1),
    }
    graph = helper.make_graph(
        nodes,
        "gru_convs",
        [
            helper.make_tensor_value_info("X", TensorProto.FLOAT, [STEPS, BATCH, FEATURES]),
            helper.make_tensor_value_info("initial_h", TensorProto.FLOAT, [DIRECTIONS, BATCH, HIDDEN]),
        ],
        [helper.make_tensor_value_info("Y", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(np.random.normal(0, 0.3, shape).astype(np.float32), name)
            for name, shape in weights.items()
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
