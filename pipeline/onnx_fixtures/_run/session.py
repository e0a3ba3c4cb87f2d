"""One run from start to end: plan, settle what needs no worker, execute the rest, report."""

import contextlib
import gc
import os
import time
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from onnx_fixtures._api.errors import CaseError, UsageError, explain
from onnx_fixtures._api.executors import Execution, Outcome
from onnx_fixtures._api.results import CaseResult, Report
from onnx_fixtures._commands.task import NO_BACKEND, Task
from onnx_fixtures._recipes.recipe import resolve
from onnx_fixtures._recipes.registry import Registry, load_registry
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._recipes.setup import Setup, find_backend, setup_for
from onnx_fixtures._recipes.tables import Expect, did_you_mean
from onnx_fixtures._run.plan import Planned, Planner
from onnx_fixtures._run.verdict import apply_expectations
from onnx_fixtures._tree.hashes import Cache, Memo
from onnx_fixtures._tree.stat_cache import vouch
from onnx_fixtures._tree.state import CaseSpec, CaseState

if TYPE_CHECKING:
    from onnx_fixtures._run.pool import Pool

_BYTES_A_SECOND = 100e6
_OBSERVERS = ("run_started", "case_finished", "run_finished")


class Display:
    """Shows a run as it goes. This one shows nothing."""

    def begin(self, total: int, done: int) -> None:
        """Workers are about to start. This is called again for each later round."""

    def worker(self, name: str, doing: str) -> None:
        """A worker moved on."""

    def finished(self, result: CaseResult) -> None:
        """A case ended."""


