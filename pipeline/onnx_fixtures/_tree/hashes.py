"""File hashes, and the disposable cache that spares reading files which have not changed."""

import contextlib
import hashlib
import os
import sqlite3
import stat
import time

import msgspec
from msgspec import Struct

from onnx_fixtures._api.results import CaseWarning

_SMALL = 2**16
_BATCH = 500
_DAY = 86_400
_FORGET_AFTER_DAYS = 30


Stamp = tuple[int, int, int, int]
"""A file's size, mtime, ctime and inode."""


class Voucher(Struct, array_like=True):
    """The case is up to date while its context, these stamps and those of its hashes are the same."""

    context: str
    stamps: dict[str, Stamp | None]
    warnings: list[CaseWarning]
    allow: tuple[str, ...]


class Memo(Struct, array_like=True):
    """What the cache knows of one case. All of it can be worked out again.

    `hashes` maps a path to its stamp and SHA-256. `full_lock` is the lock of an --out case with its
    source paths, valid while the published one has the hash `full_lock_for`.
    """

    hashes: dict[str, tuple[int, int, int, int, str]] = {}
    seconds: float = 0.0
    voucher: Voucher | None = None
    full_lock: bytes = b""
    full_lock_for: str = ""

    def encode(self) -> bytes:
        """Empty for a case whose path is not UTF-8, which then goes without."""
        try:
            return msgspec.msgpack.encode(self)
        except UnicodeError:
            return b""


class Hashes:
    """The SHA-256 of files. `seen` is what to keep for the next run."""

    def __init__(self, memo: Memo) -> None:
        self._known = memo.hashes
        self.seen: dict[str, tuple[int, int, int, int, str]] = {}

    def of(self, path: str) -> str | None:
        """None if there is no such regular file."""
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        entry = self.seen.get(path) or self._known.get(path)
        if entry and entry[:4] == (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino):
            self.seen[path] = entry
            return entry[4]
        if not stat.S_ISREG(status.st_mode):
            return None
        return self.remember(path, hash_file(path, status.st_size), status)

    def remember(self, path: str, sha256: str, status: os.stat_result | None = None) -> str:
        status = status or os.stat(path)
        # On a disk that keeps whole seconds, a file this new could change again and keep its times.
        if status.st_ctime_ns % 10**9 or time.time() - status.st_ctime > 2:
            self.seen[path] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, sha256)
        return sha256


def stamp_of(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def hash_file(path: str, size: int = _SMALL) -> str:
    with open(path, "rb", buffering=0) as file:
        return (
            hashlib.sha256(file.readall()) if size < _SMALL else hashlib.file_digest(file, "sha256")
        ).hexdigest()


class Cache:
    """Memos by case folder, in the user's cache folder. Any failure only makes a run slower."""

    def __init__(self) -> None:
        import platformdirs

        self._folder = os.environ.get("ONNX_FIXTURES_CACHE") or platformdirs.user_cache_dir("onnx-fixtures")
        self._path = os.path.join(self._folder, "memos-1.sqlite")
        self._reader: sqlite3.Connection | None = None
        self._pending: list[tuple[bytes, int, bytes]] = []
        self._exists = os.path.exists(self._path)
        self._last = "", Memo()
        self._has_written = False
        self._today = int(time.time() // _DAY)
        self._decode = msgspec.msgpack.Decoder(Memo).decode

    def get(self, folder: str) -> Memo:
        if self._last[0] != folder:
            self._last = folder, self._read(folder) if self._exists else Memo()
        return self._last[1]

    def _read(self, folder: str) -> Memo:
        try:
            if not self._reader:
                self._reader = sqlite3.connect(self._path, timeout=1)
                self._reader.execute("BEGIN")
            query = "SELECT day, memo FROM memos WHERE folder = ?"
            if row := self._reader.execute(query, (os.fsencode(folder),)).fetchone():
                if row[0] < self._today - _FORGET_AFTER_DAYS // 2:
                    self._pending.append((os.fsencode(folder), self._today, row[1]))
                return self._decode(row[1])
        except (sqlite3.Error, msgspec.DecodeError):
            pass
        return Memo()

    def put(self, folder: str, memo: bytes) -> None:
        if memo:
            self._pending.append((os.fsencode(folder), self._today, memo))
        if len(self._pending) >= _BATCH and not self._reader:
            self._write()

    def flush(self) -> None:
        """Write what is new, and let go of the database: a connection must not cross a fork."""
        if self._reader:
            self._reader.close()
            self._reader = None
        if self._pending:
            self._write()
        if self._has_written:
            # File times move in ticks of a few milliseconds. An edit after this must land in a later one.
            time.sleep(0.01)

    def _write(self) -> None:
        self._has_written = True
        try:
            os.makedirs(self._folder, exist_ok=True)
            with contextlib.closing(sqlite3.connect(self._path, timeout=1)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute(
                    "CREATE TABLE IF NOT EXISTS memos (folder BLOB PRIMARY KEY, day INT, memo BLOB)"
                )
                database.execute("CREATE INDEX IF NOT EXISTS by_day ON memos (day)")
                database.executemany("INSERT OR REPLACE INTO memos VALUES (?, ?, ?)", self._pending)
                database.execute("DELETE FROM memos WHERE day < ?", (self._today - _FORGET_AFTER_DAYS,))
        except (sqlite3.OperationalError, OSError):
            pass
        except sqlite3.DatabaseError:
            with contextlib.suppress(OSError):
                os.unlink(self._path)
        self._pending.clear()
