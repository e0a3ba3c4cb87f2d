"""The record of an operator."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

from onnx import NodeProto

import onnx_fixtures as fx

from ..attributes import attribute
from .demands.carrying import Carry
from .fitting import Fit
from .leeway.difference import Leeway
from .open_results import Check, Known
from .shape_rules import SHAPE_RULES

Rounding = Literal["none", "elementwise", "approximated", "summed"]

Trait = Literal[
    # How it rounds. With none of these four, it rounds as a sum does.
    "exact",  # It rounds nothing.
    "moves",  # It is exact, and only picks or rearranges elements.
    "elementwise",  # Each element of the result is rounded about once.
    "approximated",  # The same, but the error need not shrink with small values.
    # How its results follow from its operands.
    "step",  # The last bit of a float operand can change a result by far more.
    "random",  # It draws random numbers. One with a `training` operand does so only in training.
    "quantized",  # It computes on quantized integers, so engines may differ by whole steps.
    "faithful",  # A change to any operand shows in the result.
    "total",  # No value makes it fail, or changes the shape of its result.
    "makes_nan",  # It gives NaN for some finite operands.
    # What its results are.
    "discrete",  # They are truths, counts, places or codes, whatever the operands are.
    "counts",  # They are sizes or places.
    "on_sizes",  # Exporters compute sizes with it, and it keeps modest numbers modest.
    "converts",  # An attribute or another operand gives their element type.
    "same_shape",  # The first has the shape of the first operand.
    "broadcasts",  # They have the shape that all operands broadcast to.
    "splits",  # Each is a part of the first operand.
    "channels_first",  # The first operand has a batch, channels and then spatial axes.
]

Role = Literal[
    "data",
    "like",  # Only its type or its shape is read.
    "sizes",  # It holds sizes that the result will have. Shape inference reads its values.
    "shape",  # It decides the result's shape in another way. Shape inference reads its values.
    "axis",  # An axis that leaves the result's shape alone.
    "index",
    "checked_index",  # An index whose values shape inference checks.
    "condition",
    "scale",
    "zero_point",
    "ratio",  # The share of elements that are dropped at random.
    "training",  # Whether any are dropped.
    "setting",  # Any other number or short list that might as well be an attribute.
]
SHAPING: tuple[Role, ...] = ("sizes", "shape")

_TRAITS, _ROLES = frozenset(get_args(Trait)), frozenset(get_args(Role))
_ROUNDINGS: dict[Trait, Rounding] = {
    "exact": "none",
    "moves": "none",
    "elementwise": "elementwise",
    "approximated": "approximated",
}

Oracle = Callable[..., Any]
Rule = Callable[[fx.Operand], fx.Demand | None]


class Cases:
    """An operator's cases in onnx:ops. `fx.OperatorFamily` describes the arguments.

    `shared_rules` apply beside the `rules`. `rounding` replaces the operator's, for cases that are drawn to
    round less. `oracle` is for one that knows only these cases, and not any node.
    """

    def __init__(
        self,
        draw: Callable[[fx.OperatorCase], Mapping[str, Any]],
        choices: Mapping[str, Any],
        *rules: Callable[..., object],
        shared_rules: Sequence[Callable[..., object]] = SHAPE_RULES,
        interacting: Sequence[str] = (),
        rounding: Rounding | None = None,
        oracle: Oracle | None = None,
        tag: str = "",
    ) -> None:
        self.draw, self.choices, self.rules = draw, choices, (*shared_rules, *rules)
        self.interacting, self.rounding, self.oracle, self.tag = interacting, rounding, oracle, tag


@dataclass(frozen=True)
class Operator:
    """All that we know of an operator, beyond its schema.

    `traits` and `roles` are words with spaces between them. So is `name`, for operators that are alike.
    """

    name: str
    traits: str = ""
    _: KW_ONLY
    domain: str = ""
    exact_with: tuple[str, ...] = ()
    """An attribute, and its values with which nothing is rounded. Leaving it out must be one such way."""
    roles: str = "data"
    """The role of each operand. The last role holds for all further operands."""
    sized_by: tuple[int, ...] = ()
    """The operands whose values decide a result's shape, though shape inference does not read them."""
    demands: Mapping[int, fx.Demand | Rule] = field(default_factory=dict)
    """What it asks of its operands, by position. A rule that meets an unknown size asks for nothing."""
    carry: Carry | None = None
    """How a demand on its result becomes a demand on each `data` operand."""
    checks: Sequence[Check] = ()
    """These find the elements that the specification leaves open. With none, every result is defined."""
    leeway: Sequence[Leeway] = ()
    """The other results that its schema allows. An engine that gives one departs from convention."""
    oracle: Oracle | None = None
    """`oracle(case, *operands)` computes any node of this operator. `evaluate` calls it."""
    certain: Callable[[NodeProto, Known], Any] | None = None
    """For a random operator: True if a node draws nothing, or else a mask of what is certain."""
    cases: Cases | Sequence[Cases] = ()
    fit: Fit | None = None
    """Gives settings and operands that suit a tensor. onnx:graphs needs this and an oracle."""
    unsettled: Callable[..., bool] | None = None
    """`unsettled(case, *operands)` says that right engines differ on this node.

    No graph gets such a node, and shrinking makes none.
    """

    def __post_init__(self) -> None:
        if unknown := (set(self.traits.split()) - _TRAITS) | (set(self.roles.split()) - _ROLES):
            raise ValueError(f"the record of {self.name} has unknown traits or roles: {sorted(unknown)}")

    def has(self, trait: Trait) -> bool:
        return trait in self._traits

    @cached_property
    def _traits(self) -> frozenset[str]:
        return frozenset(self.traits.split())

    @cached_property
    def rounding(self) -> Rounding:
        """How far its floats may be off, at worst. `fx.OperatorFamily` describes the kinds."""
        return next((rounding for trait, rounding in _ROUNDINGS.items() if self.has(trait)), "summed")

    def is_exact(self, node: NodeProto) -> bool:
        """Whether every right engine gives this node the same bits for the same operands."""
        if not self.exact_with:
            return self.rounding == "none"
        name, *values = self.exact_with
        return attribute(node, name) in (None, *values)

    def role(self, position: int) -> str:
        roles = self.roles.split()
        return roles[min(position, len(roles) - 1)]

    def operands(self, node: NodeProto, *roles: Role) -> list[str]:
        """The names of the node's inputs that have one of these roles."""
        return [name for position, name in enumerate(node.input) if name and self.role(position) in roles]

    def families(self) -> Iterator[fx.OperatorFamily]:
        """Its cases, in the form in which plugins give theirs."""
        for cases in [self.cases] if isinstance(self.cases, Cases) else self.cases:
            yield fx.OperatorFamily(
                (self.name,),
                cases.draw,
                choices=cases.choices,
                rules=cases.rules,
                oracle=cases.oracle or self.oracle,
                rounding=cases.rounding or self.rounding,
                interacting=tuple(cases.interacting),
                domain=self.domain,
                tag=cases.tag,
            )

    def with_rules(self, rules: Iterable[fx.OperatorRule]) -> Self:
        """The record with plugins' rules in place of its own demands on those operands."""
        return replace(self, demands={**self.demands, **{rule.operand: rule.rule for rule in rules}})
