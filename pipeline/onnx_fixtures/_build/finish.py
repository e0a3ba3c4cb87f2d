"""From a finished build to the new lock, and to the files that differ."""

import contextlib
import hashlib
import os

from msgspec.structs import replace

from onnx_fixtures._build.build import Build
from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._formats import layout
from onnx_fixtures._tree import publish
from onnx_fixtures._tree.hashes import Memo
from onnx_fixtures._tree.lock import FORMAT, Lock, encode_lock
from onnx_fixtures._tree.publish import Change


def finish(build: Build) -> tuple[Lock, bool]:
    """Publish what differs. The result is the case's lock, and whether anything was written."""
    state, workspace = build.state, build.workspace
    lock, old = _new_lock(build), state.lock
    changes = _changes(build, lock)
    if (
        old
        and not changes
        and (_essence(old) == _essence(lock))
        and not (build.settings.force and build.computed)
    ):
        lock = _with_sources(old, lock)
    public = _without_sources(lock) if lock.standalone else lock
    content = encode_lock(public)
    differs = (
        bool(changes) or not old or encode_lock(_without_sources(old) if old.standalone else old) != content
    )
    if differs:
        try:
            publish.commit(state.spec.target, changes, content, durable=bool(workspace.relaid))
        except BaseException:
            with contextlib.suppress(OSError):
                publish.sweep(state.spec.target)
            raise
        finally:
            workspace.discard(published=[change.temporary or "" for change in changes])
        state.target_files.add(layout.LOCK)
        for change in changes:
            if not change.temporary:
                state.target_files.discard(change.name)
            else:
                state.target_files.add(change.name)
                state.hashes.remember(
                    f"{state.spec.target}/{change.name}", workspace.files[change.name].sha256
                )
    if state.spec.elsewhere:
        hashed = hashlib.sha256(content).hexdigest()
        state.memo = Memo(full_lock=encode_lock(lock), full_lock_for=hashed)
    return lock, differs


def _new_lock(build: Build) -> Lock:
    state, workspace, spec = build.state, build.workspace, build.state.spec
    theirs = sorted(filter(layout.is_fixture_data, workspace.supplied))
    names = [name for name in workspace.files if name not in workspace.supplied]
    standalone = None
    if spec.elsewhere or spec.standalone:
        # These cases stand alone, so the user's model and data are copied in as built files.
        names += [*theirs, workspace.model.name, *workspace.model.data_files]
        carried = state.lock.standalone if spec.standalone and state.lock else None
        standalone = replace(carried, supplied=theirs) if carried else state.carried()
    for record in build.records.values():
        record.sources.sort()
        record.files.sort()
    sources = {name: build.sources[name] for record in build.records.values() for name in record.sources}
    sources.update((name, workspace.hash(workspace.files[name])) for name in theirs)
    return Lock(
        FORMAT,
        group=(state.lock.group if spec.standalone and state.lock else "")
        or ".." * (spec.home != spec.folder),
        standalone=standalone,
        stages=build.records,
        sources=dict(sorted(sources.items())),
        files={name: workspace.hash(workspace.files[name]) for name in sorted(names)},
        data_sets=build.data_sets(),
        recorded=build.recorded,
    )


def _changes(build: Build, lock: Lock) -> list[Change]:
    state, workspace = build.state, build.workspace
    before = state.lock.files if state.lock else {}
    ours = workspace.relaid | workspace.adopted | before.keys()
    there = {name.partition("/")[0] for name in state.listing.files} | set(state.listing.data_sets)
    changes = []
    # The model goes last, so that it never names a data file that is not there yet.
    for name in sorted(
        lock.files.keys() | (workspace.relaid & workspace.files.keys()), key=lambda n: (layout.is_model(n), n)
    ):
        was = state.target_hash(name) if name.partition("/")[0] in there else None
        if was and name not in ours:
            raise CaseError(f"{name} is yours, and the pipeline would have to replace it; move or remove it")
        if was != workspace.hash(blob := workspace.files[name]):
            changes.append(Change(name, workspace.stage(blob), was))
    for name in sorted(ours - lock.files.keys() - (workspace.relaid & workspace.files.keys())):
        if os.path.lexists(f"{state.spec.target}/{name}"):
            changes.append(Change(name, None, state.target_hash(name)))
    gone = {change.name for change in changes if not change.temporary}
    for data_set in sorted(set(state.listing.data_sets) - set(lock.data_sets)):
        if rest := [
            f for f in sorted(os.listdir(f"{state.spec.target}/{data_set}")) if f"{data_set}/{f}" not in gone
        ]:
            raise CaseError(
                f"the recipe no longer yields {data_set}, but {rest[0]} in it is yours; move or remove it"
            )
    return changes


def _essence(lock: Lock) -> object:
    """What must differ before a lock is written again. A newer backend's warnings alone are not enough."""
    stages = {
        name: (record.fingerprint, record.supplied, record.results, record.sources_digest)
        for name, record in lock.stages.items()
    }
    sources = None if lock.standalone else (lock.sources, [record.globs for record in lock.stages.values()])
    return stages, sources, lock.files, lock.data_sets, lock.standalone, lock.group


def _with_sources(lock: Lock, other: Lock) -> Lock:
    stages = {
        name: replace(record, sources=other.stages[name].sources, globs=other.stages[name].globs)
        for name, record in lock.stages.items()
    }
    return replace(lock, stages=stages, sources=other.sources)


def _without_sources(lock: Lock) -> Lock:
    stages = {name: replace(record, sources=[], globs={}) for name, record in lock.stages.items()}
    return replace(lock, stages=stages, sources={})
