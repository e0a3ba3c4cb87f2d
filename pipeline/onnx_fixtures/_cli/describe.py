"""What `show` prints for a file, a data set, a case or a tree."""

from collections.abc import Iterator
from pathlib import Path

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._cli.files import holds_values, read_model_file, read_value_file
from onnx_fixtures._cli.model_text import describe_model
from onnx_fixtures._cli.value_text import content, short_hash, summary
from onnx_fixtures._formats import layout
from onnx_fixtures._formats.types import describe_type
from onnx_fixtures._tree.cases import Case, find_cases
from onnx_fixtures._tree.lock import Lock, read_lock

_MOST_ITEMS = 10


def describe_file(path: Path) -> Iterator[str]:
    if holds_values(path):
        for name, value in read_value_file(path):
            yield f"{name or '(no name)'}: {summary(value)}"
            yield from content(value, "  ")
        return
    model = read_model_file(path)
    if path.suffix != ".ort":
        yield from describe_model(model.proto)
        return
    yield f"an .ort model, whose graph cannot be read; {short_hash(model.to_bytes())}"
    for role, slots in ("input", model.inputs), ("output", model.outputs):
        yield from (f"  {role} {slot.name}: {describe_type(slot.type)}" for slot in slots)


def describe_folder(folder: Path) -> Iterator[str]:
    listing = layout.list_folder(str(folder))
    if listing.models:
        yield from _describe_case(Case(folder.resolve()), read_lock(str(folder)))
    elif files := [name for name in listing.files if name.endswith(".pb") and "/" not in name]:
        for name in layout.natural_order(files):
            yield from (
                f"{name}: {key or '(no name)'}: {summary(value)}"
                for key, value in read_value_file(folder / name)
            )
    elif (lock := read_lock(str(folder))) and lock.skipped:
        yield f"skipped: {lock.skipped}"
    else:
        yield from (f"{case.name}: {len(case.data_sets)} data set(s)" for case in find_cases(folder))


def _describe_case(case: Case, lock: Lock | None) -> Iterator[str]:
    model = case.model
    opsets = ", ".join(
        f"{entry.domain or 'ai.onnx'} {entry.version}" for entry in model.skeleton.opset_import
    )
    yield case.name
    yield f"  {model.name}" + (f": {len(model.skeleton.graph.node)} nodes, opset {opsets}" if opsets else "")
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
