"""What planning finds in a folder: cases that need work or none, failures, and updates of groups."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._formats.layout import Listing
from onnx_fixtures._run.group_updates import GroupUpdate
from onnx_fixtures._run.locations import Location
from onnx_fixtures._run.rounds import Dependent
from onnx_fixtures._tree.lock import Lock
from onnx_fixtures._tree.state import CaseSpec


class Planned(NamedTuple):
    """A case that may need work. `seen` is what has already been read of its target folder."""

    spec: CaseSpec
    seen: tuple[Listing, Lock | None] | None = None


class UpToDate(NamedTuple):
    """A case that the stat cache knows to need no work."""

    location: Location
    result: CaseResult


Item: TypeAlias = "Planned | UpToDate | CaseResult | GroupUpdate | Dependent[Item]"


def location_of(item: Planned | UpToDate) -> Location:
    if isinstance(item, UpToDate):
        return item.location
    return Location(item.spec.name, item.spec.path, item.spec.folder, item.spec.target)


def names_in(items: Iterable[Item]) -> Iterator[str]:
    for item in items:
        if isinstance(item, Dependent):
            yield from names_in(item.items)
        elif isinstance(item, CaseResult):
            yield item.name
        elif not isinstance(item, GroupUpdate):
            yield location_of(item).name
