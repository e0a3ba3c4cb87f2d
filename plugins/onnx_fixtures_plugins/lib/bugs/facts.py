"""What can be said of a node, or of a few nodes. A bug's condition is made of these facts.

A fact is a clause such as "`group` is above 1". One that is not true of the plainest node names its
`Feature`, which an experiment can take away. Of two facts that fit equally well, the earlier is used.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from ml_dtypes import finfo
from onnx import NodeProto, defs

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.attributes import attribute
from onnx_fixtures_plugins.lib.element_types import Array, DType, bits, is_float, is_integer
from onnx_fixtures_plugins.lib.graph.models import schema_of
from onnx_fixtures_plugins.lib.graph.nodes import TYPE_ATTRIBUTES
from onnx_fixtures_plugins.lib.graph.piece import Piece
from onnx_fixtures_plugins.lib.operators import record_of
from onnx_fixtures_plugins.lib.operators.cases.schemas import attribute_defaults
from onnx_fixtures_plugins.lib.shrinking.wording import describe_enclosures

Kind = Literal[
    "earlier",
    "constant node",
    "open",
    "inner output",
    "type",
    "nan",
    "infinity",
    "large",
    "empty",
    "negative",
    "constant",
    "fed",
    "output",
    "operand",
    "attribute",
    "broadcast",
    "opset",
    "size",
    "rank",
]
"""The kinds of feature, in the order in which they are taken away."""


class Feature(NamedTuple):
    """A way in which a piece is not plain. `node` counts its `working_nodes`."""

    kind: Kind
    name: str = ""
    node: int = 0


Facts = dict[str, Feature | None]
_Stated = Iterator[tuple[str, Feature | None]]

PLAIN_SIZE, PLAIN_NUMBER, USUAL_OPSET = 8, 100, 21
INDICES = ("index", "checked_index")
LISTS_OF_AXES = ("axis", "axes")
_DATA, _USUALLY_FED = ("data", "like", "scale", "zero_point"), ("data", "like", "condition", *INDICES)
_SETTINGS = ("sizes", "shape", "axis", "setting", "ratio", "training")
_LENGTHS = (1, 4, 8, 16, 32, 64, 128, 256, 1024)
_COUNTS = (1, 64, 256, 1024, 4096, 65536)
_POWERS = (7, 15, 24, 31, 53)
_ALL_THE_SAME = {"strides": 1, "dilations": 1, "steps": 1, "pads": 0, "output_padding": 0}
_LONGEST_SETTING, _LONGEST_SHOWN, _MOST_TO_SORT = 32, 5, 4096
_ORDINALS = ("first", "second", "third", "fourth")
_OPTIONAL, _VARIADIC = (
    defs.OpSchema.FormalParameterOption.Optional,
    defs.OpSchema.FormalParameterOption.Variadic,
)


def working_nodes(piece: Piece) -> list[int]:
    """The places of the nodes that are no Constant, if there are any."""
    places = [index for index, node in enumerate(piece.nodes) if node.op_type != "Constant"]
    return places or list(range(len(piece.nodes)))


def operators_of(piece: Piece) -> tuple[str, ...]:
    return tuple(piece.nodes[index].op_type for index in working_nodes(piece))


def facts_of(piece: Piece) -> Facts:
    places = working_nodes(piece)
    nodes = [_Node(piece, places, number) for number in range(len(places))]
    facts: Facts = {}
    for part in _of_the_model(piece), _of_the_tensors(piece, nodes), *(node.facts() for node in nodes):
        for fact, feature in part:
            facts.setdefault(sys.intern(fact), feature)
    return facts


def features_in(facts: Facts) -> list[Feature]:
    found = dict.fromkeys(feature for feature in facts.values() if feature)
    return sorted(found, key=lambda feature: get_args(Kind).index(feature.kind))


def type_fact(name: str) -> str:
    return f"a tensor is {name}"


def formal_names(piece: Piece, node: NodeProto) -> list[str]:
    """What the schema calls each of the node's operands."""
    schema = schema_of(piece.header, node)
    formals = [formal.name for formal in schema.inputs] if schema else []
    if schema and formals and schema.inputs[-1].option == _VARIADIC:
        rest = formals.pop()
        formals += [f"{rest}[{number}]" for number in range(len(node.input) - len(formals))]
    return (formals + [f"input {number}" for number in range(len(formals), len(node.input))])[
        : len(node.input)
    ]


