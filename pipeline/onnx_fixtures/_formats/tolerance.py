"""The default tolerance, which follows the outputs' type and scale. docs/outputs.md explains the rule."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_fixtures._api.results import Tolerance
from onnx_fixtures._api.value import Value
from onnx_fixtures._formats.types import is_inexact


class _Precision(NamedTuple):
    rtol: float
    of_typical: float
    of_peak: float
    floor: float


# Each floor is just above the subnormals, which engines may flush to zero. For float16 it is one step.
_SINGLE = _Precision(1e-3, 1e-4, 1e-5, 2e-38)
_DOUBLE = _Precision(1e-5, 1e-6, 1e-8, 5e-308)
_PRECISIONS = {
    "float64": _DOUBLE,
    "complex128": _DOUBLE,
    "float16": _Precision(5e-3, 5e-3, 1e-3, 1e-7),
    "bfloat16": _Precision(2e-2, 2e-2, 8e-3, 2e-38),
}
# An outlier, or a mask's -1e9, says nothing about the rounding error in the values around it.
_PEAK_REACH = 100
_MASKED = 0.99e9


def default_tolerance(outputs: Iterable[Value], *, through_single: bool = False) -> Tolerance:
    """One tolerance for all of a case's outputs. `through_single`: doubles came from float32 values."""
    rtol, needed, most, floor = 0.0, 0.0, math.inf, 0.0
    for array in _float_arrays(outputs):
        precision = _SINGLE if array.dtype.char == "f" else _PRECISIONS.get(array.dtype.name, _SINGLE)
        if precision is _DOUBLE and through_single:
            precision = _SINGLE
        rtol = max(rtol, precision.rtol)
        sizes = np.abs(array if array.dtype.char in "fdFD" else array.astype(np.float32)).ravel()
        sizes.sort()
        if sizes.size and not 0 < sizes[0] <= sizes[-1] < math.inf:
            sizes = sizes[sizes.searchsorted(0, "right") : sizes.searchsorted(math.inf)]
        if sizes.size:
            typical, peak = _scale(sizes)
            reach = min(peak, _PEAK_REACH * max(typical, 1.0))
            needed = max(needed, precision.of_typical * typical, precision.of_peak * reach)
            most = min(most, 3 * max(precision.rtol, _SINGLE.rtol) * peak)
            floor = max(floor, precision.floor)
    return Tolerance(rtol or _SINGLE.rtol, _rounded_down(max(floor, min(needed, most))) if floor else 1e-7)


def _scale(sizes: NDArray[Any]) -> tuple[float, float]:
    """The median and the largest of sorted sizes, leaving out masked values far above all the rest."""
    peak = float(sizes[-1])
    if peak >= _MASKED and (rest := sizes[sizes < peak / 2]).size and rest[-1] < peak / 1e5:
        return _scale(rest)
    return float(sizes[(sizes.size - 1) // 2]), peak


def zeros_would_pass(value: Value, tolerance: Tolerance) -> bool:
    """Whether a value that is not all zeros is too small for this tolerance to tell it from zeros."""
    peaks = (float(np.abs(a.astype(np.complex128)).max(initial=0)) for a in _float_arrays([value]))
    return any(0 < peak <= tolerance.atol + tolerance.rtol * peak < math.inf for peak in peaks)


def _float_arrays(values: Iterable[Value]) -> Iterator[NDArray[Any]]:
    for value in values:
        if isinstance(value, list):
            yield from _float_arrays(value)
        elif isinstance(value, dict):
            yield np.array([item for item in value.values() if isinstance(item, float)], np.float32)
        elif isinstance(value, np.ndarray) and is_inexact(value.dtype):
            yield value


def _rounded_down(number: float) -> float:
    """To 1, 2 or 5 times a power of ten, so that the last bits of the outputs rarely move it."""
    digits, exponent = f"{number:.3e}".split("e")
    return float(f"{max(step for step in (1, 2, 5) if step <= float(digits) or step == 1)}e{exponent}")
