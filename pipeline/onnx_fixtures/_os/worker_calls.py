"""Calling functions in a worker one at a time, and waiting for each."""

import pickle
import time
from collections.abc import Callable
from typing import Any, TypeVar

from onnx_fixtures._os import machine
from onnx_fixtures._os.process import Answer, request
from onnx_fixtures._os.worker import Worker
from onnx_fixtures._os.worker import WorkerError as WorkerError

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_TICK = 0.05


def _nothing() -> None:
    pass


class Helper:
    """A worker that keeps its state from call to call. After a WorkerError it is gone.

    Messages name it as `who`.
    """

    def __init__(
        self, prepare: Callable[[], object] = _nothing, *, verbose: bool = False, who: str = "the worker"
    ) -> None:
        self.ran_user_code = False
        self._who = who
        try:
            self._worker: Worker | None = _ready_worker(prepare, verbose)
        except WorkerError:
            self._worker = _ready_worker(prepare, verbose)  # Its template may have ended just then.

    @property
    def is_alive(self) -> bool:
        return self._worker is not None and not self._worker.has_died()

    def call(
        self,
        function: Callable[[Argument], Result],
        argument: Argument,
        *,
        timeout: float,
        memory: int | None = None,
    ) -> Result:
        """The result of a module's function, or its exception. `memory` is in bytes."""
        if self._worker is None:
            raise WorkerError(f"{self._who} has ended")
        worker, message = self._worker, request(function, argument)
        self._worker = None
        try:
            worker.send(message)
            del message
            answer = self._wait(worker, timeout, memory or machine.default_memory_limit())
        except BaseException:
            worker.stop()
            raise
        if answer is None:
            raise WorkerError(f"{self._who} {worker.stop(has_hung_up=True)}", "crash")
        self._worker, self.ran_user_code = worker, answer.ran_user_code
        if answer.error:
            raise _exception_in(answer)
        result: Result = answer.value
        return result

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    def _wait(self, worker: Worker, timeout: float, memory: int) -> Answer | None:
        deadline = time.monotonic() + timeout
        while not worker.has_spoken(_TICK):
            if worker.has_died() and not worker.has_spoken():
                return None
            if time.monotonic() > deadline:
                problem = f"{self._who} timed out after {timeout:.4g} s"
                raise WorkerError(worker.with_last_words(problem), "timeout")
            if worker.memory_in_use(memory) > memory:
                problem = f"{self._who} passed the memory limit of {memory / 2**30:.3g} GiB"
                raise WorkerError(worker.with_last_words(problem), "crash")
        return worker.receive()


def call_in_worker(
    function: Callable[[Argument], Result],
    argument: Argument,
    *,
    timeout: float,
    memory: int | None = None,
    verbose: bool = False,
    prepare: Callable[[], object] = _nothing,
) -> Result:
    """Call a module's function in a clean process, which then ends. See `Helper.call`."""
    helper = Helper(prepare, verbose=verbose)
    try:
        return helper.call(function, argument, timeout=timeout, memory=memory)
    finally:
        helper.close()


def _ready_worker(prepare: Callable[[], object], verbose: bool) -> Worker:
    worker = Worker(prepare, verbose=verbose)
    try:
        while not (worker.has_spoken(_TICK) or worker.has_died() or worker.is_overdue):
            pass
    except BaseException:
        worker.close()
        raise
    worker.receive_greeting()
    return worker


def _exception_in(answer: Answer) -> Exception:
    try:
        error: Any = pickle.loads(answer.value)
    except Exception:  # Its class is unknown here, or cannot be pickled.
        return WorkerError(answer.error)
    return error if isinstance(error, Exception) else WorkerError(answer.error)
