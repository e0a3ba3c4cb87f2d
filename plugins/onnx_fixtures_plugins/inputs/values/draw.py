"""Turn a need into values."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..analysis.elements import Array, Element, convert, element
from ..analysis.graph_inputs import GraphInput, Shape, check_size, compose, fits
from .constraints import Constraint, Interval, both

WORDS = ("apple", "Bridge", "cloud", "DELTA", "ember", "forest", "Garden", "harbor", "island", "café", "猫")

_STRATIFIED_UP_TO = 16
_PIECE = 2**20


@dataclass(frozen=True)
class Style:
    """What to draw where the graph leaves a choice. Each attempt has one."""

    floats: Interval = (-1, 1)
    integers: Interval = (0, 9)
    preferences: bool = True
    """Whether to follow what the rules prefer, and not only what they require."""
    lengths: bool = False
    """Whether a vector of integers is taken for the lengths of another input's rows."""
    scatter: bool = False
    """Whether each row of unrestricted floats gets an order of magnitude of its own."""
    sizes: Shape = ()
    """Sizes from a declared output, for short integer vectors that may decide it in some indirect way."""


USUAL = Style()


class _Digest(np.random.bit_generator.ISeedSequence):
    """Seeds straight from a hash. SeedSequence would mix it again, at a cost that tiny cases notice."""

    def __init__(self, text: str) -> None:
        self._text = text

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        word = np.dtype(dtype)
        digest = hashlib.shake_128(self._text.encode()).digest(n_words * word.itemsize)
        return np.frombuffer(digest, word.newbyteorder("<")).astype(word)


def generator(seed: int, name: str, data_set: int, attempt: int) -> np.random.Generator:
    """A stream that depends on these four and on nothing else."""
    digest: Any = _Digest(f"{seed} {data_set} {attempt} {name}")
    return np.random.Generator(np.random.PCG64(digest))


@dataclass(frozen=True)
class Pool:
    """Where elements come from: a list if there is one, else a range."""

    low: float = 0
    high: float = 0
    listed: Sequence[Any] = ()
    mask: bool = False
    gap: Interval | None = None
    include: Sequence[Any] = ()

    def hint(self) -> str:
        """The nearest thing in a recipe's words."""
        if self.listed:
            distinct = list(dict.fromkeys(self.listed))
            return f"choice = {json.dumps(distinct[:8], ensure_ascii=False)}"
        return f"range = [{_number(self.low)}, {_number(self.high)}]"

    def __str__(self) -> str:
        if self.mask:
            return f"0 and 1, mostly {self.listed[0]}"
        text = (
            f"one of {_some(self.listed)}" if self.listed else f"{_number(self.low)} to {_number(self.high)}"
        )
        if self.gap and not self.listed:
            text += f", not between {_number(self.gap[0])} and {_number(self.gap[1])}"
        return f"{text}, with {_some(self.include)}" if self.include else text


def _number(item: Any) -> str:
    return f"{item:.6g}" if isinstance(item, float) else repr(item)


def _some(items: Sequence[Any]) -> str:
    distinct = list(dict.fromkeys(items))
    return ", ".join(map(_number, distinct[:6])) + (", ..." if len(distinct) > 6 else "")


def pool_for(constraint: Constraint | None, dtype: np.dtype[Any], style: Style, lone: bool = False) -> Pool:
    """Settle a need for one element type. `lone` says that the input is a single number."""
    return (
        _unrestricted(dtype, style, lone) if constraint is None else _settled(constraint, dtype, style, lone)
    )


@lru_cache(maxsize=256)
def _unrestricted(dtype: np.dtype[Any], style: Style, lone: bool) -> Pool:
    return _settled(Constraint(), dtype, style, lone)


def _settled(constraint: Constraint, dtype: np.dtype[Any], style: Style, lone: bool) -> Pool:
    limits = element(dtype)
    if not style.preferences:
        constraint = replace(constraint, span=None, favourites=(), include=())
    low, high = _bounds(constraint, limits)

    def allowed(items: Sequence[Any]) -> list[Any]:
        return _allowed(items, limits, low, high, constraint.gap) if len(items) else []

    if constraint.choices is not None and (choices := allowed(constraint.choices)):
        return Pool(listed=choices, include=[item for item in allowed(constraint.include) if item in choices])
    # A table's whole range says more about an input than a mask or a comparison that also reads it.
    is_table = (
        limits.kind == "int" and constraint.low is not None and constraint.high is not None and high - low > 1
    )
    favourites = [] if is_table else allowed(constraint.favourites)
    if constraint.is_mask and len(set(favourites)) == 2:
        majority = int(2 * sum(favourites) >= len(favourites))
        return Pool(listed=(majority, 1 - majority), mask=True)
    include = allowed(constraint.include)
    if favourites or limits.kind in ("string", "bool"):
        return Pool(listed=favourites or (WORDS if limits.kind == "string" else (1, 0)), include=include)
    if constraint.low is not None and constraint.high is not None and (is_table or constraint.span is None):
        return Pool(low, high, gap=constraint.gap, include=include)
    start, end = constraint.span or _default_span(dtype, style, lone and not include)
    if limits.kind == "int":
        start, end = math.floor(start), math.ceil(end)
    # A span that a bound cuts off keeps its width on the other side.
    if start < low and (constraint.span is None or end <= low):
        end = max(end, low + end - start)
    elif end > high and (constraint.span is None or start >= high):
        start = min(start, high - end + start)
    return Pool(max(start, low), min(end, high), gap=constraint.gap, include=include)


