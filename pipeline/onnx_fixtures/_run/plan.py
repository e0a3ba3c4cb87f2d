"""From paths to cases: recipes resolved, groups expanded, filters applied."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from onnx_fixtures._api.errors import CaseError, UsageError, explain
from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._formats.layout import DEFAULTS, LOCK, RECIPE, Listing, list_folder
from onnx_fixtures._recipes.recipe import Defaults, Recipe, read_recipe
from onnx_fixtures._recipes.registry import load_registry
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._recipes.setup import Setup, setup_for
from onnx_fixtures._recipes.tables import Expect
from onnx_fixtures._run.group_updates import GroupUpdate
from onnx_fixtures._run.places import Place, roots_of
from onnx_fixtures._run.verdict import apply_expectations
from onnx_fixtures._tree import groups
from onnx_fixtures._tree.discovery import Found, discover
from onnx_fixtures._tree.hashes import Cache
from onnx_fixtures._tree.lock import Group, Lock, check_names, read_lock
from onnx_fixtures._tree.stat_cache import still_holds
from onnx_fixtures._tree.state import CaseSpec

_SOURCES = {"model.py", "model.onnxtxt"}


class Planned(NamedTuple):
    """A case, with what has already been read of its target folder."""

    spec: CaseSpec
    seen: tuple[Listing, Lock | None] | None = None


class _Settled(NamedTuple):
    """A case that the cache vouches for."""

    spec: Place
    result: CaseResult


_Item = Planned | _Settled | CaseResult


class Planner:
    """Planning writes nothing. What groups need written waits in `updates`."""

    def __init__(self, paths: Sequence[str], settings: Settings, cache: Cache) -> None:
        self.settings, self._cache = settings, cache
        self.defaults = Defaults(tree_code=settings.tree_code)
        self.roots = roots_of(paths, settings.out)
        self.matched = 0
        self._root_folders = {root.folder for root in self.roots}
        self._checked: set[str] = set()
        self._targets: dict[str, str] = {}
        self.updates: list[GroupUpdate] = []

    def cases(self) -> Iterator[Planned | CaseResult]:
        """Each selected case, or its result if it is known to be up to date or cannot even start."""
        for root in self.roots:
            self._recipe_at(root.folder)
            for item in self._below(root):
                name = item.name if isinstance(item, CaseResult) else item.spec.name
                if not isinstance(item, CaseResult) and self._is_repeat(item.spec):
                    continue
                # A broken group cannot name its children, so no filter may hide it.
                if self.settings.matches(name) or (isinstance(item, CaseResult) and self._may_be_group(item)):
                    self.matched += 1
                    if self.settings.in_shard(name):
                        yield item.result if isinstance(item, _Settled) else item

    def _may_be_group(self, result: CaseResult) -> bool:
        try:
            return bool((lock := read_lock(result.path)) and lock.members)
        except (CaseError, OSError):
            return False

    def _is_repeat(self, spec: CaseSpec | Place) -> bool:
        if spec.target not in self._targets:
            self._targets[spec.target] = spec.folder
            return False
        if self._targets[spec.target] != spec.folder:
            raise UsageError(
                f"{spec.path} and {self._targets[spec.target]} would both be built in {spec.target}"
            )
        return True

    def _below(self, root: Place) -> Iterator[_Item]:
        if (child := self._as_child(root)) is not None:
            yield child
            return

        def recall(folder: str, name: str) -> _Settled | None:
            return self._recall(root.below(name, folder), self._context(folder))

        for found in discover(root.folder, recall if self.settings.may_skip else None):
            if found.known:
                yield found.known
                continue
            place = root.below(found.name, found.folder)
            try:
                yield from self._expand(place, found)
            except (CaseError, OSError) as error:
                yield place.result("failed", explain(error))
                found.listing.folders[:] = [
                    n for n in found.listing.folders if not _is_child(f"{found.folder}/{n}")
                ]

    def _context(self, folder: str, inherited: Recipe | None = None) -> str:
        """What decides a case's recipe and stages from outside its folder."""
        inherited = inherited or self._recipe_at(
            folder if folder in self._root_folders else folder.rpartition("/")[0] or "/"
        )
        return f"{inherited.key} {load_registry(inherited.plugins).signature} {folder}"

    def _recall(self, place: Place, context: str) -> _Settled | None:
        if not self.settings.may_skip or not (voucher := still_holds(self._cache.get(place.target), context)):
            return None
        result = place.result("unchanged", warnings=voucher.warnings)
        return _Settled(place, apply_expectations(result, place.target, Expect(voucher.allow), self.settings))

    def _as_child(self, root: Place) -> _Item | None:
        """PATH as a case of the group above it, if it is one."""
        above, name = os.path.split(root.folder)
        try:
            lock = read_lock(above)
        except (CaseError, OSError):
            return None
        if not lock or not lock.members or name not in lock.members.children or lock.standalone:
            return None
        try:
            recipe = self._case_recipe(above, list_folder(above))
            children = groups.children_of(setup_for(recipe), lock, relist=False)
            if not children or name not in children.params:
                raise CaseError("its group's recipe is missing or no longer yields it; run the group")
            return self._child(root, above, recipe, children)
        except (CaseError, OSError) as error:
            return root.result("failed", explain(error))

    def _expand(self, place: Place, found: Found) -> Iterator[_Item]:
        if found.error:
            raise CaseError(found.error)
        listing, elsewhere = found.listing, place.target != place.folder
        lock = read_lock(place.folder) if LOCK in listing.files else None
        if lock and lock.standalone:
            yield from self._standalone(place, listing, lock)
            return
        if lock and lock.group:
            raise CaseError(
                "it belongs to a group whose recipe or lock is missing; restore them, or delete it"
            )
        recipe = self._case_recipe(place.folder, listing)
        own = lock.members.children if lock and lock.members else []
        if elsewhere:
            place.check_target()
            lock = read_lock(place.target)
        children = groups.children_of(setup_for(recipe), lock, relist=self.settings.command == "refresh")
        if children is None and not (lock and lock.members):
            yield Planned(
                place.spec(recipe, self._context(place.folder)), None if elsewhere else (listing, lock)
            )
            return
        if children is None and RECIPE not in listing.files and not self.settings.force:
            raise CaseError(f"this group's {RECIPE} is missing; restore it, or use --force to drop its cases")
        if children and (stray := [name for name in listing.models if not lock or name not in lock.files]):
            raise CaseError(
                f"consumers would run {stray[0]} with this group's cases as data sets; move it out"
            )
        if children is None and not (
            setup_for(recipe).source or listing.models or _SOURCES & {*listing.files}
        ):
            raise CaseError("the model's source is missing, so this group's cases are kept")
        if elsewhere and lock and not lock.standalone:
            raise CaseError(f"{LOCK} in the --out folder was not built with --out; move or remove it")
        members = Group(sorted(children.params), children.listing) if children else None
        self.updates.append(GroupUpdate(place, lock, members, self.settings))
        taken = {*own, *(children.params if children else ())}
        listing.folders[:] = [name for name in listing.folders if name not in taken]
        if children is None:
            yield Planned(place.spec(recipe, self._context(place.folder)))
            return
        for name in children.params:
            try:
                yield self._child(place.below(name), place.folder, recipe, children)
            except (CaseError, OSError) as error:
                yield place.below(name).result("failed", explain(error))

    def _child(self, place: Place, home: str, recipe: Recipe, children: groups.Children) -> _Item:
        context = self._context(place.folder, recipe)
        if settled := self._recall(place, context):
            return settled
        place.check_target()
        params = children.params[os.path.basename(place.folder)]
        # A suite brings its own data sets.
        recipe = recipe.without("matrix", "suite", *(["inputs"] if children.listing else []))
        if os.path.lexists(own := os.path.join(place.folder, RECIPE)):
            recipe = recipe.merged(read_recipe(own), place.folder)
        recipe = recipe.merged({"model": {"params": params}})
        return Planned(place.spec(recipe, context, home, in_suite=bool(children.listing)))

    def _standalone(self, place: Place, listing: Listing, lock: Lock) -> Iterator[_Item]:
        assert lock.standalone
        if place.target != place.folder:
            raise CaseError("it was built with --out and has no sources to build from")
        if lock.members:
            check_names(lock)
            for name in lock.members.children:
                if name not in listing.folders:
                    yield place.below(name).result("stale", "it is missing; build it again with --out")
            return
        carried = msgspec.to_builtins(lock.standalone)
        tables = {key: carried[key] for key in ("record", "expect", "timeout") if key in carried}
        recipe = Recipe().merged(tables, plugins=self._recipe_at(place.folder).plugins)
        yield Planned(place.spec(recipe, self._context(place.folder), standalone=True), (listing, lock))

    def _case_recipe(self, folder: str, listing: Listing) -> Recipe:
        has_own = DEFAULTS in listing.files or folder in self._root_folders
        recipe = self._recipe_at(folder if has_own else os.path.dirname(folder))
        if RECIPE not in listing.files:
            return recipe
        return recipe.merged(read_recipe(os.path.join(folder, RECIPE)), folder)

    def _recipe_at(self, folder: str) -> Recipe:
        recipe = self.defaults.at(folder)
        if len(self._checked) < len(self.defaults.files):
            for path, defaults in self.defaults.files.items():
                if path not in self._checked:
                    self._checked.add(path)
                    try:
                        Setup(defaults, partial=True)
                    except CaseError as error:
                        raise UsageError(f"{path}: {error}") from error
        return recipe


def _is_child(folder: str) -> bool:
    try:
        return bool((lock := read_lock(folder)) and lock.group)
    except (CaseError, OSError):
        return False
