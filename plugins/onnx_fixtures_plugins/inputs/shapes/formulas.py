"""Dimensions whose names are arithmetic on other dimensions."""

import ast
import operator
from collections.abc import Callable, Mapping

_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


def is_formula(name: str) -> bool:
    return len(name) < 200 and any(sign in name for sign in "+-*/")


def evaluate(name: str, sizes: Mapping[str, int]) -> int | None:
    """The size of a dimension whose name is arithmetic on others, such as `past + 1`."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=other):
                return sizes[other]
            case ast.BinOp(left=left, op=op, right=right):
                return _ARITHMETIC[type(op)](value(left), value(right))
        raise KeyError(node)

    if not is_formula(name):
        return None
    try:
        size = value(ast.parse(name.strip(), mode="eval").body)
    except (SyntaxError, KeyError, ValueError, ZeroDivisionError):
        return None
    return size if size > 0 else None
