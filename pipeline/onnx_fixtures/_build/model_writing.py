"""Giving a case a new model, and holding a change to the user's own model to be lossless."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto

from onnx_fixtures._build.build import Build
from onnx_fixtures._build.workspace import Blob
from onnx_fixtures._api.errors import CaseError, UnsupportedError
from onnx_fixtures._api.limits import MAX_MODEL_BYTES
from onnx_fixtures._formats import external
from onnx_fixtures._formats.graph import walk_tensors
from onnx_fixtures._formats.model import StoredModel
from onnx_fixtures._formats.model_parsing import parse_model, read_model
from onnx_fixtures._formats.model_identity import same_model
from onnx_fixtures._api.stages import Stage
from onnx_fixtures._formats import layout
from onnx_fixtures._tree.lock import StageRecord

# Far above any operand that shape inference reads, which must stay inline.
_OVERFLOW_THRESHOLD = 2**16
_ALIGN = 4096


def write_model(
    build: Build,
    stage: Stage,
    record: StageRecord,
    source: ModelProto | Path,
    data: Mapping[str, Iterable[bytes]],
) -> None:
    workspace = build.workspace
    old = workspace.model if workspace.model_name else None
    name = old.name if old else "model.onnx"
    if name.endswith(".ort"):
        raise CaseError("an .ort model cannot be changed")
    for location in data:
        _check_data_name(location)
    own = name in workspace.supplied and not build.state.spec.elsewhere
    parts = {location: workspace.stream(chunks, durable=own) for location, chunks in data.items()}
    if isinstance(source, Path):
        content = (
            source.read_bytes() if source.suffix == ".onnx" else _serialize(build, read_model(source), parts)
        )
        proto, folders = parse_model(content, source.name), [source.parent]
    else:
        content, folders = _serialize(build, source, parts), None
        proto = parse_model(content, name)
    reused = _reuse_leftovers(build, parts, old) if own and old else {}
    if b"location" in content and _gather(build, record, proto, parts, old, folders, reused):
        content = proto.SerializeToString()
    files = {name: Blob(content), **parts}
    new = workspace.open_model(name, files, proto)
    files = {file: files[file] for file in (name, *new.data_files)}
    before = [name, *old.data_files] if old else []
    for file in before if own else ():
        build.depend(record, file)
    if _same_files(build, before, files):
        return
    if old and (own or "model" not in stage.produces):
        if not same_model(old, new):
            raise CaseError(
                f"{name} is the folder's own model, and this would change more than where its weights lie; "
                "build with --out, or keep the original outside the tree and name it as [model] source"
                if own
                else 'the stage changed the model, so it must list "model" in its needs and produces'
            )
        new._identity = old._identity
        workspace.set_model(new)
        _check_loads(build, old)
    if own:
        _relay(build, before, files)
    else:
        for file in before:
            if file in workspace.supplied and not build.state.spec.elsewhere:
                continue
            workspace.supplied.discard(file)
            if file not in files:
                build.remove(record, file)
        for file, blob in files.items():
            build.put(record, file, blob)
    workspace.set_model(new)
    build.trials.clear()


def _reuse_leftovers(build: Build, parts: dict[str, Blob], model: StoredModel) -> dict[str, str]:
    """When the user puts a model back, the data files of its last layout are still there.

    One with the right content is used again, under its name. The result gives those names, by location.
    """
    workspace, lock, reused = build.workspace, build.state.lock, {}
    were = [r.sources for r in (lock.stages.values() if lock else ()) if model.name in r.sources]
    leftovers = set.intersection(workspace.supplied, *map(set, were)) if were else set()
    by_hash = {workspace.hash(blob): location for location, blob in parts.items()}
    for name in sorted(leftovers - {model.name, *model.data_files}):
        if location := by_hash.pop(workspace.hash(workspace.files[name]), None):
            reused[location], parts[name] = name, workspace.files[name]
            del parts[location]
        elif len(were) > 1:
            build.notes.append(f"the model no longer uses {name}; remove it if nothing else does")
    return reused


def _same_files(build: Build, before: list[str], files: dict[str, Blob]) -> bool:
    workspace = build.workspace
    same = (
        blob is (was := workspace.files[n]) or workspace.hash(blob) == workspace.hash(was)
        for n, blob in files.items()
    )
    return set(before) == set(files) and all(same)


def _check_loads(build: Build, old: StoredModel) -> None:
    """If the model loaded in a backend before its weights moved, it must load in the same one now."""
    try:
        engine = build.runner.engine
        if not engine.fallback:
            return
        now, problem = engine.name, engine.fallback
    except CaseError as error:
        now, problem = "", str(error)
    try:
        was = build.runner_for(old).engine.name
    except UnsupportedError:
        return
    if was != now:
        raise CaseError(
            f"the model loads in {was} only with these weights inline; shorten `include` ({problem})"
        )


def _relay(build: Build, before: list[str], files: dict[str, Blob]) -> None:
    """Replace the user's model files with new ones, which are theirs in turn."""
    workspace = build.workspace
    for file, blob in files.items():
        if workspace.files.get(file, blob) is not blob and file not in before:
            raise CaseError(f"{file} is yours, and the pipeline would have to replace it; move or remove it")
        workspace.files.put(file, blob)
        build.sources[file] = workspace.hash(blob)
    gone = set(before) - set(files)
    for file in gone:
        del workspace.files[file]
    workspace.supplied = (workspace.supplied - gone) | set(files)
    workspace.relaid.update(before, files)
    for each in build.records.values():
        if before[0] in each.sources:
            each.sources = [name for name in each.sources if name not in before] + list(files)


