"""Where a case lives: in place, built elsewhere with --out, or standing alone as the result of that."""

import hashlib

import msgspec
from msgspec.structs import replace

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._formats import layout
from onnx_fixtures._formats.layout import JOURNAL, LOCK, RECIPE, Listing, list_folder
from onnx_fixtures._recipes.recipe import plain
from onnx_fixtures._recipes.tables import Expect
from onnx_fixtures._tree.hashes import Memo
from onnx_fixtures._tree.lock import Lock, Standalone, decode_lock, encode_lock, read_lock
from onnx_fixtures._tree.state import CaseSpec, CaseState


def read_state(spec: CaseSpec, memo: Memo, seen: tuple[Listing, Lock | None] | None = None) -> CaseState:
    """`seen` is the target's listing and lock, where the caller has read them already."""
    listing, lock = seen or (list_folder(spec.target), read_lock(spec.target))
    if spec.target != spec.folder:
        return BuiltElsewhere(spec, memo, listing, lock)
    if spec.standalone:
        return StandingAlone(spec, memo, listing, lock)
    state = CaseState(spec, memo, listing, lock)
    state.knows_sources = not (lock and lock.standalone)  # A recipe was put beside an --out case.
    return state


class BuiltElsewhere(CaseState):
    """A case that is built into an --out folder. Its lock names no source, so the cache holds those."""

    is_built_in_place = False

    def __init__(self, spec: CaseSpec, memo: Memo, listing: Listing, lock: Lock | None) -> None:
        super().__init__(spec, memo, listing, lock)
        if memo.full_lock and memo.full_lock_for == self.target_hash(LOCK):
            self.lock = decode_lock(memo.full_lock)
        elif lock and lock.standalone:
            self.knows_sources = False

    def _read_source_folder(self) -> tuple[Listing, Lock | None]:
        return list_folder(self.spec.folder), read_lock(self.spec.folder)

    def check_layout(self) -> None:
        if problem := layout.layout_problem(self.source_listing):
            raise CaseError(problem)
        super().check_layout()
        if JOURNAL in self.source_listing.hidden:
            raise CaseError("its source folder is half-published; run without --out first")
        if not self.is_half_published and (foreign := self._in_the_way()):
            raise CaseError(f"{foreign[0]} in the --out folder was not built with --out; move or remove it")

    def _in_the_way(self) -> list[str]:
        listing, lock = self.listing, self.lock
        ours = {LOCK, *lock.files, *lock.data_sets} if lock and lock.standalone else set()
        marks = [name for name in listing.files if name in (LOCK, RECIPE) or layout.is_fixture_data(name)]
        return sorted({*marks, *listing.models, *listing.data_sets} - ours)

    def carried(self, supplied_data: list[str]) -> Standalone:
        tables = self.setup.tables
        expect = msgspec.convert(plain(tables.get("expect", {})), Expect)
        return Standalone(plain(tables.get("record", {})), expect, self.setup.keys.timeout, supplied_data)

    def remember_sources(self, lock: Lock, published: bytes) -> None:
        self.memo = Memo(full_lock=encode_lock(lock), full_lock_for=hashlib.sha256(published).hexdigest())


class StandingAlone(CaseState):
    """A case that --out made, seen without its sources. Its lock says which files were the user's."""

    has_recipe = False
    knows_sources = False

    def __init__(self, spec: CaseSpec, memo: Memo, listing: Listing, lock: Lock | None) -> None:
        super().__init__(spec, memo, listing, lock)
        self._carried = lock.standalone if lock and lock.standalone else Standalone()
        self.supplied += [name for name in self._carried.supplied if name in self._built_files]

    def carried(self, supplied_data: list[str]) -> Standalone:
        return replace(self._carried, supplied=supplied_data)

    def way_to_group(self) -> str:
        return self.lock.group if self.lock and self.lock.group else super().way_to_group()
