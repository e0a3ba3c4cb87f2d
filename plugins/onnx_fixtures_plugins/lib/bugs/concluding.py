"""From the leads to the list of bugs, which goes on from the lists of earlier runs."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bug_reports.records import Bug, BugList, Condition, Gap
from onnx_fixtures_plugins.lib.bugs import wording
from onnx_fixtures_plugins.lib.bugs.experiments import Bench
from onnx_fixtures_plugins.lib.bugs.facts import facts_of, working_nodes
from onnx_fixtures_plugins.lib.bugs.folder import COMMAND, public_message, write_case
from onnx_fixtures_plugins.lib.bugs.inquiry import REPLAYED, Inquiry
from onnx_fixtures_plugins.lib.bugs.leads import IMPRECISION, Lead
from onnx_fixtures_plugins.lib.bugs.polishing import as_found, polished
from onnx_fixtures_plugins.lib.bugs.specimens import Sighting, StoredCase, sighting_of, sign_of
from onnx_fixtures_plugins.lib.cases import first_failure
from onnx_fixtures_plugins.lib.shrinking.trials import Finding

_CAUSES = ("wrong-values", "wrong-shape", "wrong-type", "crash", "timeout", "error", "unsupported")
_RARE_TYPES = (
    "float64",
    "bfloat16",
    "float8",
    "float4",
    "int4",
    "int2",
    "int16",
    "uint32",
    "uint64",
    "complex",
)


class Conclusion:
    """`earlier` has the lists to go on from, by their folders. That of `out` keeps its cases.

    With `adds_up`, the cases of an earlier run count beside those of this one.
    """

    def __init__(
        self, inquiry: Inquiry, out: Path, earlier: Mapping[Path, BugList], *, adds_up: bool
    ) -> None:
        self._inquiry, self._out, self._earlier, self._adds_up = inquiry, out, earlier, adds_up
        self._old = {
            f"{REPLAYED}{number}/{bug.id}": (folder, bug)
            for number, (folder, found) in enumerate(earlier.items())
            for bug in found.bugs
        }
        self._is_fixed: dict[str, bool] = {}
        self._smallest: dict[Lead, Finding] = {}
        self.version = ""

    def replay(self) -> None:
        """Run the case of each earlier bug. What it still shows is a lead, which new cases may join."""
        inquiry = self._inquiry
        names = [
            name for name, (folder, bug) in self._old.items() if bug.folder and (folder / bug.folder).is_dir()
        ]
        paths = {name: (self._old[name][0] / self._old[name][1].folder).resolve() for name in names}
        calls = [(path.name, partial(_replay, inquiry.bench, name, path)) for name, path in paths.items()]
        sightings = []
        for number, (seen, version) in inquiry.run("replaying the earlier bugs", calls):
            is_refused_anew = seen.sign.kind == "unsupported" != self._old[names[number]][1].cause
            self._is_fixed[seen.name] = is_fixed = not seen.sign.kind or is_refused_anew
            self.version = version or self.version
            sightings += [] if is_fixed else [seen]
        inquiry.examine(sightings)

    def polish(self) -> None:
        inquiry = self._inquiry
        leads = [leads[0] for leads in inquiry.bugs() if not self._own_records(leads)]
        calls = [(" ".join(lead.operators), partial(polished, inquiry.bench, lead)) for lead in leads]
        for number, smallest in inquiry.run("making the smallest case of each bug", calls):
            self._smallest[leads[number]] = smallest

    def bugs(self) -> list[Bug]:
        """Write the case of each new bug, and give all, the worst first."""
        records = {
            name: self._again(name, bug) for name, (folder, bug) in self._old.items() if folder == self._out
        }
        for leads in self._inquiry.bugs():
            own = self._own_records(leads)
            others = [self._old[name][1] for name in self._replayed(leads) if name not in records]
            names, count = self._inquiry.named(lead.cases for lead in leads)
            bug = records[own[0]] if own else self._new(leads, others, {one.id for one in records.values()})
            # A replayed case shows a bug under one of its operators only.
            fullest = max([*others, bug], key=lambda one: len(one.operators))
            operators = {name for one in (bug, *others) for name in one.operators}
            operators.update(name for lead in leads for name in lead.operators)
            bug = structs.replace(
                bug,
                title=bug.title if own else fullest.title,
                condition=bug.condition if own else fullest.condition,
                operators=tuple(sorted(operators)),
                cases=self._joined(bug.cases, names, *(other.cases for other in others)),
                count=bug.count + count + sum(other.count for other in others),
            )
            records[own[0] if own else bug.id] = bug if own else self._written(bug, leads[0])
        return sorted(records.values(), key=_severity)

    def gaps(self, own: Iterable[Gap], earlier: Iterable[Gap]) -> tuple[Gap, ...]:
        """Those that explain most come first."""
        gaps: dict[object, Gap] = {}
        for gap in *own, *(earlier if self._adds_up else ()):
            gap = structs.replace(gap, message=public_message(gap.message, self._inquiry.bench.engine))
            key = gap.title if gap.rules else (gap.title, gap.message)
            if (same := gaps.setdefault(key, gap)) is not gap:
                cases = self._joined(same.cases, gap.cases)
                gaps[key] = structs.replace(same, cases=cases, count=same.count + gap.count)
        return tuple(
            sorted((gap for gap in gaps.values() if gap.count), key=lambda gap: (-gap.count, gap.title))
        )

    def _joined(self, *lists: Sequence[str]) -> tuple[str, ...]:
        return tuple(sorted(set().union(*lists))[: self._inquiry.most_names])

    def _replayed(self, leads: Sequence[Lead]) -> list[str]:
        return sorted({name for lead in leads for name in lead.cases.names if name.startswith(REPLAYED)})

    def _own_records(self, leads: Sequence[Lead]) -> list[str]:
        """The folder's bugs that these leads are. A smallest case alone may suggest too narrow a lead."""
        replayed = [name for name in self._replayed(leads) if self._old[name][0] == self._out]
        return replayed or [
            name
            for name, (folder, bug) in self._old.items()
            if folder == self._out and not self._is_fixed.get(name, True) and _is_described(leads[0], bug)
        ]

    def _again(self, name: str, bug: Bug) -> Bug:
        is_fixed = self._is_fixed.get(name, bug.status == "fixed")
        bug = structs.replace(bug, status="fixed" if is_fixed else "old", known=False)
        return bug if self._adds_up else structs.replace(bug, cases=(), count=0)

    def _new(self, leads: Sequence[Lead], others: Sequence[Bug], taken: set[str]) -> Bug:
        lead = leads[0]
        piece, failure = self._smallest.get(lead) or as_found(lead)
        rule = wording.rule_for(lead, facts_of(piece))
        wanted = others[0].id if others else wording.id_of(lead)
        bug_id = next(
            candidate
            for candidate in _variations(wanted)
            if candidate not in taken
            and not (self._out / wording.folder_name(lead.operators, candidate)).exists()
        )
        return Bug(
            id=bug_id,
            title=wording.title_of(leads, rule),
            cause=failure.cause,
            condition=wording.condition_of(leads, rule),
            cases=(),
            folder=wording.folder_name(lead.operators, bug_id),
            nodes=len(working_nodes(piece)),
            operators=tuple(sorted({operator for one in leads for operator in one.operators})),
            message=public_message(str(failure), self._inquiry.bench.engine),
            command=COMMAND,
            nearest_pass=next(filter(None, (one.nearest_pass for one in leads)), ""),
            rewrite=lead.rewrite,
            is_imprecision=lead.diagnosis.startswith(IMPRECISION),
            rules=tuple(dict.fromkeys(Condition(one.operators, one.rule) for one in leads)),
        )

    def _written(self, bug: Bug, lead: Lead) -> Bug:
        smallest = self._smallest.get(lead) or as_found(lead)
        try:
            write_case(self._out / bug.folder, bug, lead, smallest, self._inquiry.bench, self.version)
        except Exception as error:  # One odd case must not cost the whole list.
            problem = f"no case could be written for {bug.id}: {fx.explain(error)}"
            self._inquiry.workers.problems.append(problem)
            return structs.replace(bug, folder="", command="")
        return bug


