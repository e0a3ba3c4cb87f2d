"""A packaged backend, to copy for your own engine: `onnx-fixtures check PATH --backend tract`.

While it is installed, it takes the place of the bundled backend of the same name.
"""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import onnx_fixtures as fx


@fx.hookimpl
def onnx_fixtures_backends() -> Iterator[fx.Backend]:
    yield fx.Backend("tract", open_session)


def open_session(ctx: fx.BackendContext, options: object) -> fx.Session:
    # Imported here, since this module loads on every run, even one with nothing to do.
    import onnx
    import tract

    if not all(slot.type.HasField("tensor_type") for slot in (*ctx.model.inputs, *ctx.model.outputs)):
        raise fx.UnsupportedError("tract takes and gives only tensors")

    # tract takes a named dimension for a symbol that no size can equal, so it gets a copy without those.
    proto = onnx.ModelProto()
    proto.CopyFrom(ctx.model.load())
    del proto.graph.value_info[:]
    for slot in proto.graph.output:
        slot.type.tensor_type.ClearField("shape")

    def run(inputs: Mapping[str, fx.Value]) -> list[fx.Value]:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(proto, Path(folder, "model.onnx"))
            graph = tract.onnx().load(Path(folder, "model.onnx"))
        # It compiles for exact shapes, so each data set gets a plan of its own.
        arrays = [inputs[graph.input_name(index)] for index in range(graph.input_count())]
        for index, array in enumerate(arrays):
            element = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
            graph.set_input_fact(index, ",".join([*map(str, array.shape), element]))
        try:
            plan = graph.into_model().into_runnable()
        except tract.TractError as error:
            raise fx.UnsupportedError(str(error).partition("Stack backtrace:")[0]) from error
        return [tensor.to_numpy() for tensor in plan.run(arrays)]

    return fx.Session(run, tract.version())
