"""The hooks. Those that declare something run in every process, so they should import nothing heavy."""
# mypy: disable-error-code="empty-body"

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from onnx_fixtures._api.backends import Backend
    from onnx_fixtures._api.commands import Command, Reporter
    from onnx_fixtures._api.engines import Gate
    from onnx_fixtures._api.executors import Executor
    from onnx_fixtures._api.results import CaseResult, Report
    from onnx_fixtures._api.rules import OperatorRule
    from onnx_fixtures._api.stages import InputGenerator, ModelSource, Stage

PROJECT = "onnx_fixtures"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec
def onnx_fixtures_stages() -> Iterable[Stage]:
    """Declare stages."""


@_hookspec
def onnx_fixtures_model_sources() -> Iterable[ModelSource]:
    """Declare forms of `[model] source`."""


@_hookspec
def onnx_fixtures_input_generators() -> Iterable[InputGenerator]:
    """Declare keys for `[inputs.values]`."""


@_hookspec
def onnx_fixtures_operator_rules() -> Iterable[OperatorRule]:
    """Declare what operators need of their operands."""


@_hookspec
def onnx_fixtures_backends() -> Iterable[Backend]:
    """Declare engines."""


@_hookspec
def onnx_fixtures_gates() -> Iterable[Gate]:
    """Declare what decides which of an engine's failures fail a check."""


@_hookspec
def onnx_fixtures_reporters() -> Iterable[Reporter]:
    """Declare report formats."""


@_hookspec
def onnx_fixtures_executors() -> Iterable[Executor]:
    """Declare places to run cases."""


@_hookspec
def onnx_fixtures_commands() -> Iterable[Command]:
    """Declare subcommands of `onnx-fixtures`."""


@_hookspec
def onnx_fixtures_run_started(command: str, names: Sequence[str]) -> None:
    """Called in the parent once the cases are known."""


@_hookspec
def onnx_fixtures_case_finished(result: CaseResult) -> None:
    """Called in the parent as each case ends."""


@_hookspec
def onnx_fixtures_run_finished(report: Report) -> None:
    """Called in the parent at the end, after an interruption too."""