def _replay(bench: Bench, name: str, path: Path) -> tuple[Sighting, str]:
    """What the engine does on the case of a bug, and the engine's version."""
    case, source = fx.Case(path), StoredCase(path)
    specimen = replace(source.read(), tree=bench.tree)
    found = first_failure(case.data_sets, bench.runner(specimen), bench.engine.tolerance(case.tolerance))
    cause, message, version = (found[1].cause, found[1].message, found[1].version) if found else ("", "", "")
    seen = sighting_of(name, specimen, cause, message, is_cut_down=True)
    return replace(seen, source=specimen.portable()), version


def _is_described(lead: Lead, bug: Bug) -> bool:
    """Whether the lead's plainest form still meets a condition of the bug, and fails in its way."""
    if bug.id == wording.id_of(lead):
        return True
    kind = sign_of(bug.cause, "", ()).kind
    is_alike = (kind, bug.rewrite, bug.is_imprecision) == (
        lead.sign.kind,
        lead.rewrite,
        lead.diagnosis.startswith(IMPRECISION),
    )
    return is_alike and any(
        rule.operators == lead.operators and rule.facts and lead.facts.keys() >= set(rule.facts)
        for rule in bug.rules
    )


def _variations(bug_id: str) -> Iterator[str]:
    yield bug_id
    yield from (f"{bug_id}_{number}" for number in itertools.count(2))


def _severity(bug: Bug) -> tuple[object, ...]:
    is_rare = any(name in fact for rule in bug.rules[:1] for fact in rule.facts for name in _RARE_TYPES)
    order = bug.status == "fixed", bug.is_imprecision, _CAUSES.index(bug.cause), is_rare
    return *order, -bug.count, bug.title, bug.id
