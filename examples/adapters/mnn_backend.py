"""MNN on the CPU: `onnx-fixtures check PATH --plugin mnn_backend.py --backend mnn`.

It needs `pip install MNN`.
"""

import re
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import onnx_fixtures as fx

# The type that MNN computes in, for each type that a model may declare.
CARRIERS = {"float32": "float32", "int32": "int32", "int64": "int32", "bool": "int32", "uint8": "uint8"}


@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("mnn", open_session, types=list(CARRIERS))


def open_session(ctx, options):
    # Importing MNN.tools installs a package and calls home, and its `mnnconvert` reports each model.
    # This makes that import fail. `_tools` is the converter itself.
    sys.modules["MNN.tools"] = None
    import _tools
    import numpy as np
    from MNN import expr, nn
    from onnx.helper import tensor_dtype_to_np_dtype

    model = ctx.model
    with tempfile.TemporaryDirectory() as folder:
        converted = Path(folder, "model.mnn")
        with ctx.logging_prints():  # MNN raises no errors. It prints them.
            _tools.mnnconvert(
                ["", "-f", "ONNX", "--modelFile", str(model.path()), "--MNNModel", str(converted)]
            )
        if not converted.exists():
            raise fx.UnsupportedError("its converter refuses the model")
        names = [[slot.name for slot in side] for side in (model.inputs, model.outputs)]
        net = nn.load_module_from_file(str(converted), *names, precision_mode=expr.PrecisionMode.High)

    def to_variable(array):
        carried = array.astype(CARRIERS[array.dtype.name], order="C")
        if array.dtype == np.int64 and not np.array_equal(carried, array):
            raise fx.UnsupportedError("it holds int64 values in 32 bits")
        kind = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8}[carried.dtype.name]
        return expr.const(carried, list(array.shape), expr.NCHW, kind)

    def to_array(variable, slot):
        variable = expr.convert(variable, expr.NCHW) if variable.data_format == expr.NC4HW4 else variable
        declared = tensor_dtype_to_np_dtype(slot.type.tensor_type.elem_type)
        if 0 in variable.shape:  # There is nothing to read, and it refuses to.
            return np.empty(variable.shape, declared)
        array = np.array(variable.read()).reshape(variable.shape)
        return array.astype(declared) if array.dtype == CARRIERS[declared.name] else array

    def run(inputs):
        with ctx.logging_prints():
            results = net.forward([to_variable(inputs[slot.name]) for slot in model.inputs])
        if not results:
            is_refusal = re.search("unsupported|n[o']t support", ctx.last_log_lines(), re.IGNORECASE)
            raise fx.RunError("it gave no outputs", cause="unsupported" if is_refusal else "error")
        return list(map(to_array, results, model.outputs))

    return fx.Session(run, metadata.version("MNN"))
