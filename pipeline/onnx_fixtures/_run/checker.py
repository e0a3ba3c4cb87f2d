"""A check that its caller runs one case at a time, as a test framework does."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, Unpack

from onnx_fixtures._api.engines import CheckFlags
from onnx_fixtures._api.errors import UsageError
from onnx_fixtures._api.results import CaseResult, Report
from onnx_fixtures._commands.task import Task
from onnx_fixtures._os.paths import StrPath
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._run.check_setup import check_setup
from onnx_fixtures._run.execution import TaskRunner
from onnx_fixtures._run.verdict import nothing_checked
from onnx_fixtures._run.workload import Workload
from onnx_fixtures._tree.cache import Cache


@dataclass(frozen=True)
class CheckItem:
    """One case and one engine. `name`, `path` and `backend` are as in its `CaseResult`.

    `timeout` (seconds) and `memory` (GiB) are the limits from its recipe, and None where there is none.
    """

    name: str
    path: str
    backend: str
    _work: Task | CaseResult = field(repr=False, compare=False)

    @property
    def timeout(self) -> float | None:
        return self._work.timeout if isinstance(self._work, Task) else None

    @property
    def memory(self) -> float | None:
        return self._work.memory_limit if isinstance(self._work, Task) else None


class Checker:
    """Making one finds the cases, as `check` would. `items` lists them, and `run(item)` checks one.

    One worker process serves them all until `close`, and is replaced if an engine crashes or hangs.
    """

    def __init__(self, *paths: StrPath, strict: bool = False, **flags: Unpack[CheckFlags]) -> None:
        self._setup, self._trees = check_setup(*paths, **flags), tuple(os.fspath(path) for path in paths)
        settings = Settings(command="check", jobs=1, strict=strict)
        self._cache = Cache()
        workload = Workload(self._trees, settings, self._setup, self._cache)
        self._engines = tuple(engine.name for engine in self._setup.engines if engine.name)
        self._runner = TaskRunner(settings, workload.registries, self._cache, self._setup)
        settled, tasks = workload.plan(lambda task: None)
        while workload.planner.has_more_rounds:  # A check builds nothing, so no round needs an earlier one.
            more_settled, more_tasks = workload.plan(lambda task: None)
            settled, tasks = settled + more_settled, tasks + more_tasks
        items = [CheckItem(result.name, result.path, result.backend, result) for result in settled]
        items += [CheckItem(task.name, task.spec.path, task.engine_name, task) for task in tasks]
        self.items: Sequence[CheckItem] = sorted(items, key=lambda item: (item.path, item.backend))

    def run(self, item: CheckItem) -> CaseResult:
        """The result that `check` would report. UsageError is raised if the engine cannot be used at all."""
        result = self._setup.judge(
            item._work if isinstance(item._work, CaseResult) else self._run(item._work)
        )
        if self._setup.problem:
            raise UsageError(self._setup.problem)
        return result

    def conclude(self, results: Sequence[CaseResult]) -> Report:
        """The report of these results. Its `problem` says why `check` would fail although no case did.

        The gates have their last word only if every item has a result, which may be from another process.
        """
        problem = nothing_checked(results, self._engines) or self._runner.problem or self._setup.problem
        report = Report(
            command="check", cases=tuple(results), trees=self._trees, engines=self._engines, problem=problem
        )
        return self._setup.conclude(report) if len(results) >= len(self.items) else report

    def close(self) -> None:
        self._runner.close()
        self._cache.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _run(self, task: Task) -> CaseResult:
        try:
            (result,) = self._runner.run([task], lambda worker, doing: None)
        except BaseException:
            self._runner.close()  # Or the next item would wait for the worker to finish this one.
            raise
        return result
