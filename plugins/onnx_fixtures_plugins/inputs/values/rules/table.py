"""The form of a row in the rule tables."""

from collections.abc import Callable
from typing import Any

import numpy as np

import onnx_fixtures as fx

from ..constraints import Constraint
from ..operand import NodeOperand

Rule = Callable[[NodeOperand], fx.Demand | None]
Row = tuple[str, tuple[int, ...], Rule]
"""Operators (`Name` or `domain:Name`, with spaces between), the operands meant, and their rule."""

ML = "ai.onnx.ml:"
MICROSOFT = "com.microsoft:"


def always(reason: str, **fields: Any) -> Rule:
    """A rule that asks the same of every node."""
    constraint = Constraint(reason=reason, **fields)
    return lambda _: constraint


def exactly(value: Any, reason: str = "solved from the output's shape") -> fx.Demand:
    return fx.Demand(value=np.asarray(value), reason=reason)