@cache
def versions_of(operator: str, domain: str) -> list[int]:
    """The opsets in which an operator changed."""
    versions = [defs.onnx_opset_version() + 1]
    while defs.has(operator, versions[-1] - 1, domain):
        versions.append(defs.get_schema(operator, versions[-1] - 1, domain).since_version)
    return versions[:0:-1]


def _of_the_model(piece: Piece) -> _Stated:
    if piece.earlier:
        yield "the session has run before", Feature("earlier")
    if piece.enclosures:
        yield f"it lies within {describe_enclosures(piece)}", None
    if len(working_nodes(piece)) < len(piece.nodes):
        yield "a constant is a Constant node", Feature("constant node")
    yield ("dimensions are open", Feature("open")) if piece.open_shapes else ("dimensions are fixed", None)
    if any(name in piece.readers for name in piece.outputs):
        yield "an inner result is an output too", Feature("inner output")


def _of_the_tensors(piece: Piece, nodes: Sequence["_Node"]) -> _Stated:
    """What holds of any operand or result. One bug under many operators has such a condition."""
    operands = [operand for node in nodes for operand in node.operands if operand.array is not None]
    data = [operand.tensor for operand in operands if operand.role in _DATA]
    results = [array for name in piece.outputs if (array := _tensor_in(piece.values[name])) is not None]
    yield from _types(operands, results)
    for kind, python_type in ("sequence", list), ("map", dict):
        if any(isinstance(piece.values[name], python_type) for name in (*piece.sources, *piece.outputs)):
            yield f"a value is a {kind}", None
    if empty := [operand for operand in operands if not operand.tensor.size]:
        if any(not operand.is_constant for operand in empty):
            yield "an input is empty", Feature("empty")
        yield "an operand is empty", Feature("empty")
    if any(not array.size for array in results):
        yield "the result is empty", None
    for array in data:
        yield from _numbers("an operand", array, Feature("large"))
    yield from _lengths("the last axis of the result", [size for one in results for size in one.shape[-1:]])
    yield from _lengths("an axis", [size for array in (*data, *results) for size in array.shape])
    most = max((array.size for array in (*data, *results)), default=0)
    yield from ((f"a tensor has more elements than {count}", None) for count in _COUNTS if most > count)
    ranks = [array.ndim for array in data]
    plain_rank = 4 if any(record_of(node.proto).has("channels_first") for node in nodes) else 2
    for rank in reversed(range(max(ranks, default=0))):
        yield f"the rank is above {rank}", Feature("rank") if rank >= plain_rank else None
    yield from ((f"the rank is below {rank}", None) for rank in range(max(ranks, default=5) + 1, 6))
    if 0 in ranks:
        yield "an operand is a scalar", None
    for array in results[:1]:
        yield f"the result has rank {array.ndim}", None
    if any(1 in array.shape for array in data):
        yield "an axis has length 1", None


def _types(operands: Sequence["_Operand"], results: Sequence[Array]) -> _Stated:
    usual = {operand.tensor.dtype for operand in operands if operand.role == "condition"}
    odd = {one.tensor.dtype for one in operands if one.tensor.dtype != _usual_type(one.role)} - usual
    for dtype in dict.fromkeys(array.dtype for array in (*(one.tensor for one in operands), *results)):
        yield type_fact(type_name(dtype)), Feature("type", dtype.name) if dtype in odd else None
    data = [operand.tensor for operand in operands if operand.role in _DATA]
    for subject, arrays in ("an operand", data), ("the result", results):
        for dtype in dict.fromkeys(array.dtype for array in arrays):
            feature = Feature("type", dtype.name) if dtype in odd else None
            yield from ((f"{subject} is {words}", feature) for words in _type_words(dtype))


def _usual_type(role: str) -> type:
    return np.float32 if role in (*_DATA, "ratio") else np.int64


def type_name(dtype: DType) -> str:
    return "string" if dtype.kind in "OUS" else dtype.name


