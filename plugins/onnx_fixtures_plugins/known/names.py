"""What a file of known failures calls each case."""

import fnmatch
import glob
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import onnx_fixtures as fx

# How `glob.escape` writes a character that would make a name a glob.
_ESCAPED = re.compile(r"\[([*?\[])\]")


def is_glob(entry: str) -> bool:
    return any(letter in _ESCAPED.sub("", entry) for letter in "*?[")


def matches(pattern: str, name: str) -> bool:
    """As for -k, a glob may match the whole name or any run of folders in it."""
    return fnmatch.fnmatchcase(f"/{_unescaped(name)}/", f"*/{pattern}/*")


class Names:
    """Cases are named from the folder that the file was written for, also when only a part of it is checked.

    That is PATH, unless more of the file's entries name folders from some place above PATH.
    """

    def __init__(self, paths: Sequence[str], entries: Collection[str]) -> None:
        self._paths = [Path(os.path.abspath(path)) for path in paths]
        start = Path(os.path.commonpath(self._paths))
        self._base = max([start, *start.parents], key=lambda folder: _count_found(entries, folder))

    def of(self, result: fx.CaseResult) -> str:
        folder = Path(os.path.abspath(result.path))
        name = folder.name if folder == self._base else folder.relative_to(self._base).as_posix()
        return glob.escape(fx.printable(name))

    def is_within_the_check(self, entry: str) -> bool:
        """Whether the check would have come to this entry's cases, if there were any."""
        if is_glob(entry):
            return self._base in self._paths
        return any((self._base / _unescaped(entry)).is_relative_to(path) for path in self._paths)


def _unescaped(name: str) -> str:
    return _ESCAPED.sub(r"\1", name)


def _count_found(entries: Collection[str], base: Path) -> int:
    # A glob that does not start with a folder's name would match in too many places to be a sign.
    telling = [entry for entry in entries if not is_glob(entry) or not is_glob(entry.partition("/")[0])]
    return sum(any(glob.iglob(entry, root_dir=base)) for entry in telling)
