"""What `run`, `check` and `refresh` do with one case."""

import os
import tempfile
import time
import traceback
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from onnx_fixtures._api.errors import CaseError, FixtureError, UsageError, explain
from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._api.results import CaseResult, CaseWarning, Drift, Status
from onnx_fixtures._build.build import makes
from onnx_fixtures._build.drift_guard import DriftError
from onnx_fixtures._build.engine import build_case
from onnx_fixtures._build.finish import finish
from onnx_fixtures._build.fixture import Fixture
from onnx_fixtures._build.review import consumer_warnings
from onnx_fixtures._build.verify import NoBackendError, Verdict, gaps, stored_fixture, verify
from onnx_fixtures._commands.engine_facts import with_engine_facts
from onnx_fixtures._commands.task import NO_BACKEND, Task
from onnx_fixtures._formats.layout import CONFIG, JOURNAL, SIDECAR
from onnx_fixtures._os.process import announce
from onnx_fixtures._tree import publish
from onnx_fixtures._tree.hashes import Memo
from onnx_fixtures._tree.lock import Lock, check_names
from onnx_fixtures._tree.stat_cache import still_holds, vouch
from onnx_fixtures._tree.state import CaseState


def perform(job: Task) -> Outcome:
    started, task, memo = time.perf_counter(), _Task(job), None
    misuse = ""
    try:
        if not os.path.isdir(job.spec.home):
            raise CaseError(
                "its folder is gone, or the machine that was to run it does not share the filesystem"
            )
        announce("waiting for another run")
        with publish.locked(job.spec.target, write=job.settings.writes):
            announce("reading")
            result = task.perform()
            if task.state and job.settings.writes:
                memo = vouch(task.state, task.lock, job.settings.planned_ns)
    except DriftError as drift:
        message = f"{_summary(drift.drifts)}; {drift.advice}"
        result = task.result("drifted", message, drift.drifts, drift.changes)
    except NoBackendError as error:
        result = task.result("skipped", f"{NO_BACKEND}: {error}")
    except Exception as error:
        cause = error.__cause__ if isinstance(error, FixtureError) else error
        stack = "".join(traceback.format_tb(cause.__traceback__)) if cause and job.settings.verbose else ""
        result = replace(task.result("failed", explain(error)), stack=stack)
        if isinstance(error, CaseError):
            result = replace(result, cause=error.cause)
        elif isinstance(error, UsageError) and job.settings.backend:
            misuse = explain(error)
    result = with_engine_facts(result, task.checked)
    seconds = round(time.perf_counter() - started, 4)
    if memo is None and task.state:
        # A voucher proves itself each time, so a command that only reads leaves it as it is.
        is_vouched = still_holds(job.memo, job.spec.context)
        memo = job.memo if is_vouched else task.state.updated_memo()
    return Outcome(
        job.spec.target,
        replace(result, seconds=seconds),
        replace(memo, seconds=seconds).encode() if memo else b"",
        task.tried,
        _misuse=misuse,
    )


