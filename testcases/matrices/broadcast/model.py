"""A binary operator that broadcasts [1,3,4,5] with [1,5]."""

import numpy as np
import onnx

NUMPY = {"Add": np.add, "Greater": np.greater, "Less": np.less, "Equal": np.equal}


def build(op):
    result = "float" if op == "Add" else "bool"
    return onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        broadcast (float[1,3,4,5] A, float[1,5] B) => ({result}[1,3,4,5] C) {{ C = {op}(A, B) }}
    """)


def expected(inputs, op):
    """These outputs are recorded, and the backend is checked against them."""
    return {"C": NUMPY[op](inputs["A"], inputs["B"])}
