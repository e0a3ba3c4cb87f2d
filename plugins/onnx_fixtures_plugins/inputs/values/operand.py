"""One operand of one node, as rules see it."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..analysis.elements import Array, dtype_of, element
from ..analysis.facts import Facts, Sizes
from ..analysis.graph import Node
from ..analysis.graph_inputs import GraphInput, Shape


class UnknownError(ValueError):
    """A built-in rule needs a fact that the graph does not give, so it asks for nothing."""


@dataclass(slots=True)
class NodeOperand:
    """Implements `onnx_fixtures.Operand`. `origin` is a graph input that the operand derives from."""

    facts: Facts
    node: Node
    index: int
    dtype: np.dtype[Any] | None
    origin: GraphInput
    result: int = 0
    """The output whose need is being carried back."""

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.facts.graph.attribute(self.node, name, default)

    def shape(self, index: int) -> Sizes | None:
        return self.facts.shape(self.node.input(index))

    def output_shape(self, index: int = 0) -> Sizes | None:
        outputs = self.node.outputs
        return self.facts.shape(outputs[index]) if index < len(outputs) else None

    def constant(self, index: int) -> Array | None:
        return self.facts.constant(self.node.input(index))

    @property
    def kind(self) -> str:
        return "" if self.dtype is None else element(self.dtype).kind

    def has(self, index: int) -> bool:
        return self.node.input(index) is not None

    def is_stored(self, index: int) -> bool:
        """Whether the input is a constant as it stands, so that reading it needs no shape inference."""
        value = self.node.input(index)
        return value is not None and self.facts.graph.tensor(value) is not None

    def is_graph_input(self, index: int) -> bool:
        value = self.node.input(index)
        return value is not None and value.scope == 0 and value.name in self.facts.shapes

    def sizes(self, index: int) -> Shape:
        """The whole shape of an input."""
        shape = self.shape(index)
        if shape is None or None in shape:
            raise UnknownError
        return cast(Shape, shape)

    def size(self, index: int, axis: int) -> int:
        shape = self.shape(index)
        if shape is None or (size := shape[axis]) is None:
            raise UnknownError
        return size

    def wanted(self, rank: int, index: int = 0) -> Sizes:
        """The output's shape, with None for each size that is open."""
        shape = self.output_shape(index)
        return (None,) * rank if shape is None else shape

    def number(self, index: int) -> Any:
        """The input's one number if it is a constant whose elements are all the same, else None."""
        array = self.constant(index)
        if array is None or not array.size or array.dtype.kind in "Oc":
            return None
        first = array.flat[0]
        return first.item() if array.size == 1 or (array == first).all() else None

    def integers(self, index: int) -> list[int] | None:
        array = self.constant(index)
        return None if array is None else [int(item) for item in array.flat]

    def cast_target(self) -> np.dtype[Any] | None:
        """The element type that this Cast or CastLike node gives, where it is stated."""
        if self.node.op != "CastLike":
            return dtype_of(self.attribute("to", 0))
        like, graph = self.node.input(1), self.facts.graph
        if like is None:
            return None
        if (tensor := graph.tensor(like)) is not None:
            return dtype_of(tensor.data_type)
        info = graph.declared.get(like.name)
        return None if info is None else dtype_of(info.type.tensor_type.elem_type)
