"""Choosing the few facts that tell the cases which fail from those which pass."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations

from onnx_fixtures_plugins.lib.bugs.facts import Facts, Feature

FactSet = frozenset[str]

# A case may meet a bug's condition and pass, since the fault happens not to show in its values.
_COST_OF_A_PASS = 0.5
_MOST_ADDED_FACTS = 2
# Among a few cases, the very numbers of the failing one fit well by chance. A flag has no wider fact.
_ONE_VALUE, _COST_OF_ONE_VALUE = re.compile(r"` is (?![01]$)[-\d\[]"), 2


class Tally:
    """Counts the failing and the passing cases that have all of some facts. Each case is one bit."""

    def __init__(self, failing: Sequence[FactSet], passing: Iterable[FactSet], facts: Iterable[str]) -> None:
        self._cases_with = dict.fromkeys(facts, 0)
        cases = [*failing, *passing]
        for number, case in enumerate(cases):
            for fact in case.intersection(self._cases_with):
                self._cases_with[fact] |= 1 << number
        self._all, self._failing = (1 << len(cases)) - 1, (1 << len(failing)) - 1

    def count(self, rule: Iterable[str]) -> tuple[int, int]:
        """How many failing cases meet the rule, and how many passing ones."""
        cases = self._all
        for fact in rule:
            cases &= self._cases_with[fact]
        failing = (cases & self._failing).bit_count()
        return failing, cases.bit_count() - failing

    def score(self, rule: Iterable[str], cost_of_a_pass: float = _COST_OF_A_PASS) -> float:
        failing, passing = self.count(rule)
        return failing - cost_of_a_pass * passing


def needed_facts(needs: Mapping[Feature, Collection[str]], facts: Facts, tally: Tally) -> dict[Feature, str]:
    """One fact for each feature that a failure needs. `needs` has the facts that went with the feature.

    A feature's own fact gives way only to one that fits the other cases clearly better.
    """
    options = {feature: [fact for fact in facts if fact in lost] for feature, lost in needs.items()}
    options = {
        feature: sorted(found, key=lambda f: facts[f] != feature) for feature, found in options.items()
    }
    chosen = {feature: found[0] for feature, found in options.items() if found}
    for feature in [*chosen, *chosen]:
        others = [fact for other, fact in chosen.items() if other != feature]

        def merit(fact: str, feature: Feature = feature, others: list[str] = others) -> float:
            failing, _ = tally.count([*others, fact])
            score = tally.score([*others, fact]) - (_COST_OF_ONE_VALUE if _ONE_VALUE.search(fact) else 0)
            return score + (1 + failing / 10 if facts[fact] == feature else 0)

        chosen[feature] = max(options[feature], key=merit)
    for feature in reversed(list(chosen)):
        others = [fact for other, fact in chosen.items() if other != feature]
        # A fault may be too slight to see in a smaller tensor, although it is there.
        is_by_chance = feature.kind in ("size", "rank") and tally.score(others) > tally.score(chosen.values())
        if others and (is_by_chance or not set(others).isdisjoint(needs[feature])):
            del chosen[feature]
    return chosen


def completed(rule: Sequence[str], facts: Facts, tally: Tally) -> list[str]:
    """The rule, with the facts that shut out most of its passing cases and hardly any failing one."""
    rule = list(rule)
    for _ in range(_MOST_ADDED_FACTS):
        failing, passing = tally.count(rule)
        counts = {fact: tally.count([*rule, fact]) for fact in facts}
        useful = [fact for fact, (f, p) in counts.items() if f >= 0.95 * failing and 4 * p <= passing]
        if min(failing, passing) < 3 or not useful:
            break
        rule.append(max(useful, key=lambda fact: tally.score([*rule, fact])))
    return rule


def best_rule(facts: Facts, tally: Tally, cost_of_a_pass: float = 1) -> list[str]:
    """The rule that fits the cases best, where no experiment says which facts count."""

    def merit(rule: Sequence[str]) -> float:
        return tally.score(rule, cost_of_a_pass) - sum(0.6 if facts[fact] else 1.2 for fact in rule)

    failing, passing = tally.count([])
    telling = [fact for fact in facts if tally.count([fact])[1] < passing]
    best: Sequence[str] = max([(), *combinations(telling, 1)], key=merit)
    if tally.count(best) != (failing, 0):
        best = max([best, *combinations(telling, 2)], key=merit)
    return list(max([best, *((*best, fact) for fact in telling)], key=merit))
