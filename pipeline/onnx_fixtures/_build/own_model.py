"""Rewriting the folder's own model in place, where every byte of the user's must be accounted for."""

import os
from collections.abc import Iterable
from pathlib import Path

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._build.build import Build
from onnx_fixtures._build.workspace import Blob
from onnx_fixtures._formats import external
from onnx_fixtures._formats.model import StoredModel

# No writer aligns a tensor further than this, so a longer run of zeros may be someone's weights.
_LONGEST_PADDING = 2**21


def shared_data_files(build: Build, model: StoredModel) -> set[str]:
    """The model's data files that hold more than its weights and their padding."""
    spans: dict[str, list[external.Span]] = {}
    for tensor in external.external_tensors(model.skeleton) if model.data_files else ():
        span = external.span_of(tensor)
        spans.setdefault(span.location, []).append(span)
    return {name for name in spans if _holds_more(Path(build.workspace.files[name].path), spans[name])}


def _holds_more(path: Path, spans: Iterable[external.Span]) -> bool:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        used_until = 0
        for offset, length in sorted([*((span.offset, span.length) for span in spans), (size, 0)]):
            if (gap := offset - used_until) > 0:
                file.seek(used_until)
                if gap >= _LONGEST_PADDING or file.read(gap) != bytes(gap):
                    return True
            used_until = max(used_until, offset + length)
    return False


def avoid_names(build: Build, parts: dict[str, Blob], taken: set[str]) -> dict[str, str]:
    """Rename the new data files that have one of these names. The result gives the new names, by old."""
    renamed = {}
    for name in sorted(taken & parts.keys()):
        if build.workspace.hash(parts[name]) == build.workspace.hash_of(name):
            continue
        in_use = {other.casefold() for other in (*build.workspace.files, *parts)}
        stem, suffix = os.path.splitext(name)
        number = 2
        while f"{stem}_{number}{suffix}".casefold() in in_use:
            number += 1
        renamed[name] = f"{stem}_{number}{suffix}"
        parts[renamed[name]] = parts.pop(name)
    return renamed


def reuse_leftovers(build: Build, parts: dict[str, Blob], model: StoredModel) -> dict[str, str]:
    """When the user puts a model back, the data files of its last layout are still there.

    One with the right content is used again, under its name. The result gives those names, by location.
    """
    workspace, lock = build.workspace, build.state.lock
    readers = [entry for entry in lock.stages.values() if model.name in entry.sources] if lock else []
    if not readers:
        return {}
    leftovers = workspace.supplied.intersection(*(entry.sources for entry in readers))
    locations = {workspace.hash(blob): location for location, blob in parts.items()}
    reused = {}
    for name in sorted(leftovers - {model.name, *model.data_files}):
        if location := locations.pop(workspace.hash_of(name), None):
            del parts[location]
            parts[name] = workspace.files[name]
            reused[location] = name
        elif len(readers) > 1:
            build.note(f"the model no longer uses {name}; remove it if nothing else does")
    return reused


def replace_own_model(build: Build, old: StoredModel, files: dict[str, Blob], shared: set[str]) -> None:
    """Replace the user's model files with new ones, which are theirs in turn. The `shared` ones stay."""
    workspace, before = build.workspace, [old.name, *old.data_files]
    for name, blob in files.items():
        if name not in before and workspace.files.get(name, blob) is not blob:
            raise CaseError(f"{name} is yours, and the pipeline would have to replace it; move or remove it")
    for name in sorted(shared - files.keys()):
        build.note(
            f"{name} holds bytes that this model does not use, so it stays; the model no longer needs it"
        )
    workspace.rewrite([name for name in before if name not in shared], files)
    build.exchange_sources(before, {name: workspace.hash(blob) for name, blob in files.items()})
