"""Conditions: values that give both answers, masks, and lengths that become masks."""

import math

import numpy as np

from ...analysis.elements import Array
from ..constraints import MASK, MOSTLY_ONE, MOSTLY_ZERO, Constraint
from ..draw import WORDS
from ..operand import NodeOperand
from .domains import HUGE
from .table import MICROSOFT, Row, always


def _compared(operand: NodeOperand) -> Constraint | None:
    other = operand.constant(1 - operand.index)
    if operand.kind == "bool":
        return None
    if other is None or not other.size:
        return _against_a_variable(operand)
    if operand.kind == "string":
        return Constraint(
            include=list(dict.fromkeys(other.ravel().tolist())), reason="the text it is compared with"
        )
    if operand.node.op != "Equal" and (length := _counts_up_to(other)):
        return Constraint(
            low=(length + 1) // 2, high=length, include=[length], reason=f"a length up to {length}"
        )
    whole = operand.kind == "int"
    constants = [c for c in dict.fromkeys(other.ravel().tolist()) if abs(c) < (2**62 if whole else 1e30)]
    if not constants:
        return None
    if operand.node.op == "Equal":
        return Constraint(include=constants, reason="the constant it is compared with")
    constants, reason = constants[:16], "both sides of the constant it is compared with"
    margin = max(3 if whole else 1, max(map(abs, constants)) / 2)
    # After arithmetic, a float that sits on the threshold would test the rounding of the engine.
    equalities = constants if whole or operand.is_graph_input(operand.index) else []
    sides = [max(constants) + margin / 2, min(constants) - margin / 2]
    span = (min(constants) - margin, max(constants) + margin)
    return Constraint(span=span, include=[*sides, *equalities], reason=reason)


def _counts_up_to(array: Array) -> int:
    """The length of the rows if each is 0, 1, 2 and so on, else 0."""
    length = array.size if array.size == max(array.shape, default=0) else (array.shape or (0,))[-1]
    return length if length > 1 and (array.reshape(-1, length) == np.arange(length)).all() else 0


def _against_a_variable(operand: NodeOperand) -> Constraint | None:
    if operand.node.op != "Equal" and not (operand.is_graph_input(0) and operand.is_graph_input(1)):
        return None
    steps = 1 if operand.node.op == "Equal" else 4
    floats = [k / steps + 0.25 for k in range(-steps, steps + 1)]
    few = WORDS[:3] if operand.kind == "string" else range(1, 3 + steps) if operand.kind == "int" else floats
    return Constraint(favourites=few, reason="few values, so that some are equal")


def _condition(operand: NodeOperand) -> Constraint:
    for branch, favourites in (1, MOSTLY_ZERO), (2, MOSTLY_ONE):
        fill = operand.number(branch)
        if fill is not None and fill <= -HUGE:
            return Constraint(favourites=favourites, reason="a mask")
    return Constraint(include=(1, 0), reason="both branches")


def _attention_mask(operand: NodeOperand) -> Constraint | None:
    return None if operand.kind == "float" else Constraint(favourites=MOSTLY_ONE, reason="a mask")


def _padding_mask(operand: NodeOperand) -> Constraint | None:
    if len(operand.shape(operand.index) or ()) == 1:
        return Constraint(low=1, high=operand.size(0, 1), reason="a length")
    return Constraint(favourites=MASK, reason="a mask")


def _trip_count(operand: NodeOperand) -> Constraint:
    for scanned in range(len(operand.node.inputs) - 2, len(operand.node.outputs)):
        if (shape := operand.output_shape(scanned)) and shape[0] is not None:
            return Constraint(choices=[shape[0]], reason="the declared number of rounds")
    return Constraint(low=2, high=4, reason="a few rounds")


def _selects(count: int | None, shape: tuple[int, ...], reason: str) -> Constraint:
    """Zeros and ones, with `count` ones if the output's shape says how many."""
    if count is None:
        return Constraint(favourites=(0, 1, 1, 2, 0), include=(1, 0), reason="both zero and not")
    pattern = np.arange(math.prod(shape)) < count
    return Constraint(sample=lambda rng: rng.permutation(pattern), reason=reason)


def _compress(operand: NodeOperand) -> Constraint:
    count = operand.wanted(len(operand.shape(0) or [0]))[operand.attribute("axis", 0)]
    return _selects(count, operand.sizes(1), "as many true as the output has rows")


def _non_zero(operand: NodeOperand) -> Constraint:
    if not operand.is_graph_input(0):
        return _selects(None, (), "")
    return _selects(operand.wanted(2)[1], operand.sizes(0), "as many non-zero as the output declares")


def _unique(operand: NodeOperand) -> Constraint:
    shape, axis = operand.sizes(0), operand.attribute("axis")
    length = math.prod(shape) if axis is None else shape[axis]
    count = operand.wanted(len(shape) or 1)[axis or 0] or max(min(length, 2), length * 2 // 3)

    def sample(rng: np.random.Generator) -> Array:
        distinct = rng.permutation(math.prod(shape)).reshape(-1 if axis is None else shape)
        return np.take(distinct, rng.permutation(np.arange(length).clip(max=count - 1)), axis or 0)

    return Constraint(sample=sample, reason="some repeated and some not")


ROWS: list[Row] = [
    ("Equal Less LessOrEqual Greater GreaterOrEqual", (0, 1), _compared),
    ("IsNaN", (0,), always("the values it looks for", include=(math.nan,))),
    ("IsInf", (0,), always("the values it looks for", include=(math.inf, -math.inf, math.nan))),
    ("Where", (0,), _condition),
    ("If", (0,), always("each branch in turn", include=(1, 0))),
    ("Loop", (0,), _trip_count),
    ("Loop", (1,), always("so that the loop runs", choices=(1,))),
    ("Attention", (3,), _attention_mask),
    (f"{MICROSOFT}Attention", (3,), _padding_mask),
    (f"{MICROSOFT}MultiHeadAttention", (4,), _padding_mask),
    (f"{MICROSOFT}QAttention", (5,), _padding_mask),
    (f"{MICROSOFT}EmbedLayerNormalization", (7,), _padding_mask),
    ("Compress", (1,), _compress),
    ("NonZero", (0,), _non_zero),
    ("Unique", (0,), _unique),
]
