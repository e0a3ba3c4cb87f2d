"""Reading a model file without its large inline tensors, which stay where they are in the file.

This walks protobuf's wire format just far enough to cut those out, and leaves all else to protobuf. Whatever
it does not expect, it does not judge: the caller then parses the whole file, and protobuf has the last word.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

from onnx_fixtures._api.limits import MAX_MODEL_BYTES, MAX_NESTING
from onnx_fixtures._formats import external
from onnx_fixtures._formats.graph import walk_tensors

IN_MODEL_FILE = "#model"
"""The location of a tensor that was cut out. onnx's checker looks for no file whose name starts with `#`."""

SMALLEST_TENSOR = 2**16
"""Far above any operand that shape inference reads."""

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_MOST_FIELDS = 10**6
_VALUE_FIELDS = {
    TensorProto.RAW_DATA_FIELD_NUMBER: "raw_data",
    TensorProto.FLOAT_DATA_FIELD_NUMBER: "float_data",
    TensorProto.DOUBLE_DATA_FIELD_NUMBER: "double_data",
}
# Packed floats and doubles are the same bytes as the raw data of these types.
_PACKED_TYPES = {"float_data": TensorProto.FLOAT, "double_data": TensorProto.DOUBLE}
_OTHER_VALUES = ("float_data", "double_data", "int32_data", "int64_data", "uint64_data", "string_data")

# For each kind of message, the fields that can lead to a weight, and their kinds.
_WAYS_TO_TENSORS: dict[type, dict[int, type]] = {
    ModelProto: {ModelProto.GRAPH_FIELD_NUMBER: GraphProto, ModelProto.FUNCTIONS_FIELD_NUMBER: FunctionProto},
    FunctionProto: {FunctionProto.NODE_FIELD_NUMBER: NodeProto},
    GraphProto: {GraphProto.NODE_FIELD_NUMBER: NodeProto, GraphProto.INITIALIZER_FIELD_NUMBER: TensorProto},
    NodeProto: {NodeProto.ATTRIBUTE_FIELD_NUMBER: AttributeProto},
    AttributeProto: {
        AttributeProto.T_FIELD_NUMBER: TensorProto,
        AttributeProto.G_FIELD_NUMBER: GraphProto,
        AttributeProto.GRAPHS_FIELD_NUMBER: GraphProto,
    },
}


class Cut(NamedTuple):
    """How a tensor held the values that were cut out of it, so that it can be made whole again."""

    field: int
    length: int
    had_data_location: bool


class Skeleton(NamedTuple):
    """`content` is `proto` as bytes. `cuts` has each tensor that was cut out, by its offset in the file."""

    proto: ModelProto
    content: bytes
    cuts: dict[int, Cut]


class _UnexpectedError(Exception):
    """The file is damaged, or is written in a way that no exporter writes."""


class _Field(NamedTuple):
    """A field lies from `start` to `end` in the file. The value of a sized one begins at `value_start`."""

    number: int
    is_sized: bool
    start: int
    value_start: int
    end: int


def read_skeleton(file: BinaryIO, size: int, smallest: int = SMALLEST_TENSOR) -> Skeleton | None:
    """None if there is nothing to cut, if the model has external data, or if anything is unexpected."""
    if size > MAX_MODEL_BYTES:
        return None
    reader = _Reader(file, smallest)
    try:
        content = reader.message(ModelProto, 0, size, depth=0)
        if not reader.cuts:
            return None
        skeleton = Skeleton(ModelProto.FromString(content), content, reader.cuts)
        _check_cuts(skeleton)
    except (_UnexpectedError, DecodeError):
        return None
    return skeleton


def restore(tensor: TensorProto, cut: Cut, values: bytes) -> None:
    """Make a tensor of a skeleton what it is in the file."""
    external.clear_data(tensor)
    tensor.MergeFromString(_header(cut.field, len(values)) + values)
    if cut.had_data_location:
        tensor.data_location = TensorProto.DEFAULT


