"""Operators that put elements in order or sum them up, where there is no order or nothing to sum."""

import numpy as np

from .call import Call, has_nan, is_integer
from .integers import reduced_axes


def unsorted(call: Call) -> str:
    is_open = not call.attribute("sorted", 1) and call.operand(1).item() > 1
    return "has sorted = 0, so its results may come in any order" if is_open else ""


def compares_nan(call: Call) -> str:
    count = len(call.node.input) if call.node.op_type in ("Max", "Min") else 1
    is_open = any(has_nan(call.operand(k)) for k in range(count))
    return "compares NaN, which has no place in the order of numbers" if is_open else ""


def tied_scores(call: Call) -> str:
    """NonMaxSuppression visits the boxes by score, and nothing says which of two equals comes first."""
    scores, most, threshold = np.sort(call.operand(1), axis=-1), call.operand(2), call.operand(4)
    if most is None or not most.item():
        return ""
    is_tied = np.diff(scores, axis=-1) == 0
    if threshold is not None:
        is_tied &= scores[..., 1:] > threshold.item()
    return "is given boxes with equal scores, which it may take in any order" if is_tied.any() else ""


def empty_reduction(call: Call) -> str:
    data, axes = call.operand(0), reduced_axes(call)
    if data.size or (call.node.op_type != "ReduceMean" and not is_integer(data.dtype)):
        return ""
    taken = range(data.ndim) if axes is None else [axis % data.ndim for axis in axes]
    has_results = all(size or axis in taken for axis, size in enumerate(data.shape))
    return "reduces an empty set of values" if has_results else ""
