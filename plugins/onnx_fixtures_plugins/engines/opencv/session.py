"""Running a model on OpenCV."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

import onnx_fixtures as fx

from ..adapting import computing, import_engine, loading, require_tensors
from . import OpencvOptions

# The element types that OpenCV exchanges with Python in a wider type, which holds each of their values.
_CARRIERS: dict[int, type] = {
    TensorProto.BFLOAT16: np.float32,
    TensorProto.FLOAT8E4M3FN: np.float32,
    TensorProto.FLOAT8E4M3FNUZ: np.float32,
    TensorProto.FLOAT8E8M0: np.float32,
    TensorProto.FLOAT8E5M2: np.float16,
    TensorProto.FLOAT8E5M2FNUZ: np.float16,
    TensorProto.FLOAT4E2M1: np.float16,
    TensorProto.INT4: np.int8,
    TensorProto.UINT4: np.uint8,
}
# Of those, it takes these as they are.
_TAKEN_AS_THEY_ARE = (TensorProto.BFLOAT16, TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E4M3FNUZ)


def open_session(ctx: fx.BackendContext, options: OpencvOptions) -> fx.Session:
    cv2 = import_engine("cv2", "opencv")
    target = _target(cv2, options.target)
    cv2.setNumThreads(options.threads or -1)
    model = ctx.model
    require_tensors(model)
    with loading(_shorten):
        source = str(model.path()) if model.data_files else np.frombuffer(model.to_bytes(), np.uint8)
        net = cv2.dnn.readNetFromONNX(source)
        net.setPreferableTarget(target)

    def run(inputs: Mapping[str, fx.Value]) -> list[fx.Value]:
        with loading(_shorten):  # It says only now what it could not load.
            for slot in model.inputs:
                net.setInput(_to_mat(cv2, inputs[slot.name]), slot.name)
        if net.empty():
            raise fx.UnsupportedError("its importer gives an empty network")
        with computing(_shorten):
            results = net.forward([slot.name for slot in model.outputs])
            return [_to_array(*pair) for pair in zip(results, model.outputs, strict=True)]

    return fx.Session(run, cv2.__version__)


def _target(cv2: Any, name: str) -> int:
    available = cv2.dnn.getAvailableTargets(cv2.dnn.DNN_BACKEND_OPENCV)
    targets: dict[str, int] = {
        constant.removeprefix("DNN_TARGET_"): value
        for constant, value in vars(cv2.dnn).items()
        if constant.startswith("DNN_TARGET_") and value in available
    }
    if name.upper() not in targets:
        raise fx.UsageError(f"this opencv has no target {name}; it has {', '.join(targets)}")
    return targets[name.upper()]


def _to_mat(cv2: Any, array: fx.Value) -> Any:
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    if code in _CARRIERS and code not in _TAKEN_AS_THEY_ARE:
        array = array.astype(_CARRIERS[code])
    # Its Python API would take a short last axis for colour channels.
    return cv2.Mat(np.array(array, order="C"), wrap_channels=False)


def _to_array(result: Any, slot: ValueInfoProto) -> fx.Value:
    array, code = np.array(result), slot.type.tensor_type.elem_type
    if code not in _CARRIERS or array.dtype != _CARRIERS[code]:
        return array
    with np.errstate(all="ignore"):
        narrowed = array.astype(helper.tensor_dtype_to_np_dtype(code))
    # Rounding here would do the engine's work, so a value that the declared type lacks stays as it came.
    is_exact = np.array_equal(narrowed.astype(array.dtype), array, equal_nan=True)
    return narrowed if is_exact else array


def _shorten(message: str) -> str:
    """The message without OpenCV's version, its error number and the places in its source."""
    reason = re.split(r"OpenCV\(\S+\) \S+ error: ", message)[-1]
    noise = r"^\(-?\d+:Unspecified error\)|^>|in function '.*'$"
    reason = re.sub(noise, "", reason, flags=re.MULTILINE)
    return " ".join(re.sub(r"^\(-\d+:(.*?)\)", r"\1:", reason).split())
