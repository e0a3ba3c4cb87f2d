"""Cutting a failing graph down to its guilty nodes, and then the rest, where a second bug may hide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.experiments import Bench, Experiments
from onnx_fixtures_plugins.lib.bugs.facts import facts_of, working_nodes
from onnx_fixtures_plugins.lib.bugs.specimens import Sighting, Specimen, sighting_of
from onnx_fixtures_plugins.lib.graph.piece import Piece
from onnx_fixtures_plugins.lib.shrinking.bypassing import without_carriers
from onnx_fixtures_plugins.lib.shrinking.excuses import Excuse, judged
from onnx_fixtures_plugins.lib.shrinking.search import Search
from onnx_fixtures_plugins.lib.shrinking.simplifying import simplified
from onnx_fixtures_plugins.lib.shrinking.trials import Finding, OutOfTimeError

Rules = Mapping[str, Sequence[tuple[str, Sequence[str]]]]
"""For each operator, the rules under which it is known to fail, each after the kind of its sign."""

_MOST_BUGS = 3
_FEW_NODES = 64


@dataclass
class Isolated:
    sightings: list[Sighting] = field(default_factory=list)
    excused: dict[str, Excuse] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


def isolate(bench: Bench, graphs: Sequence[Sighting], known: Rules) -> Isolated:
    found = Isolated()
    for seen in graphs:
        try:
            assert seen.source
            _Isolation(seen, Experiments(bench, seen.source.read()), known, found).run()
        except OutOfTimeError:
            break
        except fx.UsageError:
            raise
        except Exception as error:  # One odd case must not stop the others.
            found.problems[seen.name] = fx.explain(error)
    return found


class _Isolation:
    def __init__(self, seen: Sighting, trials: Experiments, known: Rules, found: Isolated) -> None:
        self._seen, self._trials, self._known, self._found = seen, trials, known, found

    def run(self) -> None:
        trials, seen = self._trials, self._seen
        if not trials.can_change:
            raise fx.CaseError("no backend gives its expected outputs, so none can say which node is right")
        if seen.sign.kind == "timeout":
            trials.expect_hangs()
        whole = trials.piece
        if seen.sign.kind == "unsupported" and (refused := next(self._suspects(whole, "unsupported"), None)):
            self._keep(refused, "unsupported", seen.message, None)
            return
        # The tensors within a graph differ in scale, so each has its own tolerance if the failure allows.
        own_tolerance, trials.held_to = trials.held_to, None
        if not (failure := trials.outcome(whole)):
            trials.held_to = own_tolerance
            failure = trials.outcome(whole)
        for _ in range(_MOST_BUGS):
            if not failure or not (guilty := self._guilty(Finding(whole, failure))):
                return
            if guilty.failure.cause == "unsupported" and (refused := self._refused_alone(guilty.piece)):
                self._keep(refused, "unsupported", guilty.failure.message, None)
                return
            self._keep(guilty.piece, guilty.failure.cause, guilty.failure.message, guilty.failure.tolerance)
            last = set(guilty.piece.nodes[-1].output)
            rest = [index for index, node in enumerate(whole.nodes) if last.isdisjoint(node.output)]
            if len(rest) in (0, len(whole.nodes)) or len(working_nodes(guilty.piece)) >= len(
                working_nodes(whole)
            ):
                return
            whole = whole.cut(rest)
            failure = trials.outcome(whole)

    def _guilty(self, start: Finding) -> Finding | None:
        trials = self._trials
        trials.follow(start)
        for suspect in self._suspects(start.piece, self._seen.sign.kind):
            if (alone := trials.fails(suspect)) and isinstance(verdict := judged(alone, trials), Finding):
                return verdict
        search = Search(trials)
        guilty = search.guilty_nodes(start, start)
        if guilty and len(working_nodes(guilty.piece)) > 1:
            return without_carriers(simplified(guilty, trials), trials)
        if not guilty and search.excused:
            self._found.excused[self._seen.name] = search.excused[0]
        return guilty

    def _refused_alone(self, piece: Piece) -> Piece | None:
        """To refuse a chain is a bug only if the engine takes each of its nodes."""
        for index in working_nodes(piece):
            failure = self._trials.outcome(alone := piece.cut([index]))
            if failure and failure.cause == "unsupported":
                return alone
        return None

    def _suspects(self, piece: Piece, kind: str) -> Iterator[Piece]:
        """Each node that meets a known rule, alone."""
        for index in working_nodes(piece)[:_FEW_NODES]:
            if rules := [
                rule for sign, rule in self._known.get(piece.nodes[index].op_type, ()) if sign == kind
            ]:
                alone = piece.cut([index])
                facts = facts_of(alone).keys()
                if any(facts >= set(rule) for rule in rules):
                    yield alone

    def _keep(self, piece: Piece, cause: fx.Cause, message: str, tolerance: fx.Tolerance | None) -> None:
        expected = {name: piece.values[name] for name in piece.outputs}
        part: Specimen = replace(self._trials.specimen, piece=piece, expected=expected, tolerance=tolerance)
        seen = sighting_of(self._seen.name, part, cause, message, is_cut_down=True)
        self._found.sightings.append(replace(seen, source=part.portable()))