class _Reader:
    def __init__(self, file: BinaryIO, smallest: int) -> None:
        self._file, self._smallest = file, smallest
        self._fields_left = _MOST_FIELDS
        self.cuts: dict[int, Cut] = {}

    def message(self, kind: type, start: int, end: int, depth: int) -> bytes:
        """The bytes of a message, without the large tensors in it."""
        if depth > 3 * MAX_NESTING:
            raise _UnexpectedError
        if kind is TensorProto:
            return self._tensor(start, end)
        parts, copied_until = [], start
        for field in self._fields(start, end):
            inner_kind = _WAYS_TO_TENSORS[kind].get(field.number)
            if inner_kind and self._is_large(field):
                inner = self.message(inner_kind, field.value_start, field.end, depth + 1)
                parts += [self._read(copied_until, field.start), _header(field.number, len(inner)), inner]
                copied_until = field.end
        return b"".join([*parts, self._read(copied_until, end)])

    def _tensor(self, start: int, end: int) -> bytes:
        large = [f for f in self._fields(start, end) if f.number in _VALUE_FIELDS and self._is_large(f)]
        if len(large) != 1:
            return self._read(start, end)
        (field,) = large
        rest = self._read(start, field.start) + self._read(field.end, end)
        tensor, length = TensorProto.FromString(rest), field.end - field.value_start
        if not _is_plain(tensor, _VALUE_FIELDS[field.number], length):
            return self._read(start, end)
        self.cuts[field.value_start] = Cut(field.number, length, tensor.HasField("data_location"))
        external.point_at(tensor, external.Span(IN_MODEL_FILE, field.value_start, length))
        return bytes(tensor.SerializeToString())

    def _is_large(self, field: _Field) -> bool:
        return field.is_sized and field.end - field.value_start >= self._smallest

    def _fields(self, position: int, end: int) -> Iterator[_Field]:
        while position < end:
            self._fields_left -= 1
            tag, value_start = self._varint(position, longest=5)
            wire_type = tag & 7
            if wire_type == _SIZED:
                length, value_start = self._varint(value_start, longest=5)
                field_end = value_start + length
            elif wire_type == _VARINT:
                field_end = self._varint(value_start, longest=10)[1]
            elif wire_type in (_FIXED32, _FIXED64):
                field_end = value_start + (4 if wire_type == _FIXED32 else 8)
            else:
                raise _UnexpectedError
            if field_end > end or self._fields_left < 0:
                raise _UnexpectedError
            yield _Field(tag >> 3, wire_type == _SIZED, position, value_start, field_end)
            position = field_end

    def _varint(self, position: int, longest: int) -> tuple[int, int]:
        """The number at a position, and the position after it."""
        self._file.seek(position)
        number = 0
        for count, byte in enumerate(self._file.read(longest)):
            number |= (byte & 0x7F) << (7 * count)
            if byte < 0x80:
                return number, position + count + 1
        raise _UnexpectedError

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        content = self._file.read(end - start)
        if len(content) != end - start:
            raise _UnexpectedError
        return content


def _is_plain(tensor: TensorProto, field: str, length: int) -> bool:
    """Whether a tensor's values are exactly the `length` bytes that it held in this field."""
    if _has_values(tensor) or tensor.external_data or tensor.data_location:
        return False
    if field in _PACKED_TYPES and tensor.data_type != _PACKED_TYPES[field]:
        return False
    return _size_of(tensor) == length


def _has_values(tensor: TensorProto) -> bool:
    return tensor.HasField("raw_data") or any(getattr(tensor, field) for field in _OTHER_VALUES)


def _size_of(tensor: TensorProto) -> int | None:
    """None for a tensor that has no raw data, or whose type this onnx does not know."""
    is_known = tensor.data_type in TensorProto.DataType.values()
    if not is_known or tensor.data_type in (TensorProto.UNDEFINED, TensorProto.STRING):
        return None
    return external.byte_size(tensor) if min(tensor.dims, default=0) >= 0 else None


def _check_cuts(skeleton: Skeleton) -> None:
    """Protobuf merges a message that is written twice, so each cut must still be one whole tensor."""
    unseen = dict(skeleton.cuts)
    for tensor in walk_tensors(skeleton.proto):
        if not tensor.data_location:
            continue
        entries = [entry.value for entry in tensor.external_data]
        offset = entries[1] if len(entries) == 3 and entries[0] == IN_MODEL_FILE else ""
        cut = unseen.pop(int(offset), None) if isinstance(offset, str) and offset.isdecimal() else None
        if cut is None or _has_values(tensor) or _size_of(tensor) != cut.length:
            raise _UnexpectedError
        if tensor.data_type != _PACKED_TYPES.get(_VALUE_FIELDS[cut.field], tensor.data_type):
            raise _UnexpectedError
    if unseen:
        raise _UnexpectedError


def _header(number: int, length: int) -> bytes:
    """What comes before the value of a sized field."""
    return _encode_varint(number << 3 | _SIZED) + _encode_varint(length)


def _encode_varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
