"""Parsing a model file, with an error that names the cause."""

import os
import warnings
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from onnx_fixtures._api.errors import CaseError, explain
from onnx_fixtures._api.limits import MAX_NESTING


def refuse_pointer(data: bytes, name: str) -> None:
    if data.startswith(b"version https://git-lfs"):
        raise CaseError(f"{name} is a Git LFS pointer, not the file itself; run `git lfs pull`")


def parse_model(data: bytes, name: str) -> onnx.ModelProto:
    if not data:
        raise CaseError(f"{name} is empty; copy or export it again")
    refuse_pointer(data, name)
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise CaseError(
            f"cannot parse {name}: it is truncated or corrupt, or its graphs nest past the limit of "
            f"{MAX_NESTING} levels; copy or export it again"
        ) from error
    if not model.HasField("graph"):
        raise CaseError(f"cannot parse {name} as an ONNX model: it holds no graph")
    return model


def read_model(path: str | os.PathLike[str]) -> onnx.ModelProto:
    """Read a model in any format that `onnx.load` knows, leaving external weights where they are."""
    if not (path := Path(path)).is_file():
        raise CaseError(f"there is no model file {path}")
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"
    if form == "protobuf":
        return parse_model(path.read_bytes(), path.name)
    with open(path, "rb") as file:
        refuse_pointer(file.read(100), path.name)
    try:
        with warnings.catch_warnings(action="ignore"):
            return onnx.load_model_from_string(path.read_text("utf-8-sig"), form)
    except Exception as error:  # Each format's parser has exceptions of its own.
        cause = error.args[0].decode() if error.args and isinstance(error.args[0], bytes) else str(error)
        raise CaseError(f"cannot parse {path.name} as UTF-8 {form}: {explain(CaseError(cause))}") from error
