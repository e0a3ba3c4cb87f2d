"""Explaining the failures of one operator, or of one chain of operators, by as few leads as will do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.experiments import Bench, Experiments, sign_in
from onnx_fixtures_plugins.lib.bugs.facts import facts_of
from onnx_fixtures_plugins.lib.bugs.leads import Lead, investigate, try_without
from onnx_fixtures_plugins.lib.bugs.rules import FactSet
from onnx_fixtures_plugins.lib.bugs.specimens import Sighting
from onnx_fixtures_plugins.lib.graph.piece import Piece
from onnx_fixtures_plugins.lib.shrinking.excuses import Excuse, is_in_the_last_bits, judged, rounding_excuse
from onnx_fixtures_plugins.lib.shrinking.failures import Failure
from onnx_fixtures_plugins.lib.shrinking.trials import Finding, OutOfTimeError

# When a lead has stood this many tests in a row, a case that meets its whole rule needs none.
_TESTS_TO_TRUST = 12
_MOST_STEPS = 3
_DOES_NOT_REPEAT = "the same nodes do not fail so in a model that is written anew"


@dataclass
class Explanations:
    """`leads` has the earlier ones too. `excused` has the failures that a right engine could show.

    `problems` says why no experiment could be made on a case.
    """

    leads: list[Lead]
    explained: set[str] = field(default_factory=set)
    excused: dict[str, Excuse] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


def explain(
    bench: Bench, failures: Sequence[Sighting], passing: dict[FactSet, str], leads: list[Lead]
) -> Explanations:
    """The plainest failure goes first, since it is the least likely to have two bugs."""
    explainer = _Explainer(bench, sorted(failures, key=lambda seen: (seen.weight, seen.name)), passing, leads)
    explainer.run()
    return explainer.found


class _Explainer:
    def __init__(
        self, bench: Bench, failures: list[Sighting], passing: dict[FactSet, str], leads: list[Lead]
    ) -> None:
        self._bench, self._waiting, self._passing = bench, failures, passing
        self._tests_stood: dict[Lead, int] = {}
        self.found = Explanations(leads)

    def run(self) -> None:
        while self._waiting and self._bench.seconds_left > 0:
            seen = self._waiting[0]
            try:
                for lead in self._guilty_leads(seen):
                    lead.cases.add(seen.name)
                    self.found.explained.add(seen.name)
            except OutOfTimeError:
                return
            except fx.UsageError:
                raise
            except Exception as error:  # One odd case must not stop the others.
                self.found.problems[seen.name] = fx.explain(error)
            del self._waiting[0]

    def _guilty_leads(self, seen: Sighting) -> list[Lead]:
        """A lead explains a case that meets its condition, and that passes once that is taken away."""
        suspects = [
            one for one in self.found.leads if one.sign == seen.sign and seen.facts.issuperset(one.key)
        ]
        suspects.sort(key=lambda lead: (not seen.facts.issuperset(lead.rule), -len(lead.needs)))
        if len(suspects) == 1 and self._is_trusted(suspects[0]) and seen.facts.issuperset(suspects[0].rule):
            return suspects
        assert seen.source
        trials = Experiments(self._bench, seen.source.read())
        if seen.sign.kind == "timeout":
            trials.expect_hangs()
        piece, failure = trials.piece, None
        not_enough: list[Lead] = []
        untested: list[Lead] = []
        for lead in suspects:
            form, after = _without(piece, lead, trials)
            if form is None:
                untested.append(lead)
            elif sign_in(form, after) != sign_in(lead.specimen.piece, lead.failure):
                self._tests_stood[lead] = self._tests_stood.get(lead, 0) + 1
                return self._with_accomplices(lead, not_enough, trials)
            else:
                self._tests_stood[lead] = 0
                piece, failure = form, after
                not_enough.append(lead)
        if by_rule := [lead for lead in untested if seen.facts.issuperset(lead.rule)]:
            return by_rule[:1]
        new = self._new_lead(seen, piece, failure or trials.outcome(piece), trials)
        if new is None:
            return [lead for lead in not_enough if seen.facts.issuperset(lead.rule)][:1]
        return self._with_accomplices(new, not_enough, trials)

    def _is_trusted(self, lead: Lead) -> bool:
        return not lead.needs or self._tests_stood.get(lead, 0) >= _TESTS_TO_TRUST

    def _with_accomplices(self, last: Lead, earlier: list[Lead], trials: Experiments) -> list[Lead]:
        """The earlier leads did not cure the case. They are guilty too, unless the last one alone does."""
        if not earlier:
            return [last]
        form, after = _without(trials.piece, last, trials)
        return [last, *earlier] if form and after else [last]

    def _new_lead(
        self, seen: Sighting, piece: Piece, failure: Failure | None, trials: Experiments
    ) -> Lead | None:
        if failure is None or sign_in(piece, failure).kind != seen.sign.kind:
            self.found.problems[seen.name] = _DOES_NOT_REPEAT
            return None
        if is_in_the_last_bits(failure):
            self.found.excused[seen.name] = rounding_excuse(Finding(piece, failure))
            return None
        trials.follow(Finding(piece, failure))
        verdict = judged(Finding(piece, failure), trials) if trials.can_change else Finding(piece, failure)
        if not isinstance(verdict, Finding):
            self.found.excused[seen.name] = verdict
            return None
        alike = [
            other.facts for other in self._waiting if other.sign == seen.sign and not self._is_met(other)
        ]
        seen = replace(seen, facts=seen.facts.intersection(facts_of(piece)))
        lead = investigate(verdict, seen, trials, alike or [seen.facts], self._passing)
        for known in self.found.leads:
            if (known.sign, known.key, known.needs, known.diagnosis) == (
                seen.sign,
                lead.key,
                lead.needs,
                lead.diagnosis,
            ):
                return known
        self.found.leads.append(lead)
        return lead

    def _is_met(self, seen: Sighting) -> bool:
        return any(lead.sign == seen.sign and seen.facts.issuperset(lead.rule) for lead in self.found.leads)


def _without(piece: Piece, lead: Lead, trials: Experiments) -> tuple[Piece | None, Failure | None]:
    """A form of the piece that does not meet the lead's condition, and how the engine does on it."""
    facts = facts_of(piece) if trials.can_change else {}
    sign = sign_in(lead.specimen.piece, lead.failure)
    for need, fact in zip(lead.needs, lead.key, strict=False):
        form, feature = piece, facts.get(fact) or need
        # A rank, for one, goes down by one at a time.
        for _ in range(_MOST_STEPS) if feature in facts.values() else ():
            next_form, failure = try_without(form, feature, trials, sign)
            if next_form is None:
                break
            form = next_form
            if not failure or fact not in facts_of(form):
                return form, failure
    return None, None
