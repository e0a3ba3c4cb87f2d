"""Demands as the built-in rules refine them, and how two of them combine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import onnx_fixtures as fx

from ..analysis.elements import Array

Interval = tuple[float, float]

MASK = (1, 0)
"""Favourites for a mask when the graph does not show which value keeps an element."""
MOSTLY_ONE = (1, 1, 1, 0)
MOSTLY_ZERO = (0, 0, 0, 1)

WIDEST_TABLE = 512
"""Columns are told apart in tables up to this wide."""

_MOST_REASONS = 3
_MOST_VALUES = 1024


@dataclass(frozen=True, kw_only=True)
class Constraint(fx.Demand):
    """A demand with preferences, which yield to its bounds and are dropped if they do not work."""

    gap: Interval | None = None
    """No element lies strictly between these. Unlike the preferences, it always holds."""
    span: Interval | None = None
    """The preferred range."""
    favourites: Sequence[Any] = ()
    """The preferred values."""
    sample: Callable[[np.random.Generator], Array] | None = None
    """Draws the whole operand, where its elements depend on each other."""
    columns: Mapping[int, Constraint] | None = None
    """Further needs, by position along the last axis."""
    reasons: tuple[str, ...] = ()

    @property
    def is_mask(self) -> bool:
        return len(self.favourites) in (2, 4) and set(self.favourites) == {0, 1}


def attributed(demand: fx.Demand, label: str) -> Constraint:
    """The demand as a need whose reason names the node that asked."""
    reason = f"{demand.reason} ({label})" if demand.reason else f"asked for by {label}"
    return Constraint(**{**vars(demand), "include": tuple(demand.include), "reasons": (reason,)})


def merge(first: Constraint | None, second: Constraint | None) -> Constraint | None:
    return first or second if first is None or second is None else both(first, second)


def both(first: Constraint, second: Constraint) -> Constraint:
    """What satisfies the two needs. Where nothing does, the first wins."""
    if first is second:
        return first
    low, high = _tighter(max, first.low, second.low), _tighter(min, first.high, second.high)
    if low is not None and high is not None and low > high:
        low, high = first.low, first.high
    columns = dict(first.columns or {})
    for position, constraint in (second.columns or {}).items():
        columns[position] = both(columns[position], constraint) if position in columns else constraint
    return Constraint(
        low=low,
        high=high,
        choices=_common(first.choices, second.choices),
        include=_union(first.include, second.include),
        value=second.value if first.value is None else first.value,
        gap=_hull(first.gap, second.gap),
        span=_hull(first.span, second.span),
        favourites=_favourites(first, second),
        sample=first.sample or second.sample,
        columns=columns or None,
        reasons=_distinct(first.reasons + second.reasons),
    )


def merge_all(constraints: Iterable[Constraint | None]) -> Constraint | None:
    merged = None
    for constraint in constraints:
        merged = merge(merged, constraint)
    return merged


def without_columns(constraint: Constraint) -> Constraint:
    """One need for every element, for when the columns can no longer be told apart."""
    if not constraint.columns:
        return constraint
    return merge_all([replace(constraint, columns=None), *constraint.columns.values()]) or constraint


def elementwise(constraint: Constraint) -> Constraint:
    """The part of a need that holds for each element, wherever it is placed."""
    if constraint.value is not None:
        values = np.asarray(constraint.value)
        same = values.size and (values == values.flat[0]).all()
        constraint = replace(
            constraint, value=None, choices=values.ravel()[:1].tolist() if same else constraint.choices
        )
    return without_columns(constraint if constraint.sample is None else replace(constraint, sample=None))


def _distinct(reasons: tuple[str, ...]) -> tuple[str, ...]:
    """The first node to give each reason speaks for the rest."""
    first: dict[str, str] = {}
    for reason in reasons:
        first.setdefault(reason.partition(" (")[0], reason)
    return tuple(first.values())[:_MOST_REASONS]


def _tighter(pick: Callable[[float, float], float], a: float | None, b: float | None) -> float | None:
    return b if a is None else a if b is None else pick(a, b)


def _hull(a: Interval | None, b: Interval | None) -> Interval | None:
    return (min(a[0], b[0]), max(a[1], b[1])) if a and b else a or b


def _common(a: Sequence[Any] | None, b: Sequence[Any] | None) -> Sequence[Any] | None:
    if a is None or b is None:
        return b if a is None else a
    allowed = set(b)
    return [item for item in a if item in allowed] or a


def _union(a: Sequence[Any], b: Sequence[Any]) -> Sequence[Any]:
    if not a or not b or len(a) >= _MOST_VALUES:
        return a or b
    return tuple(dict.fromkeys([*a, *b[:_MOST_VALUES]]))


def _favourites(first: Constraint, second: Constraint) -> Sequence[Any]:
    masks = [constraint.favourites for constraint in (first, second) if constraint.is_mask]
    return max(masks, key=len) if masks else _union(first.favourites, second.favourites)