@cache
def _type_words(dtype: DType) -> list[str]:
    """A type's name, and then ever wider classes of types."""
    words = [type_name(dtype)]
    if is_integer(dtype):
        words += [f"an integer of {bits(dtype)} bits", "unsigned" if "uint" in dtype.name else "signed"]
        words += ["an integer of under 32 bits"] if bits(dtype) < 32 else []
        words.append("an integer")
    elif is_float(dtype):
        words += [f"a float of {bits(dtype)} bits", "a float"] if dtype != np.float32 else ["a float"]
    elif dtype.kind == "c":
        words.append("complex")
    return words if dtype == np.float32 else [*words, "not float32"]


def _numbers(subject: str, array: Array, large: Feature) -> _Stated:
    if not array.size or not (is_float(array.dtype) or is_integer(array.dtype)):
        return
    with np.errstate(invalid="ignore"):
        numbers = array.astype(np.float64).ravel()
    if not (is_finite := np.isfinite(numbers)).all():
        if np.isnan(numbers).any():
            yield f"{subject} holds NaN", Feature("nan")
        if np.isinf(numbers).any():
            yield f"{subject} holds an infinity", Feature("infinity")
        numbers = numbers[is_finite]
    least, most = numbers.min(initial=1), numbers.max(initial=0)
    if (peak := max(most, -least)) > PLAIN_NUMBER:
        yield f"{subject} holds a large number", large
        yield from (
            (f"{subject} holds a number beyond 2^{power}", large) for power in _POWERS if peak > 2**power
        )
    if is_float(array.dtype) and (abs(numbers[numbers != 0]) < finfo(array.dtype).tiny).any():
        yield f"{subject} holds a subnormal number", None
    if least < 0:
        yield f"{subject} holds a negative number", None
    if not numbers.all():
        yield f"{subject} holds a zero", None
    if numbers.size <= _MOST_TO_SORT and len(set(numbers.tolist())) < numbers.size:
        yield f"{subject} holds equal numbers", None


def _lengths(subject: str, sizes: Sequence[int]) -> _Stated:
    longest = max(sizes, default=0)
    for length in _LENGTHS:
        if longest > length:
            yield f"{subject} is longer than {length}", Feature("size") if length >= PLAIN_SIZE else None


