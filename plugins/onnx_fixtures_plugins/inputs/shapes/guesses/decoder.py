"""The `decoder` guess: recognize a model with a key-value cache, and what each of its inputs is.

Only the flow of values is read, and never a name. A cache is an input that an attention operator takes as
its past, or one that is extended, given back as an output, and read by a written-out attention.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from ...analysis.data_flow import computed_from, sources_of, uses_after
from ...analysis.facts import MALFORMED, Facts
from ...analysis.graph import BIND, Graph, Node, Value, operators
from ...analysis.graph_inputs import GraphInput, declared_dims
from .attention import (
    POSITION_TABLES,
    Role,
    always_writes_in_place,
    fused_attention,
    head_counts,
    role_of_operand,
)

_CASTS = operators("Cast CastLike Identity QuantizeLinear DequantizeLinear") | {BIND}
_REARRANGE = _CASTS | operators("Expand Flatten Reshape Slice Split Squeeze Tile Transpose Unsqueeze")
_PICK = operators("Gather GatherElements GatherND")
_LOOKUPS = operators("Gather GatherBlockQuantized")
_ARITHMETIC = operators("Add Sub Mul Div")
_PRODUCTS = operators("MatMul FusedMatMul Einsum")
_MASKING = _ARITHMETIC | operators(
    "And Or Not Equal Greater GreaterOrEqual Less LessOrEqual Where Min Max Clip Neg Concat Pad Tanh"
)
_COUNTING = operators("ReduceSum ReduceMax CumSum")
_WRITE_IN_PLACE = operators("TensorScatter ScatterND ScatterElements")
_MOST_TOKEN_TYPES = 4
"""A table with no more rows than this holds kinds of tokens, and not positions."""
_VERY_NEGATIVE = -1000


class Axis(Enum):
    """What an axis of an input counts. Each name, in lower case, is an attribute of `Step`."""

    BATCH = auto()
    NEW = auto()
    PAST = auto()
    TOTAL = auto()
    CAPACITY = auto()


@dataclass(frozen=True)
class DecoderInput:
    """An input with its role. `node` is the one that shows the role."""

    declared: GraphInput
    role: Role
    node: Node
    axes: dict[int, Axis] = field(default_factory=dict)
    head_sizes: dict[int, int] = field(default_factory=dict)
    """For a cache: the number and the width of its heads, by axis."""
    true_means_yes: bool = True
    """For a mask, that 1 keeps a token. For a switch, that true reads the cache."""


@dataclass(frozen=True)
class Decoder:
    inputs: dict[str, DecoderInput]
    longest: int | None
    """The most tokens that the model has positions for, if a table limits them."""
    may_pad: bool
    """False where an operator takes lengths, and leaves open what it gives for the padding."""


def find_decoder(graph: Graph, graph_inputs: Sequence[GraphInput]) -> Decoder | None:
    """The roles of the inputs, or None if the model is no decoder."""
    if not any(node.op == "Softmax" or fused_attention(node) for node in graph.nodes):
        return None
    try:
        return _Recognizer(graph, graph_inputs).decoder()
    except MALFORMED:
        return None


class _Recognizer:
    def __init__(self, graph: Graph, graph_inputs: Sequence[GraphInput]) -> None:
        self._graph = graph
        self._inputs = {
            graph.values[one.name]: one for one in graph_inputs if one.is_tensor and one.dims is not None
        }
        self._facts = Facts(graph, {one.name: one.dims or () for one in self._inputs.values()}, {}, {})
        self._outputs = {graph.values[info.name] for info in graph.model.graph.output}
        self._found: dict[Value, DecoderInput] = {}
        self._attentions: set[Node] = set()
        self._position_rows: list[int] = []

    def decoder(self) -> Decoder | None:
        for value in self._inputs:
            self._find_cache(value)
        with_lengths = [n for n in self._graph.nodes if (fused := fused_attention(n)) and fused.needs_lengths]
        self._attentions.update(with_lengths)
        if not self._attentions:
            return None
        for value in self._remaining():
            self._find_operand(value)
        self._find_positions()
        for value in self._remaining():
            self._find_mask(value)
            self._find_switch(value)
        self._find_tokens()
        for node in self._graph.nodes:
            if index := POSITION_TABLES.get((node.domain, node.op)):
                self._note_position_table(node.input(index))
        inputs = {found.declared.name: found for found in self._found.values()}
        return Decoder(inputs, min(self._position_rows, default=None), may_pad=not with_lengths)

    def _remaining(self) -> list[Value]:
        return [value for value in self._inputs if value not in self._found]

    def _rank(self, value: Value) -> int:
        return len(self._inputs[value].dims or ())

    @cached_property
    def _varying(self) -> set[Value]:
        return computed_from(
            self._graph.values[info.name]
            for info in self._graph.model.graph.input
            if self._graph.values[info.name].stored is None
        )

    def _others_are_constant(self, node: Node, index: int) -> bool:
        return all(operand not in self._varying for k, operand in enumerate(node.inputs) if k != index)

    # The cache.

    def _find_cache(self, value: Value) -> None:
        declared = self._inputs[value]
        if self._rank(value) < 3:
            return
        for node, index, axes in self._uses_with_axes(value):
            if role_of_operand(node, index) is Role.CACHE:
                length, attention = axes[-2], node
                in_place = always_writes_in_place(node) or self._keeps_its_length(node, declared, length)
            elif reader := self._attention_after(node, index):
                is_scatter = node.op in ("ScatterND", "ScatterElements")
                length = axes[-2 if is_scatter else self._graph.attribute(node, "axis", -2)]
                attention, in_place = reader, node.op != "Concat"
            else:
                continue
            meanings = {length: Axis.CAPACITY if in_place else Axis.PAST}
            if len(axes) >= 4:  # With fewer axes, the first may be the batch times the heads.
                meanings[next(axis for axis in axes[-4:] if axis != length)] = Axis.BATCH
            heads = self._head_sizes(node, axes) if attention is node else {}
            self._found[value] = DecoderInput(declared, Role.CACHE, node, meanings, heads)
            self._attentions.add(attention)
            return

    def _uses_with_axes(self, start: Value) -> Iterator[tuple[Node, int, tuple[int, ...]]]:
        """Each use of an input or of a part of it, with the order that the input's axes have there."""
        queue = [(start, tuple(range(self._rank(start))))]
        seen = {start}
        for value, axes in queue:
            for node, index in value.uses:
                yield node, index, axes
                if index == 0 and (after := self._axes_after(node, axes)):
                    queue += [(result, after) for result in node.outputs if result not in seen]
                    seen.update(node.outputs)

    def _axes_after(self, node: Node, axes: tuple[int, ...]) -> tuple[int, ...] | None:
        attribute = self._graph.attribute
        if node.op in _CASTS or node.op in ("Split", "Slice"):
            return axes
        if node.op == "Transpose":
            return tuple(axes[k] for k in attribute(node, "perm") or reversed(range(len(axes))))
        if node.op in ("Gather", "Squeeze") and len(axes) == 5:
            return axes[1:]  # Keys and values come stacked in one input.
        return None

    def _attention_after(self, writer: Node, index: int) -> Node | None:
        """The attention that reads this node's result, if the node extends a cache that is given back."""
        if index != 0 or (writer.op != "Concat" and writer.op not in _WRITE_IN_PLACE):
            return None
        if self._others_are_constant(writer, index) or not self._is_given_back(writer.outputs[0]):
            return None
        for node, operand in uses_after(writer.outputs[0], self._scales_or_rearranges):
            if role_of_operand(node, operand) is Role.TOKENS and operand > 0:
                return node
            is_product = node.op in _PRODUCTS and not self._others_are_constant(node, operand)
            if is_product and (weighted_sum := self._weighted_sum(node)):
                return weighted_sum
        return None

    def _scales_or_rearranges(self, node: Node, index: int) -> bool:
        if node.op in ("Mul", "Div"):
            return self._others_are_constant(node, index)
        return index == 0 and (node.op in _REARRANGE or node.op in ("Gather", "RotaryEmbedding"))

    def _is_given_back(self, value: Value) -> bool:
        def passes(node: Node, index: int) -> bool:
            return node.op == "Concat" or (index == 0 and node.op in _REARRANGE)

        results = [
            result for node, k in uses_after(value, passes) if passes(node, k) for result in node.outputs
        ]
        return not self._outputs.isdisjoint([value, *results])

    def _weighted_sum(self, product: Node) -> Node | None:
        """The second product of the attention, Softmax(Q K) V, that this product is a part of."""
        if product in self._weighted_sums.values():
            return product
        for node, _ in uses_after(product.outputs[0], _carries_a_mask):
            if node in self._weighted_sums:
                return self._weighted_sums[node]
        return None

    @cached_property
    def _weighted_sums(self) -> dict[Node, Node]:
        """For each Softmax that gives the weights of an attention, the product that applies them."""

        def passes(node: Node, _: int) -> bool:
            return node.op in _REARRANGE or node.op in ("Where", "Mul", "Dropout")

        found = {}
        for softmax in self._graph.nodes:
            if softmax.op == "Softmax":
                for node, index in uses_after(softmax.outputs[0], passes):
                    if node.op in _PRODUCTS and not self._others_are_constant(node, index):
                        found.setdefault(softmax, node)
        return found

    def _keeps_its_length(self, node: Node, cache: GraphInput, axis: int) -> bool:
        """Whether a GroupQueryAttention gives back a cache of the declared length that it took."""
        if node.op != "GroupQueryAttention" or len(node.outputs) < 2:
            return False
        length, present = (cache.dims or ())[axis], self._declared_dims(node.outputs[1])
        return length is not None and len(present) == 4 and present[-2] == length

    def _declared_dims(self, value: Value) -> tuple[int | str | None, ...]:
        info = self._graph.declared.get(value.name)
        return () if info is None else declared_dims(info.type.tensor_type) or ()

    def _head_sizes(self, node: Node, axes: tuple[int, ...]) -> dict[int, int]:
        """What a fused operator's attributes and the width of its queries say about its cache."""
        heads, cache_heads = head_counts(self._graph, node)
        if not heads:
            return {}
        sizes = {axes[-3]: cache_heads}
        if len(axes) == 5:
            sizes[axes[0]] = 2
        is_stacked = len(axes) == 5
        width = self._width(node.input(1 if is_stacked else 0))
        holds_keys_too = is_stacked or node.input(1) is None
        if width:
            sizes[axes[-1]] = width // (heads + 2 * cache_heads if holds_keys_too else heads)
        return sizes

    def _width(self, value: Value | None) -> int | None:
        """The size of the last axis. Shape inference does not know the operators of com.microsoft."""
        if value is None:
            return None
        if (shape := self._facts.shape(value)) and shape[-1] is not None:
            return shape[-1]
        node = value.producer
        if node is None:
            return None
        if node.op == "MatMulNBits":
            return int(self._graph.attribute(node, "N"))
        if node.op == "MatMul":
            return self._width(node.input(1))
        return self._width(node.input(0)) if node.op in ("Add", "Cast", "RotaryEmbedding") else None

    @cached_property
    def _caches(self) -> list[DecoderInput]:
        return [found for found in self._found.values() if found.role is Role.CACHE]

    # The inputs that must agree with the cache.

    def _add(self, value: Value, role: Role, node: Node, *, true_means_yes: bool = True) -> None:
        axes = _usual_axes(role, self._rank(value))
        self._found[value] = DecoderInput(self._inputs[value], role, node, axes, {}, true_means_yes)

    def _find_operand(self, value: Value) -> None:
        """An input that goes straight to an operand whose meaning the operator defines."""
        for node, index in uses_after(value, lambda node, index: index == 0 and node.op in _REARRANGE):
            role = role_of_operand(node, index)
            if role is None or role in (Role.TOKENS, Role.CACHE):
                continue
            if fused_attention(node) and node not in self._attentions:
                continue  # It attends to something other than the cache, such as an encoder's output.
            if role is Role.BIAS and node.input(index) is not value:
                continue  # It may be a mask with a row for each row of the batch.
            if role is Role.MASK and self._rank(value) == 1:
                role = Role.TOTAL_LENGTH
            self._add(value, role, node)
            return

    def _find_positions(self) -> None:
        lookups: dict[Value, Node] = {}
        for value in self._remaining():
            if self._inputs[value].dtype.kind not in "iu":
                continue
            for node, index in uses_after(value, self._carries_an_angle):
                writes_cache = index == 1 and any(node is cache.node for cache in self._caches)
                if node.op in ("Cos", "Sin") or (writes_cache and node.op.startswith("Scatter")):
                    self._add(value, Role.POSITIONS, node)
                    break
                if node.op in _LOOKUPS and index == 1 and node.input(0) not in self._varying:
                    lookups.setdefault(value, node)
        lookups = {value: node for value, node in lookups.items() if value not in self._found}
        ids = self._token_ids(lookups)
        for value, lookup in lookups.items():
            shares_the_vocabulary = ids is not None and lookup.input(0) is lookups[ids].input(0)
            if not shares_the_vocabulary and self._rows(lookup.input(0)) > _MOST_TOKEN_TYPES:
                self._add(value, Role.POSITIONS, lookup)
                self._note_position_table(lookup.input(0))

    def _carries_an_angle(self, node: Node, index: int) -> bool:
        if node.op in _ARITHMETIC or node.op in _PRODUCTS:
            return self._others_are_constant(node, index)
        return node.op == "Concat" or (index == 0 and node.op in _REARRANGE)

    def _token_ids(self, lookups: dict[Value, Node]) -> Value | None:
        """Of the inputs that index a table, the one that holds the tokens."""
        widths = {dims[-1] for output in self._outputs if len(dims := self._declared_dims(output)) in (2, 3)}
        for value, lookup in lookups.items():
            if self._rows(lookup.input(0)) in widths:  # The logits have a column for each word.
                return value
        for value in self._remaining():
            is_embedded = self._rank(value) == 3 and self._inputs[value].dtype.kind in "fV"
            if value in lookups:
                return value
            if is_embedded and value in self._before_first_attention:
                return None
        return None

    def _rows(self, table: Value | None) -> int:
        shape = self._facts.shape(table)
        return shape[0] or 0 if shape else 0

    def _note_position_table(self, table: Value | None) -> None:
        is_stored = table is not None and self._graph.tensor(table) is not None
        if (
            (is_stored or table in self._inputs)
            and len(self._facts.shape(table) or ()) == 2
            and self._rows(table)
        ):
            self._position_rows.append(self._rows(table))

    def _find_mask(self, value: Value) -> None:
        rank, is_float = self._rank(value), self._inputs[value].dtype.kind in "fV"
        if rank < 2:
            return

        def passes(node: Node, index: int) -> bool:
            return node.op in _COUNTING or _carries_a_mask(node, index)

        for node, index in uses_after(value, passes):
            reads_it = role_of_operand(node, index) in (
                Role.MASK,
                Role.BIAS,
                Role.LAST_POSITION,
                Role.TOTAL_LENGTH,
            )
            if (node if reads_it else self._weighted_sums.get(node)) in self._attentions:
                is_bias = is_float and (rank > 2 or self._is_only_added(value))
                role = Role.BIAS if is_bias else Role.MASK
                self._add(value, role, node, true_means_yes=not self._hides_where_true(value))
                if is_bias and rank == 2:
                    self._found[value].axes[0] = Axis.BATCH
                return

    def _is_only_added(self, value: Value) -> bool:
        uses = uses_after(value, lambda node, index: index == 0 and node.op in _REARRANGE)
        return all(node.op in _REARRANGE or node.op in ("Add", "Shape") for node, _ in uses)

    def _hides_where_true(self, mask: Value) -> bool:
        """Whether the mask, as it is, picks the places that get a very negative score."""
        for node, index in uses_after(mask, lambda node, index: index == 0 and node.op in _REARRANGE):
            if (node.op, index) in (("Where", 0), ("Mul", 0), ("Mul", 1)):
                fill = self._facts.constant(node.input(1 if index == 0 else 0))
                if fill is not None and fill.size == 1 and float(fill.item()) <= _VERY_NEGATIVE:
                    return True
        return False

    def _find_switch(self, value: Value) -> None:
        for node, _ in value.uses:
            if node.op != "If":
                continue
            for branch in node.proto.attribute:
                results = {name for inner in branch.g.node for name in inner.output}
                for cache in self._caches:
                    reads_it = any(cache.declared.name in inner.input for inner in branch.g.node)
                    if reads_it and cache.node.outputs[0].name in results:
                        self._add(value, Role.CACHE_SWITCH, node, true_means_yes=branch.name == "then_branch")
                        return

    @cached_property
    def _first_attention(self) -> Node:
        return next(node for node in self._graph.nodes if node in self._attentions)

    @cached_property
    def _before_first_attention(self) -> set[Value]:
        """What the first attention is computed from. Later ones may also depend on an encoder's output."""
        node = self._first_attention
        operands = node.inputs
        if fused_attention(node):
            operands = [one for k, one in enumerate(operands) if role_of_operand(node, k) is Role.TOKENS]
        return set(sources_of(self._graph, operands, through_shapes=False))

    def _find_tokens(self) -> None:
        batches = {
            (cache.declared.dims or ())[axis]
            for cache in self._caches
            for axis, meaning in cache.axes.items()
            if meaning is Axis.BATCH
        }
        for value in self._remaining():
            declared, rank = self._inputs[value], self._rank(value)
            is_ids = declared.dtype.kind in "iu" and rank == 2
            if value not in self._before_first_attention or not (is_ids or rank in (3, 4)):
                continue
            first, second = (declared.dims or ())[:2]
            if rank == 4:
                axes = self._axes_of_heads(value)
            elif isinstance(second, str) and second in batches and first != second:
                axes = {0: Axis.NEW, 1: Axis.BATCH}
            else:
                axes = {0: Axis.BATCH, 1: Axis.NEW}
            self._found[value] = DecoderInput(declared, Role.TOKENS, self._first_attention, axes)

    def _axes_of_heads(self, value: Value) -> dict[int, Axis]:
        """The axes of queries, keys or values that come already split into heads."""
        for node, _, axes in self._uses_with_axes(value):
            if node.op == "Concat" and any(node is cache.node for cache in self._caches):
                return {0: Axis.BATCH, axes[self._graph.attribute(node, "axis")]: Axis.NEW}
        return {0: Axis.BATCH, 2: Axis.NEW}


