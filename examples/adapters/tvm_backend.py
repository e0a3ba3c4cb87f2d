"""Apache TVM's Relax with LLVM: `onnx-fixtures check PATH --plugin tvm_backend.py --backend tvm`.

It needs `pip install apache-tvm`.
"""

import onnx_fixtures as fx

# What its tensors exchange with numpy.
TYPES = ["bool", "float16", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))]


@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("tvm", open_session, types=TYPES)


def open_session(ctx, options):
    import numpy as np
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    module = relax.transform.DecomposeOpsForInference()(from_onnx(ctx.model.load()))
    machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())

    def to_array(result):
        """What it computes as a shape comes back as a tuple of integers, or as one."""
        return result.numpy() if isinstance(result, tvm.runtime.Tensor) else np.array(result, np.int64)

    def run(inputs):
        results = machine["main"](*(tvm.runtime.tensor(inputs[slot.name]) for slot in ctx.model.inputs))
        return [to_array(result) for result in (results if len(ctx.model.outputs) > 1 else [results])]

    return fx.Session(run, tvm.__version__)
