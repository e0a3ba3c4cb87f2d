"""How a need on an operator's result becomes a need on its operand."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .elements import element
from .graph import BIND
from .needs import (
    MASK,
    MOSTLY_ONE,
    MOSTLY_ZERO,
    WIDEST_TABLE,
    Interval,
    Need,
    elementwise,
    merge_all,
    without_columns,
)
from .site import Site

Carrier = Callable[[Site, Need], Need | None]


def _same(_: Site, need: Need) -> Need:
    return need


def _scattered(_: Site, need: Need) -> Need:
    return elementwise(need)


def _by_column(carrier: Carrier) -> Carrier:
    """For an operator that leaves each element in its place."""

    def carry(site: Site, need: Need) -> Need | None:
        if not need.columns:
            return carrier(site, need)
        shared = carrier(site, replace(need, columns=None)) or Need(reasons=need.reasons)
        columns = {k: own for k, column in need.columns.items() if (own := carrier(site, column))}
        return replace(shared, columns=columns or None)

    return carry


def _reshaped(site: Site, need: Need) -> Need:
    if need.columns:
        before, after = site.shape(0), site.output_shape()
        if not (before and after and before[-1] == after[-1]):
            return without_columns(need)
    return need


def undo_affine(need: Need, scale: float, shift: float) -> Need | None:
    """The need on x, given the need on `scale * x + shift`."""
    if scale == 0 or not math.isfinite(scale) or not math.isfinite(shift):
        return None

    def point(y: Any) -> Any:
        return y if y is None or isinstance(y, str) else y - shift if scale == 1 else (y - shift) / scale

    def interval(pair: Interval | None) -> Interval | None:
        return pair and (min(map(point, pair)), max(map(point, pair)))

    low, high = (need.low, need.high) if scale > 0 else (need.high, need.low)
    columns = {k: undo_affine(column, scale, shift) or column for k, column in (need.columns or {}).items()}
    return Need(
        low=point(low),
        high=point(high),
        choices=None if need.choices is None else [point(y) for y in need.choices],
        include=[point(y) for y in need.include],
        value=point(None if need.value is None else np.asarray(need.value)),
        gap=interval(need.gap),
        span=interval(need.span),
        favourites=[point(y) for y in need.favourites],
        columns=columns or None,
        reasons=need.reasons,
    )


def undo_per_column(need: Need, scales: list[float], shifts: list[float]) -> Need:
    """As `undo_affine`, with a scale and a shift for each position along the last axis."""
    columns = {}
    for position, (scale, shift) in enumerate(zip(scales, shifts, strict=True)):
        if column := undo_affine(_column(need, position), scale, shift):
            columns[position] = column
    return Need(columns=columns, reasons=need.reasons)


def _column(need: Need, position: int) -> Need:
    shared = replace(need, columns=None, value=None, sample=None)
    return merge_all([shared, (need.columns or {}).get(position)]) or shared


def _coefficients(site: Site, constant: float) -> tuple[float, float]:
    match site.node.op, site.index:
        case "Add", _:
            return 1, constant
        case "Sub", 0:
            return 1, -constant
        case "Sub", _:
            return -1, constant
        case "Mul", _:
            return constant, 0
    return 1 / constant if constant else 0, 0


def _arithmetic(site: Site, need: Need) -> Need | None:
    if site.node.op == "Div" and site.index == 1:
        return _sign_only(site, need)
    other = site.constant(1 - site.index)
    if other is None or not other.size:
        return _between_variables(site, elementwise(need))
    numbers = other.ravel().tolist()
    least, most = min(numbers), max(numbers)
    if least == most:
        return undo_affine(need, *_coefficients(site, least))
    if other.shape[-1] == other.size <= WIDEST_TABLE and (site.shape(site.index) or [0])[-1] == other.size:
        scales, shifts = zip(*(_coefficients(site, number) for number in numbers), strict=True)
        return undo_per_column(need, list(scales), list(shifts))
    return merge_all(undo_affine(elementwise(need), *_coefficients(site, end)) for end in (least, most))


def _between_variables(site: Site, need: Need) -> Need | None:
    """Share a bound between two operands that both vary, in a way that is enough but not necessary."""
    left, right = site.node.inputs
    low = need.gap[1] if need.gap and need.low is None else need.low
    if site.node.op == "Mul" and need.is_mask:
        return need
    if low is None or (left is right and site.node.op != "Add"):
        return None
    if site.node.op == "Add":
        return Need(low=low / 2, high=None if need.high is None else need.high / 2, reasons=need.reasons)
    if site.node.op == "Sub":
        room = 4 if need.high is None else (need.high - low) / 2
        bounds = (low + room, need.high) if site.index == 0 else (0, room)
        return Need(low=bounds[0], high=bounds[1], reasons=need.reasons)
    if low < 0 or (site.kind == "float" and not site.is_graph_input(site.index)):
        return None
    most = None if need.high is None or site.node.op == "Div" else math.sqrt(need.high)
    return Need(low=math.sqrt(low), high=most, reasons=need.reasons)


def _sign_only(_: Site, need: Need) -> Need | None:
    """Sums and products are positive if their terms are; more than that cannot be promised."""
    need = without_columns(need)
    low = need.gap[1] if need.gap and need.low is None else need.low
    return Need(low=0, reasons=need.reasons) if low is not None and low >= 0 else None


def _cast(site: Site, need: Need) -> Need | None:
    target = site.cast_target()
    kind = site.kind if target is None else element(target).kind
    if site.kind == "string" and kind != "string":
        listed = need.choices or need.favourites or need.include
        if not listed and need.low is not None and need.high is not None:
            listed = np.linspace(need.low, need.high, 8).tolist()
        texts = [str(int(item) if kind == "int" else item) for item in listed]
        return Need(choices=texts, reasons=need.reasons) if texts else None
    if site.kind == "float" and kind == "int":
        return replace(need, high=math.floor(need.high) + 0.9) if need.high and need.high > 0 else need
    if kind == "bool" != site.kind and need.choices is None and need.value is None and not need.is_mask:
        return None
    return need


def _rounded(_: Site, need: Need) -> Need:
    low = None if need.low is None else math.ceil(need.low)
    high = None if need.high is None else math.floor(need.high)
    return replace(
        need, low=low, high=high, gap=need.gap and (math.floor(need.gap[0]), math.ceil(need.gap[1]))
    )


def _clamped(site: Site, need: Need) -> Need | None:
    """A float that is clamped before use may be anything; an index should still spread over its table."""
    guarded = site.kind == "float" and any(site.constant(k) is not None for k in range(len(site.node.inputs)))
    if guarded and (site.node.op != "Min" or need.low is None):
        return None
    return elementwise(need)


def _monotonic(
    inverse: Callable[[float], float], least: float = -math.inf, most: float = math.inf
) -> Carrier:
    """For an increasing function whose results lie between `least` and `most`."""

    def carry(_: Site, need: Need) -> Need | None:
        low, high = (
            inverse(y) if y is not None and least < y < most else None for y in (need.low, need.high)
        )
        return None if low is high is None else Need(low=low, high=high, reasons=need.reasons)

    return _by_column(carry)


def _positive_part(_: Site, need: Need) -> Need | None:
    low = need.gap[1] if need.gap else need.low
    return Need(low=low if low and low > 0 else None, high=need.high, reasons=need.reasons)


def _magnitude(_: Site, need: Need) -> Need | None:
    least = need.gap[1] if need.gap else need.low
    gap = (-least, least) if least and least > 0 else None
    return Need(low=None if need.high is None else -need.high, high=need.high, gap=gap, reasons=need.reasons)


def _mask_only(_: Site, need: Need) -> Need | None:
    return Need(favourites=need.favourites, reasons=need.reasons) if need.is_mask else None


def _compared(site: Site, need: Need) -> Need | None:
    """`x == 0` or `x > 0` that is used as a mask makes a mask of x."""
    constant = site.number(1 - site.index) if need.is_mask and site.kind != "float" else None
    if constant not in (0, 1) or (site.node.op == "Greater" and (constant, site.index) != (0, 0)):
        return None
    if len(need.favourites) == len(MASK):
        return _mask_only(site, need) if len(site.origin.dims or ()) > 1 else None
    true_for_one = site.node.op == "Greater" or constant == 1
    mostly_true = sum(need.favourites) > 1
    return Need(favourites=MOSTLY_ONE if true_for_one == mostly_true else MOSTLY_ZERO, reasons=need.reasons)


def _concatenated(site: Site, need: Need) -> Need | None:
    if need.value is None and not need.columns:
        return elementwise(need)
    axis = site.attribute("axis", -1)
    own = site.shape(site.index)
    widths = [(site.shape(k) or [None] * len(own or ()))[axis] for k in range(site.index + 1)] if own else []
    if not own or None in widths:
        return elementwise(need)
    *before, width = (size or 0 for size in widths)
    start = sum(before)
    if need.value is not None:
        return replace(need, value=np.take(np.asarray(need.value), range(start, start + width), axis))
    if axis not in (-1, len(own) - 1):
        return replace(need, sample=None)
    columns = {k - start: column for k, column in (need.columns or {}).items() if 0 <= k - start < width}
    return replace(need, columns=columns or None, sample=None)


def _picked(site: Site, need: Need, positions: list[int] | None, axis: int, keeps_axis: bool = True) -> Need:
    """Give each column that is picked from a table the need of the place where it ends up."""
    shape = None if positions is None else site.shape(0)
    if positions is None or not shape or axis not in (-1, len(shape) - 1) or not (width := shape[-1]):
        return elementwise(need)
    if width > WIDEST_TABLE:
        return elementwise(need)
    if need.value is not None and np.size(need.value) == len(positions):
        parts = [Need(choices=[item]) for item in np.ravel(need.value).tolist()]
    else:
        parts = [_column(need, k) if keeps_axis else elementwise(need) for k in range(len(positions))]
    return Need(
        columns={at % width: part for at, part in zip(positions, parts, strict=True)}, reasons=need.reasons
    )


def _gathered(site: Site, need: Need) -> Need:
    at = site.constant(1)
    axis = -1 if site.node.op == "ArrayFeatureExtractor" else site.attribute("axis", 0)
    return _picked(site, need, site.integers(1), axis, keeps_axis=at is not None and at.ndim > 0)


def _sliced(site: Site, need: Need) -> Need:
    starts, ends, axes = site.integers(1), site.integers(2), site.integers(3)
    shape = site.shape(0) if starts and ends and site.number(4) in (None, 1) else None
    if not (starts and ends and shape and (width := shape[-1])) or width > WIDEST_TABLE:
        return elementwise(need)
    for start, end, axis in zip(starts, ends, axes or range(len(starts)), strict=True):
        if axis in (-1, len(shape) - 1):
            return _picked(site, need, list(range(width)[start:end]), -1)
    return replace(need, value=None, sample=None)


def _split(site: Site, need: Need) -> Need:
    shape, axis = site.shape(0), site.attribute("axis", 0)
    if not shape:
        return elementwise(need)
    if axis not in (-1, len(shape) - 1):
        return replace(elementwise(replace(need, columns=None)), columns=need.columns)
    widths = [(site.output_shape(k) or [None])[-1] for k in range(site.result + 1)]
    if None in widths:
        return elementwise(need)
    *before, width = (size or 0 for size in widths)
    if need.is_mask and width > 1:  # Its padding runs along the row, across the columns.
        return elementwise(need)
    return _picked(site, need, list(range(sum(before), sum(before) + width)), -1)


def _scaled(site: Site, need: Need) -> Need | None:
    offsets, scales = np.broadcast_arrays(site.attribute("offset", [0.0]), site.attribute("scale", [1.0]))
    shifts = (-offsets * scales).tolist()
    if len(shifts) == 1:
        return undo_affine(need, float(scales[0]), shifts[0])
    return undo_per_column(need, scales.tolist(), shifts)


def _tokenized(site: Site, need: Need) -> Need | None:
    """Sentences from the words that are wanted. Neighbours stay together, since they may be n-grams."""
    words = [word for word in need.favourites if isinstance(word, str)]
    separators = [s for s in site.attribute("separators", []) if len(s) == 1 and s != "."]
    separator = site.attribute("delimiter") or (separators[0] if separators else " ")
    starts = range(0, len(words), max(3, len(words) // 256))
    sentences = [separator.join(words[start : start + 4 + start % 3]) for start in starts]
    return Need(favourites=sentences, reasons=need.reasons) if sentences else None


_ANY = None
_TABLE: list[tuple[str, tuple[int, ...] | None, Carrier]] = [
    ("Identity Dropout Optional OptionalGetElement Imputer", (0,), _same),
    ("Reshape Flatten Squeeze Unsqueeze", (0,), _reshaped),
    ("Transpose Expand Tile Pad GatherElements GatherND Compress Trilu", (0,), _scattered),
    ("ReduceMax ReduceMin ReduceMean MaxPool AveragePool GlobalAveragePool", (0,), _scattered),
    ("SequenceAt ConcatFromSequence SplitToSequence StringNormalizer", (0,), _scattered),
    (f"SequenceConstruct Mean {BIND}", _ANY, _scattered),
    ("Where", (1, 2), _scattered),
    ("Cast CastLike", (0,), _by_column(_cast)),
    ("Add Sub Mul Div", (0, 1), _arithmetic),
    ("Neg", (0,), lambda _, need: undo_affine(need, -1, 0)),
    ("Not", (0,), lambda _, need: undo_affine(need, -1, 1)),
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

CARRIERS = {op: (operands, carrier) for ops, operands, carrier in _TABLE for op in ops.split()}
"""By operator: the operands that a need is carried to (None for all), and how."""
