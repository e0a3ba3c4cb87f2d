"""Build, check and refresh ONNX test fixtures. This module and `testing` are the whole public API.

Names load on first use, so that a run with nothing to do never imports numpy, onnx or onnxruntime.
"""

import importlib
import os
from typing import TYPE_CHECKING

# onnxruntime reads this once, as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from onnx_fixtures._add import create_case as create_case
    from onnx_fixtures._build.backend_context import BackendContext as BackendContext
    from onnx_fixtures._build.context import StageContext as StageContext
    from onnx_fixtures._cases import Case as Case
    from onnx_fixtures._cases import DataSet as DataSet
    from onnx_fixtures._cases import find_cases as find_cases
    from onnx_fixtures._errors import CaseError as CaseError
    from onnx_fixtures._errors import FixtureError as FixtureError
    from onnx_fixtures._errors import RunError as RunError
    from onnx_fixtures._errors import UnsupportedError as UnsupportedError
    from onnx_fixtures._errors import UsageError as UsageError
    from onnx_fixtures._limits import MAX_DATA_SETS as MAX_DATA_SETS
    from onnx_fixtures._limits import MAX_TENSOR_BYTES as MAX_TENSOR_BYTES
    from onnx_fixtures._onnx.graph import walk_graphs as walk_graphs
    from onnx_fixtures._onnx.graph import walk_nodes as walk_nodes
    from onnx_fixtures._onnx.graph import walk_tensors as walk_tensors
    from onnx_fixtures._onnx.model import Model as Model
    from onnx_fixtures._onnx.reading import read_model as read_model
    from onnx_fixtures._plugins.hookspecs import hookimpl as hookimpl
    from onnx_fixtures._plugins.records import Backend as Backend
    from onnx_fixtures._plugins.records import Executor as Executor
    from onnx_fixtures._plugins.records import InputGenerator as InputGenerator
    from onnx_fixtures._plugins.records import InputRequest as InputRequest
    from onnx_fixtures._plugins.records import ModelSource as ModelSource
    from onnx_fixtures._plugins.records import Reporter as Reporter
    from onnx_fixtures._plugins.records import Session as Session
    from onnx_fixtures._plugins.records import SourcedModel as SourcedModel
    from onnx_fixtures._plugins.records import Stage as Stage
    from onnx_fixtures._plugins.records import SuiteMember as SuiteMember
    from onnx_fixtures._results import CaseResult as CaseResult
    from onnx_fixtures._results import CaseWarning as CaseWarning
    from onnx_fixtures._results import Drift as Drift
    from onnx_fixtures._results import Report as Report
    from onnx_fixtures._results import Tolerance as Tolerance
    from onnx_fixtures._rules import Demand as Demand
    from onnx_fixtures._rules import Operand as Operand
    from onnx_fixtures._rules import OperatorRule as OperatorRule
    from onnx_fixtures._run.commands import check as check
    from onnx_fixtures._run.commands import refresh as refresh
    from onnx_fixtures._run.commands import run as run
    from onnx_fixtures._run.job import Execution as Execution
    from onnx_fixtures._run.job import Job as Job
    from onnx_fixtures._run.job import Outcome as Outcome
    from onnx_fixtures._tree.tables import Hint as Hint
    from onnx_fixtures._tree.tables import RecordOptions as RecordOptions
    from onnx_fixtures._tree.tables import parse_table as parse_table
    from onnx_fixtures._values.codec import read_value as read_value
    from onnx_fixtures._values.codec import write_value as write_value
    from onnx_fixtures._values.compare import compare as compare
    from onnx_fixtures._values.types import describe_type as describe_type
    from onnx_fixtures._values.value import Value as Value

_EXPORTS = {
    "_add": ("create_case",),
    "_build.context": ("StageContext",),
    "_build.backend_context": ("BackendContext",),
    "_cases": ("Case", "DataSet", "find_cases"),
    "_errors": ("CaseError", "FixtureError", "RunError", "UnsupportedError", "UsageError"),
    "_limits": ("MAX_DATA_SETS", "MAX_TENSOR_BYTES"),
    "_onnx.graph": ("walk_graphs", "walk_nodes", "walk_tensors"),
    "_onnx.model": ("Model",),
    "_onnx.reading": ("read_model",),
    "_plugins.hookspecs": ("hookimpl",),
    "_plugins.records": (
        "Backend",
        "Executor",
        "InputGenerator",
        "InputRequest",
        "ModelSource",
        "Reporter",
        "Session",
        "SourcedModel",
        "Stage",
        "SuiteMember",
    ),
    "_results": ("CaseResult", "CaseWarning", "Drift", "Report", "Tolerance"),
    "_rules": ("Demand", "Operand", "OperatorRule"),
    "_run.commands": ("check", "refresh", "run"),
    "_run.job": ("Execution", "Job", "Outcome"),
    "_tree.tables": ("Hint", "RecordOptions", "parse_table"),
    "_values.codec": ("read_value", "write_value"),
    "_values.value": ("Value",),
    "_values.compare": ("compare",),
    "_values.types": ("describe_type",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