class RunSession:
    """Making one reads the plugins at PATH. `run` does the rest, and returns a report even if interrupted."""

    def __init__(self, paths: Sequence[str], settings: Settings, display: Display | None = None) -> None:
        self._settings, self._display = settings, display or Display()
        self._cache = Cache()
        self._planner = Planner(paths, settings, self._cache)
        self.registries = [
            load_registry(self._planner.defaults.at(r.folder).plugins) for r in self._planner.roots
        ]
        self._executors = {name: record for r in self.registries for name, record in r.executors.items()}
        if settings.executor not in (known := ["local", *self._executors]):
            raise UsageError(
                f"there is no executor {settings.executor!r}{did_you_mean(settings.executor, known)}"
            )
        self._results: list[CaseResult] = []
        self._expectations: dict[str, Expect] = {}
        self._observers: list[tuple[str, str, object]] = []
        self._problem = ""
        self._cleanup = contextlib.ExitStack()

    def run(self) -> Report:
        started, interrupted = time.perf_counter(), False
        try:
            with self._cleanup:
                self._run()
        except KeyboardInterrupt:
            interrupted = True
        finally:
            self._cache.flush()
        cases = tuple(sorted(self._results, key=lambda case: (case.name, case.path)))
        if cases and all(case.message.startswith(NO_BACKEND) for case in cases):
            self._problem = "nothing was checked: no installed backend can run any of these cases"
        seconds = round(time.perf_counter() - started, 3)
        command, shard = self._settings.command, self._settings.shard
        report = Report(command=command, cases=cases, shard=shard, interrupted=interrupted, seconds=seconds)
        self._notify("run_finished", report=replace(report, problem=self._problem))
        return replace(report, problem=self._problem)

    def _run(self) -> None:
        planner = self._planner
        settled, jobs = self._plan_round()
        if not planner.matched and not planner.has_more_rounds:
            where = ", ".join(root.path for root in self._planner.roots)
            raise UsageError(f"no case {'matches -k' if self._settings.select else 'found'} in {where}")
        self._find_observers()
        names = [*(result.name for result in settled), *(job.name for job in jobs), *planner.later_names()]
        self._notify("run_started", command=self._settings.command, names=sorted(names))
        self._run_round(settled, jobs)
        while planner.has_more_rounds:
            self._run_round(*self._plan_round())
        if not planner.matched:
            raise UsageError("no case matches -k")
        self._tidy_groups()

    def _plan_round(self) -> tuple[list[CaseResult], list[Task]]:
        """A case whose source another case builds is left for a later round."""
        earlier_updates = len(self._planner.updates)
        with _without_gc():
            settled, jobs = self._plan()
        for update in self._planner.updates[earlier_updates:]:
            settled += update.before_cases()
        self._cache.flush()
        return settled, jobs

    def _run_round(self, settled: list[CaseResult], jobs: list[Task]) -> None:
        for result in settled:
            self._finish(result)
        if jobs:
            done = len(self._results)
            self._display.begin(done + len(jobs) + len(self._planner.later_names()), done)
            self._execute(jobs)

    def _tidy_groups(self) -> None:
        succeeded = {r.path for r in self._results if r.status in ("built", "refreshed", "unchanged")}
        for update in self._planner.updates:
            for result in update.after_cases(succeeded):
                self._finish(result)

    def _plan(self) -> tuple[list[CaseResult], list[Task]]:
        settled, costed = [], []
        for item in self._planner.cases():
            if isinstance(item, CaseResult):
                settled.append(item)
                continue
            spec, memo = item.spec, self._cache.get(item.spec.target)
            try:
                setup = setup_for(spec.recipe)
            except CaseError as error:
                settled.append(
                    CaseResult(name=spec.name, path=spec.path, status="failed", message=explain(error))
                )
                continue
            self._check_backend(setup.registry)
            if result := self._settle(item, setup, memo):
                settled.append(apply_expectations(result, spec.target, setup.keys.expect, self._settings))
                continue
            if self._settings.executor == "local":
                self._pool.expect_job(spec.recipe.plugins)
            self._expectations[spec.target] = setup.keys.expect
            size, limit = _size_of(item, setup), setup.keys.memory and int(setup.keys.memory * 2**30)
            job = Task(spec.name, 2 * size, spec, self._settings, memo, setup.keys.timeout, limit or None)
            costed.append((max(memo.seconds, size / _BYTES_A_SECOND), job))
        return settled, [job for _, job in sorted(costed, key=lambda pair: -pair[0])]

    def _check_backend(self, registry: Registry) -> None:
        if self._settings.backend not in (None, "auto"):
            try:
                find_backend(registry, self._settings.backend or "", {})
            except CaseError as error:
                raise UsageError(f"--backend: {error}") from error

    def _settle(self, item: Planned, setup: Setup, memo: Memo) -> CaseResult | None:
        """The result of a case that certainly needs no work. In any doubt, a worker decides."""
        settings, spec = self._settings, item.spec
        if not settings.may_skip or setup.keys.expect.fail or (item.seen and not item.seen[1]):
            return None
        try:
            state = CaseState(spec, memo, item.seen)
            if not state.is_settled():
                return None
            if (newer := vouch(state, state.lock, settings.planned_ns)) != memo:
                self._cache.put(spec.target, newer.encode())
        except (CaseError, OSError):
            return None
        warnings = tuple(state.lock.warnings) if state.lock else ()
        return CaseResult(name=spec.name, path=spec.path, status="unchanged", warnings=warnings)

    def _execute(self, jobs: list[Task]) -> None:
        name = self._settings.executor
        waiting = {job.spec.target: job for job in jobs}
        cause = f"the {name} executor never ran it"
        try:
            with contextlib.closing(self._outcomes(jobs)) as outcomes:
                for outcome in outcomes:
                    if waiting.pop(outcome._target, None):
                        self._cache.put(outcome._target, outcome._memo)
                        self._finish(self._judged(outcome))
        except Exception as error:
            if name == "local" or isinstance(error, UsageError):
                raise
            self._problem = cause = f"the {name} executor failed: {explain(error)}"
        for job in waiting.values():
            self._finish(job.fail(cause)._result)

    def _judged(self, outcome: Outcome) -> CaseResult:
        expect = self._expectations[outcome._target]
        if not outcome._tried:
            expect = replace(expect, fail="")
        return apply_expectations(outcome._result, outcome._target, expect, self._settings)

    def _outcomes(self, jobs: list[Task]) -> Generator[Outcome, None, None]:
        if self._settings.executor == "local":
            yield from self._pool.run(jobs, self._display.worker)
        else:
            from onnx_fixtures._run.job import TaskJob

            execution = Execution([TaskJob(job) for job in jobs], self._settings.jobs, self._display.worker)
            yield from self._executors[self._settings.executor].execute(execution)

    @cached_property
    def _pool(self) -> "Pool":
        from onnx_fixtures._os import machine
        from onnx_fixtures._run.pool import Pool

        pool = Pool(self._settings.jobs or machine.cpus(), verbose=self._settings.verbose)
        self._cleanup.callback(pool.close)
        return pool

    def _finish(self, result: CaseResult) -> None:
        self._results.append(result)
        self._display.finished(result)
        self._notify("case_finished", result=result)

    def _find_observers(self) -> None:
        sets = {recipe.plugins for recipe in self._planner.defaults.files.values()}
        found = {
            (hook, id(impl.plugin)): (hook, impl.plugin_name, impl)
            for registry in (*self.registries, *map(load_registry, sorted(sets)))
            for hook in _OBSERVERS
            for impl in getattr(registry.manager.hook, f"onnx_fixtures_{hook}").get_hookimpls()
        }
        self._observers = list(found.values())

    def _notify(self, hook: str, **arguments: object) -> None:
        """An observer that raises is dropped and fails the run, but stops no case."""
        for name, plugin, impl in self._observers:
            if name == hook:
                try:
                    impl.function(*(arguments[key] for key in impl.argnames))  # type: ignore[attr-defined]
                except Exception as error:
                    self._problem = f"plugin {plugin!r} failed in {hook}: {explain(error)}"
                    self._observers = [observer for observer in self._observers if observer[1] != plugin]


def _size_of(item: Planned, setup: Setup) -> int:
    """The bytes of the files beside the model, and of a source elsewhere: a guess at what the case weighs."""
    spec: CaseSpec = item.spec
    size = 0
    with contextlib.suppress(OSError):
        names = item.seen[0].files if item.seen else os.listdir(spec.folder)
        size += sum(os.path.getsize(f"{spec.folder}/{name}") for name in names if "/" not in name)
    with contextlib.suppress(OSError, ValueError):
        if setup.source and not spec.in_suite:
            folder, name = os.path.split(resolve(setup.source, spec.home))
            if folder != spec.folder:
                size += sum(
                    entry.stat().st_size for entry in os.scandir(folder) if entry.name.startswith(name)
                )
    return size


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """Planning makes many small objects and no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
