"""Sizes for the dimensions that a model leaves open: the best guess, then others to fall back on."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..analysis.facts import Facts
from ..analysis.graph import Graph
from ..analysis.graph_inputs import Dims, GraphInput, Shape
from .equalities import Equalities, find_equalities, size_at
from .extents import Extent, extents
from .formulas import evaluate, is_formula
from .solve import Solved, Solver

_ROWS, _LENGTH = 2, 5
_RANKS = (2, 1, 3, 4, 5, 0)
"""What to try for an input that does not even declare its rank."""
_COMMON_SIZES = (32, 48, 64, 224, 128, 256, 512, 16, 28, 80, 96, 112, 160, 384, 640, 1024, 16000)
_MOST_PLANS = 48
_MOST_SOLVED_PLANS = 32
_MOST_ELEMENTS = 2**22
"""Fallback plans stay below this many elements in an input."""
_ROOMY_ELEMENTS = 2**16


@dataclass(frozen=True)
class Plan:
    """A shape for every input, the size of each open dimension, and why where there is a reason."""

    shapes: dict[str, Shape]
    sizes: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    length: int | None = None
    """The first open size that is not a leading one: what a vector of lengths would hold."""


def symbol(graph_input: GraphInput, axis: int) -> str:
    """The name of an open dimension. One without a name gets a name of its own."""
    dim = None if graph_input.dims is None else graph_input.dims[axis]
    return dim if isinstance(dim, str) else f"{graph_input.name}[{axis}]"


def open_dims(graph_input: GraphInput, shape: Shape) -> dict[str, int]:
    """The size that this shape gives each of the input's open dimensions."""
    dims = (None,) * len(shape) if graph_input.dims is None else graph_input.dims
    if len(dims) != len(shape):
        return {}
    return {symbol(graph_input, k): size for k, size in enumerate(shape) if not isinstance(dims[k], int)}


class Dimensions:
    """Plans for one model. The graph is studied once, and only if a dimension is really left to choose."""

    def __init__(self, graph: Graph, graph_inputs: Sequence[GraphInput]) -> None:
        self._graph = graph
        self._slots = graph_inputs
        self._layouts: dict[tuple[Dims, ...], _Layout] = {}

    def plans(self, known: Mapping[str, Shape], named: Mapping[str, int], data_set: int) -> Iterator[Plan]:
        """Distinct plans around the `known` shapes and `named` sizes, the best first."""
        unranked = any(
            graph_input.dims is None and graph_input.name not in known for graph_input in self._slots
        )
        pins = self.pins(known, named)
        streams = (
            self._layout(known, rank).plans(known, pins, data_set) for rank in _RANKS[: 1 + 5 * unranked]
        )
        seen: list[dict[str, Shape]] = []
        for plan in _in_turn(streams):
            small = all(math.prod(plan.shapes[name]) <= _MOST_ELEMENTS for name in plan.shapes.keys() - known)
            if not seen or (small and plan.shapes not in seen):
                seen.append(plan.shapes)
                yield plan
            if len(seen) == _MOST_PLANS:
                return

    def larger(self, plan: Plan, known: Mapping[str, Shape], named: Mapping[str, int]) -> list[Plan]:
        """Multiples of a plan that worked, for outputs that came out empty or constant."""
        plans = self._layout(plan.shapes, 0).larger(plan, known, self.pins(known, named))
        return [
            larger
            for larger in plans
            if larger.shapes != plan.shapes and max(map(math.prod, larger.shapes.values())) <= _ROOMY_ELEMENTS
        ]

    def pins(self, known: Mapping[str, Shape], named: Mapping[str, int]) -> dict[str, int]:
        pins = dict(named)
        for graph_input in reversed(self._slots):
            if graph_input.name in known:
                pins |= open_dims(graph_input, known[graph_input.name])
        return pins

    def limits(
        self, graph_input: GraphInput, rank: int, known: Mapping[str, Shape], named: Mapping[str, int]
    ) -> tuple[Dims, list[Extent]]:
        """The input's shape with each size that is already decided, and what the graph asks of each axis."""
        layout = self._layout({graph_input.name: (0,) * rank, **known}, _RANKS[0])
        return layout.limits(graph_input.name, known, self.pins(known, named))

    def _layout(self, known: Mapping[str, Shape], rank: int) -> "_Layout":
        templates: dict[str, Dims] = {}
        for graph_input in self._slots:
            dims = graph_input.dims
            if dims is None:
                dims = (None,) * (len(known[graph_input.name]) if graph_input.name in known else rank)
            templates[graph_input.name] = tuple(
                d if isinstance(d, int) else symbol(graph_input, k) for k, d in enumerate(dims)
            )
        key = tuple(templates.values())
        if key not in self._layouts:
            self._layouts[key] = _Layout(self._graph, templates)
        return self._layouts[key]


