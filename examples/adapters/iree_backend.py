"""IREE on the CPU: `onnx-fixtures check PATH --plugin iree_backend.py --backend iree`.

It needs `pip install iree-base-compiler iree-base-runtime`.
"""

import re
from importlib import metadata

import onnx_fixtures as fx

# What its runtime exchanges with numpy.
TYPES = ["bool", "float16", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))]
FLAGS = ["--iree-llvmcpu-target-cpu=generic", "--iree-input-demote-f64-to-f32=false"]


@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("iree", open_session, types=TYPES)


def open_session(ctx, options):
    import onnx
    from iree import compiler, runtime
    from iree.compiler import ir
    from iree.compiler.extras import onnx_importer

    # These are the steps of iree-import-onnx. The graph's name becomes the function's.
    proto = onnx.shape_inference.infer_shapes(ctx.model.load(), data_prop=True)
    proto.graph.name = "main"
    model = onnx_importer.ModelInfo(proto)
    module = model.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(model.main_graph, module).import_all()
    try:
        binary = compiler.compile_str(module.get_asm(), target_backends=["llvm-cpu"], extra_args=FLAGS)
    except compiler.CompilerToolError as error:
        if not (refusal := re.search(r"error: (.*?)(: %|\n|$)", str(error))) or "Stack dump" in str(error):
            raise fx.SessionError("iree-compile crashed", "crash") from error
        raise fx.UnsupportedError(refusal[1]) from error
    main = runtime.load_vm_flatbuffer(binary, driver="local-sync")["main"]

    def to_array(result, slot):
        """Its integers have no sign, so only the model says which they are."""
        array = result.to_host().copy()
        declared = onnx.helper.tensor_dtype_to_np_dtype(slot.type.tensor_type.elem_type)
        is_signless = array.dtype.kind == "i" and declared.kind == "u" and array.itemsize == declared.itemsize
        return array.view(declared) if is_signless else array

    def run(inputs):
        results = main(*(inputs[slot.name] for slot in ctx.model.inputs))
        return list(map(to_array, results if isinstance(results, tuple) else [results], ctx.model.outputs))

    return fx.Session(run, metadata.version("iree-base-compiler"))
