"""Backends: how a plugin offers an engine."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from pathlib import Path

    from onnx import ModelProto

    import onnx_fixtures as fx
    from onnx_fixtures._api.value import Value


@dataclass(frozen=True)
class Session:
    """A loaded model. `run(inputs by name)` gives the outputs in the graph's order.

    `settings` go into the lock over the backend's options, where the engine chose otherwise or chose more.
    `fallback` says what did not run as the options asked, and becomes a `fallback-backend` warning.
    `tags` are words about this model for the result of a check, where a gate or a reporter can count them.
    """

    run: Callable[[Mapping[str, Value]], Sequence[Value]]
    version: str
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    fallback: str = ""
    tags: tuple[str, ...] = ()


@runtime_checkable
class IsolatedSession(Protocol):
    """A model that is loaded in a process of its own. `open_session` makes these."""

    @property
    def backend(self) -> str:
        """The name of the backend that took the model."""

    @property
    def version(self) -> str:
        """That backend's version."""

    def run(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """The outputs by name. After a crash or a timeout, the next run loads the model again."""

    def close(self) -> None:
        """Free the model. Leaving a `with` block does this."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *details: object) -> None: ...


@dataclass(frozen=True)
class Backend:
    """An engine: `open(context, options)` loads the model, in a worker.

    `options` is the type of `[record.options]`. `--cross-check` asks it once with each table in
    `opinions`. `read_signature(path)` gives the inputs and outputs of an `.ort` file, as a model
    without nodes.

    `as_tested` holds the default options where it is the engine under test, and not a source of outputs.
    `baseline` names a backend that this one builds on. A check skips the cases that the baseline fails.
    With `types`, as the filters name them, a model that has an input or output of another is refused for it.
    """

    name: str
    open: Callable[[fx.BackendContext, Any], Session]
    _: KW_ONLY
    options: type | None = None
    opinions: tuple[Mapping[str, Any], ...] = ()
    read_signature: Callable[[Path], ModelProto] | None = None
    as_tested: Mapping[str, Any] = field(default_factory=dict, compare=False)
    baseline: str = ""
    types: Sequence[str] = ()
