"""A value as text: its type, its statistics and its elements."""

import hashlib
from collections.abc import Iterator

import numpy as np

from onnx_fixtures._api.value import Value
from onnx_fixtures._formats.codec import encode
from onnx_fixtures._formats.types import describe_value, is_inexact

_MOST_ITEMS = 10
_MOST_ELEMENTS = 200
_DIGITS_OF_HASH = 12


def content(value: Value, indent: str) -> Iterator[str]:
    """The elements of a value. A large one is shortened, and gets a hash so that any change shows."""
    if isinstance(value, np.ndarray):
        shown = value.astype(np.float32) if value.dtype.kind == "V" and is_inexact(value.dtype) else value
        yield from (indent + line for line in np.array2string(shown, threshold=_MOST_ELEMENTS).splitlines())
        if value.size > _MOST_ELEMENTS:
            yield indent + short_hash(encode(value, ""))
    elif isinstance(value, list | dict):
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        for key, item in items[:_MOST_ITEMS]:
            is_scalar = isinstance(item, str | int | float)
            yield f"{indent}{key!r}: {item!r}" if is_scalar else f"{indent}{key!r}: {summary(item)}"
            yield from content(item, indent + "  ")
        if len(items) > _MOST_ITEMS:
            yield f"{indent}... and {len(items) - _MOST_ITEMS} more"


def summary(value: Value) -> str:
    """A value's type and statistics."""
    text = describe_value(value)
    if not isinstance(value, np.ndarray) or not value.size:
        return text
    if value.dtype.kind == "O":
        return f"{text}, {len(set(value.flat))} distinct"
    if value.dtype.kind == "b":
        return f"{text}, {value.sum()} of {value.size} true"
    numbers = (abs(value) if value.dtype.kind == "c" else value).astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    if finite.size:
        low, high = (
            (value.min(), value.max())
            if value.dtype.kind in "iu"
            else (f"{finite.min():.6g}", f"{finite.max():.6g}")
        )
        with np.errstate(over="ignore", invalid="ignore"):
            spread = f"mean {finite.mean():.4g}, std {finite.std():.4g}"
        subject = "magnitudes from" if value.dtype.kind == "c" else "from"
        text += f", {subject} {low} to {high}, {spread}"
    for kind, count in ("NaN", np.isnan(numbers).sum()), ("infinite", np.isinf(numbers).sum()):
        text += f", {count} {kind}" if count else ""
    return text


def short_hash(data: bytes) -> str:
    return f"sha256 {hashlib.sha256(data).hexdigest()[:_DIGITS_OF_HASH]}"