def _carries_a_mask(node: Node, index: int) -> bool:
    return node.op in _MASKING or (index == 0 and (node.op in _REARRANGE or node.op in _PICK))


def _usual_axes(role: Role, rank: int) -> dict[int, Axis]:
    """What the axes of an input with this role count."""
    layouts: dict[int, tuple[Axis | None, ...]] = {}
    if role is Role.MASK:
        layouts[2] = (Axis.BATCH, Axis.TOTAL)
        layouts[3] = (Axis.BATCH, Axis.NEW, Axis.TOTAL)
        layouts[4] = (Axis.BATCH, None, Axis.NEW, Axis.TOTAL)
    elif role is Role.BIAS:
        layouts[2] = (Axis.NEW, Axis.TOTAL)
        layouts[3] = (None, Axis.NEW, Axis.TOTAL)
        layouts[4] = (Axis.BATCH, None, Axis.NEW, Axis.TOTAL)
    elif role is Role.POSITIONS:
        layouts[1] = (Axis.NEW,)
        layouts[2] = (Axis.BATCH, Axis.NEW)
        layouts[3] = (None, Axis.BATCH, Axis.NEW)
    elif role is Role.BEAM_SOURCES:
        layouts[3] = (Axis.BATCH, None, Axis.CAPACITY)
    elif role in (Role.PAST_LENGTH, Role.TOTAL_LENGTH, Role.LAST_POSITION):
        layouts[1] = (Axis.BATCH,)
        layouts[2] = (Axis.BATCH, None)
    return {axis: meaning for axis, meaning in enumerate(layouts.get(rank, ())) if meaning is not None}
