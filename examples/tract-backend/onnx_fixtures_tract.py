"""tract as a backend: `onnx-fixtures check --backend tract PATH` reports what it gets right."""

from collections.abc import Iterator, Mapping

import onnx_fixtures as fx


@fx.hookimpl
def onnx_fixtures_backends() -> Iterator[fx.Backend]:
    yield fx.Backend("tract", open_session)


def open_session(ctx: fx.BackendContext, options: object) -> fx.Session:
    # Imported here, since this module loads on every run, even one with nothing to do.
    import tract

    model = ctx.model
    if not all(slot.type.HasField("tensor_type") for slot in (*model.inputs, *model.outputs)):
        raise fx.UnsupportedError("tract takes and gives only tensors")
    path = model.path()
    tract.onnx().load(path)  # A model that it cannot parse fails here, and not on its first input.

    def run(inputs: Mapping[str, fx.Value]) -> list[fx.Value]:
        # tract compiles for exact shapes, so each data set gets a plan of its own.
        graph = tract.onnx().load(path)
        arrays = [inputs[graph.input_name(index)] for index in range(graph.input_count())]
        for index, array in enumerate(arrays):
            element = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
            graph.set_input_fact(index, ",".join([*map(str, array.shape), element]))
        for index in range(graph.output_count()):
            graph.set_output_fact(index, None)
        return [tensor.to_numpy() for tensor in graph.into_model().into_runnable().run(arrays)]

    return fx.Session(run, tract.version())
