"""Paths with `/` on every system.

Windows takes `/` as well as its own separator, so the host keeps all of its paths in that one form. It can
then join, split and compare them as text, and what it stores is the same everywhere. Use these functions
wherever those of `os.path` would bring a backslash in. Elsewhere they are those of `os.path`.
"""

import errno
import os
import re
import sys
from functools import cache

StrPath = str | os.PathLike[str]

_NOT_ON_WINDOWS = r"""(?ix)
    (^|/) (CON | PRN | AUX | NUL | CONIN\$ | CONOUT\$ | (COM|LPT)[1-9¹²³]) [ ]* (\.|/|$)  # a device
    | [<>:"|?*\x00-\x1f]  # a forbidden character
    | [. ] (/|$)  # an ending that Windows drops
"""

if sys.platform == "win32":

    def with_slashes(path: StrPath) -> str:
        text = os.fspath(path)
        # Behind these prefixes Windows takes no `/`.
        if text.startswith("\\\\?\\UNC\\"):
            text = "\\\\" + text[8:]
        return text.removeprefix("\\\\?\\").replace("\\", "/")

    def abspath(path: StrPath) -> str:
        return with_slashes(os.path.abspath(path))

    def realpath(path: StrPath) -> str:
        return with_slashes(os.path.realpath(path))

    def normpath(path: StrPath) -> str:
        return with_slashes(os.path.normpath(path))

    def join(path: StrPath, *more: StrPath) -> str:
        return with_slashes(os.path.join(path, *more))

    def relpath(path: StrPath, start: StrPath = ".") -> str:
        """No relative path leads to another drive, so the result is then absolute."""
        try:
            return with_slashes(os.path.relpath(path, start))
        except ValueError:
            return abspath(path)

else:
    from os import fspath as with_slashes
    from os.path import abspath, join, normpath, realpath, relpath

__all__ = [
    "abspath",
    "check_length",
    "contains",
    "is_reserved",
    "join",
    "normpath",
    "realpath",
    "relpath",
    "with_slashes",
]


def contains(outer: str, inner: str) -> bool:
    """Whether one real path is the other, or lies below it."""
    return join(inner, "").startswith(join(outer, ""))


def is_reserved(name: str) -> bool:
    """Whether this system would refuse a relative name, or take it for something other than that file."""
    return sys.platform == "win32" and bool(re.search(_NOT_ON_WINDOWS, name))


def check_length(path: str, room: int = 0) -> None:
    """Raise OSError if the path and `room` more characters are too many for Windows.

    Windows itself would only say that there is no such file.
    """
    longest = longest_path()
    if longest and len(path) + room > longest:
        reason = (
            f"this path leads past the {longest} characters that Windows allows; "
            "use a shorter one, or turn on LongPathsEnabled in the registry"
        )
        raise OSError(errno.ENAMETOOLONG, reason, path)


@cache
def longest_path() -> int | None:
    """None where the limit is too far off to matter."""
    if sys.platform == "win32":
        from onnx_fixtures._os.win32 import has_long_paths

        if not has_long_paths():
            return 259
    return None
