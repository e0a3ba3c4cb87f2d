"""The wrong elements that a right engine could give too. Whatever is wrong besides them is a bug."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from onnx import NodeProto

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.element_types import limits
from onnx_fixtures_plugins.lib.graph.models import default_opset
from onnx_fixtures_plugins.lib.graph.piece import Piece
from onnx_fixtures_plugins.lib.graph.tracing import Run, outputs_after
from onnx_fixtures_plugins.lib.operators import open_elements
from onnx_fixtures_plugins.lib.operators.departures import find_departure
from onnx_fixtures_plugins.lib.shrinking import rounding
from onnx_fixtures_plugins.lib.shrinking.failures import Failure, distance
from onnx_fixtures_plugins.lib.shrinking.trials import Finding, Trials

_LAST_PLACES = 16


class Excuse(NamedTuple):
    """A node at which a right engine may part from the recording backend, and how or why it does."""

    kind: Literal["rounding", "undefined"]
    node: NodeProto
    details: str


def judged(finding: Finding, trials: Trials) -> Finding | Excuse:
    """The finding with only the elements that nothing excuses, or the excuse if there are none."""
    piece, failure = finding
    if failure.cause not in ("wrong-values", "wrong-shape"):
        return finding
    for excuse, elements in chain(_undefined(piece, trials.run_reference), _departures(finding)):
        if not (rest := failure.without(elements)):
            return excuse
        failure = rest
    rest = failure.without(rounding.explained(Finding(piece, failure), trials))
    return Finding(piece, rest) if rest else rounding_excuse(finding)


def guilty(piece: Piece | None, before: Finding, trials: Trials) -> Finding | None:
    """The finding for a piece that was made from an earlier one, if it still shows a bug."""
    # The tolerance follows the values, and on a few small ones it would be tight enough to catch rounding.
    least_atol = before.failure.tolerance.atol if before.failure.tolerance else 0
    finding = piece and trials.fails(piece, least_atol)
    verdict = finding and judged(finding, trials)
    return verdict if isinstance(verdict, Finding) else None


def last_node(finding: Finding) -> NodeProto:
    """The node that gives the wrong output."""
    piece, failure = finding
    return piece.nodes[piece.makers[failure.output]]


def rounding_excuse(finding: Finding) -> Excuse:
    return Excuse("rounding", last_node(finding), finding.failure.message)


def is_in_the_last_bits(failure: Failure) -> bool:
    """Where a sum cancels, a case's own `atol` may leave no room for the rounding of its terms."""
    if failure.cause != "wrong-values":
        return False
    for name, tolerance in failure.wrong.items():
        actual, expected = failure.actual[name], failure.expected[name]
        if not isinstance(expected, np.ndarray) or expected.dtype.kind != "f":
            return False
        room = _LAST_PLACES * np.finfo(expected.dtype).eps
        if tolerance.rtol < room or fx.compare(actual, expected, fx.default_tolerance([expected])):
            return False
        if not np.abs(actual - expected).max() <= room * np.abs(expected).max():
            return False
    return bool(failure.wrong)


def _undefined(piece: Piece, run: Run) -> Iterator[tuple[Excuse, dict[str, fx.Value]]]:
    """Each result that the specification leaves open, with the elements of the outputs that it reaches."""
    for node in piece.nodes:
        for part in open_elements(node, piece.operands_of(node), default_opset(piece.header)):
            for position, name in enumerate(node.output):
                if not name or part.output not in (None, position):
                    continue
                value = piece.values[name]
                if part.elements is None or not isinstance(value, np.ndarray) or value.dtype == object:
                    reached = _reached_outputs(piece, name)
                else:
                    reached = _reached_elements(piece, name, part.mask(position, value.shape), run)
                yield Excuse("undefined", node, part.reason), reached


def _departures(finding: Finding) -> Iterator[tuple[Excuse, dict[str, fx.Value]]]:
    """Each wrong output that departs only from a convention, and not from its operator's schema."""
    piece, failure = finding
    for name, tolerance in failure.wrong.items():
        node, actual, expected = piece.nodes[piece.makers[name]], failure.actual[name], failure.expected[name]
        if failure.cause == "wrong-values" and isinstance(expected, np.ndarray):
            operands, opset = piece.operands_of(node), default_opset(piece.header)
            found = find_departure(
                node, operands, opset, name, actual=actual, expected=expected, tolerance=tolerance
            )
            if found and found.rest is None:
                yield Excuse("undefined", node, found.why), {name: True}


def _reached_elements(piece: Piece, name: str, mask: fx.Value, run: Run) -> dict[str, fx.Value]:
    """The elements of the outputs that change when these elements of a value do."""
    value = piece.values[name]
    reached = {name: mask} if name in piece.outputs else {}
    for other in _extremes(value):
        try:
            outputs = outputs_after(piece, {name: np.where(mask, other, value)}, run)
        except fx.CaseError:
            return _reached_outputs(piece, name)
        for output, changed in outputs.items():
            real = piece.values[output]
            moved = distance(changed, real) > 0
            is_tensor = isinstance(real, np.ndarray) and moved.size == real.size
            moved = moved.reshape(real.shape) if is_tensor else moved.any()
            reached[output] = moved | reached.get(output, False)
    return reached


def _reached_outputs(piece: Piece, name: str) -> dict[str, fx.Value]:
    return dict.fromkeys(piece.reached_from([name]).intersection(piece.outputs), True)


def _extremes(value: fx.Value) -> list[fx.Value]:
    """Elements of the value's type that are as unlike one another as can be."""
    if value.dtype == bool:
        return [np.False_, np.True_]
    return [np.array(number).astype(value.dtype) for number in (0, *limits(value.dtype))]
