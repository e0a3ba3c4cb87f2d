"""From a lead's plainest form to its smallest case, in a bounded number of runs."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.experiments import Bench, Experiments
from onnx_fixtures_plugins.lib.bugs.facts import facts_of
from onnx_fixtures_plugins.lib.bugs.leads import Lead
from onnx_fixtures_plugins.lib.bugs.specimens import with_own_values
from onnx_fixtures_plugins.lib.graph.models import Runnable
from onnx_fixtures_plugins.lib.graph.piece import Overlay, Piece
from onnx_fixtures_plugins.lib.graph.store import size_of
from onnx_fixtures_plugins.lib.shrinking.elements import with_plainer_values
from onnx_fixtures_plugins.lib.shrinking.simplifying import shrunk, simplest
from onnx_fixtures_plugins.lib.shrinking.trials import Finding, OutOfTimeError

# Once a case is small enough to read, shrinking it gets this many runs. One in which the engine
# raises or crashes costs new processes, and so counts for several.
_SMALL_BYTES, _MOST_RUNS, _COST_OF_AN_ERROR = 2048, 100, 12
_RUNS_FOR_VALUES = 24
# Most changes to a node with long attributes are invalid, and cost time but no run. The engine's is extra.
_MOST_SECONDS = 4


def as_found(lead: Lead) -> Finding:
    piece = lead.specimen.piece
    return Finding(replace(piece, values=Overlay(lead.specimen.expected, piece.values)), lead.failure)


def polished(bench: Bench, lead: Lead) -> Finding:
    """The smallest form that still meets the lead's condition, and whose outputs a backend confirms."""
    trials = _Polishing(bench, lead)
    start = Finding(trials.piece, lead.failure)
    if not trials.can_change or lead.failure.cause == "timeout":
        return as_found(lead)
    trials.follow(start)
    with contextlib.suppress(OutOfTimeError, fx.CaseError):
        shrunk(start, trials)
    if trials.runs_left <= 0:  # Plain values come last, and matter too much to a reader to be left out.
        trials.runs_left = _RUNS_FOR_VALUES
        with contextlib.suppress(OutOfTimeError, fx.CaseError):
            simplest(trials.best or start, with_plainer_values, "with plainer values", trials)
    if not trials.best:
        return as_found(lead)
    piece, failure = trials.best
    own = with_own_values(piece, [*piece.readers, *piece.outputs])
    return Finding(replace(own, values=Overlay(failure.expected, own.values)), failure)


class _Polishing(Experiments):
    def __init__(self, bench: Bench, lead: Lead) -> None:
        super().__init__(bench, lead.specimen)
        self.runs_left = _MOST_RUNS
        self._end, self.deadline = self.deadline, min(self.deadline, time.monotonic() + _MOST_SECONDS)
        # A case without these would show another bug, if any. A size is left to find its own bound.
        self._kept = {fact for need, fact in zip(lead.needs, lead.key, strict=False) if need.kind != "size"}

    def fails(self, piece: Piece, least_atol: float = 0) -> Finding | None:
        finding = super().fails(piece, least_atol) if facts_of(piece).keys() >= self._kept else None
        return finding if finding and self.is_vouched_for(piece) else None

    def run_engine(self, model: Runnable) -> Mapping[str, fx.Value]:
        latest = self.best.piece if self.best else self.piece
        is_small = sum(size_of(latest.values[name]) for name in latest.sources) <= _SMALL_BYTES
        if self.runs_left <= 0:
            raise OutOfTimeError
        self.runs_left -= is_small
        started, own_deadline, self.deadline = time.monotonic(), self.deadline, self._end
        try:
            return super().run_engine(model)
        except fx.SessionError as error:
            self.runs_left -= _COST_OF_AN_ERROR if is_small and error.cause != "unsupported" else 0
            raise
        finally:
            self.deadline = min(self._end, own_deadline + time.monotonic() - started)