def _tensor_in(value: fx.Value) -> Array | None:
    """A sequence stands for its first tensor."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, np.ndarray) else None


class _Operand(NamedTuple):
    name: str
    formal: str
    role: str
    array: Array | None
    is_constant: bool

    @property
    def tensor(self) -> Array:
        assert self.array is not None
        return self.array


class _Node:
    """One of a piece's working nodes. Among several, each fact says which node it is about."""

    def __init__(self, piece: Piece, places: Sequence[int], number: int) -> None:
        self._piece, self._number, self._is_alone = piece, number, len(places) == 1
        self.proto = node = piece.nodes[places[number]]
        self._schema = schema_of(piece.header, node)
        alike = [place for place in places if piece.nodes[place].op_type == node.op_type]
        rank = alike.index(places[number])
        ordinal = _ORDINALS[rank] if rank < len(_ORDINALS) else f"{rank + 1}th"
        self._label = node.op_type if len(alike) == 1 else f"the {ordinal} {node.op_type}"
        self.operands = [
            _Operand(
                name, formal, record_of(node).role(k), _tensor_in(piece.values[name]), name in piece.fixed
            )
            for k, (name, formal) in enumerate(zip(node.input, formal_names(piece, node), strict=True))
            if name
        ]

    def facts(self) -> _Stated:
        yield from self._attributes()
        yield from self._optional_parts()
        yield from self._ways_in()
        for operand in self.operands:
            if operand.array is not None:
                yield from self._of_operand(operand, operand.array)
        yield from self._shapes()
        yield from self._version()

    def _named(self, name: str) -> str:
        return f"`{name}`" if self._is_alone else f"`{name}` of {self._label}"

    def _feature(self, kind: Kind, name: str) -> Feature:
        return Feature(kind, name, self._number)

    def _attributes(self) -> _Stated:
        defaults = attribute_defaults(self._schema) if self._schema else {}
        for name in dict.fromkeys([*(one.name for one in self.proto.attribute), *defaults]):
            default = defaults.get(name)
            value = attribute(self.proto, name, default)
            is_optional = self._schema and name in defaults and not self._schema.attributes[name].required
            feature = self._feature("attribute", name) if is_optional and value != default else None
            if value is None:
                yield f"{self._named(name)} is left out", None
            elif name not in TYPE_ATTRIBUTES:  # The result's type says those.
                yield from self._of_setting(name, value, default, feature)

    def _of_setting(self, name: str, value: Any, default: Any, feature: Feature | None) -> _Stated:
        """An attribute, or an operand that might as well be one."""
        subject, entries = self._named(name), value if isinstance(value, list) else [value]
        if not all(isinstance(entry, int | float) for entry in entries):
            if name == "auto_pad" and value.startswith("SAME"):
                yield f"{self._named('pads')} or `auto_pad` adds padding", feature
            if isinstance(value, str):
                yield f"{subject} is {value!r}", feature
            if value != default:
                yield f"{subject} is not {default!r}" if default else f"{subject} is given", feature
            return
        if name in _ALL_THE_SAME and all(entry == _ALL_THE_SAME[name] for entry in entries):
            return
        if name == "pads" and self._schema and "auto_pad" in self._schema.attributes:
            yield f"{subject} or `auto_pad` adds padding", feature
        if isinstance(value, list):
            yield from ((f"{subject} {words}", feature) for words in _list_words(name, value))
        else:
            yield from ((f"{subject} {words}", feature) for words in _number_words(value, default))
        if any(entry < 0 for entry in entries):
            negative = self._feature("negative", name) if value != default else None
            yield f"{subject} is negative", negative if isinstance(entries[0], int) else feature
        if name in LISTS_OF_AXES and entries and self.operands and self.operands[0].array is not None:
            yield from self._of_axes(subject, entries, self.operands[0].array.ndim, feature)

    def _of_axes(self, subject: str, entries: list[int], rank: int, feature: Feature | None) -> _Stated:
        axes = {axis + rank if axis < 0 else axis for axis in entries}
        for words, axis in ("last", rank - 1), ("first", 0):
            yield f"{subject} {'names' if axis in axes else 'does not name'} the {words} axis", feature
        if axes.isdisjoint((0, rank - 1)):
            yield f"{subject} names an inner axis", feature

    def _optional_parts(self) -> _Stated:
        if not self._schema:
            return
        sides = (
            ("operand", self._schema.inputs, self.proto.input),
            ("output", self._schema.outputs, self.proto.output),
        )
        for kind, formals, names in sides:
            for position, formal in enumerate(formals):
                feature = self._feature("operand" if kind == "operand" else "output", formal.name)
                if formal.option == _OPTIONAL and any(names[position : position + 1]):
                    yield (
                        f"{self._named(formal.name)} is {'given' if kind == 'operand' else 'asked for'}",
                        feature,
                    )
                elif formal.option == _OPTIONAL:
                    yield f"{self._named(formal.name)} is left out", None
                elif formal.option == _VARIADIC:
                    count = len(names) - position
                    for fewer in range(1, min(count, _LONGEST_SHOWN)):
                        fact = f"{self._named(formal.name)} has more parts than {fewer}"
                        yield fact, feature if kind == "operand" and fewer > 1 else None
                    yield f"{self._named(formal.name)} has {count} part{'' if count == 1 else 's'}", None

    def _ways_in(self) -> _Stated:
        """Whether each operand is fed, is a constant, or comes from another node."""
        piece = self._piece
        if self._is_alone and len({operand.name for operand in self.operands}) < len(self.operands):
            yield "it reads one tensor twice", None
        for operand in self.operands:
            subject, is_usually_fed = self._named(operand.formal), operand.role in _USUALLY_FED
            maker = piece.nodes[piece.makers[operand.name]].op_type if operand.name in piece.makers else ""
            if maker not in ("", "Constant"):
                yield f"{subject} comes from {maker}", None
            elif operand.is_constant:
                feature = self._feature("constant", operand.formal) if is_usually_fed else None
                yield f"{subject} is a constant", feature
                if self._is_alone and is_usually_fed:
                    yield "an operand is a constant", feature
                    if not piece.inputs:
                        yield "every operand is a constant", feature
            else:
                yield (
                    f"{subject} is an input",
                    None if is_usually_fed else self._feature("fed", operand.formal),
                )

    def _of_operand(self, operand: _Operand, array: Array) -> _Stated:
        subject = self._named(operand.formal)
        yield f"{subject} is {type_name(array.dtype)}", None
        yield f"{subject} has rank {array.ndim}", None
        if not array.size:
            yield f"{subject} is empty", None
        elif operand.role in INDICES and array.dtype.kind == "i" and array.min() < 0:
            yield f"{subject} is negative", self._feature("negative", operand.formal)
        elif operand.role in _SETTINGS and array.size <= _LONGEST_SETTING and array.dtype.kind in "iufb":
            is_optional = self._schema and any(
                formal.name == operand.formal and formal.option == _OPTIONAL for formal in self._schema.inputs
            )
            feature = self._feature("operand", operand.formal) if is_optional else None
            yield from self._of_setting(operand.formal, array.tolist(), None, feature)
        elif array.size == 1:
            yield f"{subject} has one element", None
        elif operand.role in _DATA and operand is self.operands[0] and array.ndim > 1:
            yield from _lengths(f"the first axis of {subject}", array.shape[:1])
            yield from _lengths(f"the second axis of {subject}", array.shape[1:2])
            yield from _lengths(f"the last axis of {subject}", array.shape[-1:])
            rows, columns = array.shape[-2:]
            if rows != columns:
                yield f"{subject} has {'more' if rows > columns else 'fewer'} rows than columns", None

    def _shapes(self) -> _Stated:
        data = [one for one in self.operands if one.role in ("data", "condition") and one.array is not None]
        whose = "the operands" if self._is_alone else f"the operands of {self._label}"
        feature = self._feature("broadcast", "") if record_of(self.proto).has("broadcasts") else None
        if feature and len({one.tensor.shape for one in data}) > 1:
            yield f"{whose} differ in shape", feature
            largest = np.broadcast_shapes(*(one.tensor.shape for one in data))
            for operand in data:
                if operand.tensor.shape != largest:
                    yield f"{self._named(operand.formal)} is broadcast", feature
        if len({one.tensor.ndim for one in data}) > 1:
            yield f"{whose} differ in rank", feature
        elif len(data) == 2 and data[0].tensor.shape[:-2] != data[1].tensor.shape[:-2]:
            yield f"{whose} differ in their leading axes", feature

    def _version(self) -> _Stated:
        if not self._schema:
            return
        own, versions = self._schema.since_version, versions_of(self._schema.name, self._schema.domain)
        usual = max((version for version in versions if version <= USUAL_OPSET), default=own)
        feature = Feature("opset") if own != usual else None
        yield from ((f"the opset is below {version}", feature) for version in versions[::-1] if version > own)
        yield from (
            (f"the opset is {version} or later", feature) for version in versions[1:] if version <= own
        )


