"""How a need on an operator's result becomes a need on its operand."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..analysis.elements import element
from ..analysis.graph import BIND
from .constraints import (
    MASK,
    MOSTLY_ONE,
    MOSTLY_ZERO,
    WIDEST_TABLE,
    Constraint,
    Interval,
    elementwise,
    merge_all,
    without_columns,
)
from .operand import NodeOperand

Propagator = Callable[[NodeOperand, Constraint], Constraint | None]


def _same(_: NodeOperand, constraint: Constraint) -> Constraint:
    return constraint


def _scattered(_: NodeOperand, constraint: Constraint) -> Constraint:
    return elementwise(constraint)


def _by_column(propagator: Propagator) -> Propagator:
    """For an operator that leaves each element in its place."""

    def carry(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
        if not constraint.columns:
            return propagator(operand, constraint)
        shared = propagator(operand, replace(constraint, columns=None)) or Constraint(
            reasons=constraint.reasons
        )
        columns = {k: own for k, column in constraint.columns.items() if (own := propagator(operand, column))}
        return replace(shared, columns=columns or None)

    return carry


def _reshaped(operand: NodeOperand, constraint: Constraint) -> Constraint:
    if constraint.columns:
        before, after = operand.shape(0), operand.output_shape()
        if not (before and after and before[-1] == after[-1]):
            return without_columns(constraint)
    return constraint


def undo_affine(constraint: Constraint, scale: float, shift: float) -> Constraint | None:
    """The need on x, given the need on `scale * x + shift`."""
    if scale == 0 or not math.isfinite(scale) or not math.isfinite(shift):
        return None

    def point(y: Any) -> Any:
        return y if y is None or isinstance(y, str) else y - shift if scale == 1 else (y - shift) / scale

    def interval(pair: Interval | None) -> Interval | None:
        return pair and (min(map(point, pair)), max(map(point, pair)))

    low, high = (constraint.low, constraint.high) if scale > 0 else (constraint.high, constraint.low)
    columns = {
        k: undo_affine(column, scale, shift) or column for k, column in (constraint.columns or {}).items()
    }
    return Constraint(
        low=point(low),
        high=point(high),
        choices=None if constraint.choices is None else [point(y) for y in constraint.choices],
        include=[point(y) for y in constraint.include],
        value=point(None if constraint.value is None else np.asarray(constraint.value)),
        gap=interval(constraint.gap),
        span=interval(constraint.span),
        favourites=[point(y) for y in constraint.favourites],
        columns=columns or None,
        reasons=constraint.reasons,
    )


def undo_per_column(constraint: Constraint, scales: list[float], shifts: list[float]) -> Constraint:
    """As `undo_affine`, with a scale and a shift for each position along the last axis."""
    columns = {}
    for position, (scale, shift) in enumerate(zip(scales, shifts, strict=True)):
        if column := undo_affine(_column(constraint, position), scale, shift):
            columns[position] = column
    return Constraint(columns=columns, reasons=constraint.reasons)


def _column(constraint: Constraint, position: int) -> Constraint:
    shared = replace(constraint, columns=None, value=None, sample=None)
    return merge_all([shared, (constraint.columns or {}).get(position)]) or shared


def _coefficients(operand: NodeOperand, constant: float) -> tuple[float, float]:
    match operand.node.op, operand.index:
        case "Add", _:
            return 1, constant
        case "Sub", 0:
            return 1, -constant
        case "Sub", _:
            return -1, constant
        case "Mul", _:
            return constant, 0
    return 1 / constant if constant else 0, 0


def _arithmetic(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    if operand.node.op == "Div" and operand.index == 1:
        return _sign_only(operand, constraint)
    other = operand.constant(1 - operand.index)
    if other is None or not other.size:
        return _between_variables(operand, elementwise(constraint))
    numbers = other.ravel().tolist()
    least, most = min(numbers), max(numbers)
    if least == most:
        return undo_affine(constraint, *_coefficients(operand, least))
    if (
        other.shape[-1] == other.size <= WIDEST_TABLE
        and (operand.shape(operand.index) or [0])[-1] == other.size
    ):
        scales, shifts = zip(*(_coefficients(operand, number) for number in numbers), strict=True)
        return undo_per_column(constraint, list(scales), list(shifts))
    return merge_all(
        undo_affine(elementwise(constraint), *_coefficients(operand, end)) for end in (least, most)
    )


def _between_variables(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    """Share a bound between two operands that both vary, in a way that is enough but not necessary."""
    left, right = operand.node.inputs
    low = constraint.gap[1] if constraint.gap and constraint.low is None else constraint.low
    if operand.node.op == "Mul" and constraint.is_mask:
        return constraint
    if low is None or (left is right and operand.node.op != "Add"):
        return None
    if operand.node.op == "Add":
        return Constraint(
            low=low / 2,
            high=None if constraint.high is None else constraint.high / 2,
            reasons=constraint.reasons,
        )
    if operand.node.op == "Sub":
        room = 4 if constraint.high is None else (constraint.high - low) / 2
        bounds = (low + room, constraint.high) if operand.index == 0 else (0, room)
        return Constraint(low=bounds[0], high=bounds[1], reasons=constraint.reasons)
    if low < 0 or (operand.kind == "float" and not operand.is_graph_input(operand.index)):
        return None
    most = None if constraint.high is None or operand.node.op == "Div" else math.sqrt(constraint.high)
    return Constraint(low=math.sqrt(low), high=most, reasons=constraint.reasons)


def _sign_only(_: NodeOperand, constraint: Constraint) -> Constraint | None:
    """Sums and products are positive if their terms are; more than that cannot be promised."""
    constraint = without_columns(constraint)
    low = constraint.gap[1] if constraint.gap and constraint.low is None else constraint.low
    return Constraint(low=0, reasons=constraint.reasons) if low is not None and low >= 0 else None


def _cast(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    target = operand.cast_target()
    kind = operand.kind if target is None else element(target).kind
    if operand.kind == "string" and kind != "string":
        listed = constraint.choices or constraint.favourites or constraint.include
        if not listed and constraint.low is not None and constraint.high is not None:
            listed = np.linspace(constraint.low, constraint.high, 8).tolist()
        texts = [str(int(item) if kind == "int" else item) for item in listed]
        return Constraint(choices=texts, reasons=constraint.reasons) if texts else None
    if operand.kind == "float" and kind == "int":
        return (
            replace(constraint, high=math.floor(constraint.high) + 0.9)
            if constraint.high and constraint.high > 0
            else constraint
        )
    if (
        kind == "bool" != operand.kind
        and constraint.choices is None
        and constraint.value is None
        and not constraint.is_mask
    ):
        return None
    return constraint


def _rounded(_: NodeOperand, constraint: Constraint) -> Constraint:
    low = None if constraint.low is None else math.ceil(constraint.low)
    high = None if constraint.high is None else math.floor(constraint.high)
    return replace(
        constraint,
        low=low,
        high=high,
        gap=constraint.gap and (math.floor(constraint.gap[0]), math.ceil(constraint.gap[1])),
    )


def _clamped(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    """A float that is clamped before use may be anything; an index should still spread over its table."""
    guarded = operand.kind == "float" and any(
        operand.constant(k) is not None for k in range(len(operand.node.inputs))
    )
    if guarded and (operand.node.op != "Min" or constraint.low is None):
        return None
    return elementwise(constraint)


def _monotonic(
    inverse: Callable[[float], float], least: float = -math.inf, most: float = math.inf
) -> Propagator:
    """For an increasing function whose results lie between `least` and `most`."""

    def carry(_: NodeOperand, constraint: Constraint) -> Constraint | None:
        low, high = (
            inverse(y) if y is not None and least < y < most else None
            for y in (constraint.low, constraint.high)
        )
        return None if low is high is None else Constraint(low=low, high=high, reasons=constraint.reasons)

    return _by_column(carry)


def _positive_part(_: NodeOperand, constraint: Constraint) -> Constraint | None:
    low = constraint.gap[1] if constraint.gap else constraint.low
    return Constraint(low=low if low and low > 0 else None, high=constraint.high, reasons=constraint.reasons)


def _magnitude(_: NodeOperand, constraint: Constraint) -> Constraint | None:
    least = constraint.gap[1] if constraint.gap else constraint.low
    gap = (-least, least) if least and least > 0 else None
    return Constraint(
        low=None if constraint.high is None else -constraint.high,
        high=constraint.high,
        gap=gap,
        reasons=constraint.reasons,
    )


def _mask_only(_: NodeOperand, constraint: Constraint) -> Constraint | None:
    return (
        Constraint(favourites=constraint.favourites, reasons=constraint.reasons)
        if constraint.is_mask
        else None
    )


def _compared(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    """`x == 0` or `x > 0` that is used as a mask makes a mask of x."""
    constant = operand.number(1 - operand.index) if constraint.is_mask and operand.kind != "float" else None
    if constant not in (0, 1) or (operand.node.op == "Greater" and (constant, operand.index) != (0, 0)):
        return None
    if len(constraint.favourites) == len(MASK):
        return _mask_only(operand, constraint) if len(operand.origin.dims or ()) > 1 else None
    true_for_one = operand.node.op == "Greater" or constant == 1
    mostly_true = sum(constraint.favourites) > 1
    return Constraint(
        favourites=MOSTLY_ONE if true_for_one == mostly_true else MOSTLY_ZERO, reasons=constraint.reasons
    )


def _concatenated(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    if constraint.value is None and not constraint.columns:
        return elementwise(constraint)
    axis = operand.attribute("axis", -1)
    own = operand.shape(operand.index)
    widths = (
        [(operand.shape(k) or [None] * len(own or ()))[axis] for k in range(operand.index + 1)] if own else []
    )
    if not own or None in widths:
        return elementwise(constraint)
    *before, width = (size or 0 for size in widths)
    start = sum(before)
    if constraint.value is not None:
        return replace(
            constraint, value=np.take(np.asarray(constraint.value), range(start, start + width), axis)
        )
    if axis not in (-1, len(own) - 1):
        return replace(constraint, sample=None)
    columns = {
        k - start: column for k, column in (constraint.columns or {}).items() if 0 <= k - start < width
    }
    return replace(constraint, columns=columns or None, sample=None)


def _picked(
    operand: NodeOperand,
    constraint: Constraint,
    positions: list[int] | None,
    axis: int,
    keeps_axis: bool = True,
) -> Constraint:
    """Give each column that is picked from a table the need of the place where it ends up."""
    shape = None if positions is None else operand.shape(0)
    if positions is None or not shape or axis not in (-1, len(shape) - 1) or not (width := shape[-1]):
        return elementwise(constraint)
    if width > WIDEST_TABLE:
        return elementwise(constraint)
    if constraint.value is not None and np.size(constraint.value) == len(positions):
        parts = [Constraint(choices=[item]) for item in np.ravel(constraint.value).tolist()]
    else:
        parts = [
            _column(constraint, k) if keeps_axis else elementwise(constraint) for k in range(len(positions))
        ]
    return Constraint(
        columns={at % width: part for at, part in zip(positions, parts, strict=True)},
        reasons=constraint.reasons,
    )


def _gathered(operand: NodeOperand, constraint: Constraint) -> Constraint:
    at = operand.constant(1)
    axis = -1 if operand.node.op == "ArrayFeatureExtractor" else operand.attribute("axis", 0)
    return _picked(operand, constraint, operand.integers(1), axis, keeps_axis=at is not None and at.ndim > 0)


def _sliced(operand: NodeOperand, constraint: Constraint) -> Constraint:
    starts, ends, axes = operand.integers(1), operand.integers(2), operand.integers(3)
    shape = operand.shape(0) if starts and ends and operand.number(4) in (None, 1) else None
    if not (starts and ends and shape and (width := shape[-1])) or width > WIDEST_TABLE:
        return elementwise(constraint)
    for start, end, axis in zip(starts, ends, axes or range(len(starts)), strict=True):
        if axis in (-1, len(shape) - 1):
            return _picked(operand, constraint, list(range(width)[start:end]), -1)
    return replace(constraint, value=None, sample=None)


def _split(operand: NodeOperand, constraint: Constraint) -> Constraint:
    shape, axis = operand.shape(0), operand.attribute("axis", 0)
    if not shape:
        return elementwise(constraint)
    if axis not in (-1, len(shape) - 1):
        return replace(elementwise(replace(constraint, columns=None)), columns=constraint.columns)
    widths = [(operand.output_shape(k) or [None])[-1] for k in range(operand.result + 1)]
    if None in widths:
        return elementwise(constraint)
    *before, width = (size or 0 for size in widths)
    if constraint.is_mask and width > 1:  # Its padding runs along the row, across the columns.
        return elementwise(constraint)
    return _picked(operand, constraint, list(range(sum(before), sum(before) + width)), -1)


def _scaled(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    offsets, scales = np.broadcast_arrays(
        operand.attribute("offset", [0.0]), operand.attribute("scale", [1.0])
    )
    shifts = (-offsets * scales).tolist()
    if len(shifts) == 1:
        return undo_affine(constraint, float(scales[0]), shifts[0])
    return undo_per_column(constraint, scales.tolist(), shifts)


def _tokenized(operand: NodeOperand, constraint: Constraint) -> Constraint | None:
    """Sentences from the words that are wanted. Neighbours stay together, since they may be n-grams."""
    words = [word for word in constraint.favourites if isinstance(word, str)]
    separators = [s for s in operand.attribute("separators", []) if len(s) == 1 and s != "."]
    separator = operand.attribute("delimiter") or (separators[0] if separators else " ")
    starts = range(0, len(words), max(3, len(words) // 256))
    sentences = [separator.join(words[start : start + 4 + start % 3]) for start in starts]
    return Constraint(favourites=sentences, reasons=constraint.reasons) if sentences else None


_ANY = None
_TABLE: list[tuple[str, tuple[int, ...] | None, Propagator]] = [
    ("Identity Dropout Optional OptionalGetElement Imputer", (0,), _same),
    ("Reshape Flatten Squeeze Unsqueeze", (0,), _reshaped),
    ("Transpose Expand Tile Pad GatherElements GatherND Compress Trilu", (0,), _scattered),
    ("ReduceMax ReduceMin ReduceMean MaxPool AveragePool GlobalAveragePool", (0,), _scattered),
    ("SequenceAt ConcatFromSequence SplitToSequence StringNormalizer", (0,), _scattered),
    (f"SequenceConstruct Mean {BIND}", _ANY, _scattered),
    ("Where", (1, 2), _scattered),
    ("Cast CastLike", (0,), _by_column(_cast)),
    ("Add Sub Mul Div", (0, 1), _arithmetic),
    ("Neg", (0,), lambda _, constraint: undo_affine(constraint, -1, 0)),
    ("Not", (0,), lambda _, constraint: undo_affine(constraint, -1, 1)),
    ("And", (0, 1), _mask_only),
    ("Equal Greater", (0, 1), _compared),
    ("Floor Ceil Round", (0,), _by_column(_rounded)),
    ("Clip", (0,), _clamped),
    ("Min Max", _ANY, _clamped),
    ("Relu", (0,), _by_column(_positive_part)),
    ("Abs", (0,), _by_column(_magnitude)),
    ("Exp", (0,), _monotonic(math.log, 0)),
    ("Log", (0,), _monotonic(math.exp, -80, 80)),
    ("Sqrt", (0,), _monotonic(lambda y: y * y, 0)),
    ("Tanh", (0,), _monotonic(math.atanh, -1, 1)),
    ("ReduceSum ReduceProd CumSum", (0,), _sign_only),
    ("Sum", _ANY, _sign_only),
    ("Concat", _ANY, _concatenated),
    ("Gather ArrayFeatureExtractor", (0,), _gathered),
    ("Slice", (0,), _sliced),
    ("Split", (0,), _split),
    ("Scaler", (0,), _scaled),
    ("Tokenizer StringSplit", (0,), _tokenized),
]

PROPAGATORS = {op: (operands, propagator) for ops, operands, propagator in _TABLE for op in ops.split()}
"""By operator: the operands that a need is carried to (None for all), and how."""
