"""One case as a unit of work, which an executor may send anywhere that sees the same files."""

import gc
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx_fixtures._results import CaseResult
from onnx_fixtures._run.settings import Settings
from onnx_fixtures._tree.hashes import Memo
from onnx_fixtures._tree.state import CaseSpec


@dataclass(frozen=True)
class Outcome:
    """What `Job.run` returns. An executor hands it back as it is."""

    _target: str
    _result: CaseResult
    _memo: bytes = b""
    # False where the case stopped before it was tried, which `[expect] fail` does not excuse.
    _tried: bool = True


@dataclass(frozen=True)
class Job:
    """A case to work on. It can be pickled, and run again if its machine is lost.

    `memory` is an estimate, in bytes, of what it will need.
    """

    name: str
    memory: int
    _spec: CaseSpec
    _settings: Settings
    _memo: Memo
    _timeout: float
    _memory_limit: int | None

    def run(self, progress: Callable[[str], object] | None = None) -> Outcome:
        """Do the work in a child process, within the case's limits. A crash or a hang is an outcome too.

        While it runs, `progress` hears what it is on, as text for `Execution.progress`.
        """
        from onnx_fixtures._run.pool import Pool

        if not hasattr(_this_thread, "pool"):
            _this_thread.pool = Pool(1, verbose=self._settings.verbose)
        heard = {""}

        def tell(worker: str, doing: str) -> None:
            if progress and doing not in heard:
                heard.add(doing)
                progress(doing)

        try:
            (outcome,) = _this_thread.pool.run([self], tell)
        except BaseException:
            vars(_this_thread).pop("pool").close()
            raise
        return outcome  # type: ignore[no-any-return]

    def fail(self, message: str) -> Outcome:
        """The outcome of a job that could not be run."""
        spec = self._spec
        return Outcome(
            spec.target, CaseResult(name=spec.name, path=spec.path, status="failed", message=message)
        )


@dataclass(frozen=True)
class Execution:
    """What an executor is given: the jobs, longest first, and `-j` if the user gave it.

    Call `progress(worker, doing)` to show what a worker is on, with an empty string when it is idle.
    """

    jobs: Sequence[Job]
    workers: int | None
    progress: Callable[[str, str], None]


_this_thread = threading.local()


def prepare() -> None:
    """What a worker does as it starts, while the parent may still be planning."""
    gc.disable()
    import onnx_fixtures._build.recording
    import onnx_fixtures._build.task  # noqa: F401

    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def work(job: Job) -> Outcome:
    """What a worker runs."""
    from onnx_fixtures._build.task import perform

    outcome = perform(job)
    if outcome._result.seconds > 0.1:
        gc.collect()  # A case that slow may have left a large model in a cycle.
    return outcome
