"""A worker's entry points. The parent imports this, so the heavy modules load only once they are called."""

import gc

from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._commands.task import Task


def prepare() -> None:
    """What a worker does as it starts, while the parent may still be planning."""
    gc.disable()
    import onnx_fixtures._commands.perform  # noqa: F401

    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def work(task: Task) -> Outcome:
    """What a worker runs."""
    from onnx_fixtures._commands.perform import perform

    outcome = perform(task)
    if outcome._result.seconds > 0.1:
        gc.collect()  # A case that slow may have left a large model in a cycle.
    return outcome
