"""The form of a row in the rule tables."""

from collections.abc import Callable
from typing import Any

import numpy as np

import onnx_fixtures as fx

from ..needs import Need
from ..site import Site

Rule = Callable[[Site], fx.Demand | None]
Row = tuple[str, tuple[int, ...], Rule]
"""Operators (`Name` or `domain:Name`, with spaces between), the operands meant, and their rule."""

ML = "ai.onnx.ml:"
MICROSOFT = "com.microsoft:"


def always(reason: str, **fields: Any) -> Rule:
    """A rule that asks the same of every node."""
    need = Need(reason=reason, **fields)
    return lambda _: need


def exactly(value: Any, reason: str = "solved from the output's shape") -> fx.Demand:
    return fx.Demand(value=np.asarray(value), reason=reason)
