"""Which outputs of a model its random nodes reach. Only those are excused from comparison."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto

from onnx_fixtures._api.value import Value
from onnx_fixtures._formats.codec import tensor_to_array
from onnx_fixtures._formats.graph import node_label, walk_graphs, walk_nodes

# A model that holds none of these words has no random node.
WORDS = (b"Random", b"Bernoulli", b"Multinomial", b"Dropout")

_ALWAYS_RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}
# The position of each kind of Dropout's `ratio`. Its `training_mode` comes next.
_DROPOUT_RATIO = {"Dropout": 1, "BitmaskDropout": 1, "BiasDropout": 3, "BitmaskBiasDropout": 3}
# The operands whose values decide the shape of a result.
_SHAPING_OPERANDS = {
    "AffineGrid": (1,),
    "BlackmanWindow": (0,),
    "CenterCropPad": (1, 2),
    "Col2Im": (1, 2),
    "Compress": (1,),
    "ConstantOfShape": (0,),
    "DFT": (1, 2),
    "Expand": (1,),
    "HammingWindow": (0,),
    "HannWindow": (0,),
    "ImageDecoder": (0,),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "NonZero": (0,),
    "OneHot": (1,),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "SequenceAt": (1,),
    "SequenceErase": (1,),
    "SequenceInsert": (2,),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "SplitToSequence": (1,),
    "Squeeze": (1,),
    "STFT": (1, 3),
    "StringNormalizer": (0,),
    "StringSplit": (0,),
    "Tile": (1,),
    "TopK": (1,),
    "Unique": (0,),
    "Unpack": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
}
# The operands of which only the shape is read.
_MEASURED_OPERANDS = {"Shape": 0, "Size": 0, "SequenceLength": 0, "EyeLike": 0, "CastLike": 1}
# How many Identity and Not nodes a condition is followed through.
_MOST_STEPS = 8


class Chance(IntEnum):
    """How much of a value is left to chance."""

    NOTHING = 0
    ELEMENTS = 1
    SHAPE = 2


class Randomness(NamedTuple):
    """The labels of the nodes that draw random numbers, and the outputs that those reach."""

    nodes: Sequence[str] = ()
    outputs: Mapping[str, Chance] = {}


def random_nodes(model: ModelProto, inputs: Mapping[str, Value]) -> list[NodeProto]:
    """The nodes that draw random numbers. The inputs, by name, can decide whether a Dropout does."""
    return [node for node in walk_nodes(model) if _draws(model, node, inputs)]


def random_outputs(model: ModelProto, inputs: Mapping[str, Value]) -> dict[str, Literal["elements", "shape"]]:
    """The outputs that random nodes reach, each with what of it is left to chance."""
    reached = find_randomness(model, inputs).outputs
    return {name: "shape" if chance == Chance.SHAPE else "elements" for name, chance in reached.items()}


def describe_randomness(found: Sequence[Randomness]) -> str:
    """Name the first few nodes, and the first few outputs that they reach."""
    nodes = list(dict.fromkeys(node for one in found for node in one.nodes))
    outputs = list(dict.fromkeys(repr(name) for one in found for name in one.outputs))
    more = f" and {len(outputs) - 3} more" if len(outputs) > 3 else ""
    return f"{', '.join(nodes[:3])} draws random numbers, which reach {', '.join(outputs[:3])}{more}"


def find_randomness(model: ModelProto, feed: Mapping[str, Value]) -> Randomness:
    """The answer holds for these inputs only."""
    labels = [node_label(node) for node in random_nodes(model, feed)]
    if not labels:
        return Randomness()
    results = _Tracer(model, feed).graph(model.graph, [], {})
    reached = {}
    for slot, chance in zip(model.graph.output, results, strict=True):
        if chance:
            reached[slot.name] = Chance.ELEMENTS if _has_fixed_shape(slot.type) else chance
    return Randomness(labels, reached)


_Scope = MutableMapping[str, Chance]


class _Tracer:
    """Follows chance from node to node, into subgraphs and functions."""

    def __init__(self, model: ModelProto, feed: Mapping[str, Value]) -> None:
        self._model, self._feed = model, feed
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def graph(self, graph: GraphProto, operands: Sequence[Chance], outer: _Scope) -> list[Chance]:
        own = dict(zip((slot.name for slot in graph.input), operands, strict=False))
        return self._body(graph.node, ChainMap(own, outer), [slot.name for slot in graph.output])

    def _body(self, nodes: Sequence[NodeProto], scope: _Scope, outputs: Iterable[str]) -> list[Chance]:
        # One pass is enough if the nodes are in order, which a user's own model need not be.
        changed = True
        while changed:
            changed = False
            for node in nodes:
                for name, chance in zip(node.output, self._node(node, scope), strict=False):
                    if name and chance > scope.get(name, Chance.NOTHING):
                        scope[name], changed = chance, True
        return [scope.get(name, Chance.NOTHING) for name in outputs]

    def _node(self, node: NodeProto, scope: _Scope) -> list[Chance]:
        operands = [scope.get(name, Chance.NOTHING) for name in node.input]
        key = node.domain, node.op_type, node.overload
        if function := self._functions.pop(key, None):  # Taken out, so that a recursive one ends.
            own = dict(zip(function.input, operands, strict=False))
            results = self._body(function.node, own, function.output)
            self._functions[key] = function
            return results
        bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        if not bodies:
            return [self._plain(node, operands)] * len(node.output)
        if node.op_type == "If":
            least = Chance.SHAPE if any(operands) else Chance.NOTHING
            branches = [self.graph(body, [], scope) for body in self._possible_branches(node)]
            return [max(least, *chances) for chances in zip(*branches, strict=False)]
        if node.op_type == "Loop":
            results = self._repeat(bodies[0], [Chance.NOTHING, *operands[1:]], scope, 1, len(operands) - 1)
            is_length_random = any(operands[:1]) or any(results[:1])
            return [Chance.SHAPE if is_length_random else chance for chance in results[1:]]
        if node.op_type == "Scan":
            scanned = next((a.i for a in node.attribute if a.name == "num_scan_inputs"), 0)
            operands = operands[-len(bodies[0].input) :]
            return self._repeat(bodies[0], operands, scope, 0, len(operands) - scanned)
        inner = [chance for body in bodies for chance in self.graph(body, operands, scope)]
        return [max([Chance.NOTHING, *operands, *inner])] * len(node.output)

    def _possible_branches(self, node: NodeProto) -> list[GraphProto]:
        condition = _known_truth(self._model, node.input[0], self._feed) if node.input else None
        skipped = {True: "else_branch", False: "then_branch", None: ""}[condition]
        return [a.g for a in node.attribute if a.HasField("g") and a.name != skipped]

    def _repeat(
        self, body: GraphProto, operands: list[Chance], scope: _Scope, first: int, count: int
    ) -> list[Chance]:
        """The results of a body whose first `count` results become its operands from `first` on."""
        while True:
            results = self.graph(body, operands, scope)
            carried = operands[first : first + count]
            merged = [max(pair) for pair in zip(carried, results, strict=False)]
            if merged == carried[: len(merged)]:
                return [*merged, *results[len(merged) :]]
            operands[first : first + len(merged)] = merged

    def _plain(self, node: NodeProto, operands: Sequence[Chance]) -> Chance:
        shaping = (1,) if node.op_type.startswith("Reduce") else _SHAPING_OPERANDS.get(node.op_type, ())
        result = Chance.ELEMENTS if _draws(self._model, node, self._feed) else Chance.NOTHING
        for position, chance in enumerate(operands):
            if chance and position in shaping:
                return Chance.SHAPE
            if chance == Chance.SHAPE or position != _MEASURED_OPERANDS.get(node.op_type):
                result = max(result, chance)
        return result


def _draws(model: ModelProto, node: NodeProto, feed: Mapping[str, Value]) -> bool:
    if node.op_type not in _DROPOUT_RATIO:
        return node.op_type in _ALWAYS_RANDOM
    position = _DROPOUT_RATIO[node.op_type]
    ratio, training_mode = [*node.input[position:], "", ""][:2]
    if not training_mode or _known_truth(model, training_mode, feed) is False:
        return False
    return not ratio or _known_truth(model, ratio, feed) is not False


def _known_truth(
    model: ModelProto, name: str, feed: Mapping[str, Value], steps_left: int = _MOST_STEPS
) -> bool | None:
    """Whether this scalar is other than zero. None if only running the model would tell."""
    graphs = list(walk_graphs(model))
    makers = [node for node in walk_nodes(model) if name in node.output]
    tensors = [tensor for graph in graphs for tensor in graph.initializer if tensor.name == name]
    # A subgraph or a function may use the same name for a value that is passed to it.
    is_passed = any(name in function.input for function in model.functions) or any(
        slot.name == name for graph in graphs[1:] for slot in graph.input
    )
    if is_passed or not steps_left:
        return None
    truths: set[bool | None] = {_truth_of(tensor) for tensor in tensors}
    if name in feed:
        truths.add(bool(np.any(feed[name])))
    for node in makers:
        truth = None
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            truth = _truth_of(node.attribute[0].t)
        elif node.op_type in ("Identity", "Not") and node.input:
            truth = _known_truth(model, node.input[0], feed, steps_left - 1)
            if truth is not None and node.op_type == "Not":
                truth = not truth
        truths.add(truth)
    return truths.pop() if len(truths) == 1 else None


def _truth_of(tensor: TensorProto) -> bool | None:
    return None if tensor.data_location else bool(tensor_to_array(tensor).any())


def _has_fixed_shape(declared: TypeProto) -> bool:
    tensor = declared.tensor_type
    return tensor.HasField("shape") and all(dim.dim_value > 0 for dim in tensor.shape.dim)