def _number_words(value: float, default: float | None) -> Iterator[str]:
    if default == 1 and value > 1 and isinstance(value, int):
        yield "is above 1"
    if value != default and {value, default} != {0, 1}:
        yield "is given" if default is None else f"is not {default:g}"
    yield f"is {value:g}"
    yield from (f"is above {limit}" for limit in (1, 2) if value > limit)


def _list_words(name: str, entries: list[float]) -> Iterator[str]:
    if name not in _ALL_THE_SAME:
        yield "is given"
    yield from (f"has an entry above {limit}" for limit in (1, 2, 2**30) if max(entries, default=0) > limit)
    if name in _ALL_THE_SAME:
        yield "is given"
    checks = {
        "has a zero": 0 in entries,
        "has an entry between 0 and 1": any(0 < entry < 1 for entry in entries),
        "has a fraction": any(entry % 1 for entry in entries),
        "has an even entry": name == "kernel_shape" and any(entry % 2 == 0 for entry in entries),
        "has several entries": len(entries) > 1,
        "has unequal entries": len(set(entries)) > 1,
        "is not in ascending order": entries != sorted(entries),
        "differs at the two ends": name == "pads"
        and entries[: len(entries) // 2] != entries[len(entries) // 2 :],
    }
    yield from (words for words, holds in checks.items() if holds)
    if len(entries) <= _LONGEST_SHOWN:
        yield f"is [{', '.join(f'{entry:g}' for entry in entries)}]"
