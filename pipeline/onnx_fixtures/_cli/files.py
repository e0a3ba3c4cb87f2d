"""Reading the single files that `show` and `diff` are given: models, and values in .pb files."""

from pathlib import Path

import onnx
from onnx import TypeProto, helper

from onnx_fixtures._api.errors import CaseError, UsageError
from onnx_fixtures._api.value import Value
from onnx_fixtures._formats import codec
from onnx_fixtures._formats.bundle import decode_bundle
from onnx_fixtures._formats.model import StoredModel, open_model
from onnx_fixtures._formats.model_parsing import read_model
from onnx_fixtures._recipes.registry import PluginSet, load_registry
from onnx_fixtures._tree.cases import Case


def holds_values(path: Path) -> bool:
    """Any other file is taken for a model."""
    return path.suffix == ".pb"


def read_model_file(path: Path) -> StoredModel:
    """A model in any format. Its external weights are not read."""
    if path.suffix == ".ort":
        return open_model(path, load_registry(PluginSet()).read_signature)
    if path.suffix == ".onnx":
        return open_model(path)
    try:
        proto = read_model(path)
    except CaseError:
        if onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()):
            raise
        raise UsageError(f"{path} is neither a .pb file nor a folder, and it holds no model") from None
    return StoredModel(path.name, proto, path.parent.joinpath, lambda: path, proto.SerializeToString())


def read_value_file(path: Path) -> list[tuple[str, Value]]:
    """The named values in a .pb file.

    The model beside its data set gives the type, which the file does not.
    """
    data = path.read_bytes()
    if path.name in ("inputs.pb", "outputs.pb"):
        return decode_bundle(data, path.name)
    if declared := _declared_type(path.absolute()):
        return [codec.decode(data, declared, path.name)]
    try:
        return [codec.decode(data, None, path.name)]
    except CaseError:
        tensors = helper.make_sequence_type_proto(TypeProto(tensor_type=TypeProto.Tensor()))
        if not data.startswith(b"version") and (found := _as_sequence(data, tensors)):
            return found
        raise


def _as_sequence(data: bytes, declared: TypeProto) -> list[tuple[str, Value]]:
    try:
        name, items = codec.decode(data, declared, "")
    except CaseError:
        return []
    return [(name, items)] if items else []


def _declared_type(path: Path) -> TypeProto | None:
    role, _, number = path.stem.partition("_")
    if role not in ("input", "output") or not number.isdecimal():
        return None
    try:
        model = Case(path.parent.parent).model
        return (model.inputs if role == "input" else model.outputs)[int(number)].type
    except (CaseError, OSError, IndexError):
        return None
