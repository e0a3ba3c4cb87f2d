"""--executor ray: runs the cases on an existing Ray cluster that shares the tree's filesystem."""

from collections.abc import Iterator

import onnx_fixtures as fx


@fx.hookimpl
def onnx_fixtures_executors() -> Iterator[fx.Executor]:
    yield fx.Executor("ray", _execute)


def _execute(execution: fx.Execution) -> Iterator[fx.Outcome]:
    try:
        from onnx_fixtures_plugins.ray_executor.cluster import execute
    except ModuleNotFoundError as error:
        raise fx.UsageError("--executor ray needs Ray; install onnx-fixtures with the `ray` extra") from error
    return execute(execution)
