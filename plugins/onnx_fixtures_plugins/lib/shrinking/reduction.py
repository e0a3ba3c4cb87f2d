"""The steps from a model that an engine fails to the smallest piece of it that fails. All is in memory."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import onnx

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.graph.models import Runnable
from onnx_fixtures_plugins.lib.graph.tracing import outputs_of
from onnx_fixtures_plugins.lib.runners import Runner
from onnx_fixtures_plugins.lib.shrinking import rounding, simplifying
from onnx_fixtures_plugins.lib.shrinking.bypassing import without_carriers
from onnx_fixtures_plugins.lib.shrinking.effects import effect
from onnx_fixtures_plugins.lib.shrinking.excuses import Excuse, rounding_excuse
from onnx_fixtures_plugins.lib.shrinking.failures import symptom_of
from onnx_fixtures_plugins.lib.shrinking.repeats import Repeats, count_repeats
from onnx_fixtures_plugins.lib.shrinking.search import Search
from onnx_fixtures_plugins.lib.shrinking.trials import Finding, OutOfTimeError, Trials
from onnx_fixtures_plugins.lib.shrinking.wording import describe_nodes

# While it searches for a hang, a trial gets this many times what a sound run should take.
_PATIENCE, _PATIENCE_WITH_A_START = 8, 3
_LEAST_SECONDS = 1.0


@dataclass
class Result:
    """What a reduction found. There is no `finding` if no part is wrong alone, and `excused` may say why.

    `runner` runs the engine. `unfinished` says why the search stopped early, if it did.
    """

    engine: fx.Engine
    runner: Runner
    reference: Runner
    finding: Finding | None = None
    excused: list[Excuse] = field(default_factory=list)
    needed_constants: list[str] = field(default_factory=list)
    repeats: Repeats | None = None
    unfinished: str = ""
    was_interrupted: bool = False


def reduce(
    whole: Finding,
    engine: fx.Engine,
    runner: Runner,
    reference: Runner,
    *,
    budget: float,
    say: Callable[[str], None] = lambda line: None,
) -> Result:
    """Find the part that fails the whole, in `budget` seconds. The runs of the whole graph do not count.

    `whole` has a piece from `whole_piece`, and how the engine fails it: see `failures.wrong_results`.
    """
    trials = Trials(engine, runner, reference, symptom_of(whole.failure, whole.piece), say)
    trials.integer_steps = {
        value.dtype.name: whole.failure.tolerance.integer_steps
        for value in whole.failure.expected.values()
        if whole.failure.tolerance and isinstance(value, np.ndarray) and "int" in value.dtype.name
    }
    if whole.failure.cause == "timeout":
        trials.runner = with_short_limit(runner, whole, reference)
    else:
        trials.original = whole.piece
    return _Reduction(whole, trials, Result(engine, runner, reference)).run(budget)


def with_short_limit(runner: Runner, whole: Finding, reference: Runner) -> Runner:
    """Every trial that hangs takes the whole time limit, so the search uses a short one."""
    started = time.monotonic()
    with contextlib.suppress(fx.CaseError):
        outputs_of(whole.piece, reference.run)
    seconds = _PATIENCE * (time.monotonic() - started) + _PATIENCE_WITH_A_START * _seconds_to_start(runner)
    return replace(runner, timeout=min(max(seconds, _LEAST_SECONDS), runner.timeout))


def _seconds_to_start(runner: Runner) -> float:
    """What a tiny model takes in a fresh process. Each failing trial is repeated in one."""
    header = '<ir_version: 8, opset_import: ["": 13]>'
    model = onnx.parser.parse_model(header + "g (float[1] x) => (float[1] y) { y = Relu(x) }")
    tiny = Runnable(model, {"x": np.ones(1, np.float32)})
    with contextlib.suppress(fx.SessionError):
        replace(runner, timeout=1e-9).run(tiny)  # This ends the process in which the engine is loaded.
    started = time.monotonic()
    with contextlib.suppress(fx.SessionError):
        runner.run(tiny)
    return time.monotonic() - started


class _Reduction:
    def __init__(self, whole: Finding, trials: Trials, result: Result) -> None:
        self._whole, self._trials, self._result = whole, trials, result
        self._is_proved = False

    def run(self, budget: float) -> Result:
        result = self._result
        self._trials.deadline = time.monotonic() + budget
        try:
            self._search()
        except OutOfTimeError:
            result.unfinished = f"the budget of {budget:g} s ran out"
        except KeyboardInterrupt:
            result.unfinished, result.was_interrupted = "it was interrupted", True
        # Once one piece has been excused, the next that fails is likely to be more of the same.
        if self._is_proved or not result.excused:
            result.finding = self._trials.best
        return result

    def _search(self) -> None:
        trials, result = self._trials, self._result
        guilty = self._guilty_nodes()
        if not guilty:
            return
        trials.best, self._is_proved = guilty, True
        guilty = simplifying.simplified(guilty, trials)
        smallest = simplifying.shrunk(without_carriers(guilty, trials), trials)
        if trials.runner != result.runner and not self._really_hangs(smallest):
            trials.say("it was only slow; searching again with the whole time limit")
            trials.runner, trials.best = result.runner, None
            self._search()
            return
        result.needed_constants = simplifying.needed_constants(smallest, trials)
        trials.say("trying the other places that have these operators")
        result.repeats = count_repeats(self._whole.piece, guilty.piece, trials)

    def _guilty_nodes(self) -> Finding | None:
        """Guess first, since a guess costs less than a run of the whole graph."""
        trials, whole = self._trials, self._whole
        search = Search(trials)
        self._result.excused = search.excused
        guess = None
        with contextlib.suppress(OutOfTimeError):
            guess = search.lucky_guess(whole, whole)
        if guess and (guilty := search.guilty_nodes(guess, whole)):
            return guilty
        # Even with no time left, there must be something to write.
        seconds_left, trials.deadline = trials.deadline - time.monotonic(), float("inf")
        start = self._whole_graph()
        trials.deadline = time.monotonic() + seconds_left
        if not start and rounding.is_between_nodes(whole, trials):
            search.excused.append(rounding_excuse(whole))
        return search.guilty_nodes(start, whole) if start else None

    def _whole_graph(self) -> Finding | None:
        """All the nodes as a model of our own making, which must fail as the given one does."""
        trials, whole = self._trials, self._whole
        if not whole.piece.outputs:
            return None
        other_words = None
        for piece in whole.piece, replace(whole.piece, open_shapes=True):
            failure = trials.failure(piece)
            if not failure or effect(Finding(piece, failure), whole, trials.run_reference) < 1:
                continue
            if trials.symptom.matches(failure):
                return trials.keep(Finding(piece, failure), f"it fails with {describe_nodes(piece)}")
            other_words = Finding(piece, failure)
        if other_words:  # This engine's messages vary, so only the cause can be compared.
            trials.symptom = replace(trials.symptom, words=None)
            trials.best = other_words
        return other_words

    def _really_hangs(self, finding: Finding) -> bool:
        trials, patient = self._trials, self._result.runner
        trials.say(f"making sure that it hangs for {patient.timeout:g} s")
        impatient, trials.runner = trials.runner, patient
        trials.deadline += patient.timeout
        hangs = trials.fails(finding.piece) is not None
        trials.runner = impatient
        return hangs
