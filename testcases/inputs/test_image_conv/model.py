"""Conv, BatchNormalization and Resize, with every weight listed as a graph input as well.

Older exporters write models so. Only `image` is fed: an input with an initializer gets no file.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def build():
    weights = {
        "kernel": np.random.normal(0, 0.3, (4, 3, 3, 3)),
        "gain": np.random.uniform(0.5, 1.5, 4),
        "bias": np.random.normal(0, 0.1, 4),
        "mean": np.random.normal(0, 0.1, 4),
        "variance": np.random.uniform(0.5, 1.5, 4),
        "scales": np.array([1, 1, 2, 2]),
    }
    nodes = [
        helper.make_node("Conv", ["image", "kernel"], ["edges"], pads=[1, 1, 1, 1]),
        helper.make_node("BatchNormalization", ["edges", "gain", "bias", "mean", "variance"], ["normal"]),
        helper.make_node("Resize", ["normal", "", "scales"], ["features"], mode="linear"),
    ]
    shapes = {name: array.shape for name, array in weights.items()} | {"image": (1, 3, 12, 20)}
    graph = helper.make_graph(
        nodes,
        "image_conv",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()],
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, 4, 24, 40])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
