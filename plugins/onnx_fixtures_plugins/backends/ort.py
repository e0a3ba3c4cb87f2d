"""onnxruntime, including the element types that its Python API cannot feed or return."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime as ort
from onnx import ModelProto, TensorProto, TypeProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as KernelMissing

import onnx_fixtures as fx

if TYPE_CHECKING:
    from onnx_fixtures_plugins.backends import OnnxruntimeOptions

_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_FATAL_ONLY = 4
_SEED = 1
_COMPLEX = (TensorProto.COMPLEX64, TensorProto.COMPLEX128)


def open_session(ctx: fx.BackendContext, options: OnnxruntimeOptions) -> fx.Session:
    model = ctx.model
    slots = [
        (slot.type.HasField("tensor_type"), _element(slot.type)) for slot in (*model.inputs, *model.outputs)
    ]
    if any(code in _COMPLEX or (code >= TensorProto.BFLOAT16 and not is_tensor) for is_tensor, code in slots):
        raise fx.UnsupportedError(
            "it cannot exchange complex values, or containers of types that numpy lacks"
        )
    packed_in = {slot.name for slot in model.inputs if _is_packed(slot.type)}
    packed_out = [slot for slot in model.outputs if _is_packed(slot.type)]
    if packed_out and not all(is_tensor and code != TensorProto.STRING for is_tensor, code in slots):
        # OrtValues cannot carry strings or containers, so these outputs come back as floats, which is exact.
        session = _load(ctx, options, _with_float_outputs(model.load()).SerializeToString())
        return fx.Session(partial(_run_widened, session, packed_in, model), ort.__version__)
    by_path = model.data_files or model.name.endswith(".ort")
    session = _load(ctx, options, str(model.path()) if by_path else model.to_bytes())
    return fx.Session(
        partial(_run_packed, session) if packed_out else partial(_run, session, packed_in), ort.__version__
    )


def _load(ctx: fx.BackendContext, options: OnnxruntimeOptions, model: str | bytes) -> Any:
    provider = _provider(options.provider)
    settings = ort.SessionOptions()
    settings.graph_optimization_level = _LEVELS[options.optimization]
    settings.intra_op_num_threads = options.threads
    settings.log_severity_level = _FATAL_ONLY
    if options.optimization == "none":
        # Repacking would copy mapped weights into memory. It is always off, so that layout changes no bit.
        settings.add_session_config_entry("session.disable_prepacking", "1")
        settings.enable_cpu_mem_arena = False
    for library in options.custom_ops:
        if not ctx.tree_code:
            raise fx.CaseError(f"custom_ops would load {library}, which --no-tree-code forbids")
        path = str(ctx.path(library))
        try:
            settings.register_custom_ops_library(path)
        except Exception as error:
            raise fx.CaseError(f"cannot load the custom operators in {library}: {error}") from error
    ort.set_seed(_SEED)
    try:
        session = ort.InferenceSession(model, settings, [provider], enable_fallback=0)
    except Exception as error:
        if provider != "CPUExecutionProvider":
            raise fx.CaseError(f"{provider} cannot load the model: {_cause(error)}") from error
        raise fx.UnsupportedError(_cause(error)) from error
    if provider not in session.get_providers():
        raise fx.CaseError(f"{provider} is installed but did not start; check its drivers and libraries")
    return session


@cache
def _provider(name: str) -> str:
    ort.set_default_logger_severity(_FATAL_ONLY)
    available: list[str] = ort.get_available_providers()
    for provider in available:
        if name.lower() in (provider.lower(), provider.lower().removesuffix("executionprovider")):
            return provider
    raise fx.CaseError(f"this onnxruntime has no provider {name}; it has {', '.join(available)}")


def _cause(error: Exception) -> str:
    """The message without the source location and C++ signature that come before the cause."""
    text = str(error).partition("[ONNXRuntimeError] : ")[2].split(" : ", 2)[-1] or str(error)
    if text.startswith("Load model from "):
        text = text.partition(" failed:")[2]
    start, source, rest = text.partition("/onnxruntime_src/")
    if stamped := re.search(r"Opset (\d+) is under development.*for domain (\S+) is till opset (\d+)", text):
        return "the model has opset {} of {}, and it loads {} at most".format(*stamped.groups())
    return start + (rest.partition(") ")[2] or rest if source else "")


def _element(declared: TypeProto) -> int:
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _element(getattr(declared, kind).elem_type)
    return declared.tensor_type.elem_type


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
    except KernelMissing as error:
        raise fx.UnsupportedError(_cause(error)) from error
    except Exception as error:
        raise fx.RunError(f"onnxruntime refused the inputs: {_cause(error)}") from error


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
        np.asarray(value).astype(helper.tensor_dtype_to_np_dtype(_element(slot.type)))
        if _is_packed(slot.type)
        else value
        for slot, value in zip(model.outputs, _run(session, packed, inputs), strict=True)
    ]
