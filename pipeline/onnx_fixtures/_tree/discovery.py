"""Finding the folders that are cases or groups."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from onnx_fixtures._formats.layout import JOURNAL, LOCK, RECIPE, Listing, list_folder, role_of
from onnx_fixtures._os import paths

_MARKS = {RECIPE, LOCK, "model.onnxtxt"}


class Found(NamedTuple):
    folder: str
    name: str
    listing: Listing
    error: str = ""
    known: Any = None


def is_case(folder: str, listing: Listing) -> bool:
    return (
        not _MARKS.isdisjoint(listing.files)
        or bool(listing.models)
        or JOURNAL in listing.hidden
        or ("model.py" in listing.files and os.path.basename(folder).startswith("test_"))
        # Expected outputs mark a case whose model is gone. A folder of mere inputs may be someone's source.
        or any(role_of(name) == "output" for name in listing.files)
    )


def discover(root: str, recall: Callable[[str, str], Any] | None = None) -> Iterator[Found]:
    """Every case below a real path, parents first. Remove a name from `listing.folders` to skip that folder.

    A linked folder is visited last, as its real path, and only if no other way leads to it. Where
    `recall(folder, name)` knows something of a case, that is yielded and the folder is not read.
    """
    pending, links, visited = deque([(root, ".")]), deque[tuple[str, str]](), set()
    while pending or links:
        folder, name = (pending or links).popleft()
        if folder in visited:
            continue
        visited.add(folder)
        if recall and (known := recall(folder, name)):
            yield Found(folder, name, Listing(), known=known)
            continue
        try:
            paths.check_length(folder, room=len("/*"))
            listing = list_folder(folder)
        except OSError as error:
            yield Found(folder, name, Listing(), f"cannot read the folder: {error.strerror}")
            continue
        if "pyvenv.cfg" in listing.files or "conda-meta" in listing.folders:
            continue
        if is_case(folder, listing):
            yield Found(folder, name, listing)
        for child in sorted(listing.folders):
            path, child_name = f"{folder.rstrip('/')}/{child}", child if name == "." else f"{name}/{child}"
            if child.startswith("."):
                continue
            if child not in listing.links:
                pending.append((path, child_name))
            elif not paths.contains(real := paths.realpath(path), folder):
                links.append((real, child_name))  # A link to a folder above would lead in a circle.
