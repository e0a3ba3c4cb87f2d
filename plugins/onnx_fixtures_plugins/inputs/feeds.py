"""One data set's inputs: what the user fixed, and each attempt at the rest."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

import onnx_fixtures as fx

from .derive import derive
from .dimensions import Dimensions, Plan, symbol
from .draw import Style, derived, generator
from .facts import Facts
from .framing import Framing, Size, framings, layouts
from .graph import SMALL, Graph
from .hints import Hint
from .needs import Need
from .options import ChoiceOptions, ImageOptions, NormalOptions, RangeOptions, ValueOptions
from .slots import Dims, Shape, Slot, check_size, shape_of

Needs = dict[str, Need | None]

_FOLLOW_THE_SHAPE = (RangeOptions, NormalOptions, ChoiceOptions, ValueOptions)


class Study:
    """What is learnt about a model once, and shared by its data sets."""

    def __init__(self, ctx: fx.StageContext, slots: Sequence[Slot], seed: int) -> None:
        self.ctx = ctx
        self.slots = slots
        self.seed = seed
        self._last: tuple[object, Needs] | None = None

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.ctx.model.proto, self.ctx.model.array)

    @cached_property
    def dimensions(self) -> Dimensions:
        return Dimensions(self.graph, self.slots)

    @cached_property
    def static_plan(self) -> Plan | None:
        """The only plan there is, if the model fixes every shape."""
        shapes = {}
        for slot in self.slots:
            shapes[slot.name] = tuple([dim for dim in slot.dims or () if isinstance(dim, int)])
            if shapes[slot.name] != slot.dims:
                return None
        return Plan(shapes)

    def needs(self, plan: Plan, given: Mapping[str, fx.Value]) -> Needs:
        """The needs of the inputs that are not given."""
        small = {k: v for k, v in given.items() if isinstance(v, np.ndarray) and v.size <= SMALL}
        key = (plan.shapes, list(given), [repr(array.tolist()) for array in small.values()])
        if self._last is None or self._last[0] != key:
            facts = Facts(self.graph, plan.shapes, plan.sizes, small)
            free = [slot for slot in self.slots if slot.name not in given]
            self._last = key, derive(facts, free, self.ctx.operator_rules)
        return self._last[1]


@dataclass(frozen=True)
class Feed:
    """A value for every input, and how the derived ones came about."""

    values: dict[str, fx.Value]
    plan: Plan
    needs: Needs
    styles: dict[str, Style]


@dataclass(frozen=True)
class Picture:
    """How a picture was fed, out of which `choices`, and the size it had before it was resized to suit."""

    framing: Framing
    choices: list[Framing]
    own: Size
    rival: str | None = None
    """Another layout that the model takes as well."""


class Feeds:
    """Makes the attempts for one data set.

    `take` picks among the ways to feed a picture whose shape the model leaves open; 0 is the best guess.
    """

    def __init__(
        self,
        study: Study,
        number: int,
        stored: Mapping[str, fx.Value],
        hints: Mapping[str, Hint],
        named: Mapping[str, int],
        take: int = 0,
    ) -> None:
        self.study = study
        self.number = number
        self.hints = {name: hint for name, hint in hints.items() if name not in stored}
        self.named = named
        self.fixed = dict(stored)
        self.pictures: dict[str, Picture] = {}
        self._known = {name: hint.shape for name, hint in self.hints.items() if hint.shape is not None}
        self._known |= {
            name: shape for name, value in stored.items() if (shape := shape_of(value)) is not None
        }
        hinted = [(slot, self.hints[slot.name]) for slot in study.slots if slot.name in self.hints]
        # Pictures go last, since they can adapt to the sizes that other hints fix.
        for slot, hint in sorted(hinted, key=lambda pair: isinstance(pair[1].options, ImageOptions)):
            if hint.has_own_shape or (hint.generator and not isinstance(hint.options, _FOLLOW_THE_SHAPE)):
                self._probe(slot, hint, take)

    def _probe(self, slot: Slot, hint: Hint, take: int) -> None:
        """Call a generator that may bring its own shape, so that the other inputs can follow it."""
        shape = next(self.plans()).shapes[slot.name]
        dims = self._dims(slot, self.named)
        if isinstance(hint.options, ImageOptions) and slot.is_tensor and shape != slot.dims:
            value = self._picture(slot, hint, shape, take)
        else:
            value = hint.generate(self.study.ctx, slot, dims, shape, self.number, self._rng(slot, 0))
        own = shape_of(value)
        if hint.has_own_shape or own not in (None, shape):
            self.fixed[slot.name] = value
            if own is not None:
                self._known[slot.name] = own

    def _picture(self, slot: Slot, hint: Hint, shape: Shape, take: int) -> fx.Value:
        study, options = self.study, hint.options
        dims, extents = study.dimensions.limits(slot, len(options.layout or "NCHW"), self._known, self.named)
        dims = self._known.get(slot.name, dims)

        def generate(**keys: object) -> fx.Value:
            framed = replace(hint, options=msgspec.structs.replace(options, **keys))
            return framed.generate(study.ctx, slot, dims, shape, self.number, self._rng(slot, 0))

        if options.layout:
            candidates = [options.layout] if len(options.layout) == len(dims) else []
        else:
            candidates = layouts(study.graph, next(self.plans()).shapes, slot.name, dims)
        if not candidates:
            return generate()  # The generator says why no layout fits.
        plans = self.plans() if take else ()
        planned = [plan.shapes[slot.name] for plan in plans if len(plan.shapes[slot.name]) == len(dims)]
        choices = framings(options, candidates, dims, extents, planned)
        framing = choices[min(take, len(choices) - 1)]
        value = generate(layout=framing.layout, channels=framing.channels)
        height, width = ((shape_of(value) or ())[framing.layout.index(axis)] for axis in "HW")
        self.pictures[slot.name] = Picture(framing, choices, (height, width))
        if (size := framing.size((height, width))) == (height, width):
            return value
        return generate(layout=framing.layout, channels=framing.channels, size=size)

    def _dims(self, slot: Slot, sizes: Mapping[str, int]) -> Dims | None:
        """The declared shape, narrowed by the input's hint and by these sizes."""
        if slot.name in self._known or slot.dims is None:
            return self._known.get(slot.name)
        return tuple(
            d if isinstance(d, int) else sizes.get(symbol(slot, k), d) for k, d in enumerate(slot.dims)
        )

    def _rng(self, slot: Slot, attempt: int) -> np.random.Generator:
        return generator(self.study.seed, slot.name, self.number, attempt)

    def plans(self) -> Iterator[Plan]:
        if (plan := self.study.static_plan) is not None:
            return iter([plan])
        return self.study.dimensions.plans(self._known, self.named, self.number)

    def larger_plans(self, plan: Plan) -> list[Plan]:
        if self.study.static_plan is not None:
            return []
        return self.study.dimensions.larger(plan, self._known, self.named)

    @property
    def varies(self) -> bool:
        """Whether another attempt with the same plan could give other values."""
        constant = {name for name, hint in self.hints.items() if isinstance(hint.options, ValueOptions)}
        constant |= {slot.name for slot in self.study.slots if 0 in (slot.dims or ())}
        return len(constant | self.fixed.keys()) < len(self.study.slots)

    def attempt(self, plan: Plan, style: Style, attempt: int) -> Feed:
        study, values, free = self.study, dict(self.fixed), []
        for slot in study.slots:
            if slot.name in values:
                continue
            shape = plan.shapes[slot.name]
            check_size(slot.name, slot.dtype, shape)
            if (hint := self.hints.get(slot.name)) is not None and hint.generator is not None:
                dims = self._dims(slot, self.named)
                values[slot.name] = hint.generate(
                    study.ctx, slot, dims, shape, self.number, self._rng(slot, attempt)
                )
            else:
                free.append(slot)
        needs = study.needs(plan, values) if free else {}
        if style.sizes:
            needs = needs | _as_sizes(style.sizes, free, plan, needs)
        styles = {}
        for slot in free:
            shape = plan.shapes[slot.name]
            styles[slot.name] = own = _for_shape(style, shape, plan)
            if slot.dims != shape:
                slot = replace(slot, dims=self._dims(slot, self.named))
            rng = self._rng(slot, attempt)
            values[slot.name] = derived(slot, shape, needs[slot.name], own, rng, self.number + attempt)
        return Feed({slot.name: values[slot.name] for slot in study.slots}, plan, needs, styles)


def _as_sizes(sizes: Shape, slots: Sequence[Slot], plan: Plan, needs: Needs) -> Needs:
    return {
        slot.name: Need(value=sizes[:count], reasons=("sizes of the declared output",))
        for slot in slots
        if slot.dtype.kind == "i"
        and 0 < (count := math.prod(plan.shapes[slot.name])) <= len(sizes)
        and ((need := needs[slot.name]) is None or (need.value is None and need.high is None))
    }


def _for_shape(style: Style, shape: Shape, plan: Plan) -> Style:
    if style.lengths and (len(shape) < 2 or math.prod(shape) == shape[0]):
        return replace(style, integers=(plan.length or 1,) * 2)
    return style
