"""What is known of the cases of one operator, and what the engine lacks of it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from onnx_fixtures_plugins.lib.bugs import rules
from onnx_fixtures_plugins.lib.bugs.leads import Cases
from onnx_fixtures_plugins.lib.bugs.rules import FactSet
from onnx_fixtures_plugins.lib.bugs.specimens import WRONG, Sighting, Sign

# A refusal does not depend on chance, so a case that the engine accepts all but refutes a rule.
_COST_OF_AN_ACCEPTED_CASE = 5


class Lack(NamedTuple):
    """The engine refuses the cases that meet this rule. With an empty one, it refuses the operator."""

    rule: tuple[str, ...]
    message: str
    cases: list[Cases]


@dataclass
class Evidence:
    """Each kind of case once, and at most `most` kinds of each outcome. A pass comes with a case's name."""

    most: float
    passing: dict[FactSet, str] = field(default_factory=dict)
    failing: dict[FactSet, Sign] = field(default_factory=dict)
    refused: dict[FactSet, tuple[Sighting, Cases]] = field(default_factory=dict)
    _lacks: list[Lack] | None = None

    def add(self, seen: Sighting) -> None:
        if seen.sign.kind == "unsupported":
            self._add_refusal(seen)
        elif seen.sign.kind and len(self.failing) < self.most:
            self.failing.setdefault(seen.facts, seen.sign)
        elif not seen.sign.kind and len(self.passing) < self.most:
            self.passing.setdefault(seen.facts, seen.name)
        is_met = any(seen.facts.issuperset(lack.rule) for lack in self._lacks or ())
        if is_met != (seen.sign.kind == "unsupported"):
            self._lacks = None

    def _add_refusal(self, seen: Sighting) -> None:
        if seen.facts not in self.refused and len(self.refused) < self.most:
            self.refused[seen.facts], self._lacks = (seen, Cases()), None
        facts = (
            seen.facts if seen.facts in self.refused else min(self.refused, key=lambda f: len(f ^ seen.facts))
        )
        self.refused[facts][1].add(seen.name)

    def is_predicted_by(self, rule: Iterable[str]) -> bool:
        """Whether most of the cases that meet the rule fail, and not by one case alone."""
        rule = frozenset(rule)
        failing = sum(rule <= facts for facts in self.failing)
        return failing > 1 and failing >= 1.5 * sum(rule <= facts for facts in self.passing)

    def never_passes_with(self, rule: Iterable[str]) -> bool:
        """Whether other cases pass, and none that meets the rule."""
        rule = frozenset(rule)
        return bool(self.passing) and not any(rule <= facts for facts in self.passing)

    def lacks(self) -> list[Lack]:
        """The fewest rules that explain the refusals."""
        if self._lacks is None:
            # An error or a crash may come before the engine sees what it lacks.
            ran = [facts for facts, sign in self.failing.items() if sign.kind == WRONG]
            self._lacks = list(_lacks(self.refused, [*self.passing, *ran]))
        return self._lacks


def _lacks(refused: Mapping[FactSet, tuple[Sighting, Cases]], accepted: list[FactSet]) -> Iterator[Lack]:
    left = sorted(refused, key=lambda facts: (refused[facts][0].weight, refused[facts][0].name))
    while left:
        plainest = refused[left[0]][0]
        alike = [facts for facts in left if refused[facts][0].sign == plainest.sign]
        tally = rules.Tally(alike, accepted, plainest.stated)
        rule = tuple(rules.best_rule(plainest.stated, tally, _COST_OF_AN_ACCEPTED_CASE))
        # Where no rule fits, it must not take the refusals that another rule would explain.
        reach = left if not tally.count(rule)[1] else alike
        covered = {facts: refused[facts][1] for facts in reach if facts.issuperset(rule)}
        yield Lack(rule, plainest.message, list(covered.values()))
        left = [facts for facts in left if facts not in covered]