def _in_turn(streams: Iterator[Iterator[Plan]]) -> Iterator[Plan]:
    started = []
    for stream in streams:
        started.append(stream)
        yield next(stream)
    for plans in itertools.zip_longest(*started):
        yield from (plan for plan in plans if plan is not None)


class _Layout:
    """The inputs' shapes with a symbol for each open dimension, and what the graph says of those."""

    def __init__(self, graph: Graph, templates: dict[str, Dims]) -> None:
        self._graph = graph
        self._templates = templates
        self._solutions: dict[object, dict[str, Solved]] = {}
        self.symbols: dict[str, bool] = {}
        """Whether each one leads a tensor of several axes, as a batch does."""
        for dims in templates.values():
            for axis, dim in enumerate(dims):
                if isinstance(dim, str):
                    self.symbols[dim] = self.symbols.get(dim, False) or (axis == 0 and len(dims) > 1)

    @cached_property
    def _facts(self) -> Facts:
        return Facts(self._graph, self._templates, {}, {})

    @cached_property
    def _ties(self) -> Equalities:
        return find_equalities(self._facts, set(self.symbols))

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.symbols:
            groups.setdefault(self._ties.leader(name), []).append(name)
        return {members[0]: members for members in groups.values()}

    @cached_property
    def _extents(self) -> dict[str, Extent]:
        """By group."""
        group_of = {name: group for group, members in self._groups.items() for name in members}
        found = dict.fromkeys(self._groups, Extent())
        for name, by_axis in extents(self._facts, self._templates, self._ties.pinned).items():
            for axis, extent in by_axis.items():
                if -axis <= len(dims := self._templates[name]) and isinstance(dim := dims[axis], str):
                    found[group_of[dim]] = extent & found[group_of[dim]]
        return found

    def _leads(self, group: str) -> bool:
        return any(self.symbols[name] for name in self._groups[group])

    def _settled(self, pins: Mapping[str, int]) -> dict[str, int]:
        """The groups whose size the user, or else a weight or a declared output, decides."""
        return {
            group: source[name]
            for source in (self._ties.pinned, pins)
            for group, members in self._groups.items()
            for name in members
            if name in source
        }

    def distinct(self, pins: Mapping[str, int], data_set: int) -> dict[str, int]:
        sizes = self._settled(pins)
        for group, extent in self._extents.items():
            if group in sizes:
                continue
            step = extent.multiple
            size = _round_up(max(extent.least, _ROWS if self._leads(group) else _LENGTH), step)
            size += step * (data_set % (3 if self._leads(group) else 4))
            while size in sizes.values():
                size += step
            sizes[group] = _round_up(extent.least, step) if extent.exact else size
        return sizes

    def _solved(self, known: Mapping[str, Shape], pins: Mapping[str, int]) -> dict[str, Solved]:
        """The groups whose size follows from a constant behind strides and reshapes."""
        if self.symbols.keys() <= pins.keys() or not self._ties.targets:
            return {}
        key = (tuple(known.items()), tuple(pins.items()))
        if key not in self._solutions:
            settled = self._settled(pins)
            free = [g for g, extent in self._extents.items() if g not in settled and not extent.exact]
            solved = Solver(
                lambda sizes: Facts(self._graph, self.plan(known, pins, sizes).shapes, {}, {}),
                self.distinct(pins, 0),
                {g: self._extents[g].multiple for g in [g for g in free if not self._leads(g)] or free},
            ).solve(self._ties.targets)
            likely = {
                group: Solved(target.size, target.node)
                for group in free
                for name in self._groups[group]
                if (target := self._ties.likely.get(name))
            }
            self._solutions[key] = likely | solved
        return self._solutions[key]

    def limits(
        self, name: str, known: Mapping[str, Shape], pins: Mapping[str, int]
    ) -> tuple[Dims, list[Extent]]:
        settled = self._settled(pins)
        solved = {g: Extent(found.size, exact=True) for g, found in self._solved(known, pins).items()}
        group_of = {member: group for group, members in self._groups.items() for member in members}
        dims = self._templates[name]
        return (
            tuple(pins.get(d, settled.get(group_of[d], d)) if isinstance(d, str) else d for d in dims),
            [(self._extents | solved)[group_of[d]] if isinstance(d, str) else Extent() for d in dims],
        )

    def plans(self, known: Mapping[str, Shape], pins: Mapping[str, int], data_set: int) -> Iterator[Plan]:
        if solved := {n: found for g, found in self._solved(known, pins).items() for n in self._groups[g]}:
            sizes = {name: found.size for name, found in solved.items()}
            reasons = {name: f"solved for {found.node}" for name, found in solved.items()}
            for plan in itertools.islice(
                self._guesses(known, {**pins, **sizes}, data_set), _MOST_SOLVED_PLANS
            ):
                yield replace(plan, reasons=plan.reasons | reasons)
        yield from self._guesses(known, pins, data_set)

    def _guesses(self, known: Mapping[str, Shape], pins: Mapping[str, int], data_set: int) -> Iterator[Plan]:
        if self.symbols.keys() <= pins.keys():
            yield self._plan(known, {name: pins[name] for name in self.symbols}, {})
            return
        best = self.distinct(pins, data_set)
        yield self.plan(known, pins, best)
        for changes in self._fallbacks(known, pins, best):
            changes = {g: size for g, size in changes.items() if size != best[g] or is_formula(g)}
            yield self.plan(known, pins, best | changes, changed=changes)

    def larger(self, plan: Plan, known: Mapping[str, Shape], pins: Mapping[str, int]) -> Iterator[Plan]:
        """Multiplying keeps the equalities, sums and divisibility that made the plan work."""
        if self.symbols.keys() <= pins.keys():
            return
        sizes, settled = {group: plan.sizes[group] for group in self._groups}, self._settled(pins)
        free = [group for group in sizes if group not in settled and not self._extents[group].exact]
        rows = [group for group in free if self._leads(group)]
        for groups, times in (rows, 8), (free, 4), (rows, 64):
            changes = {group: sizes[group] * times for group in groups}
            yield self.plan(known, pins, sizes | changes, changed=changes)

    def _fallbacks(
        self, known: Mapping[str, Shape], pins: Mapping[str, int], best: dict[str, int]
    ) -> Iterator[dict[str, int]]:
        """Changes to the best sizes, for ties and limits that shape inference cannot see."""
        settled = self._settled(pins)
        free = [group for group in self._groups if group not in settled]
        if not free:
            return
        rows = [group for group in free if self._leads(group)]
        windowed = [g for g in free if self._extents[g].multiple > 1 or self._extents[g].least > 5]
        rest = [group for group in free if group not in rows]
        plain = [group for group in free if group not in windowed]
        batch = next((best[group] for group in self._groups if self._leads(group)), 2)
        length = next((best[group] for group in self._groups if not self._leads(group)), batch)
        same_rows, one_row = dict.fromkeys(rows, batch), dict.fromkeys(rows, 1)

        yield self._followers(known, pins, best, free)
        yield same_rows
        yield same_rows | dict.fromkeys(rest, length)
        others = [group for group in self._groups if not self._leads(group)][:4]
        for total in reversed(rest[:4]):
            for a, b in itertools.combinations([group for group in others if group != total], 2):
                yield same_rows | {total: best[a] + best[b]}
        yield dict.fromkeys(plain, batch)
        yield from self._borrowed(free)
        for group in rest[:4]:
            yield same_rows | {group: self._extents[group].multiple}
        yield one_row
        yield one_row | dict.fromkeys(rest, max((best[group] for group in rest), default=1))
        varying = windowed or rest or rows
        small = {group: batch for group in plain if group not in varying}
        for times in (1, 2, 3, 4) if windowed else (4, 3, 2, 8):
            yield small | {group: self._extents[group].multiple * times for group in varying}
        for size in _COMMON_SIZES[:4] if rest != varying else ():
            yield same_rows | dict.fromkeys(rest, size)
        for size in _COMMON_SIZES:
            yield small | dict.fromkeys(varying, size)
        yield dict.fromkeys(free, 1)
        for size in _COMMON_SIZES[:7]:
            yield dict.fromkeys(plain, 1) | dict.fromkeys(varying, size)

    def _borrowed(self, free: list[str]) -> Iterator[dict[str, int]]:
        """The sizes that another input has fixed on the same axes."""
        for lender in list(dict.fromkeys(self._templates.values()))[:4]:
            yield {
                dim: size
                for dims in self._templates.values()
                for dim, size in zip(dims, lender if len(dims) == len(lender) else lender[:1], strict=False)
                if isinstance(dim, str) and dim in free and isinstance(size, int)
            }

    def _followers(
        self, known: Mapping[str, Shape], pins: Mapping[str, int], best: dict[str, int], free: list[str]
    ) -> dict[str, int]:
        """Infer with one dimension left open, to read the size that the graph computes for it."""
        changes: dict[str, int] = {}
        places = [
            (g, self._ties.follows[n]) for g in free for n in self._groups[g] if n in self._ties.follows
        ]
        for group, place in reversed(places[-6:]):
            shapes = self.plan(known, pins, best | changes, changed=changes).shapes
            partly = {
                name: tuple(
                    dim if dim in self._groups[group] else size
                    for dim, size in zip(dims, shapes[name], strict=False)
                )
                for name, dims in self._templates.items()
            }
            if isinstance(size := size_at(Facts(self._graph, partly, {}, {}), place), int) and size > 0:
                changes[group] = size
        return changes

    def plan(
        self,
        known: Mapping[str, Shape],
        pins: Mapping[str, int],
        by_group: dict[str, int],
        changed: Mapping[str, int] | None = None,
    ) -> Plan:
        sizes = {name: pins.get(name, by_group[g]) for g, members in self._groups.items() for name in members}
        reasons = {}
        for group, members in self._groups.items():
            for name in members:
                if name in pins:
                    continue
                if changed and group in changed:
                    reasons[name] = "found by trial"
                elif (computed := evaluate(name, sizes)) is not None:
                    sizes[name], reasons[name] = computed, "as its name says"
                else:
                    reasons[name] = self._reason(name, group)
        return self._plan(known, sizes, reasons)

    def _reason(self, name: str, group: str) -> str:
        extent = self._extents[group]
        if name in self._ties.pinned:
            return "fixed by a weight or an output"
        if name != group:
            return f"must equal {group}"
        if extent.exact:
            return f"fixed by {extent.node}"
        wishes = [f"at least {extent.least}"] * (extent.least > 5)
        wishes += [f"a multiple of {extent.multiple}"] * (extent.multiple > 1)
        return f"{' and '.join(wishes)} for {extent.node}" if wishes else "free"

    def _plan(self, known: Mapping[str, Shape], sizes: dict[str, int], reasons: dict[str, str]) -> Plan:
        shapes = {
            name: known[name]
            if name in known
            else tuple(d if isinstance(d, int) else sizes[d or ""] for d in dims)
            for name, dims in self._templates.items()
        }
        length = next((sizes[name] for name, leads in self.symbols.items() if not leads), None)
        return Plan(shapes, sizes, reasons, length)


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
