"""A float layer, which the quantize stage turns into an integer one."""

import numpy as np
import onnx


def build():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        dense (float[batch, 64] x) => (float[batch, 32] y) { y = MatMul(x, w) }
    """)
    weight = np.random.normal(0, 0.2, (64, 32)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    return model
