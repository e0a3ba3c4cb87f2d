"""Paths with `/` on every system.

Windows takes `/` as well as its own separator, so the host keeps all of its paths in that one form. It can
then join, split and compare them as text, and what it stores is the same everywhere. Use these functions
wherever those of `os.path` would bring a backslash in. Elsewhere they are those of `os.path`.
"""

import os
import sys

StrPath = str | os.PathLike[str]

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

__all__ = ["abspath", "join", "normpath", "realpath", "relpath", "with_slashes"]
