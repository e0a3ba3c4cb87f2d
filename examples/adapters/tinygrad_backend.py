"""tinygrad on the CPU: `onnx-fixtures check PATH --plugin tinygrad_backend.py --backend tinygrad`.

It needs `pip install tinygrad`, and clang on PATH.
"""

import os
from importlib import metadata

import onnx_fixtures as fx

# What its Tensor exchanges with numpy.
TYPES = ["bool", "float16", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))]


@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("tinygrad", open_session, types=TYPES)


def open_session(ctx, options):
    # Left alone, it looks for a GPU, and keeps every kernel in a cache in the home folder.
    os.environ.setdefault("DEV", "CPU")
    os.environ.setdefault("CACHELEVEL", "0")
    import numpy as np
    from tinygrad import Device, Tensor
    from tinygrad.nn.onnx import OnnxRunner

    try:
        Device[Device.DEFAULT]
    except Exception as error:
        raise fx.UsageError(f"tinygrad cannot start its device; is clang on PATH? {error}") from error

    OnnxRunner(ctx.model.path())  # What it refuses here is unsupported, and no error.

    def to_array(result):
        """It computes a size in Python."""
        return result.numpy() if isinstance(result, Tensor) else np.array(result)

    def run(inputs):
        # A runner remembers the sizes and the shape operands of its first call.
        results = OnnxRunner(ctx.model.path())({name: array.copy() for name, array in inputs.items()})
        return [to_array(results[slot.name]) for slot in ctx.model.outputs]

    return fx.Session(run, metadata.version("tinygrad"))
