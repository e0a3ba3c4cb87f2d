"""The baseline: the script that people write for themselves. Usage: plain_loop.py MODELS OUT SETS

It copies each model once. For each data set it reads the model for its inputs, fills them with noise, opens a
default session, runs it and writes the files, as a loop over onnxruntime's create_test_dir does.
"""

import os
import shutil
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime


def noise_for(slot: onnx.ValueInfoProto) -> np.ndarray:
    tensor = slot.type.tensor_type
    values = np.random.normal(size=[max(dim.dim_value, 1) for dim in tensor.shape.dim])
    return values.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def main(models: str, out: str, sets: str) -> None:
    for path in Path(models).glob("*/model.onnx"):
        case = Path(out, path.parent.name)
        case.mkdir(parents=True)
        shutil.copy(path, case)
        for number in range(int(sets)):
            graph = onnx.load(path).graph
            inputs = {slot.name: noise_for(slot) for slot in graph.input}
            outputs = onnxruntime.InferenceSession(path).run(None, inputs)
            (folder := case / f"test_data_set_{number}").mkdir()
            for k, (name, array) in enumerate(inputs.items()):
                onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"input_{k}.pb")
            for k, (slot, array) in enumerate(zip(graph.output, outputs, strict=True)):
                onnx.save_tensor(onnx.numpy_helper.from_array(array, slot.name), folder / f"output_{k}.pb")


if __name__ == "__main__":
    main(*sys.argv[1:])
