"""Operator families: how a plugin tells the onnx:ops suite what cases to make of an operator."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    import numpy as np
    from numpy.typing import NDArray


class OperatorCase(Protocol):
    """One case of one operator, as a family's `draw` and `oracle` see it. The suite makes these."""

    @property
    def operator(self) -> str:
        """The operator's name."""

    @property
    def version(self) -> int:
        """The version of its schema that the case tests."""

    @property
    def rng(self) -> np.random.RandomState:
        """Draw only from this, so that builds repeat."""

    def __getitem__(self, key: str) -> Any:
        """The case's value for a choice, or else the attribute's default, or else None.

        In an oracle, what `draw` returned comes first.
        """

    def dtype(self, operand: str = "") -> np.dtype[Any]:
        """The element type of an input or output, by its name in the schema, or else the case's main type."""

    def tensor(
        self,
        operand: str,
        shape: Sequence[int],
        *,
        values: str | None = None,
        within: tuple[float, float] | None = None,
        terms: int = 1,
        degree: int = 1,
    ) -> NDArray[Any]:
        """Draw an operand. `values` is the kind of its elements, and by default the choice of that name.

        The elements lie `within` the bounds, and a sum of `terms` products of `degree` of them fits the type.
        """


@dataclass(frozen=True)
class OperatorFamily:
    """Operators whose cases are drawn alike. Their versions, types and arity come from their schemas.

    `draw(case)` gives the node's inputs and attributes, by their names in the schema.
    """

    operators: tuple[str, ...]
    draw: Callable[[OperatorCase], Mapping[str, Any]]
    _: KW_ONLY
    choices: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """What else varies: the values of each choice, the usual one first. One named like an attribute sets it.

    In place of a sequence, a mapping gives each value the word that it adds to a case's name.
    """
    rules: tuple[Callable[..., object], ...] = ()
    """Each takes choices by name, and says whether those values can meet."""
    oracle: Callable[..., Any] | None = None
    """`oracle(case, *inputs)` computes the output, or a tuple of them. Floats come as float64."""
    rounding: Literal["none", "elementwise", "approximated", "summed"] = "summed"
    """How far floats may be off: not at all, by the rounding of each element, or by that of a sum.

    An `approximated` function is elementwise, but its error need not shrink with small values.
    """
    interacting: tuple[str, ...] = ()
    """Choices whose values are seen in every triple, and not only in pairs, at the default depth."""
    domain: str = ""
    tag: str = ""
    """A word for the cases' names. It tells this family from others of the same operator."""
    then: tuple[str, ...] = ()
    """Operators that follow in a chain. `draw` gives their other arguments as a list, under "then"."""
