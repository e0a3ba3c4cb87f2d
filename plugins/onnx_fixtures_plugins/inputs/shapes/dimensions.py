"""Sizes for the dimensions that a model leaves open: the best guess, then others to fall back on."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ..analysis.facts import Facts
from ..analysis.graph import Graph
from ..analysis.graph_inputs import Dims, GraphInput, Shape, declared_dims, innermost
from .equalities import Equalities, find_equalities, size_at
from .extents import Extent, extents
from .formulas import formula_in_name, size_from_name
from .guesses.ladder import OpenDimensions, ladder
from .plan import BY_TRIAL, Plan, open_dims, symbol
from .solve import Solved, Solver

MOST_PLANS = 48

_ROWS, _LENGTH = 2, 5
_RANKS = (2, 1, 3, 4, 5, 0)
"""What to try for an input that does not even declare its rank."""
_MOST_SOLVED_PLANS = 32
_BUDGET = 2**16
"""In an input with more elements than this, open dimensions shrink towards the least size above 1."""
_GROWTH = 4
"""An input whose fixed axes nearly fill the budget may still be this many times its least size."""
_MOST_ELEMENTS = 2**22
"""In an input with more elements than this they shrink to 1, and no fallback plan has such an input."""
_MOST_WEIGHT_SIZES = 6


class Dimensions:
    """Plans for one model. The graph is studied once, and only if a dimension is really left to choose."""

    def __init__(self, graph: Graph, graph_inputs: Sequence[GraphInput]) -> None:
        self._graph = graph
        self._graph_inputs = graph_inputs
        self._by_ranks: dict[tuple[Dims, ...], _SymbolicShapes] = {}

    def plans(self, known: Mapping[str, Shape], named: Mapping[str, int], data_set: int) -> Iterator[Plan]:
        """Distinct plans around the `known` shapes and `named` sizes, the best first."""
        unranked = any(
            graph_input.dims is None and graph_input.name not in known for graph_input in self._graph_inputs
        )
        pins = self.pins(known, named)
        ranks = _RANKS if unranked else _RANKS[:1]
        streams = (self._symbolic(known, rank).plans(known, pins, data_set) for rank in ranks)
        seen: list[dict[str, Shape]] = []
        for plan in in_turn(streams):
            small = all(math.prod(plan.shapes[name]) <= _MOST_ELEMENTS for name in plan.shapes.keys() - known)
            if not seen or (small and plan.shapes not in seen):
                seen.append(plan.shapes)
                yield plan
            if len(seen) == MOST_PLANS:
                return

    def larger(self, plan: Plan, known: Mapping[str, Shape], pins: Mapping[str, int]) -> list[Plan]:
        """Multiples of a plan that worked, for outputs that came out empty or constant."""
        return [
            larger
            for larger in self._symbolic(plan.shapes, 0).larger(plan, known, pins)
            if larger.shapes != plan.shapes and max(map(math.prod, larger.shapes.values())) <= _BUDGET
        ]

    def smallest(self, plan: Plan, known: Mapping[str, Shape], pins: Mapping[str, int]) -> Plan:
        """The plan with each free dimension at its least size above 1, for outputs that came out huge."""
        return self._symbolic(plan.shapes, 0).smallest(plan, known, pins)

    def regretted(self, plan: Plan) -> list[str]:
        """The dimensions that trial left at 1, which hides mistakes, or in an input over the budget."""
        return self._symbolic(plan.shapes, 0).regretted(plan)

    def resized(
        self, plan: Plan, name: str, known: Mapping[str, Shape], pins: Mapping[str, int]
    ) -> list[Plan]:
        """The plan with better sizes for one of the `regretted` dimensions, the best first."""
        return self._symbolic(plan.shapes, 0).resized(plan, name, known, pins)

    def pins(self, known: Mapping[str, Shape], named: Mapping[str, int]) -> dict[str, int]:
        """The size of each dimension that the user decided, by name or by an input's shape."""
        pins = dict(named)
        for graph_input in reversed(self._graph_inputs):
            if graph_input.name in known:
                pins |= open_dims(graph_input, known[graph_input.name])
        return pins

    def limits(
        self, graph_input: GraphInput, rank: int, known: Mapping[str, Shape], named: Mapping[str, int]
    ) -> tuple[Dims, list[Extent]]:
        """The input's shape with each size that is already decided, and what the graph asks of each axis."""
        symbolic = self._symbolic({graph_input.name: (0,) * rank, **known}, _RANKS[0])
        return symbolic.limits(graph_input.name, known, self.pins(known, named))

    def _symbolic(self, known: Mapping[str, Shape], rank: int) -> "_SymbolicShapes":
        templates: dict[str, Dims] = {}
        for graph_input in self._graph_inputs:
            dims = graph_input.dims
            if dims is None:
                dims = (None,) * (len(known[graph_input.name]) if graph_input.name in known else rank)
            templates[graph_input.name] = tuple(
                d if isinstance(d, int) else symbol(graph_input, k) for k, d in enumerate(dims)
            )
        key = tuple(templates.values())
        if key not in self._by_ranks:
            self._by_ranks[key] = _SymbolicShapes(self._graph, templates)
        return self._by_ranks[key]


