"""Executors: how a plugin runs cases somewhere else."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from onnx_fixtures._api.results import CaseResult

if TYPE_CHECKING:
    import onnx_fixtures as fx


@dataclass(frozen=True)
class Outcome:
    """What `Job.run` returns. An executor hands it back as it is."""

    _target: str
    _result: CaseResult
    _memo: bytes = b""
    # False where the case stopped before it was tried, which `[expect] fail` does not excuse.
    _tried: bool = True
    # The name of the engine under test. With `_target`, it says which job this is the outcome of.
    _engine: str = ""
    # Why that engine cannot be used at all, which stops the run.
    _misuse: str = ""
    # The most bytes that its worker was seen to use. It is 0 for a case that was too quick to be seen.
    _peak_memory: int = 0

    def __reduce__(self) -> tuple[type["Outcome"], tuple[object, ...]]:
        """One travels for each case, and it is quicker without the names of its fields."""
        return Outcome, tuple(vars(self).values())


@dataclass(frozen=True)
class Execution:
    """What an executor is given: the jobs, longest first, and `-j` if the user gave it.

    Call `progress(worker, doing)` to show what a worker is on, with an empty string when it is idle.
    """

    jobs: Sequence["fx.Job"]
    workers: int | None
    progress: Callable[[str, str], None]


@dataclass(frozen=True)
class Executor:
    """Where cases run: `execute(execution)`, in the parent, yields what each job's `run()` returns."""

    name: str
    execute: Callable[[Execution], Iterable[Outcome]]
