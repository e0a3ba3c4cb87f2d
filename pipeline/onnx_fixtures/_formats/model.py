"""A model file and its weights."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from onnx import ModelProto, TensorProto, ValueInfoProto, numpy_helper

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.value import Value
from onnx_fixtures._formats import external
from onnx_fixtures._formats.codec import tensor_to_array
from onnx_fixtures._formats.model_parsing import parse_model
from onnx_fixtures._formats.skeleton import IN_MODEL_FILE, Skeleton, read_skeleton, restore
from onnx_fixtures._formats.types import fits

LARGE_FILE = 2**25
"""From this size on, a model file's inline weights are left on disk."""


class StoredModel:
    """The `Model` of a file, or of bytes that will become one. That protocol documents the methods."""

    is_large = False

    def __init__(
        self,
        name: str,
        skeleton: ModelProto,
        locate: Callable[[str], Path],
        path: Callable[[], Path],
        data: bytes,
    ) -> None:
        self.name = name
        self.skeleton = skeleton
        self._locate = locate
        self._path = path
        self._data = data
        self._identity = ""
        self._fitting: set[object] = set()

    @property
    def proto(self) -> ModelProto:
        return self.skeleton

    @cached_property
    def inputs(self) -> list[ValueInfoProto]:
        graph = self.skeleton.graph
        weights = {tensor.name for tensor in graph.initializer}
        weights.update(sparse.values.name for sparse in graph.sparse_initializer)
        return [slot for slot in graph.input if slot.name not in weights]

    @cached_property
    def outputs(self) -> list[ValueInfoProto]:
        return list(self.skeleton.graph.output)

    @cached_property
    def data_files(self) -> list[str]:
        if self.is_large or not self.mentions(b"location"):
            return []
        return sorted({external.span_of(t).location for t in external.external_tensors(self.proto)})

    def path(self) -> Path:
        return self._path()

    def to_bytes(self) -> bytes:
        return self._data

    def for_checker(self) -> Path | bytes:
        """What onnx's checker can read without loading any large weights."""
        return self.path() if self.data_files else self._data

    def load(self) -> ModelProto:
        loaded = ModelProto()
        loaded.CopyFrom(self.proto)
        for tensor in external.external_tensors(loaded) if self.data_files else ():
            self._inline(tensor)
        return loaded

    def array(self, tensor: TensorProto) -> Value:
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor = TensorProto.FromString(tensor.SerializeToString())
            self._inline(tensor)
        return tensor_to_array(tensor)

    def size(self, tensor: TensorProto) -> int:
        if tensor.data_location == TensorProto.EXTERNAL:
            return external.span_of(tensor).length
        return external.byte_size(tensor)

    def chunks(self, tensor: TensorProto) -> Iterator[bytes]:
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

    def fits(self, slot: ValueInfoProto, value: Value) -> bool:
        """As `fits`, for one of `inputs` or `outputs`, remembering the kinds of array that do."""
        kind = (id(slot), value.dtype, value.shape) if hasattr(value, "dtype") else None
        if kind in self._fitting:
            return True
        if (verdict := fits(value, slot.type)) and kind:
            self._fitting.add(kind)
        return verdict

    def mentions(self, *words: bytes) -> bool:
        """False if no part of the model holds any of these words: far quicker than walking it."""
        return any(word in self._data for word in words)


class LargeModel(StoredModel):
    """A model whose large inline tensors are read from its file when they are asked for."""

    is_large = True

    def __init__(self, name: str, skeleton: Skeleton, path: Path) -> None:
        super().__init__(name, skeleton.proto, lambda _: path, lambda: path, skeleton.content)
        self._cuts = skeleton.cuts

    @cached_property
    def proto(self) -> ModelProto:
        return self.load()

    def to_bytes(self) -> bytes:
        return self.path().read_bytes()

    def load(self) -> ModelProto:
        return parse_model(self.to_bytes(), self.name)

    def made_whole(self, changed: ModelProto) -> ModelProto:
        """A copy of a changed skeleton, with the weights that it still leaves in this model's file."""
        whole = ModelProto()
        whole.CopyFrom(changed)
        for tensor in external.external_tensors(whole):
            span = external.span_of(tensor)
            if span.location == IN_MODEL_FILE:
                if span.offset not in self._cuts:
                    raise CaseError(f"the tensor {tensor.name!r} is from the skeleton of another model")
                restore(tensor, self._cuts[span.offset], b"".join(self.chunks(tensor)))
        return whole


def open_large_model(name: str, path: str | os.PathLike[str]) -> LargeModel | None:
    """None for a model that is best read whole."""
    if name.endswith(".ort") or (size := os.path.getsize(path)) < LARGE_FILE:
        return None
    with open(path, "rb") as file:
        skeleton = read_skeleton(file, size)
    return LargeModel(name, skeleton, Path(path)) if skeleton else None


def open_model(path: Path, read_signature: Callable[[Path], ModelProto] | None = None) -> StoredModel:
    if large := open_large_model(path.name, path):
        return large
    data = path.read_bytes()
    proto = read_signature(path) if read_signature and path.suffix == ".ort" else parse_model(data, path.name)
    return StoredModel(path.name, proto, path.parent.joinpath, lambda: path, data)
