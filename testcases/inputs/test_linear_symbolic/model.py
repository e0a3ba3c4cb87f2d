"""A linear layer over [batch, seq, features]. numpy's global generator is seeded, so the weights repeat."""

import numpy as np
import onnx


def build(features, units):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        linear (float[batch, seq, {features}] X) => (float[batch, seq, {units}] Y) {{
            product = MatMul(X, W)
            Y = Add(product, B)
        }}
    """)
    for name, shape in ("W", (features, units)), ("B", (units,)):
        weight = np.random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model
