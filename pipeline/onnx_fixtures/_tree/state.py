"""One case as it lies on disk, and whether it is behind its sources."""

import glob
import os
import time
from functools import cached_property

import msgspec
from msgspec import Struct

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._formats import layout
from onnx_fixtures._formats.layout import JOURNAL, LOCK, RECIPE, Listing, list_folder
from onnx_fixtures._recipes.recipe import Recipe, plain
from onnx_fixtures._recipes.setup import setup_for
from onnx_fixtures._tree.hashes import Hashes, Memo
from onnx_fixtures._tree.lock import Lock, Standalone, decode_lock, read_lock


class CaseSpec(Struct, frozen=True, kw_only=True):
    """A case to work on. Folders are absolute.

    `folder` holds the user's files and `target` receives the built ones; they differ with --out.
    `home` holds the recipe, which for a group's child is the group. A `standalone` case was built with
    --out and has no sources. `context` stands for all that decides the recipe from outside the folder.
    """

    name: str
    path: str
    folder: str
    target: str
    home: str
    recipe: Recipe
    context: str
    standalone: bool = False
    in_suite: bool = False

    @property
    def elsewhere(self) -> bool:
        return self.target != self.folder


class CaseState:
    """`listing` and `lock` describe the target. `supplied` is the user's files, by name in the case."""

    def __init__(self, spec: CaseSpec, memo: Memo, seen: tuple[Listing, Lock | None] | None = None) -> None:
        self.spec, self.memo, self.started = spec, memo, time.monotonic()
        self.setup = setup_for(spec.recipe)
        self.hashes = Hashes(memo)
        self.listing, self.lock = seen or (list_folder(spec.target), read_lock(spec.target))
        self.target_files = set(self.listing.files)  # Publishing keeps this one current.
        self.source_listing, source_lock = self.listing, self.lock
        self.knows_sources = not (self.lock and self.lock.standalone)
        if spec.elsewhere:
            self.source_listing, source_lock = list_folder(spec.folder), read_lock(spec.folder)
            if memo.full_lock and memo.full_lock_for == self.hashes.of(f"{spec.target}/{LOCK}"):
                self.lock, self.knows_sources = decode_lock(memo.full_lock), True
        self.built = built = source_lock.files if source_lock else {}
        self.supplied = [name for name in self.source_listing.files if name not in built and name != LOCK]
        if spec.standalone and self.lock and self.lock.standalone:
            self.supplied += [name for name in self.lock.standalone.supplied if name in built]
        self._built_sets = source_lock.data_sets if source_lock else []

    def source_path(self, name: str) -> str:
        path = f"{self.spec.folder}/{name}"
        return os.path.normpath(path) if name.startswith("..") else path

    def source_hash(self, name: str) -> str | None:
        return self.hashes.of(self.source_path(name))

    def target_hash(self, name: str) -> str | None:
        return self.hashes.of(f"{self.spec.target}/{name}")

    def updated_memo(self) -> Memo:
        return msgspec.structs.replace(self.memo, hashes=self.hashes.seen, voucher=None)

    def check_layout(self) -> None:
        if problem := layout.layout_problem(self.source_listing) or layout.layout_problem(self.listing):
            raise CaseError(problem)
        if self.spec.elsewhere and JOURNAL in self.source_listing.hidden:
            raise CaseError("its source folder is half-published; run without --out first")
        if self.spec.elsewhere and JOURNAL not in self.listing.hidden and (theirs := self._in_the_way()):
            raise CaseError(f"{theirs[0]} in the --out folder was not built with --out; move or remove it")

    def _in_the_way(self) -> list[str]:
        ours = {LOCK, *self.lock.files, *self.lock.data_sets} if self.lock and self.lock.standalone else set()
        listing = self.listing
        marks = [name for name in listing.files if name in (LOCK, RECIPE) or layout.is_fixture_data(name)]
        return sorted({*marks, *listing.models, *listing.data_sets} - ours)

    @cached_property
    def damage(self) -> dict[str, str]:
        """The built files that are not as they were built: `edited` or `missing`, by name."""
        files = self.lock.files if self.lock else {}
        found = {name: now for name, sha256 in files.items() if (now := self.target_hash(name)) != sha256}
        return {name: "edited" if now else "missing" for name, now in found.items()}

    def supplied_sets(self) -> list[str]:
        """The user's data sets, and those of ours that would otherwise leave a gap below them."""
        theirs = {name.partition("/")[0] for name in self.supplied if "/" in name}
        theirs.update(name for name in self.source_listing.data_sets if name not in self._built_sets)
        if not theirs:
            return []
        last = max(
            (int(match[1]) for match in map(layout.NUMBERED_SET.fullmatch, theirs) if match), default=0
        )
        below = (m[0] for m in map(layout.NUMBERED_SET.fullmatch, self._built_sets) if m and int(m[1]) < last)
        return sorted(theirs.union(below))

    def carried(self) -> Standalone:
        """What the lock must carry when this case is built with --out."""
        supplied = sorted(filter(layout.is_fixture_data, self.supplied))
        keys = self.setup.keys
        expect = msgspec.convert(plain(self.setup.tables.get("expect", {})), type(keys.expect))
        return Standalone(plain(self.setup.tables.get("record", {})), expect, keys.timeout, supplied)

    def changed_sources(self, stage: str) -> list[str]:
        assert self.lock
        record = self.lock.stages[stage]
        changed = [
            f"{name} {'is missing' if now is None else 'changed' if was else 'is new'}"
            for name in record.sources
            if (now := self.source_hash(name)) != (was := self.lock.sources.get(name))
        ]
        return changed + [
            f"{p} matches other files" for p, was in record.globs.items() if self.find(p) != was
        ]

    def reasons(self) -> list[str]:
        """Why the case is not up to date. Empty if it is."""
        if JOURNAL in self.listing.hidden:
            return ["it is half-published, because a run was interrupted"]
        if (lock := self.lock) is None or lock.members:
            return ["it is not built yet"]
        found = [
            f"{name} {'was edited' if how == 'edited' else 'is missing'}" for name, how in self.damage.items()
        ]
        if self.spec.standalone:
            return found
        if not self.knows_sources:
            return [*found, "its sources have not been compared on this machine"]
        settings = self.setup.settings(self.spec.home)
        found += [f"the {name} stage no longer applies" for name in lock.stages if name not in settings]
        for name, current in settings.items():
            if name not in lock.stages:
                found.append(f"the {name} stage has not run")
            elif lock.stages[name].settings != current:
                found.append(f"[{name}] or its plugin changed")
            else:
                found += self.changed_sources(name)
        theirs = {name for name in self.supplied if layout.is_fixture_data(name)}
        theirs.update(
            name for name in lock.sources if layout.role_of(name) or name in (layout.CONFIG, layout.SIDECAR)
        )
        found += [
            f"{n} is new, changed or gone"
            for n in sorted(theirs)
            if self.source_hash(n) != lock.sources.get(n)
        ]
        found += [f"{name} is new" for name in self.listing.data_sets if name not in lock.data_sets]
        if self.spec.elsewhere and lock.standalone != self.carried():
            found.append("the recipe changed")
        return list(dict.fromkeys(found))

    def is_settled(self) -> bool:
        """Whether it is certain, without opening the model, that `run` has nothing to do."""
        self.check_layout()
        return not self.listing.hidden and not self.reasons()

    def find(self, pattern: str) -> list[str]:
        """The user's files that a pattern matches, relative to the case's folder, which may not exist."""
        folder = self.spec.folder
        paths = glob.glob(os.path.normpath(os.path.join(glob.escape(folder), pattern)), recursive=True)
        names = (os.path.relpath(path, folder) for path in paths if os.path.isfile(path))
        return layout.natural_order(n for n in names if n not in self.built and os.path.basename(n) != LOCK)
