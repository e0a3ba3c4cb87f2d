"""Finding the fewest nodes that still fail."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import onnx_fixtures as fx
from onnx_fixtures_plugins.reduce import rounding
from onnx_fixtures_plugins.reduce.guesses import suspects
from onnx_fixtures_plugins.reduce.trials import Finding, Trials
from onnx_fixtures_plugins.reduce.wording import describe_nodes
from onnx_fixtures_plugins.subgraphs.bodies import Body, bodies, can_inline, has_body, inlined
from onnx_fixtures_plugins.subgraphs.nodes import results
from onnx_fixtures_plugins.subgraphs.piece import Piece

# When an operator has amplified rounding this often, all its nodes are left out of the search.
_MOST_EXCUSES = 3


class Search:
    """`excused` collects the pieces that fail only because their last node amplifies rounding."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.excused: list[Finding] = []

    def guilty_nodes(self, start: Finding) -> Finding | None:
        """A part of the piece that fails, and that passes without any one of its nodes.

        None if rounding explains all that is wrong with the piece.
        """
        finding: Finding | None = start
        while finding:
            smallest = self._without_innocent_nodes(self.lucky_guess(finding) or finding)
            if guilty := self._examine(smallest):
                return guilty
            self._trials.best = None
            rest = self._without_amplifier(finding.piece, smallest)
            finding = self._trials.fails(rest) if rest else None
        return None

    def lucky_guess(self, finding: Finding) -> Finding | None:
        piece, failure = finding
        if len(piece.nodes) == 1:
            return None
        for index in suspects(piece, failure, self._trials):
            if alone := self._trials.fails(piece.cut([index])):
                return self._keep(alone)
        return None

    def _without_innocent_nodes(self, finding: Finding) -> Finding:
        """Remove runs of nodes, halving their length. What a removed node gave is fed in as it really was."""
        whole = finding.piece
        kept = list(range(len(whole.nodes)))
        length = len(kept)
        passing: set[tuple[int, ...]] = set()
        while len(kept) > 1:
            count_before = len(kept)
            length = (min(length, len(kept)) + 1) // 2
            for end in range(len(kept), 0, -length):
                rest = kept[: max(end - length, 0)] + kept[end:]
                if not rest or tuple(rest) in passing:
                    continue
                if smaller := self._trials.fails(whole.cut(rest)):
                    finding, kept = self._keep(smaller), rest
                else:
                    passing.add(tuple(rest))
            if length == 1 and len(kept) == count_before:
                break
        return finding

    def _examine(self, finding: Finding) -> Finding | None:
        """Go into the bodies of the nodes that are left. None if rounding explains the failure."""
        piece = finding.piece
        for index, node in enumerate(piece.nodes):
            if not has_body(piece, node):
                continue
            excused_before = len(self.excused)
            for inner in self._failing_bodies(piece, index):
                if guilty := self.guilty_nodes(self._keep(inner)):
                    return guilty
                if len(self.excused) - excused_before >= _MOST_EXCUSES:
                    break
            if len(self.excused) > excused_before:
                return None
            if finding.failure.cause == "wrong-values" and rounding.adds_up_over_iterations(
                piece, index, self._trials
            ):
                self._excuse(finding)
                return None
        if rounding.is_rounding(finding, self._trials):
            self._excuse(finding)
            return None
        return finding

    def _failing_bodies(self, piece: Piece, index: int) -> Iterator[Finding]:
        """Each run of a node's body that fails, as a plain graph or else within its owner."""
        try:
            for body in self._bodies(piece, index):
                if not body.piece.outputs:
                    continue
                # A branch that is not taken gives no value, but an engine may refuse to load it.
                if not body.runs and self._trials.symptom.cause.startswith("wrong"):
                    continue
                finding = self._trials.fails(body.piece)
                if not finding and len(piece.nodes) == 1:
                    enclosures = (*piece.enclosures, body.enclosure)
                    finding = self._trials.fails(replace(body.piece, enclosures=enclosures))
                if finding:
                    yield finding
        except fx.CaseError as error:
            self._trials.say(f"cannot go further into {describe_nodes(piece)}: {error}")

    def _bodies(self, piece: Piece, index: int) -> Iterator[Body]:
        run = self._trials.run_reference
        if len(piece.nodes) > 1:
            if can_inline(piece, piece.nodes[index]):
                yield inlined(piece, index, run)
        elif self._trials.symptom.cause == "unsupported":
            yield from islice(bodies(piece, index, run), 2)  # A refusal is the same in every iteration.
        else:
            yield from bodies(piece, index, run)

    def _excuse(self, finding: Finding) -> None:
        self.excused.append(finding)
        self._trials.say(f"rounding explains {describe_nodes(finding.piece)}; looking further")

    def _without_amplifier(self, piece: Piece, excused: Finding) -> Piece | None:
        amplifier = excused.piece.nodes[excused.piece.makers[excused.failure.output]]
        counts = Counter(earlier.piece.nodes[-1].op_type for earlier in self.excused)
        is_habit = counts[amplifier.op_type] >= _MOST_EXCUSES
        kept = [
            index
            for index, node in enumerate(piece.nodes)
            if results(node) != results(amplifier) and not (is_habit and node.op_type == amplifier.op_type)
        ]
        return piece.cut(kept) if kept else None

    def _keep(self, finding: Finding) -> Finding:
        return self._trials.keep(finding, f"it fails with {describe_nodes(finding.piece)}")