def _bounds(constraint: Constraint, limits: Element) -> Interval:
    low = limits.least if constraint.low is None else min(max(constraint.low, limits.least), limits.most)
    high = limits.most if constraint.high is None else max(min(constraint.high, limits.most), low)
    if limits.kind == "int":
        return math.ceil(low), max(math.ceil(low), math.floor(high))
    return (0, 1) if limits.kind == "bool" else (low, high)


def _default_span(dtype: np.dtype[Any], style: Style, lone: bool) -> Interval:
    limits = element(dtype)
    if limits.kind != "int":
        return (0.5, 1.5) if lone and style == USUAL else style.floats
    if style != USUAL:
        return style.integers
    return (limits.least, limits.most) if dtype.itemsize == 1 else (1, 5) if lone else style.integers


def _allowed(
    items: Sequence[Any], limits: Element, low: float, high: float, gap: Interval | None
) -> list[Any]:
    """The items that this type can hold and the bounds admit."""
    if limits.kind == "string":
        return [item for item in items if isinstance(item, str)]
    kept = []
    for item in items:
        if isinstance(item, str):
            if not item.removeprefix("-").isdecimal():
                continue
            item = int(item)
        if not math.isfinite(item):
            kept += [item] if limits.kind == "float" else []
            continue
        item = round(item) if limits.kind in ("int", "bool") else float(item)
        if low <= item <= high and not (gap and gap[0] < item < gap[1]):
            kept.append(item)
    return kept


def derived(
    graph_input: GraphInput,
    shape: Shape,
    constraint: Constraint | None,
    style: Style,
    rng: np.random.Generator,
    turn: int,
) -> Any:
    """A value for an input without a hint. `turn` picks among values that a single number cannot all be."""
    check_size(graph_input.name, graph_input.dtype, shape)
    if graph_input.is_tensor:
        whole = whole_value(graph_input, shape, constraint, rng)
        return _tensor(constraint, graph_input.dtype, shape, style, rng, turn) if whole is None else whole
    keys = constraint.favourites if constraint and graph_input.type.HasField("map_type") else ()
    inner = None if keys else constraint
    return compose(
        graph_input.type, lambda own: _tensor(inner, graph_input.dtype, own, style, rng, turn), shape, keys
    )


def whole_value(
    graph_input: GraphInput, shape: Shape, constraint: Constraint | None, rng: np.random.Generator
) -> Array | None:
    """The exact value or the sample that a rule gave, if it can be made to fit the input."""
    if constraint is None:
        return None
    if constraint.value is not None:
        array = np.asarray(constraint.value)
    elif constraint.sample is not None:
        try:
            array = constraint.sample(rng)
        except ValueError:  # The shapes admit no such sample, so the bounds are all there is to go by.
            return None
    else:
        return None
    if (array.dtype.kind in "OU") != (graph_input.dtype.kind == "O") and array.size:
        return None
    if array.size == math.prod(shape) and graph_input.dims is not None:
        array = array.reshape(shape)
    elif constraint.value is None:
        return None
    elif array.ndim == 0 and graph_input.dims:
        array = np.broadcast_to(array, [dim if isinstance(dim, int) else 1 for dim in graph_input.dims])
    if element(graph_input.dtype).kind == "int" and array.dtype.kind == "f":
        array = np.rint(array)
    return (
        np.array(convert(np.asarray(array), graph_input.dtype))
        if fits(array.shape, graph_input.dims)
        else None
    )


def _tensor(
    constraint: Constraint | None,
    dtype: np.dtype[Any],
    shape: Shape,
    style: Style,
    rng: np.random.Generator,
    turn: int,
) -> Array:
    size = math.prod(shape)
    array = _fill(pool_for(constraint, dtype, style, size == 1), dtype, shape, rng, turn)
    if style.scatter and constraint is None and dtype.char in "fd" and len(shape) > 1:
        array *= 10 ** rng.uniform(-2, 4, (shape[0],) + (1,) * (len(shape) - 1))
    if constraint is not None and constraint.columns and shape:
        shared = replace(constraint, columns=None, span=None)
        for position, column in constraint.columns.items():
            if position < shape[-1]:
                pool = pool_for(both(column, shared), dtype, style)
                array[..., position] = _fill(pool, dtype, shape[:-1], rng, turn)
    return array


