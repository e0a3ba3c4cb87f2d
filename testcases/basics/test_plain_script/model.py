"""Flattens the last two axes by computing the new shape in the graph, as exporters do.

There is no build(), so this runs as a program and the one .onnx file that it saves is the model.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def take(name, start, end):
    """Nodes that slice sizes out of the input's shape."""
    operands = {f"{name}_start": start, f"{name}_end": end, f"{name}_axis": 0}
    for operand, number in operands.items():
        yield helper.make_node("Constant", [], [operand], value=numpy_helper.from_array(np.int64([number])))
    yield helper.make_node("Slice", ["shape", *operands], [name])


if __name__ == "__main__":
    nodes = [
        helper.make_node("Shape", ["X"], ["shape"]),
        *take("leading", 0, 2),
        *take("height", 2, 3),
        *take("width", 3, 4),
        helper.make_node("Mul", ["height", "width"], ["area"]),
        helper.make_node("Concat", ["leading", "area"], ["new_shape"], axis=0),
        helper.make_node("Reshape", ["X", "new_shape"], ["Y"]),
    ]
    x = helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, 3, 32, 32])
    y = helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, 3, 1024])
    graph = helper.make_graph(nodes, "flatten_by_shape", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=7)
    onnx.save(model, "flatten.onnx")
