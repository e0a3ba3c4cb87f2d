"""The files that the pb command reads and writes."""

import os
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from onnx_fixtures._api.errors import CaseError, UsageError, explain
from onnx_fixtures._api.limits import MAX_TENSOR_BYTES
from onnx_fixtures._api.value import Value
from onnx_fixtures._cli.writing import write_bytes
from onnx_fixtures._formats.codec import tensor_to_array
from onnx_fixtures._formats.model_parsing import refuse_pointer


def read_bytes(path: str) -> bytes:
    try:
        if os.path.getsize(path) > MAX_TENSOR_BYTES + 2**20:
            raise CaseError(f"{path} passes the limit of 2 GiB for one .pb file")
        return Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def read_tensor(path: str) -> tuple[onnx.TensorProto, Value]:
    """The message and its array. Only the array proves it a tensor: a sequence parses as one too."""
    data = read_bytes(path)
    refuse_pointer(data, path)
    try:
        tensor = onnx.load_tensor_from_string(data, _form(path))
        return tensor, tensor_to_array(tensor)
    except (DecodeError, json_format.Error, text_format.Error, ValueError, TypeError, KeyError) as error:
        raise CaseError(
            f"{path} does not hold a tensor: it is damaged, or holds a sequence, a map or an optional "
            f"({explain(error)})"
        ) from error


def write_tensor(path: str, tensor: onnx.TensorProto) -> None:
    write_bytes(path, onnx.serialization.registry.get(_form(path)).serialize_proto(tensor))


def _form(path: str) -> str:
    """As with `onnx.save_tensor`, a name such as x.json or x.textproto asks for that text form."""
    form = onnx.serialization.registry.get_format_from_file_extension(Path(path).suffix)
    return form if form in ("json", "textproto") else "protobuf"
