"""The search for an engine's bugs. It takes what the engine did on cases, a batch at a time."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from onnx_fixtures_plugins.lib.bug_reports.records import Condition, Gap
from onnx_fixtures_plugins.lib.bugs.evidence import Evidence
from onnx_fixtures_plugins.lib.bugs.experiments import Bench
from onnx_fixtures_plugins.lib.bugs.explaining import explain
from onnx_fixtures_plugins.lib.bugs.isolating import Rules, isolate
from onnx_fixtures_plugins.lib.bugs.leads import Cases, Lead
from onnx_fixtures_plugins.lib.bugs.merging import merged
from onnx_fixtures_plugins.lib.bugs.progress import Progress
from onnx_fixtures_plugins.lib.bugs.specimens import Sighting
from onnx_fixtures_plugins.lib.bugs.wording import subject_of, when
from onnx_fixtures_plugins.lib.bugs.workers import Workers
from onnx_fixtures_plugins.lib.shrinking.excuses import Excuse

Item = TypeVar("Item")
Operators = tuple[str, ...]

REPLAYED = "\0"
"""The name of a replayed bug's case starts with this. It counts as no case."""

_MOST_GRAPHS_IN_A_JOB = 16
_ROUNDING = "it rounds otherwise, and the case amplifies that"


class Inquiry:
    """`most_names` bounds each list of cases, and `most_kinds` the evidence on each operator.

    `problems` says why a case is unexplained, where that is known.
    """

    def __init__(
        self,
        bench: Bench,
        workers: Workers,
        progress: Progress,
        most_names: int | None = None,
        most_kinds: float = float("inf"),
    ) -> None:
        self.bench, self.workers, self.progress, self.most_names = bench, workers, progress, most_names
        self.evidence: dict[Operators, Evidence] = defaultdict(partial(Evidence, most_kinds))
        self.leads: dict[Operators, list[Lead]] = defaultdict(list)
        self.tried = self.failed = 0
        self.unexplained = Cases()
        self.problems: dict[str, str] = {}
        self._lacking: dict[str, tuple[str, Cases]] = {}
        self._departures: dict[str, tuple[dict[Operators, None], Cases]] = {}
        self._explained: set[str] = set()

    def run(self, doing: str, calls: Sequence[tuple[str, Callable[[], Item]]]) -> Iterator[tuple[int, Item]]:
        """As `Workers.results`, with a line of progress."""
        for done, ended in enumerate(self.workers.results(calls), 1):
            self.progress.show(doing, done, len(calls))
            yield ended

    @contextlib.contextmanager
    def batch(self, tried: int, failing: Iterable[str]) -> Iterator[None]:
        """Any of these cases that the block does not explain counts as unexplained, even after Ctrl-C."""
        names = sorted(set(failing))
        self.tried, self.failed = self.tried + tried, self.failed + len(names)
        try:
            yield
        finally:
            for name in names:
                if name not in self._explained:
                    self.unexplained.add(name)
            self._explained.clear()
            self._forget()

    def lack(self, name: str, title: str, message: str) -> None:
        """The engine refused this case for an operator or a type that it never accepts."""
        self._lacking.setdefault(title, (message, Cases()))[1].add(name)
        self._explained.add(name)

    def depart(self, name: str, operators: Operators, why: str) -> None:
        chains, cases = self._departures.setdefault(why, ({}, Cases()))
        chains[operators] = None
        cases.add(name)
        self._explained.add(name)

    def examine(self, sightings: Iterable[Sighting]) -> None:
        """Single nodes go first, since what they show spares most experiments on the graphs."""
        sightings = sorted(sightings, key=lambda seen: seen.name)
        self._explain([seen for seen in sightings if not seen.is_whole_graph])
        self._explain(self._guilty_parts([seen for seen in sightings if seen.is_whole_graph and seen.source]))

    def bugs(self) -> list[list[Lead]]:
        return merged((lead for leads in self.leads.values() for lead in leads), self.evidence)

    def missing(self) -> list[Gap]:
        """A rule that several operators have in common is listed once."""
        gaps = [self.gap(title, message, [cases]) for title, (message, cases) in self._lacking.items()]
        shared: dict[Condition, tuple[list[Operators], str, list[Cases]]] = {}
        for operators, evidence in sorted(self.evidence.items()):
            for rule, message, cases in evidence.lacks():
                key = Condition(() if rule else operators, tuple(sorted(rule)))
                chains, _, all_cases = shared.setdefault(key, ([], message, []))
                chains.append(operators)
                all_cases += cases
        for key, (chains, message, cases) in shared.items():
            rules = (Condition(tuple(dict.fromkeys(chain[0] for chain in chains)), key.facts),)
            gaps.append(self.gap(subject_of(chains) + when(key.facts), message, cases, rules))
        return gaps

    def departures(self) -> list[Gap]:
        found = self._departures.items()
        return [self.gap(subject_of(sorted(chains)), why, [cases]) for why, (chains, cases) in found]

    def gap(self, title: str, message: str, cases: Iterable[Cases], rules: tuple[Condition, ...] = ()) -> Gap:
        names, count = self.named(cases)
        return Gap(title=title, message=message, cases=names, count=count, rules=rules)

    def named(self, lists: Iterable[Cases]) -> tuple[tuple[str, ...], int]:
        """The names that are kept of these cases, and their count."""
        lists = list(lists)
        names = sorted({name for cases in lists for name in cases.names if not name.startswith(REPLAYED)})
        return tuple(names[: self.most_names]), len(names) + sum(one.count - len(one.names) for one in lists)

    def _explain(self, sightings: Sequence[Sighting]) -> None:
        failures: dict[Operators, list[Sighting]] = defaultdict(list)
        for seen in sightings:
            # An engine that runs each node has no reason to refuse a chain of them.
            if seen.sign.kind == "unsupported" and len(seen.operators) == 1:
                self.evidence[seen.operators].add(replace(seen, source=None))
                self._explained.add(seen.name)
                continue
            if seen.sign.kind != "unsupported":
                self.evidence[seen.operators].add(seen)
            if seen.sign.kind:
                failures[seen.operators].append(seen)
        order = sorted(failures, key=lambda operators: -len(failures[operators]))
        calls = [
            (
                " ".join(one),
                partial(explain, self.bench, failures[one], self.evidence[one].passing, self.leads[one]),
            )
            for one in order
        ]
        for number, found in self.run("explaining the failures of each operator", calls):
            self.leads[order[number]] = found.leads
            self._explained |= found.explained
            self._note(found.excused, found.problems)

    def _guilty_parts(self, graphs: Sequence[Sighting]) -> list[Sighting]:
        known = self._known_rules() if graphs else {}
        parts = chunks(graphs, self.workers.count, _MOST_GRAPHS_IN_A_JOB)
        calls = [(part[0].name, partial(isolate, self.bench, part, known)) for part in parts]
        sightings = []
        for _, found in self.run("finding the guilty nodes of graphs", calls):
            sightings += found.sightings
            self._note(found.excused, found.problems)
        return sorted(sightings, key=lambda seen: seen.name)

    def _known_rules(self) -> Rules:
        known: dict[str, list[tuple[str, Sequence[str]]]] = {}
        for operators, evidence in self.evidence.items():
            if len(operators) == 1:
                known[operators[0]] = [("unsupported", lack.rule) for lack in evidence.lacks()]
                known[operators[0]] += [(lead.sign.kind, lead.key) for lead in self.leads[operators]]
        return known

    def _note(self, excused: Mapping[str, Excuse], problems: Mapping[str, str]) -> None:
        self.problems |= problems
        for name, excuse in excused.items():
            self.depart(
                name, (excuse.node.op_type,), _ROUNDING if excuse.kind == "rounding" else excuse.details
            )

    def _forget(self) -> None:
        """Keep the memory of a long hunt from growing."""
        lists = [
            self.unexplained,
            *(cases for _, cases in (*self._lacking.values(), *self._departures.values())),
        ]
        lists += [lead.cases for leads in self.leads.values() for lead in leads]
        lists += [cases for evidence in self.evidence.values() for _, cases in evidence.refused.values()]
        for cases in lists if self.most_names else ():
            cases.trim(self.most_names or 0)
        self.problems = {name: why for name, why in self.problems.items() if name in self.unexplained.names}


def chunks(items: Sequence[Item], workers: int, most: int) -> list[Sequence[Item]]:
    """Parts of at most so many items, and enough of them to keep the workers busy."""
    size = max(min(most, len(items) // (2 * workers)), 1)
    return [items[start : start + size] for start in range(0, len(items), size)]
