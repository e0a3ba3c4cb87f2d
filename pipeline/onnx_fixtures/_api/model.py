"""A case's model, as stages and backends see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from onnx import ModelProto, TensorProto, ValueInfoProto

    from onnx_fixtures._api.value import Value


@runtime_checkable
class Model(Protocol):
    """A model whose external weights stay on disk until they are asked for. The host makes these."""

    @property
    def name(self) -> str:
        """The model's file name in the case."""

    @property
    def proto(self) -> ModelProto:
        """The parsed model. It is shared, so copy it before changing it.

        For an `.ort` model it holds only the inputs and outputs.
        """

    @property
    def skeleton(self) -> ModelProto:
        """As `proto`, but it never loads a large model's weights. Prefer it for reading the graph.

        In a large file, large inline tensors are marked as external, with the location `#model` and their
        offset in the file at `path()`. `array`, `chunks` and `StageContext.write_model` take them as they
        are. For any other model this is `proto` itself.
        """

    @property
    def is_large(self) -> bool:
        """Whether `skeleton` leaves out inline weights, which `proto` and `to_bytes` would have to load."""

    @property
    def inputs(self) -> list[ValueInfoProto]:
        """The inputs that a data set feeds: those without an initializer, in the graph's order."""

    @property
    def outputs(self) -> list[ValueInfoProto]:
        """The graph's outputs, in order."""

    @property
    def data_files(self) -> list[str]:
        """The names of the files that hold external weights."""

    def path(self) -> Path:
        """A file that an engine can open, with the external weights beside it. Do not keep the path."""

    def to_bytes(self) -> bytes:
        """The model file's content, which is the whole model if there are no `data_files`."""

    def load(self) -> ModelProto:
        """A copy that is yours to change, with all weights in memory."""

    def array(self, tensor: TensorProto) -> Value:
        """The value of one of the model's tensors, inline or external."""

    def size(self, tensor: TensorProto) -> int:
        """How many bytes `chunks` gives for a numeric tensor."""

    def chunks(self, tensor: TensorProto) -> Iterator[bytes]:
        """The raw bytes of a numeric tensor, a MiB at a time, however it is stored."""
