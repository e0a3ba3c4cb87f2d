"""Running a specimen and its changed forms on the engine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.facts import operators_of
from onnx_fixtures_plugins.lib.bugs.reference import Oracles
from onnx_fixtures_plugins.lib.bugs.specimens import Sign, Specimen, sign_of
from onnx_fixtures_plugins.lib.graph.models import runnable
from onnx_fixtures_plugins.lib.graph.piece import Overlay, Piece
from onnx_fixtures_plugins.lib.graph.tracing import outputs_of, traced
from onnx_fixtures_plugins.lib.runners import Runner
from onnx_fixtures_plugins.lib.shrinking.failures import Failure, Symptom, symptom_of, wrong_results
from onnx_fixtures_plugins.lib.shrinking.reduction import with_short_limit
from onnx_fixtures_plugins.lib.shrinking.trials import Finding, Trials

_MORE_TIME = 4


@dataclass(frozen=True)
class Bench:
    """The engine under test. `deadline` is by `time.time`, which all workers share.

    The pipeline.toml above `tree` may declare it.
    With the list option `rewrites_option`, the engine turns off any of its `rewrites`.
    """

    engine: fx.Engine
    tree: Path
    plugins: Sequence[str] = ()
    timeout: float | None = None
    deadline: float = float("inf")
    rewrites_option: str = ""
    rewrites: Sequence[str] = ()

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()

    def runner(self, specimen: Specimen | None = None) -> Runner:
        engine = self.engine
        runner = Runner(engine.backend, engine.options, self.tree, engine.tree_code, plugins=self.plugins)
        if specimen:
            tree = specimen.tree or self.tree
            runner = replace(runner, tree=tree, timeout=specimen.timeout, memory=specimen.memory)
        return replace(runner, timeout=self.timeout or runner.timeout)


class Experiments(Trials):
    """`piece` is the specimen's, with every value.

    Unless `can_change` is true, nothing gives its expected outputs again, so no changed form can be judged.
    """

    def __init__(self, bench: Bench, specimen: Specimen) -> None:
        oracles = Oracles.before(specimen.recorders)
        super().__init__(bench.engine, bench.runner(specimen), oracles, Symptom(""), lambda line: None)
        self.bench, self.specimen = bench, specimen
        self.deadline = time.monotonic() + bench.seconds_left
        self.held_to = specimen.tolerance
        self._types = {type_in(value) for value in specimen.expected.values()}
        sound = next(filter(self._gives_the_expected, [oracles, *specimen.recorders]), None)
        self.reference, self.can_change = sound or oracles, sound is not None
        piece = traced(specimen.piece, self.reference.run)
        self.original = self.piece = replace(piece, values=Overlay(specimen.expected, piece.values))
        self._objections: dict[int, str] = {}

    def _gives_the_expected(self, reference: Runner) -> bool:
        piece, expected = traced(self.specimen.piece, reference.run), self.specimen.expected
        try:
            results = {name: piece.values[name] for name in piece.outputs}
        except fx.FixtureError:
            return False
        return not self._wrong(piece, results, expected)

    def tolerance(self, expected: fx.Value, model: ModelProto | None = None) -> fx.Tolerance:
        """The case's own holds for results of its own types. It may be far tighter than the default."""
        if self.held_to and type_in(expected) in self._types:
            return self.engine.tolerance(self.held_to)
        return super().tolerance(expected, model)

    def outcome(self, piece: Piece) -> Failure | None:
        """How the engine fails the piece, in whatever way."""
        expected = {name: piece.values[name] for name in piece.outputs}
        with runnable(piece) as model:
            try:
                actual = self.run_engine(model)
            except fx.SessionError as error:
                return Failure(error.cause, str(error), expected=expected)
        return self._wrong(piece, actual, expected)

    def _wrong(self, piece: Piece, actual: fx.Value, expected: fx.Value) -> Failure | None:
        if not any(self.drift(actual[name], expected[name]) for name in piece.outputs):
            return None
        with runnable(piece) as (model, feed, _):
            proto = model if isinstance(model, ModelProto) else fx.read_model(model)
        tolerances = {name: self.tolerance(expected[name], proto) for name in piece.outputs}
        return wrong_results(actual, expected, tolerances, fx.random_outputs(proto, feed))

    def is_vouched_for(self, form: Piece) -> bool:
        """Whether a changed form is valid. The oracles are lenient, as with a bias that is too short.

        The first backend that confirms the specimen must confirm the form. None before it may newly raise.
        """
        for number, backend in enumerate(self.specimen.recorders):
            if number not in self._objections:
                self._objections[number] = self._objection(self.piece, backend)
            before, now = self._objections[number], self._objection(form, backend)
            if not before:
                return not now
            if now == "error" != before:
                return False
        return True

    def _objection(self, piece: Piece, backend: Runner) -> str:
        """The cause with which a backend fails the piece, if it does."""
        try:
            outputs = outputs_of(replace(piece, earlier=()), partial(self.run_on, backend))
        except fx.FixtureError as error:
            return getattr(error, "cause", "") or "error"
        is_wrong = any(self.drift(outputs[name], piece.values[name]) for name in piece.outputs)
        return "wrong-values" if is_wrong else ""

    def follow(self, finding: Finding) -> None:
        """Make this the failure that smaller pieces must show."""
        self.symptom = symptom_of(finding.failure, finding.piece)

    def expect_hangs(self) -> None:
        """Each hang costs the whole time limit, so experiments on one get a short limit."""
        self.original = None
        self.runner = with_short_limit(
            self.runner, Finding(self.piece, Failure("timeout", "")), self.reference
        )

    def is_only_slow(self, piece: Piece) -> bool:
        """Whether a piece that ran into the short limit ends when it gets more time."""
        short, longest = self.runner, self.bench.runner(self.specimen).timeout
        self.runner = replace(short, timeout=min(_MORE_TIME * short.timeout, longest))
        try:
            return sign_in(piece, self.outcome(piece)).kind != "timeout"
        finally:
            self.runner = short


def sign_in(piece: Piece, failure: Failure | None) -> Sign:
    return sign_of(failure.cause, failure.message, operators_of(piece)) if failure else Sign()


def type_in(value: fx.Value) -> str:
    value = value[0] if isinstance(value, list) and value else value
    return value.dtype.name if isinstance(value, np.ndarray) else ""
