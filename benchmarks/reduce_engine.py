"""onnxruntime with a wrong Erf, in the three forms that benchmarks/reduce.py needs.

As a module it follows onnx.backend.base.Backend. As a program it takes `run MODEL INPUTS OUTPUTS` for
`--command`, or `check MODEL VALUES` for Polygraphy, where it exits with 1 if the engine is wrong.
"""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def prepare(model, device="CPU"):
    for node in model.graph.node:
        if node.op_type == "Erf":
            node.op_type = "Tanh"
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    names = [slot.name for slot in session.get_inputs()]
    return SimpleNamespace(run=lambda inputs: session.run(None, dict(zip(names, inputs, strict=True))))


def run(model_path, inputs, outputs):
    count = len(list(Path(inputs).iterdir()))
    values = [numpy_helper.to_array(onnx.load_tensor(f"{inputs}/input_{k}.pb")) for k in range(count)]
    for k, value in enumerate(prepare(onnx.load(model_path)).run(values)):
        onnx.save_tensor(numpy_helper.from_array(value), f"{outputs}/output_{k}.pb")


def check(model_path, values_path):
    """The right value of every tensor comes from a file, so a round runs only the engine under test."""
    model, right = onnx.load(model_path), np.load(values_path)
    outputs = prepare(model).run([right[slot.name] for slot in model.graph.input])
    for slot, value in zip(model.graph.output, outputs, strict=True):
        if not np.allclose(value, right[slot.name], rtol=1e-3, atol=1e-4):
            sys.exit(1)


if __name__ == "__main__":
    {"run": run, "check": check}[sys.argv[1]](*sys.argv[2:])
