"""Running a model on the case's backend, with one session for all stages and data sets."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec
import onnx

from onnx_fixtures._api.backends import Session
from onnx_fixtures._api.errors import (
    CaseError,
    NotInstalledError,
    RunError,
    SessionError,
    UnsupportedError,
    UsageError,
    explain,
)
from onnx_fixtures._api.value import Value
from onnx_fixtures._backends.context import EngineContext
from onnx_fixtures._formats.graph import node_label, random_nodes
from onnx_fixtures._formats.model import StoredModel
from onnx_fixtures._formats.types import describe_type, describe_value, fits, normalized
from onnx_fixtures._recipes.recipe import plain
from onnx_fixtures._recipes.registry import Registry
from onnx_fixtures._recipes.setup import find_backend
from onnx_fixtures._recipes.tables import AUTO, RecordOptions
from onnx_fixtures._tree.lock import Engine

Choice = tuple[str, dict[str, Any]]


def choices(record: RecordOptions, only: str | None = None) -> list[Choice]:
    """The backends to try, in order.

    With `only`, just that one, with the recipe's options if they are its.
    """
    wanted, own = only or record.backend, AUTO[0] if record.backend == "auto" else record.backend
    return [
        (own, record.options) if name in (own, own.partition(":")[0]) else (name, {})
        for name in (AUTO if wanted == "auto" else [wanted])
    ]


class Runner:
    """With `wary`, a model that the first backend refuses goes to the next only if the checker passes it."""

    def __init__(
        self, context: EngineContext, registry: Registry, order: list[Choice], *, wary: bool = False
    ) -> None:
        self.context, self.model = context, context.model
        self.refusals: list[str] = []
        self._registry, self._order, self._wary = registry, list(order), wary
        self._session: Session | None = None
        self._engine: Engine | None = None
        self._failure: CaseError | None = None
        self._installed = self._used = False
        self._may_be_random = self.model.mentions(b"Random", b"Bernoulli", b"Multinomial", b"Dropout")

    @property
    def engine(self) -> Engine:
        """What runs the model. This loads it."""
        self._open()
        assert self._engine
        return self._engine

    def random_nodes(self, feed: Mapping[str, Value]) -> list[str]:
        return (
            [node_label(node) for node in random_nodes(self.model.proto, feed)] if self._may_be_random else []
        )

    def run(self, feed: Mapping[str, Value], *, declared: bool = True) -> dict[str, Value]:
        """The outputs by name. With `declared`, they must be what the model says they are."""
        feed = {name: normalized(value) for name, value in feed.items()}
        if self._used and self.random_nodes(feed):
            self._session = None  # Random operators repeat only on the first run of a session.
        while True:
            session = self._open()
            self._used = True
            try:
                results = list(session.run(feed))
                break
            except UnsupportedError as error:
                self._refused(error)
            except (CaseError, UsageError, MemoryError):
                raise
            except Exception as error:
                raise RunError(f"{self.engine.name} refused the inputs: {explain(error)}") from error
        slots = self.model.outputs
        if len(results) != len(slots):
            raise SessionError(
                f"{self.engine.name} gave {len(results)} outputs, and the model has {len(slots)}"
            )
        outputs = {slot.name: normalized(result) for slot, result in zip(slots, results, strict=True)}
        for slot in slots if declared else ():
            if not self.model.fits(slot, outputs[slot.name]):
                raise RunError(
                    f"output {slot.name!r} is {describe_value(outputs[slot.name])} in {self.engine.name}, "
                    f"but the model declared {describe_type(slot.type)}",
                    cause="wrong-shape" if _has_type(outputs[slot.name], slot.type) else "wrong-type",
                    output=slot.name,
                )
        return outputs

    def _open(self) -> Session:
        while self._session is None:
            if self._failure:
                raise self._failure
            try:
                backend, options = find_backend(self._registry, *self._order[0])
                session = backend.open(self.context, options)
            except ModuleNotFoundError as error:
                self._refused(NotInstalledError(explain(error)))
            except UnsupportedError as error:
                self._refused(error)
            except (CaseError, UsageError, MemoryError):
                raise
            except Exception as error:
                self._refused(UnsupportedError(explain(error)))
            else:
                settings = plain(msgspec.to_builtins(options, builtin_types=(str,), enc_hook=str))
                self._engine = Engine(backend.name, str(session.version), settings, "; ".join(self.refusals))
                self._session, self._used = session, False
                if file := self._registry.file_of(backend):
                    self.context.sources.append(file.path)
        return self._session

    def _refused(self, error: UnsupportedError) -> None:
        name, _ = self._order.pop(0)
        self._session = None
        self._installed |= not isinstance(error, NotInstalledError)
        self.refusals.append(f"{name}: {self.without_paths(explain(error))}")
        if not self._order:
            kind = UnsupportedError if self._installed else NotInstalledError
            self._failure = kind(f"the model does not load ({'; '.join(self.refusals)})")
        elif self._wary and (problem := invalidity(self.model)):
            self._failure = CaseError(f"the model is not valid: {problem} ({self.refusals[0]})")

    def without_paths(self, message: str) -> str:
        """A refusal goes into the lock, where no absolute path belongs."""
        return " ".join(os.path.basename(word) if word.startswith("/") else word for word in message.split())


def _has_type(value: Value, declared: onnx.TypeProto) -> bool:
    """Whether the value is of the declared type, whatever its shape."""
    unshaped = onnx.TypeProto()
    unshaped.CopyFrom(declared)
    inner = unshaped
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, kind).elem_type
    if kind == "tensor_type":
        inner.tensor_type.ClearField("shape")
    return fits(value, unshaped)


def invalidity(model: StoredModel) -> str:
    """What the checker has against a model, if anything. A newer opset than it knows is no fault."""
    proto = model.proto
    newest = onnx.defs.onnx_opset_version()
    if proto.ir_version > onnx.IR_VERSION or any(
        not o.domain and o.version > newest for o in proto.opset_import
    ):
        return ""
    try:
        in_full = not model.data_files and not proto.graph.sparse_initializer
        onnx.checker.check_model(model.path() if model.data_files else model.to_bytes(), full_check=in_full)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return "" if "Field 'shape' of 'type' is required" in str(error) else explain(CaseError(error))
    return ""
