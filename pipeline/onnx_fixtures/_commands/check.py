"""`check`: hold a backend to a case's stored outputs, and write nothing."""

import dataclasses
import tempfile

from msgspec.structs import replace

from onnx_fixtures._api.errors import CaseError, SkipCase, explain
from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._build.fixture import Fixture
from onnx_fixtures._build.review import consumer_warnings
from onnx_fixtures._build.running import build_case
from onnx_fixtures._build.verify import stored_fixture, verify
from onnx_fixtures._commands.progress import Progress, describe_reasons
from onnx_fixtures._commands.short_check import pass_quickly
from onnx_fixtures._commands.staleness import reasons_to_build
from onnx_fixtures._commands.task import ON_THE_BASELINE
from onnx_fixtures._commands.verifying import refuse_drift
from onnx_fixtures._os import paths, user_code
from onnx_fixtures._os.process import announce, keep_output
from onnx_fixtures._tree.hashes import Memo
from onnx_fixtures._tree.places import read_state
from onnx_fixtures._tree.state import CaseState


def check_case(progress: Progress) -> CaseResult:
    if progress.settings.backend:
        keep_output()
    if not progress.settings.data_set and (result := pass_quickly(progress)):
        return result
    state = progress.read_state()
    state.check_layout()
    fixture = stored_fixture(state, progress.settings)
    if progress.runner:
        fixture.take_over(progress.runner)
    if reasons := reasons_to_build(progress, fixture):
        if progress.settings.backend:
            progress.has_tried = not state.lock  # One that is meant not to build has nothing for an engine.
        elif state.setup.keys.expect.fail and _builds_after_all(progress, state):
            return progress.result("unchanged")
        return progress.result("stale", describe_reasons(reasons))
    if progress.skipped:
        return progress.result("skipped", progress.skipped)
    if problem := _failure_of_baseline(fixture):
        return progress.result("skipped", problem)
    progress.warnings += consumer_warnings(fixture)
    try:
        refuse_drift(progress, fixture)
    except SkipCase as reason:
        return progress.result("skipped", explain(reason))
    return progress.result("unchanged")


def _failure_of_baseline(fixture: Fixture) -> str:
    """An engine that builds on another backend cannot be judged by a case which that backend fails."""
    engine, state = fixture.settings.engine, fixture.state
    backend = state.setup.registry.backends.get(engine.backend.partition(":")[0]) if engine else None
    if not engine or not backend or not backend.baseline:
        return ""
    baseline = dataclasses.replace(engine, backend=backend.baseline, options={})
    announce(ON_THE_BASELINE)
    try:
        verdict = verify(stored_fixture(state, replace(fixture.settings, engine=baseline)))
    except CaseError as error:
        if not error.cause:
            raise
        return f"{backend.baseline} fails this case by itself: {explain(error)}"
    drifts = verdict.drifts or verdict.remarks.departures
    return f"{backend.baseline} fails this case by itself: {drifts[0]}" if drifts else ""


def _builds_after_all(progress: Progress, state: CaseState) -> bool:
    """Build a case that is meant to fail in a temporary folder, to see that it does."""
    if not state.has_recipe or state.damage or state.is_half_published:
        return False
    progress.has_tried = True
    user_code.mark_as_run()
    with tempfile.TemporaryDirectory() as folder:
        aside = read_state(replace(state.spec, target=paths.abspath(folder)), Memo())
        build_case(aside, progress.settings).cleanup.close()
    # What is expected of a case that has been built may be drift, which a new build cannot show.
    progress.has_tried = not state.lock
    return progress.has_tried
