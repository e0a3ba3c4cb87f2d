"""Comparing values as onnx_test_runner does, and saying how they differ."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from onnx_fixtures._api.results import Cause, Drift, Tolerance
from onnx_fixtures._api.value import Value
from onnx_fixtures._formats.types import describe_value, is_inexact, normalized

_PICTURE_ROWS, _PICTURE_COLUMNS = 24, 48
_OFF_SCALE = 1e9


def compare(actual: Value, expected: Value, tolerance: Tolerance) -> Drift | None:
    """None if the values match; otherwise how they differ. For a sequence, its first such item."""
    return _compare(normalized(actual), normalized(expected), tolerance)


def compare_outputs(
    data_set: str,
    actual: Mapping[str, Value],
    expected: Mapping[str, Value],
    tolerance: Tolerance,
    *,
    types_only: bool = False,
) -> list[Drift]:
    drifts = []
    for name, value in expected.items():
        drift = (
            _compare_types(actual[name], value) if types_only else _compare(actual[name], value, tolerance)
        )
        if drift:
            drifts.append(replace(drift, data_set=data_set, output=name))
    return drifts


def _changed(actual: Value, expected: Value, cause: Cause) -> Drift:
    change = f"{describe_value(expected)} became {describe_value(actual)}"
    return Drift(summary=change, change=change, cause=cause)


def _compare_types(actual: Value, expected: Value) -> Drift | None:
    same = type(actual) is type(expected) and getattr(actual, "dtype", "") == getattr(expected, "dtype", "")
    return None if same else _changed(actual, expected, "wrong-type")


def _compare(actual: Value, expected: Value, tolerance: Tolerance) -> Drift | None:
    if drift := _compare_types(actual, expected):
        return drift
    if expected is None:
        return None
    if isinstance(expected, np.ndarray):
        if actual.shape != expected.shape:
            return _changed(actual, expected, "wrong-shape")
        return _compare_arrays(actual, expected, tolerance)
    if len(actual) != len(expected):
        return _changed(actual, expected, "wrong-shape")
    if isinstance(expected, list):
        pairs = [(f"item {k}", *pair) for k, pair in enumerate(zip(actual, expected, strict=True))]
    elif actual.keys() != expected.keys():
        change = f"the map lost the key {next(key for key in expected if key not in actual)!r}"
        return Drift(summary=change, change=change)
    else:
        pairs = [(f"key {key!r}", _map_item(actual[key]), _map_item(item)) for key, item in expected.items()]
    for place, one, other in pairs:
        if drift := _compare(one, other, tolerance):
            return replace(drift, summary=f"{place}: {drift.summary}")
    return None


def _map_item(item: object) -> Value:
    return normalized(item.item() if isinstance(item, np.generic | np.ndarray) and not item.ndim else item)


def _compare_arrays(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> Drift | None:
    shape, inexact = expected.shape, is_inexact(expected.dtype)
    actual, expected = actual.ravel(), expected.ravel()
    clamp = tolerance.post_processing and inexact
    with np.errstate(all="ignore"):
        wrong = actual != expected
        if not clamp and not wrong.any():
            return None
        if expected.dtype.kind in "Ob":
            return _describe(actual, expected, wrong, shape, wrong * _OFF_SCALE)
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        if inexact:
            actual, expected = actual.astype(wide), expected.astype(wide)
            actual = actual.clip(0, 255) if clamp else actual
            error, allowed = abs(actual - expected), tolerance.atol + tolerance.rtol * abs(expected)
            same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
            wrong = ~(same | (np.isfinite(expected) & (error <= allowed)))
            if not wrong.any():
                return None
            excess = np.where(same, 0, error / allowed)
        else:
            # Subtracting as Python integers keeps a difference of one between two large values.
            error = np.zeros(expected.size)
            error[wrong] = abs(actual[wrong].astype(object) - expected[wrong].astype(object))
            wrong &= error > tolerance.integer_steps
            if not wrong.any():
                return None
            excess = error / (tolerance.integer_steps or 0.5)
        drift = _describe(actual, expected, wrong, shape, excess)
        return _with_largest(
            drift, np.where(wrong & np.isfinite(error), error, 0), abs(expected.astype(wide))
        )


def _describe(
    actual: NDArray[Any],
    expected: NDArray[Any],
    wrong: NDArray[Any],
    shape: tuple[int, ...],
    excess: NDArray[Any],
) -> Drift:
    count, first = int(wrong.sum()), int(wrong.argmax())
    was, now = (
        f"{v:.7g}" if isinstance(v, float) else repr(v)[:60]
        for v in (expected.item(first), actual.item(first))
    )
    summary = (
        f"{count} of {wrong.size} elements differ, first at {list(_place(first, shape))} ({was} became {now})"
    )
    return Drift(summary=summary, count=count, total=wrong.size, shape=shape, picture=_picture(excess, shape))


def _with_largest(drift: Drift, error: NDArray[Any], size: NDArray[Any]) -> Drift:
    relative = error / size
    relative[~np.isfinite(relative)] = 0
    for field, word, errors in ("max_abs", "absolute", error), ("max_rel", "relative", relative):
        if errors.any():
            largest, place = float(errors.max()), _place(int(errors.argmax()), drift.shape)
            summary = f"{drift.summary}; largest {word} error {largest:.3g} at {list(place)}"
            drift = replace(drift, summary=summary, **{field: largest, f"{field}_at": place})
    return drift


def _place(index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(index, shape))


def _picture(excess: NDArray[Any], shape: tuple[int, ...]) -> tuple[tuple[float, ...], ...]:
    """The last axis runs across and all the others down."""
    grid = np.nan_to_num(excess, nan=_OFF_SCALE).clip(0, _OFF_SCALE).reshape(-1, shape[-1] if shape else 1)
    for axis, most in enumerate((_PICTURE_ROWS, _PICTURE_COLUMNS)):
        cells = min(most, grid.shape[axis])
        grid = np.maximum.reduceat(grid, np.arange(cells) * grid.shape[axis] // cells, axis)
    return tuple(tuple(float(f"{cell:.3g}") for cell in row) for row in grid)