def in_turn(streams: Iterator[Iterator[Plan]]) -> Iterator[Plan]:
    """The first plan of each stream, then the second of each, and so on."""
    started = []
    for stream in streams:
        started.append(stream)
        yield next(stream)
    for plans in itertools.zip_longest(*started):
        yield from (plan for plan in plans if plan is not None)


class _SymbolicShapes:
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
    def _equalities(self) -> Equalities:
        return find_equalities(self._facts, set(self.symbols))

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        """The dimensions that must be equal, under the name of the first."""
        groups: dict[str, list[str]] = {}
        for name in self.symbols:
            groups.setdefault(self._equalities.leader(name), []).append(name)
        return {members[0]: members for members in groups.values()}

    @cached_property
    def _group_of(self) -> dict[str, str]:
        return {name: group for group, members in self._groups.items() for name in members}

    @cached_property
    def _extents(self) -> dict[str, Extent]:
        """By group."""
        group_of = self._group_of
        found = dict.fromkeys(self._groups, Extent())
        for name, by_axis in extents(self._facts, self._templates, self._equalities.pinned).items():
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
            for source in (self._equalities.pinned, pins)
            for group, members in self._groups.items()
            for name in members
            if name in source
        }

    def _free(self, pins: Mapping[str, int]) -> list[str]:
        settled = self._settled(pins)
        return [group for group, extent in self._extents.items() if group not in settled and not extent.exact]

    def distinct(self, pins: Mapping[str, int], data_set: int) -> dict[str, int]:
        """The first choice: sizes that differ from each other and from those of the next data set."""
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
        return self._within_budget(sizes, pins)

    def _within_budget(self, sizes: dict[str, int], pins: Mapping[str, int]) -> dict[str, int]:
        free = self._free(pins)
        least = sizes | {group: self._least(group, 1) for group in free}
        for dims in self._templates.values():
            budget = max(_BUDGET, _GROWTH * self._elements(dims, least))
            self._shrink(sizes, dims, free, budget, floor=2)
            self._shrink(sizes, dims, free, _MOST_ELEMENTS, floor=1)
        return sizes

    def _shrink(self, sizes: dict[str, int], dims: Dims, free: list[str], budget: int, floor: int) -> None:
        groups = [self._group_of[dim] for dim in dims if isinstance(dim, str)]
        while self._elements(dims, sizes) > budget:
            groups = [g for g in groups if g in free and sizes[g] > self._least(g, floor)]
            if not groups:
                return
            # A batch of 1 hides the least, since nothing is summed along it.
            largest = max(groups, key=lambda g: (floor == 1 and self._leads(g), sizes[g]))
            sizes[largest] -= self._extents[largest].multiple

    def _elements(self, dims: Dims, sizes: Mapping[str, int]) -> int:
        return math.prod(sizes[self._group_of[dim]] if isinstance(dim, str) else dim or 0 for dim in dims)

    def _least(self, group: str, floor: int) -> int:
        extent = self._extents[group]
        return _round_up(max(extent.least, floor), extent.multiple)

    def _solved(self, known: Mapping[str, Shape], pins: Mapping[str, int]) -> dict[str, Solved]:
        """The groups whose size follows from a constant behind strides and reshapes."""
        if self.symbols.keys() <= pins.keys() or not self._equalities.targets:
            return {}
        key = (tuple(known.items()), tuple(pins.items()))
        if key not in self._solutions:
            free = self._free(pins)
            solved = Solver(
                lambda sizes: Facts(self._graph, self.plan(known, pins, sizes).shapes, {}, {}),
                self.distinct(pins, 0),
                {g: self._extents[g].multiple for g in [g for g in free if not self._leads(g)] or free},
            ).solve(self._equalities.targets)
            likely = {
                group: Solved(target.size, target.node)
                for group in free
                for name in self._groups[group]
                if (target := self._equalities.likely.get(name))
            }
            self._solutions[key] = likely | solved
        return self._solutions[key]

    def limits(
        self, name: str, known: Mapping[str, Shape], pins: Mapping[str, int]
    ) -> tuple[Dims, list[Extent]]:
        settled = self._settled(pins)
        solved = {g: Extent(found.size, exact=True) for g, found in self._solved(known, pins).items()}
        group_of = self._group_of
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
        for rung, changes in enumerate(self._fallbacks(known, pins, best)):
            changes = {g: size for g, size in changes.items() if size != best[g] or formula_in_name(g)}
            why = f"{BY_TRIAL} (guess `ladder`)" if rung else BY_TRIAL
            yield self.plan(known, pins, best | changes, changed=changes, why=why)

    def larger(self, plan: Plan, known: Mapping[str, Shape], pins: Mapping[str, int]) -> Iterator[Plan]:
        """Multiplying keeps the equalities, sums and divisibility that made the plan work."""
        if self.symbols.keys() <= pins.keys():
            return
        sizes, free = self._by_group(plan), self._free(pins)
        rows = [group for group in free if self._leads(group)]
        for groups, times in (rows, 8), (free, 4), (rows, 64):
            changes = {group: sizes[group] * times for group in groups}
            yield self.plan(known, pins, sizes | changes, changed=changes)

    def _by_group(self, plan: Plan) -> dict[str, int]:
        return {group: plan.sizes[group] for group in self._groups}

    def smallest(self, plan: Plan, known: Mapping[str, Shape], pins: Mapping[str, int]) -> Plan:
        if self.symbols.keys() <= pins.keys():
            return plan
        sizes = self._by_group(plan)
        changes = {group: min(sizes[group], self._least(group, 2)) for group in self._free(pins)}
        return self._changed(plan, known, pins, changes, "kept small, as the outputs are large")

    def regretted(self, plan: Plan) -> list[str]:
        tried = [name for name, reason in plan.reasons.items() if reason.startswith(BY_TRIAL)]
        if not tried:
            return []
        large = [dims for name, dims in self._templates.items() if math.prod(plan.shapes[name]) > _BUDGET]
        names = [name for name in tried if plan.sizes[name] == 1 or any(name in dims for dims in large)]
        return list(dict.fromkeys(self._group_of[name] for name in names))

    def resized(
        self, plan: Plan, group: str, known: Mapping[str, Shape], pins: Mapping[str, int]
    ) -> list[Plan]:
        first_choice = self.distinct(pins, 0)[group]
        if plan.sizes[group] > 1:
            sizes = [first_choice] if first_choice < plan.sizes[group] else []
        else:
            # An axis that works only at 1 often broadcasts against a weight, and would also work at its size.
            sizes = [first_choice, *plan.sizes.values(), *self._weight_sizes]
        sizes = [size for size in dict.fromkeys(sizes) if size > 1][: _MOST_WEIGHT_SIZES + 2]
        plans = [self._changed(plan, known, pins, {group: size}, BY_TRIAL) for size in sizes]
        return [one for one in plans if max(map(math.prod, one.shapes.values())) <= _MOST_ELEMENTS]

    @cached_property
    def _weight_sizes(self) -> list[int]:
        """The sizes of the axes of the first weights that the graph uses."""
        sizes: dict[int, None] = {}
        for node in self._graph.nodes:
            for operand in node.inputs:
                if operand is not None and (tensor := self._graph.tensor(operand)) is not None:
                    sizes |= dict.fromkeys(size for size in tensor.dims if size > 1)
            if len(sizes) >= _MOST_WEIGHT_SIZES:
                break
        return list(sizes)

    def _changed(
        self,
        plan: Plan,
        known: Mapping[str, Shape],
        pins: Mapping[str, int],
        changes: dict[str, int],
        why: str,
    ) -> Plan:
        changes = {group: size for group, size in changes.items() if size != plan.sizes[group]}
        changed = self.plan(known, pins, self._by_group(plan) | changes)
        reasons = {name: why for group in changes for name in self._groups[group]}
        return replace(changed, reasons=plan.reasons | reasons)

    def _fallbacks(
        self, known: Mapping[str, Shape], pins: Mapping[str, int], best: dict[str, int]
    ) -> Iterator[dict[str, int]]:
        """Changes to the best sizes, for equalities and limits that symbolic shape inference cannot see."""
        settled = self._settled(pins)
        free = [group for group in self._groups if group not in settled]
        if not free:
            return
        yield self._followers(known, pins, best, free)
        outputs = [declared_dims(innermost(info.type)) for info in self._graph.model.graph.output]
        yield from ladder(
            OpenDimensions(
                refused={group: best[group] for group in self._groups},
                free=free,
                leading=[group for group in self._groups if self._leads(group)],
                extents=self._extents,
                inputs=list(self._templates.values()),
                outputs=[dims for dims in outputs if dims],
            )
        )

    def _followers(
        self, known: Mapping[str, Shape], pins: Mapping[str, int], best: dict[str, int], free: list[str]
    ) -> dict[str, int]:
        """Infer with one dimension left open, to read the size that the graph computes for it."""
        changes: dict[str, int] = {}
        places = [
            (g, self._equalities.follows[n])
            for g in free
            for n in self._groups[g]
            if n in self._equalities.follows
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
        why: str = BY_TRIAL,
    ) -> Plan:
        sizes = {name: pins.get(name, by_group[g]) for g, members in self._groups.items() for name in members}
        reasons = {}
        for group, members in self._groups.items():
            for name in members:
                if name in pins:
                    continue
                if changed and group in changed:
                    reasons[name] = why
                elif (computed := size_from_name(name, sizes)) is not None:
                    sizes[name], reasons[name] = computed, "as its name says"
                else:
                    reasons[name] = self._reason(name, group)
        return self._plan(known, sizes, reasons)

    def _reason(self, name: str, group: str) -> str:
        extent = self._extents[group]
        if name in self._equalities.pinned:
            return "fixed by a weight or an output"
        if name != group:
            return f"must equal {group}"
        if extent.exact:
            return f"fixed by {extent.node}"
        wishes = []
        if extent.least > _LENGTH:
            wishes.append(f"at least {extent.least}")
        if extent.multiple > 1:
            wishes.append(f"a multiple of {extent.multiple}")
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
