"""A task as an executor sees it, which it may send anywhere that sees the same files."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._commands.task import Task
from onnx_fixtures._run.pool import Pool

_this_thread = threading.local()


@dataclass(frozen=True)
class TaskJob:
    """The `Job` for one task. That protocol documents each method."""

    _task: Task

    @property
    def name(self) -> str:
        return self._task.name

    @property
    def memory(self) -> int:
        return self._task.memory

    def run(self, progress: Callable[[str], object] | None = None) -> Outcome:
        if not hasattr(_this_thread, "pool"):
            _this_thread.pool = Pool(1, verbose=self._task.settings.verbose)
        heard = {""}

        def tell(worker: str, doing: str) -> None:
            if progress and doing not in heard:
                heard.add(doing)
                progress(doing)

        try:
            (outcome,) = _this_thread.pool.run([self._task], tell)
        except BaseException:
            vars(_this_thread).pop("pool").close()
            raise
        return outcome  # type: ignore[no-any-return]

    def fail(self, message: str) -> Outcome:
        return self._task.fail(message)
