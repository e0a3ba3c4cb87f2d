"""Operator rules: how a plugin says which values an operator's operand may take."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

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

    @property
    def op_type(self) -> str:
        """The node's operator."""

    @property
    def opset(self) -> int:
        """The version of the node's domain that the model imports, or 0 if it imports none."""

    @property
    def input_count(self) -> int:
        """How many inputs the node lists, with the optional ones that it leaves empty."""

    @property
    def output_count(self) -> int:
        """How many outputs the node lists."""

    @property
    def source_dtype(self) -> np.dtype[Any]:
        """The element type of a graph input that this operand is computed from."""

    @property
    def source_shape(self) -> tuple[int | None, ...] | None:
        """The declared shape of that graph input: None for an open size, or for an open rank."""

    def attribute(self, name: str, default: Any = None) -> Any:
        """The node's attribute as a number, str, array or list of those."""

    def shape(self, index: int) -> tuple[int | None, ...] | None:
        """The shape of the node's input `index`: None for an unknown size, rank or absent input."""

    def output_shape(self, index: int = 0) -> tuple[int | None, ...] | None:
        """The shape of the node's output `index`, as declared or inferred."""

    def constant(self, index: int) -> NDArray[Any] | None:
        """The node's input `index` if it is a small constant or the user gave it, else None."""

    def input_dtype(self, index: int) -> np.dtype[Any] | None:
        """The element type of the node's input `index`, where the model states it."""

    def has_input(self, index: int) -> bool:
        """Whether the node is given its input `index`."""

    def is_graph_input(self, index: int) -> bool:
        """Whether the node's input `index` is an input of the graph, with no node between."""

    def is_stored(self, index: int) -> bool:
        """Whether the node's input `index` is an initializer or a Constant. This costs no inference."""

    def producer(self, index: int) -> Operand | None:
        """The first operand of the node that computes input `index`, if a node does."""

    def readers(self, index: int = 0) -> Sequence[Operand]:
        """The operands that read the node's output `index`. Two views of one operand are equal."""


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What a rule asks of an operand. It is carried back to the graph inputs that feed it.

    `include`, `span`, `favourites`, `mask` and `ties` are preferences. They yield to the other fields, and
    are dropped if the model refuses them.
    """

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
    gap: tuple[float, float] | None = None
    """No element lies strictly between these two."""
    span: tuple[float, float] | None = None
    """The range that the elements should come from."""
    favourites: Sequence[float | str] = ()
    """The values that the elements should come from."""
    mask: tuple[float, float] | None = None
    """The operand is a mask. Each row should hold the first value, and end in padding of the second."""
    ties: tuple[Literal["greatest", "least"], int] | None = None
    """The greatest or the least element should occur twice in some rows along this axis."""
    sample: Callable[[np.random.Generator], ArrayLike] | None = None
    """Draws the whole operand, for one whose elements depend on each other."""
    columns: Mapping[int, Demand] | None = None
    """Further demands, by position along the last axis."""


@dataclass(frozen=True)
class OperatorRule:
    """A rule for input number `operand` of every `op_type` node in `domain`.

    `rule` returns None to ask for nothing. It replaces the built-in rule for that operand.
    """

    op_type: str
    operand: int
    rule: Callable[[Operand], Demand | None]
    domain: str = ""
