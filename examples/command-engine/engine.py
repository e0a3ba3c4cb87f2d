"""A small engine that is a program. Yours can be in any language, if it reads and writes the same files.

onnx-fixtures check PATH --command 'python engine.py {model} {inputs} {outputs}'
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

UNSUPPORTED = 77


def gemm(
    a: Any, b: Any, c: Any = 0, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Any:
    return alpha * ((a.T if transA else a) @ (b.T if transB else b)) + beta * c


KERNELS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Gemm": gemm,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Relu": lambda x: np.maximum(x, 0),
    "Sub": np.subtract,
    "Tanh": np.tanh,
}


def main(model_path: Path, input_folder: Path, output_folder: Path) -> int:
    graph = onnx.load(model_path).graph
    if missing := sorted({node.op_type for node in graph.node} - KERNELS.keys()):
        print(f"unimplemented operator {missing[0]}", file=sys.stderr)
        return UNSUPPORTED

    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # The files are numbered in the graph's order, leaving out inputs that have an initializer.
    input_names = [slot.name for slot in graph.input if slot.name not in values]
    for index, name in enumerate(input_names):
        values[name] = numpy_helper.to_array(onnx.load_tensor(input_folder / f"input_{index}.pb"))

    for node in graph.node:
        operands = [values[name] for name in node.input if name]
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        values[node.output[0]] = np.asarray(KERNELS[node.op_type](*operands, **attributes), operands[0].dtype)

    for index, slot in enumerate(graph.output):
        tensor = numpy_helper.from_array(values[slot.name], slot.name)
        onnx.save_tensor(tensor, output_folder / f"output_{index}.pb")
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
