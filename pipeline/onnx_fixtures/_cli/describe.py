"""Cases and values as lines of text."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import TypeProto, helper

from onnx_fixtures._api.errors import CaseError, UsageError
from onnx_fixtures._api.value import Value
from onnx_fixtures._formats import codec, layout
from onnx_fixtures._formats.bundle import decode_bundle
from onnx_fixtures._formats.types import describe_type, describe_value, is_inexact
from onnx_fixtures._tree.cases import Case, find_cases
from onnx_fixtures._tree.lock import Lock, read_lock

_MOST_ITEMS = 10


def read_file(path: Path) -> list[tuple[str, Value]]:
    """The named values in a .pb file.

    The model beside its data set gives the type, which the file does not.
    """
    if path.suffix != ".pb":
        raise UsageError(f"{path} is neither a .pb file nor a folder")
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


def describe_file(path: Path) -> Iterator[str]:
    for name, value in read_file(path):
        yield f"{name or '(no name)'}: {summary(value)}"
        yield from _content(value, "  ")


def _content(value: Value, indent: str) -> Iterator[str]:
    if isinstance(value, np.ndarray):
        shown = value.astype(np.float32) if value.dtype.kind == "V" and is_inexact(value.dtype) else value
        yield from (indent + line for line in np.array2string(shown, threshold=200).splitlines())
    elif isinstance(value, list | dict):
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        for key, item in items[:_MOST_ITEMS]:
            is_scalar = isinstance(item, str | int | float)
            yield f"{indent}{key!r}: {item!r}" if is_scalar else f"{indent}{key!r}: {summary(item)}"
            yield from _content(item, indent + "  ")
        if len(items) > _MOST_ITEMS:
            yield f"{indent}... and {len(items) - _MOST_ITEMS} more"


def summary(value: Value) -> str:
    """A value's type and statistics."""
    text = describe_value(value)
    if not isinstance(value, np.ndarray) or not value.size:
        return text
    if value.dtype.kind == "O":
        return f"{text}, {len(set(value.flat))} distinct"
    if value.dtype.kind == "b":
        return f"{text}, {value.sum()} of {value.size} true"
    numbers = (abs(value) if value.dtype.kind == "c" else value).astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    if finite.size:
        low, high = (
            (value.min(), value.max())
            if value.dtype.kind in "iu"
            else (f"{finite.min():.6g}", f"{finite.max():.6g}")
        )
        with np.errstate(over="ignore", invalid="ignore"):
            spread = f"mean {finite.mean():.4g}, std {finite.std():.4g}"
        text += f", {'magnitudes ' * (value.dtype.kind == 'c')}from {low} to {high}, {spread}"
    for kind, count in ("NaN", np.isnan(numbers).sum()), ("infinite", np.isinf(numbers).sum()):
        text += f", {count} {kind}" if count else ""
    return text


def describe_folder(folder: Path) -> Iterator[str]:
    listing = layout.list_folder(str(folder))
    if listing.models:
        yield from _describe_case(Case(folder.resolve()), read_lock(str(folder)))
    elif files := [name for name in listing.files if name.endswith(".pb") and "/" not in name]:
        for name in layout.natural_order(files):
            yield from (
                f"{name}: {key or '(no name)'}: {summary(value)}" for key, value in read_file(folder / name)
            )
    else:
        yield from (f"{case.name}: {len(case.data_sets)} data set(s)" for case in find_cases(folder))


def _describe_case(case: Case, lock: Lock | None) -> Iterator[str]:
    model = case.model
    opsets = ", ".join(f"{entry.domain or 'ai.onnx'} {entry.version}" for entry in model.proto.opset_import)
    yield case.name
    yield f"  {model.name}" + (f": {len(model.proto.graph.node)} nodes, opset {opsets}" if opsets else "")
    if files := model.data_files:
        yield f"  weights in {', '.join(files[:3])}" + (
            f" and {len(files) - 3} more files" if len(files) > 3 else ""
        )
    for heading, slots in ("Inputs", model.inputs), ("Outputs", model.outputs):
        yield heading
        yield from (f"  {slot.name}: {describe_type(slot.type)}" for slot in slots)
    for data_set in case.data_sets[:_MOST_ITEMS]:
        yield data_set.name
        try:
            for role, values in ("input ", data_set.inputs), ("output", data_set.outputs):
                yield from (f"  {role} {name}: {summary(value)}" for name, value in values.items())
        except CaseError as error:
            yield f"  cannot be read: {error}"
    if len(case.data_sets) > _MOST_ITEMS:
        yield f"... and {len(case.data_sets) - _MOST_ITEMS} more data sets"
    yield f"Tolerance: rtol {case.tolerance.rtol:g}, atol {case.tolerance.atol:g}"
    yield from _provenance(lock) if lock else ["There is no case.lock, so every file here is yours."]


def _provenance(lock: Lock) -> Iterator[str]:
    if recorded := lock.recorded:
        engine = recorded.backend and f"{recorded.backend.name} {recorded.backend.version}"
        if recorded.backend and recorded.backend.settings:
            engine = (
                f"{engine} ({', '.join(f'{k}={v}' for k, v in recorded.backend.settings.items() if v != [])})"
            )
        yield (
            f"Outputs from {recorded.origin}, checked by {engine or 'no backend'}"
            if recorded.origin
            else f"Outputs from {engine}"
        )
    if sources := [name for name, sha256 in lock.sources.items() if sha256]:
        yield f"Sources: {', '.join(sources[:_MOST_ITEMS])}{', ...' * (len(sources) > _MOST_ITEMS)}"
    for stage, record in lock.stages.items():
        if record.notes:
            yield f"Notes from the {stage} stage"
            yield from (f"  {key}: {text}" for key, text in record.notes.items())
    if lock.warnings:
        yield "Warnings"
        yield from (f"  {warning.code}: {warning.message}" for warning in lock.warnings)
