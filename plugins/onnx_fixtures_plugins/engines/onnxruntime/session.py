"""onnxruntime, including the element types that its Python API cannot feed or return."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime as ort
from msgspec import UNSET
from onnx import ModelProto, TensorProto, TypeProto, helper, numpy_helper

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.element_types import held_tensor

from .errors import error_while_running, short_message
from .providers import Provider

if TYPE_CHECKING:
    from . import OnnxruntimeOptions

_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_FATAL_ONLY = 4
_SEED = 1
_COMPLEX = (TensorProto.COMPLEX64, TensorProto.COMPLEX128)

ort.set_default_logger_severity(_FATAL_ONLY)


class _Session(ort.InferenceSession):  # type: ignore[misc]
    def _validate_input(self, feed_input_names: list[str]) -> None:
        # Its own check searches the list once for each input.
        super()._validate_input(set(feed_input_names))


def _warm_up() -> None:
    """The first session registers every schema and kernel. Workers that are forked after this skip that."""
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    graph = helper.make_graph([], "nothing", [value], [value])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    _Session(model.SerializeToString(), settings, ["CPUExecutionProvider"])


_warm_up()


def open_session(ctx: fx.BackendContext, options: OnnxruntimeOptions) -> fx.Session:
    model = ctx.model
    slots = [
        (slot.type.HasField("tensor_type"), held_tensor(slot.type).elem_type)
        for slot in (*model.inputs, *model.outputs)
    ]
    if any(code in _COMPLEX or (code >= TensorProto.BFLOAT16 and not is_tensor) for is_tensor, code in slots):
        raise fx.UnsupportedError(
            "it cannot exchange complex values, or containers of types that numpy lacks"
        )
    packed_in = {slot.name for slot in model.inputs if _is_packed(slot.type)}
    packed_out = [slot for slot in model.outputs if _is_packed(slot.type)]
    provider, prepacking = Provider(options), _prepacks(model, options)
    session_options = partial(_session_options, ctx, options, prepacking)
    if packed_out and not all(is_tensor and code != TensorProto.STRING for is_tensor, code in slots):
        # OrtValues cannot carry strings or containers, so these outputs come back as floats, which is exact.
        session = _load(session_options(), provider, _with_float_outputs(model.load()).SerializeToString())
        run = partial(_run_widened, session, packed_in, model)
    else:
        session = _load_model(session_options, provider, model)
        run = partial(_run_packed, session) if packed_out else partial(_run, session, packed_in)
    settings, fallback = provider.outcome(session)
    if prepacking and options.optimization == "none":
        settings["prepacking"] = True
    return fx.Session(run, ort.__version__, settings=settings, fallback=fallback)


def _prepacks(model: fx.Model, options: OnnxruntimeOptions) -> bool:
    """Whether onnxruntime may repack weights for its kernels, as it does by default.

    Repacking copies mapped weights into memory, so without optimization it is on only where it changes more
    than last bits: a MatMulNBits honours a low `accuracy_level` only with packed weights.
    """
    if options.prepacking is not UNSET:
        return options.prepacking
    if options.optimization != "none":
        return True
    if model.name.endswith(".ort"):
        return b"MatMulNBits" in model.to_bytes()
    return any(
        attribute.name == "accuracy_level" and (attribute.i > 1 or attribute.ref_attr_name)
        for node in fx.walk_nodes(model.skeleton)
        if node.op_type == "MatMulNBits"
        for attribute in node.attribute
    )


def _session_options(ctx: fx.BackendContext, options: OnnxruntimeOptions, prepacking: bool) -> Any:
    settings = ort.SessionOptions()
    settings.graph_optimization_level = _LEVELS[options.optimization]
    settings.intra_op_num_threads = options.threads
    settings.log_severity_level = _FATAL_ONLY
    settings.enable_cpu_mem_arena = options.optimization != "none"
    if not prepacking:
        settings.add_session_config_entry("session.disable_prepacking", "1")
    if options.disabled_rewrites:
        names = ";".join(options.disabled_rewrites)
        settings.add_session_config_entry("optimization.disable_specified_optimizers", names)
    for library in options.custom_ops:
        if not ctx.tree_code:
            raise fx.TreeCodeError.about(f"custom_ops would load {library}")
        path = str(ctx.path(library))
        try:
            settings.register_custom_ops_library(path)
        except Exception as error:
            raise fx.CaseError(f"cannot load the custom operators in {library}: {error}") from error
    return settings


def _load_model(session_options: Callable[[], Any], provider: Provider, model: fx.Model) -> Any:
    if model.is_large:
        # If this fails, it is the model as it is stored that must be judged.
        with contextlib.suppress(fx.CaseError):
            return _load_mapped(session_options(), provider, model)
    by_path = model.data_files or model.is_large or model.name.endswith(".ort")
    return _load(session_options(), provider, str(model.path()) if by_path else model.to_bytes())


def _load_mapped(settings: Any, provider: Provider, model: fx.Model) -> Any:
    """onnxruntime maps external weights and copies inline ones, so the model's file is given as its data."""
    path, skeleton = model.path().resolve(), ModelProto()
    skeleton.CopyFrom(model.skeleton)
    for tensor in fx.walk_tensors(skeleton):
        for entry in tensor.external_data if tensor.data_location else ():
            if entry.key == "location":
                entry.value = path.name
    settings.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.parent)
    )
    return _load(settings, provider, skeleton.SerializeToString())


