"""An engine under test, and the gates that decide which of its failures fail the run."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from onnx_fixtures._api.results import Tolerance

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from onnx_fixtures._api.results import CaseResult, Report


@dataclass(frozen=True)
class Engine:
    """A backend with the settings of one check. `find_engines` makes these from flags and `[engines]`.

    `name` is what reports call it. An empty `backend` stands for the one that recorded each case.
    `known` is the path of its file of known failures. `tree_code` is what the backend is told: it is true
    for a `--command` even under --no-tree-code, since the user named that program and the tree did not.
    """

    name: str
    backend: str
    _: KW_ONLY
    options: Mapping[str, Any] = field(default_factory=dict)
    rtol: float | None = None
    atol: float | None = None
    known: str | None = None
    tree_code: bool = True

    def tolerance(self, stored: Tolerance) -> Tolerance:
        """A case's tolerance, with this engine's `rtol` and `atol` in place of its own."""
        return Tolerance(
            stored.rtol if self.rtol is None else self.rtol,
            stored.atol if self.atol is None else self.atol,
            stored.post_processing,
            stored.integer_steps,
        )


@dataclass(frozen=True, kw_only=True)
class GateRequest:
    """What a gate is told about a check. `partial` is true where -k or --shard leaves cases out."""

    engine: Engine
    paths: tuple[str, ...]
    strict: bool
    update: bool
    partial: bool


class Judge(Protocol):
    """A gate at work on one engine's results, in the parent."""

    def judge(self, result: CaseResult) -> CaseResult:
        """The result to report in place of this one."""

    def finish(self, report: Report) -> str:
        """Called at the end, after an interruption too. It returns a line for the summary, or nothing."""


@dataclass(frozen=True)
class Gate:
    """Decides which of an engine's results fail a check.

    `start(request)` is called for each engine before any case runs. It returns None to leave that one alone.
    """

    name: str
    start: Callable[[GateRequest], Judge | None]