def _gather(
    build: Build,
    record: StageRecord,
    proto: ModelProto,
    parts: dict[str, Blob],
    old: StoredModel | None,
    folders: list[Path] | None,
    reused: dict[str, str],
) -> bool:
    """Find the data files that the model names, and flatten their names. True if that changed the model."""
    renamed, changed = {location: location for location in parts} | reused, False
    for tensor in external.external_tensors(proto):
        location = external.span_of(tensor).location
        if location not in renamed:
            if folders is None and old and location in old.data_files:
                flat, blob = location, build.workspace.files[location]
            else:
                flat = flat_name(location, parts)
                blob = _find(build, record, location, folders or [build.scratch, Path(build.state.spec.home)])
            renamed[location], parts[flat] = flat, blob
        if not any(
            entry.key == "location" and entry.value == renamed[location] for entry in tensor.external_data
        ):
            external.relocate(tensor, renamed[location])
            changed = True
    return changed


def _find(build: Build, record: StageRecord, location: str, folders: list[Path]) -> Blob:
    for folder in folders:
        if (path := folder / location).is_file():
            beside_a_source = {os.path.dirname(name) for name in record.sources}
            if os.path.dirname(build.relative(folder / "model")) in beside_a_source:
                build.depend(record, build.relative(path))
            return Blob(path=str(path))
    raise CaseError(f"the model's data file {location} is missing; put it beside the model")


def flat_name(location: str, taken: Iterable[str]) -> str:
    """A data file's name beside the model: a subfolder would count as a data set."""
    name = re.sub(r"^\.|/", "_", location)
    reserved = {
        layout.RECIPE,
        layout.DEFAULTS,
        layout.LOCK,
        layout.CONFIG,
        layout.SIDECAR,
        *map(str.casefold, taken),
    }
    while name.casefold() in reserved or layout.is_model(name):
        name += ".data"
    return name


def _check_data_name(location: str) -> None:
    layout.check_name(location, "the stage", 1)
    if layout.is_model(location) or layout.is_fixture_data(location):
        raise CaseError(f"a data file cannot be called {location}")


def _serialize(build: Build, proto: ModelProto, parts: dict[str, Blob]) -> bytes:
    """A model past protobuf's 2 GiB gives up its larger tensors to a data file."""
    try:
        if len(content := proto.SerializeToString()) <= MAX_MODEL_BYTES:
            return bytes(content)
        del content
    except (EncodeError, ValueError):
        pass
    location = flat_name("model.onnx.data", [*parts, *build.workspace.files])
    parts[location] = build.workspace.stream(_overflow(proto, location))
    return bytes(proto.SerializeToString())


def _overflow(proto: ModelProto, location: str) -> Iterator[bytes]:
    model, end = StoredModel("", proto, Path, Path, b""), 0
    for tensor in walk_tensors(proto):
        if tensor.data_location or tensor.data_type == TensorProto.STRING:
            continue
        if (size := model.size(tensor)) >= _OVERFLOW_THRESHOLD:
            yield bytes(padding := -end % _ALIGN)
            yield from model.chunks(tensor)
            external.point_at(tensor, external.Span(location, end + padding, size))
            end += padding + size