def _load(settings: Any, provider: Provider, model: str | bytes) -> Any:
    provider.prepare(settings)
    ort.set_seed(_SEED)
    try:
        return _Session(model, settings, [provider.name], [provider.options], enable_fallback=0)
    except Exception as error:
        if provider.is_cpu:
            raise fx.UnsupportedError(short_message(error)) from error
        # Another provider was asked for, so `auto` must not go on to the reference evaluator.
        message = f"{provider.name} cannot load the model: {short_message(error)}"
        raise fx.SessionError(message, "unsupported") from error


def _is_packed(declared: TypeProto) -> bool:
    """Whether numpy lacks the element type, so that values must go in and out as raw bytes."""
    return declared.tensor_type.elem_type >= TensorProto.BFLOAT16


def _to_ort(array: fx.Value) -> Any:
    tensor = numpy_helper.from_array(array)
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    if raw := tensor.raw_data:
        if len(raw) != value.tensor_size_in_bytes():
            raise fx.UnsupportedError(f"it packs {array.dtype} in another way than ONNX")
        ctypes.memmove(value.data_ptr(), raw, len(raw))
    return value


def _from_ort(value: Any) -> fx.Value:
    size = value.tensor_size_in_bytes()
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(
        TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw)
    )


def _call(method: Any, feed: dict[str, Any]) -> list[Any]:
    try:
        return method(None, feed)  # type: ignore[no-any-return]
    except Exception as error:
        raise error_while_running(error) from error


def _run(session: Any, packed: set[str], inputs: Mapping[str, fx.Value]) -> list[fx.Value]:
    feed = {
        name: _to_ort(value) if name in packed else value
        for name, value in inputs.items()
        if value is not None
    }
    return _call(session.run, feed)


def _run_packed(session: Any, inputs: Mapping[str, fx.Value]) -> list[fx.Value]:
    feed = {name: _to_ort(value) for name, value in inputs.items()}
    return [_from_ort(value) for value in _call(session.run_with_ort_values, feed)]


def _with_float_outputs(model: ModelProto) -> ModelProto:
    for slot in model.graph.output:
        if _is_packed(slot.type):
            model.graph.node.append(
                helper.make_node("Cast", [slot.name], [f"{slot.name}:float"], to=TensorProto.FLOAT)
            )
            slot.name, slot.type.tensor_type.elem_type = f"{slot.name}:float", TensorProto.FLOAT
    return model


def _run_widened(
    session: Any, packed: set[str], model: fx.Model, inputs: Mapping[str, fx.Value]
) -> list[fx.Value]:
    return [
        np.asarray(value).astype(helper.tensor_dtype_to_np_dtype(held_tensor(slot.type).elem_type))
        if _is_packed(slot.type)
        else value
        for slot, value in zip(model.outputs, _run(session, packed, inputs), strict=True)
    ]