def _fill(pool: Pool, dtype: np.dtype[Any], shape: Shape, rng: np.random.Generator, turn: int) -> Array:
    size, kind = math.prod(shape), element(dtype).kind
    if pool.mask:
        flat = _mask(pool.listed[0], shape, rng, turn).astype(dtype)
    elif pool.listed:
        flat = _typed(pool.listed, dtype)[_spread(len(pool.listed), size, rng, turn)]
    elif kind == "int":
        flat = _integers(pool, dtype, size, rng)
    else:
        flat = in_pieces(lambda count: _floats(pool, count, rng), dtype, size)
    if pool.include and size:
        special = _typed(pool.include, dtype)
        if size > 1:
            count = min(max(len(special), size // 8), (size + 1) // 2)
            flat[rng.choice(size, count, replace=False)] = special[(np.arange(count) + turn) % len(special)]
        elif (pick := turn % max(2, len(special))) < len(special):
            flat[0] = special[pick]
    return flat.reshape(shape)


def _typed(items: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    return np.array(items).astype(dtype) if dtype.kind == "V" else np.array(items, dtype)


def _spread(count: int, size: int, rng: np.random.Generator, turn: int) -> Array:
    """Positions in a list, so that a small tensor still meets as many items as it can."""
    if size == 1 and count == 2:
        return np.array([turn % 2])
    if size <= count:
        return rng.choice(count, size, replace=False)
    picks = rng.integers(count, size=size)
    picks[rng.choice(size, count, replace=False)] = np.arange(count)
    return picks


def _mask(majority: int, shape: Shape, rng: np.random.Generator, turn: int) -> Array:
    """Rows that end in padding, as real masks do. None is all padding, and the first of several has none."""
    width, size = shape[-1] if shape else 1, math.prod(shape)
    if size <= 1:
        return np.full(size, majority ^ turn % 2)
    width = size if width == 1 else width
    lengths = rng.integers(max(1, min(width - 1, math.ceil(width * 0.6))), width, size=size // width)
    if len(lengths) > 1:
        lengths[0] = width
    return np.asarray((np.arange(width) < lengths[:, None]) == bool(majority)).ravel()


def _integers(pool: Pool, dtype: np.dtype[Any], size: int, rng: np.random.Generator) -> Array:
    low, high = int(pool.low), int(pool.high)
    if pool.gap is None:
        return integers(low, high, dtype, size, rng)
    below, above = math.floor(pool.gap[0]), math.ceil(pool.gap[1])
    lower, upper = max(0, min(below, high) - low + 1), max(0, high - max(above, low) + 1)
    if not lower + upper:
        return np.full(size, min(above, int(element(dtype).most))).astype(dtype)
    picks = rng.integers(min(lower + upper, 2**62), size=size)
    return np.where(picks < lower, low + picks, max(above, low) + picks - lower).astype(dtype)


def integers(low: int, high: int, dtype: np.dtype[Any], size: int, rng: np.random.Generator) -> Array:
    """Uniform over the closed range."""
    native: Any = dtype if dtype.kind in "iu" else np.int8
    return np.asarray(rng.integers(low, high, size, native, endpoint=True)).astype(dtype, copy=False)


def in_pieces(make: Callable[[int], Array], dtype: np.dtype[Any], size: int) -> Array:
    """`size` numbers from `make(count)`, a piece at a time, so that no large float64 copy is held."""
    flat = np.empty(size, dtype)
    for start in range(0, size, _PIECE):
        count = min(_PIECE, size - start)
        flat[start : start + count] = make(count) + 1j * make(count) if dtype.kind == "c" else make(count)
    return flat


def _floats(pool: Pool, size: int, rng: np.random.Generator) -> Array:
    unit = rng.random(size)
    if 1 < size <= _STRATIFIED_UP_TO:
        unit = (unit + rng.random(size).argsort()) / size
    if pool.gap is None:
        unit *= pool.high - pool.low
        unit += pool.low
        return unit
    below, above = min(pool.gap[0], pool.high), max(pool.gap[1], pool.low)
    lower, upper = max(0, below - pool.low), max(0, pool.high - above)
    if not lower + upper:
        return np.asarray(above + unit * (pool.gap[1] - pool.gap[0]))
    unit *= lower + upper
    return np.where(unit < lower, pool.low + unit, above + unit - lower)