class _Task:
    def __init__(self, job: Task) -> None:
        self.spec, self.settings, self.memo = job.spec, job.settings, job.memo
        self.state: CaseState | None = None
        self.lock: Lock | None = None
        self.checked: Fixture | None = None
        self.warnings: list[CaseWarning] = []
        self.notes: list[str] = []
        self.written = self.tried = False
        self.replaced: tuple[list[Drift], list[str]] = [], []

    def perform(self) -> CaseResult:
        state, settings = self._read(), self.settings
        if settings.writes and state.listing.hidden:
            announce("publishing")
            self.written = publish.recover(self.spec.target)
            state = self._read()
        state.check_layout()
        fixture = stored_fixture(state, settings)
        reasons = self._reasons(state, fixture)
        if not settings.writes:
            if (
                reasons
                and settings.command == "check"
                and state.setup.keys.expect.fail
                and self._works_aside(state)
            ):
                return self.result("unchanged")
            if reasons or (settings.force and state.lock):
                return self.result("stale", "; ".join(reasons[:4]) or "--force rebuilds it")
            if state.setup.consumers:
                self.warnings += consumer_warnings(fixture)
            return self.result("unchanged") if settings.dry_run else self._check(state, fixture)
        self._refuse_damage(state, reasons)
        again = self._stages_to_repeat(state)
        computed = bool(reasons or again) and self._build(state, again)
        refreshing = settings.command == "refresh"
        if refreshing and self.spec.in_suite and not self.written:
            computed = False
        if not computed and (refreshing or settings.cross_check or state.setup.keys.expect.fail):
            if self.written:
                state = self._read()
                fixture = stored_fixture(state, settings)
            (self._refresh if refreshing else self._check)(state, fixture)
        if state.setup.consumers and not state.setup.keys.expect.fail:
            self.warnings += consumer_warnings(stored_fixture(CaseState(self.spec, self.memo), settings))
        if self.replaced[0]:
            return self.result("refreshed", _summary(self.replaced[0]), *self.replaced)
        if self.written:
            return self.result("built", "; ".join(reasons[:4]) if state.lock else "")
        return self.result("unchanged")

    def result(
        self, status: Status, message: str = "", drifts: Sequence[Drift] = (), changes: Sequence[str] = ()
    ) -> CaseResult:
        stored = self.lock.warnings if self.lock and status != "failed" else []
        return CaseResult(
            name=self.spec.name,
            path=self.spec.path,
            status=status,
            message=message,
            warnings=tuple(dict.fromkeys([*stored, *self.warnings])),
            drifts=tuple(drifts),
            changes=tuple(changes),
            notes=tuple(dict.fromkeys(self.notes)),
        )

    def _read(self) -> CaseState:
        self.state = CaseState(self.spec, self.state.updated_memo() if self.state else self.memo)
        if self.state.lock:
            check_names(self.state.lock)
        self.lock = self.state.lock
        return self.state

    def _reasons(self, state: CaseState, fixture: Fixture) -> list[str]:
        """Why the case needs building. One without a lock does not if its data sets are complete."""
        if state.lock or self.spec.elsewhere or JOURNAL in state.listing.hidden:
            return state.reasons() or ([] if self.settings.command == "run" else gaps(fixture))
        if reasons := gaps(fixture):
            return reasons
        tables = state.setup.tables
        reasons = [
            f"the {step.stage.name} stage has not run" for step in state.setup.steps if not step.stage.always
        ]
        if "opset" in tables.get("model", {}):
            reasons.append("[model] asks for an opset")
        if tables.get("inputs", {}).get("sets", 0) > len(state.listing.data_sets):
            reasons.append("[inputs] asks for more data sets")
        has_tolerance = CONFIG in state.listing.files or SIDECAR in state.listing.files
        if not has_tolerance and state.setup.policy.asked_tolerance:
            # `check` applies the recipe's tolerance as it is. Other consumers need the files.
            reasons += [] if self.settings.command == "check" else ["[record] asks for a tolerance"]
        return reasons

    def _refuse_damage(self, state: CaseState, reasons: list[str]) -> None:
        if self.spec.standalone and reasons:
            raise CaseError(f"{reasons[0]}, and this case has no sources here; build it again with --out")
        if not self.settings.force and (
            edited := [name for name, how in state.damage.items() if how == "edited"]
        ):
            raise CaseError(
                f"{edited[0]} was edited after it was built; restore it, or rebuild it with `run --force`"
            )

    def _stages_to_repeat(self, state: CaseState) -> list[str]:
        stages = [step.stage for step in state.setup.steps]
        if self.spec.standalone or not state.lock:
            return []
        if self.settings.force:
            return [stage.name for stage in stages]
        if self.settings.command == "refresh" and self.spec.in_suite:
            return [stage.name for stage in stages if makes(stage, "model") or makes(stage, "outputs")]
        return []

    def _build(self, state: CaseState, again: Collection[str], backend: str | None = None) -> bool:
        """True if the outputs were computed."""
        self.tried = True
        build = build_case(state, self.settings, again, backend)
        with build.cleanup:
            self.warnings += build.warnings
            self.notes += build.notes
            if state.setup.keys.expect.fail:
                return build.computed  # That it works is a failure, and a failure publishes nothing.
            announce("publishing")
            self.lock, written = finish(build)
        self.written |= written
        self.replaced = build.drifts, build.changes
        return build.computed

    def _works_aside(self, state: CaseState) -> bool:
        """For `check` on a case that is meant to fail: build it elsewhere, to see that it does."""
        if self.spec.standalone or state.damage or JOURNAL in state.listing.hidden:
            return False
        self.tried = True
        with tempfile.TemporaryDirectory() as aside:
            build_case(CaseState(replace(self.spec, target=aside), Memo()), self.settings).cleanup.close()
        # What is expected of a case that has been built may be drift, which a new build cannot show.
        self.tried = not state.lock
        return self.tried

    def _verify(self, fixture: Fixture) -> Verdict:
        announce("checking")
        self.tried = True
        if lacking := self.settings.writes and gaps(fixture):
            raise CaseError(f"{lacking[0]}, and no stage makes them, so there is nothing to check")
        verdict = verify(fixture)
        self.warnings += verdict.warnings
        self.notes += verdict.notes
        return verdict

    def _check(self, state: CaseState, fixture: Fixture) -> CaseResult:
        self.checked = fixture
        if (verdict := self._verify(fixture)).drifts:
            raise DriftError(verdict.drifts, verdict.changes, self._advice(state, verdict))
        return self.result("unchanged")

    def _refresh(self, state: CaseState, fixture: Fixture) -> None:
        if not (verdict := self._verify(fixture)).drifts:
            return
        if _origin(state) or (verdict.theirs and not self.settings.adopt) or state.setup.keys.expect.fail:
            raise DriftError(verdict.drifts, verdict.changes, self._advice(state, verdict))
        again = [step.stage.name for step in state.setup.steps if "outputs" in step.stage.produces]
        self._build(state, again, fixture.runner.engine.name if state.lock else None)
        if not self.replaced[0]:
            raise DriftError(verdict.drifts, verdict.changes, "recording them again gave the stored values")

    def _advice(self, state: CaseState, verdict: Verdict) -> str:
        if self.settings.engine and self.settings.backend:
            return f"{self.settings.engine.name} does not give the stored outputs"
        if origin := _origin(state):
            return f"they came from {origin}, so no backend's replace them; `run --force` records the dispute"
        return (
            "they are yours; `refresh --adopt` replaces them" if verdict.theirs else "`refresh` replaces them"
        )


def _origin(state: CaseState) -> str:
    return state.lock.recorded.origin if state.lock and state.lock.recorded else ""


def _summary(drifts: Sequence[Drift]) -> str:
    return str(drifts[0]) + (f" (and {len(drifts) - 1} more)" if len(drifts) > 1 else "")
