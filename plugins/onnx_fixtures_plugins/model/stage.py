"""Choosing the model's source, and finishing what it gives."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

import onnx_fixtures as fx
from onnx_fixtures_plugins.model import finishing
from onnx_fixtures_plugins.model.sorting import sort_nodes

if TYPE_CHECKING:
    from onnx_fixtures_plugins.model import ModelOptions

_DEFAULT_SOURCES = ("model.py", "model.onnxtxt")


def run(ctx: fx.StageContext, options: ModelOptions) -> None:
    source = options.source or _default_source(ctx)
    if ctx.has_model:
        if source not in ("", ctx.model.name, f"./{ctx.model.name}"):
            name = ctx.model.name
            raise fx.CaseError(
                f"the model would come from {source}, but {name} is here and the pipeline did not build it; "
                f'remove {name}, or keep it with [model] source = "{name}"'
            )
        _use_own_model(ctx, options)
        return
    if not source:
        raise fx.CaseError(
            "the model's source is missing: add or restore model.py, model.onnxtxt or a .onnx file, "
            "or set [model] source"
        )
    for pattern in options.depends:
        ctx.glob(pattern)
    provider = ctx.model_source(source)
    if provider is None:
        raise fx.CaseError(f"no plugin serves the source {source}")
    sourced = provider.load(ctx, source, _plain(options.params))
    ctx.write_model(sourced.model)
    if not sourced.verbatim or options.opset:
        is_imported = (
            isinstance(sourced.model, Path) and sourced.model.suffix == ".onnx" and not source.endswith(".py")
        )
        finishing.finish(ctx, options.opset, imported=is_imported)
    for number, inputs in enumerate(sourced.inputs):
        ctx.write_inputs(f"test_data_set_{number}", inputs)
    if sourced.expected:
        ctx.share("expected", sourced)


def _default_source(ctx: fx.StageContext) -> str:
    present = [name for name in _DEFAULT_SOURCES if os.path.exists(ctx.depend(name))]
    if len(present) > 1:
        raise fx.CaseError(f"both {' and '.join(present)} are here; choose one with [model] source")
    return present[0] if present else ""


def _use_own_model(ctx: fx.StageContext, options: ModelOptions) -> None:
    """The folder's own model is used as it is. Only a fault that engines explain badly is looked for."""
    if options.params and not ctx.inherited("params"):
        raise fx.CaseError(
            f"`params` go to a script's build(), and {ctx.model.name} is the folder's own model"
        )
    if options.opset and options.opset != finishing.opset_of(ctx.model.proto):
        finishing.finish(ctx, options.opset, imported=True)
    elif not _is_in_order(ctx.model.proto.graph):
        copy = onnx.ModelProto()
        copy.CopyFrom(ctx.model.proto)
        sort_nodes(copy)


def _is_in_order(graph: onnx.GraphProto) -> bool:
    made_later: set[str] = set()
    for node in reversed(graph.node):
        made_later.update(node.output)
        made_later.discard("")
        if not made_later.isdisjoint(node.input):
            return False
    return True


def _plain(value: Any) -> Any:
    """A script gets ordinary strings, and a copy that it may change."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, str) else value
