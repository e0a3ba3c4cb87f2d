"""Operator rules: how a plugin says which values an operator's operand may take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


class Operand(Protocol):
    """What a rule is shown: one operand of one node, and what is known about the others.

    Ask only for what the rule needs, since a shape can cost a pass of shape inference.
    """

    @property
    def index(self) -> int:
        """The position of this operand among the node's inputs."""

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """This operand's element type, or None if it is unknown."""

    def attribute(self, name: str, default: Any = None) -> Any:
        """The node's attribute as a number, str, array or list of those."""

    def shape(self, index: int) -> tuple[int | None, ...] | None:
        """The shape of the node's input `index`: None for an unknown size, rank or absent input."""

    def output_shape(self, index: int = 0) -> tuple[int | None, ...] | None:
        """The shape of the node's output `index`, as declared or inferred."""

    def constant(self, index: int) -> NDArray[Any] | None:
        """The node's input `index` if it is a small constant or the user gave it, else None."""


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What a rule asks of an operand. It is carried back to the graph inputs that feed it."""

    low: float | None = None
    """No element is below this."""
    high: float | None = None
    """No element is above this."""
    choices: Sequence[float | str] | None = None
    """Every element is one of these. Repeat one to make it more frequent."""
    include: Sequence[float | str] = ()
    """Some elements should be these: the constant of a comparison, say."""
    value: ArrayLike | None = None
    """The whole operand, exactly."""
    reason: str = ""
    """Why, as a short phrase for `show` and for errors. The node is named for you."""


@dataclass(frozen=True)
class OperatorRule:
    """A rule for input number `operand` of every `op_type` node in `domain`.

    `rule` returns None to ask for nothing. It replaces the built-in rule for that operand.
    """

    op_type: str
    operand: int
    rule: Callable[[Operand], Demand | None]
    domain: str = ""
