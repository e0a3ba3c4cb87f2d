"""A case's model, as stages and backends see it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from onnx import ModelProto, TensorProto, ValueInfoProto, numpy_helper

from onnx_fixtures._onnx import external
from onnx_fixtures._onnx.reading import parse_model
from onnx_fixtures._values.codec import tensor_to_array
from onnx_fixtures._values.types import fits
from onnx_fixtures._values.value import Value


class Model:
    """A model whose external weights stay on disk until they are asked for. The host makes these.

    `name` is its file name in the case. `proto` is shared: copy it before changing it. For an `.ort`
    model, `proto` holds only the inputs and outputs.
    """

    def __init__(
        self,
        name: str,
        proto: ModelProto,
        locate: Callable[[str], Path],
        path: Callable[[], Path],
        data: bytes,
    ) -> None:
        self.name = name
        self.proto = proto
        self._locate = locate
        self._path = path
        self._data = data
        self._identity = ""
        self._fitting: set[object] = set()

    @cached_property
    def inputs(self) -> list[ValueInfoProto]:
        """The inputs that a data set feeds: those without an initializer, in the graph's order."""
        graph = self.proto.graph
        weights = {tensor.name for tensor in graph.initializer}
        weights.update(sparse.values.name for sparse in graph.sparse_initializer)
        return [slot for slot in graph.input if slot.name not in weights]

    @cached_property
    def outputs(self) -> list[ValueInfoProto]:
        return list(self.proto.graph.output)

    @cached_property
    def data_files(self) -> list[str]:
        """The names of the files that hold external weights."""
        if not self._mentions(b"location"):
            return []
        return sorted({external.span_of(t).location for t in external.external_tensors(self.proto)})

    def path(self) -> Path:
        """A file that an engine can open, with the external weights beside it. Do not keep the path."""
        return self._path()

    def to_bytes(self) -> bytes:
        """The model file's content, which is the whole model if there are no `data_files`."""
        return self._data

    def load(self) -> ModelProto:
        """A copy that is yours to change, with all weights in memory."""
        loaded = ModelProto()
        loaded.CopyFrom(self.proto)
        for tensor in external.external_tensors(loaded) if self.data_files else ():
            self._inline(tensor)
        return loaded

    def array(self, tensor: TensorProto) -> Value:
        """The value of one of the model's tensors, inline or external."""
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor = TensorProto.FromString(tensor.SerializeToString())
            self._inline(tensor)
        return tensor_to_array(tensor)

    def size(self, tensor: TensorProto) -> int:
        """How many bytes `chunks` gives for a numeric tensor."""
        if tensor.data_location == TensorProto.EXTERNAL:
            return external.span_of(tensor).length
        return external.byte_size(tensor)

    def chunks(self, tensor: TensorProto) -> Iterator[bytes]:
        """The raw bytes of a numeric tensor, a MiB at a time, however it is stored."""
        if tensor.data_location == TensorProto.EXTERNAL:
            span = external.span_of(tensor)
            yield from external.read_span(span, self._locate(span.location))
            return
        raw = (
            tensor if tensor.HasField("raw_data") else numpy_helper.from_array(self.array(tensor))
        ).raw_data
        for start in range(0, len(raw), external.CHUNK):
            yield raw[start : start + external.CHUNK]

    def _inline(self, tensor: TensorProto) -> None:
        tensor.raw_data = b"".join(self.chunks(tensor))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")

    def _fits(self, slot: ValueInfoProto, value: Value) -> bool:
        """As `fits`, for one of `inputs` or `outputs`, remembering the kinds of array that do."""
        kind = (id(slot), value.dtype, value.shape) if hasattr(value, "dtype") else None
        if kind in self._fitting:
            return True
        if (verdict := fits(value, slot.type)) and kind:
            self._fitting.add(kind)
        return verdict

    def _mentions(self, *words: bytes) -> bool:
        """False if no part of the model holds any of these words: far quicker than walking it."""
        return any(word in self._data for word in words)


def open_model(path: Path, read_signature: Callable[[Path], ModelProto] | None = None) -> Model:
    data = path.read_bytes()
    proto = read_signature(path) if read_signature and path.suffix == ".ort" else parse_model(data, path.name)
    return Model(path.name, proto, path.parent.joinpath, lambda: path, data)
