"""A + B + C."""

import onnx


def build():
    return onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        add_three (float[1] A, float[1] B, float[1] C) => (float[1] Sum) {
            partial = Add(A, B)
            Sum = Add(partial, C)
        }
    """)
