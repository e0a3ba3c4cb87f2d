"""Trying pieces on the engine, within the time budget."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs
from onnx import ModelProto

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.graph.models import Runnable, runnable
from onnx_fixtures_plugins.lib.graph.piece import Piece
from onnx_fixtures_plugins.lib.runners import Runner
from onnx_fixtures_plugins.lib.shrinking.failures import WRONG_RESULTS, Failure, Symptom, wrong_results

_SECONDS_BETWEEN_LINES = 10
# A trial hangs if it takes these seconds, and this many times as long as the piece that it was made from.
_LEAST_SECONDS, _PATIENCE = 2.0, 10


class OutOfTimeError(Exception):
    """The time budget is spent."""


class Finding(NamedTuple):
    """A piece that the recording backend runs, and that the engine was seen to fail."""

    piece: Piece
    failure: Failure


class Trials:
    """Runs pieces on the engine under test and on the recording backend.

    `best` is the smallest finding so far, which is written if the search is cut short. `integer_steps`
    says how far the case lets integers be off, by the name of their type.
    A changed piece may never end, as a Loop without its limit. With the `original`, that is soon given up.
    """

    def __init__(
        self,
        engine: fx.Engine,
        runner: Runner,
        reference: Runner,
        symptom: Symptom,
        say: Callable[[str], None],
    ) -> None:
        self.engine, self.runner, self.reference = engine, runner, reference
        self.symptom = symptom
        self.best: Finding | None = None
        self.integer_steps: Mapping[str, int] = {}
        self.original: Piece | None = None
        self._time_limits: dict[str, float] = {}
        self.count = 0
        self.deadline = float("inf")
        self._say = say
        self._last_line = time.monotonic()

    def say(self, line: str) -> None:
        self._say(line)
        self._last_line = time.monotonic()

    def keep(self, finding: Finding, line: str) -> Finding:
        """Make this the best finding, and tell the user."""
        self.best = finding
        self.say(line)
        return finding

    def run_engine(self, model: Runnable) -> Mapping[str, fx.Value]:
        self.count += 1
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.say(f"still searching, at trial {self.count}")
        return self.run_on(self.runner, model)

    def run_reference(self, model: Runnable) -> Mapping[str, fx.Value]:
        return self.run_on(self.reference, model)

    def run_on(self, runner: Runner, model: Runnable) -> Mapping[str, fx.Value]:
        """The original is timed only once a trial has been slow."""
        if not self.original:
            return self._run(runner, model)
        seconds = self._time_limits.get(runner.backend, _LEAST_SECONDS)
        try:
            return self._run(replace(runner, timeout=min(runner.timeout, seconds)), model)
        except fx.SessionError as error:
            if error.cause != "timeout" or runner.timeout <= seconds or runner.backend in self._time_limits:
                raise
            self._time_limits[runner.backend] = self._time_limit_on(runner, self.original)
            if self._time_limits[runner.backend] == seconds:
                raise
        return self.run_on(runner, model)

    def _time_limit_on(self, runner: Runner, original: Piece) -> float:
        started = time.monotonic()
        with contextlib.suppress(fx.CaseError), runnable(original) as model:
            self._run(runner, model)
        return max(_LEAST_SECONDS, _PATIENCE * (time.monotonic() - started))

    def _run(self, runner: Runner, model: Runnable) -> Mapping[str, fx.Value]:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError
        try:
            return replace(runner, timeout=min(runner.timeout, left)).run(model)
        except fx.SessionError as error:
            if error.cause == "timeout" and left < runner.timeout:
                raise OutOfTimeError from None
            raise

    def fails(self, piece: Piece, least_atol: float = 0) -> Finding | None:
        """The finding, if the engine fails this piece with the symptom that is sought."""
        failure = self.failure(piece, least_atol)
        return Finding(piece, failure) if failure and self.symptom.matches(failure) else None

    def failure(self, piece: Piece, least_atol: float = 0) -> Failure | None:
        """How the engine fails this piece. None if it passes, or if the piece is no valid model."""
        try:
            with runnable(piece) as model:
                return self._failure(piece, model, least_atol)
        except fx.CaseError:
            return None

    def _failure(self, piece: Piece, model: Runnable, least_atol: float) -> Failure | None:
        try:
            actual = self.run_engine(model)
        except fx.SessionError as error:
            if error.cause != self.symptom.cause:
                return None
            return Failure(error.cause, str(error), expected=self.run_reference(model))
        if self.symptom.cause not in WRONG_RESULTS:
            return None
        traced = {name: piece.values[name] for name in piece.outputs}
        if not self._wrong_output(model, actual, traced, least_atol):
            return None
        # The traced values come from other runs. Only the same model on both sides is proof.
        return self._wrong_output(model, actual, self.run_reference(model), least_atol)

    def _wrong_output(
        self,
        model: Runnable,
        actual: Mapping[str, fx.Value],
        expected: Mapping[str, fx.Value],
        least_atol: float,
    ) -> Failure | None:
        proto = model.model if isinstance(model.model, ModelProto) else fx.read_model(model.model)
        tolerances = {}
        for name, value in expected.items():
            if self.drift(actual[name], value):
                tolerance = self.tolerance(value, proto)
                tolerances[name] = structs.replace(tolerance, atol=max(tolerance.atol, least_atol))
        chances = fx.random_outputs(proto, model.feed) if tolerances else {}
        return wrong_results(actual, expected, tolerances, chances, self.symptom.cause)

    def drift(self, actual: fx.Value, expected: fx.Value) -> fx.Drift | None:
        return fx.compare(actual, expected, self.tolerance(expected))

    def tolerance(self, expected: fx.Value, model: ModelProto | None = None) -> fx.Tolerance:
        """Each tensor has a tolerance of its own, since the scales within a model differ widely."""
        tolerance = self.engine.tolerance(fx.default_tolerance([expected], model))
        if isinstance(expected, np.ndarray) and expected.dtype.name in self.integer_steps:
            return structs.replace(tolerance, integer_steps=self.integer_steps[expected.dtype.name])
        return tolerance
