import numpy as np
import onnx


def build(op):
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        unary (float[2, 3] x) => (float[2, 3] y) {{ y = {op}(x) }}
    """)


def expected(inputs, op):  # optional
    return {"y": getattr(np, op.lower())(inputs["x"])}
