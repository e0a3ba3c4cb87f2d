"""The inside of a worker process: it takes on its owner's surroundings, then answers requests."""

import contextlib
import faulthandler
import mmap
import os
import pickle
import re
import signal
import sys
import tempfile
from multiprocessing.connection import Connection
from typing import Any, BinaryIO, NamedTuple

from onnx_fixtures._os import user_code

# The files in a worker's scratch folder. Its owner can read them even after a crash.
STATUS_FILE, LOG_FILE, STACK_FILE = "doing", "log", "stack"
_STATUS_BYTES = 96
_LAST_LINES, _LAST_CHARACTERS, _LAST_BYTES = 5, 1000, 2**16
# A native backtrace comes after the words that say what went wrong.
_BACKTRACE = re.compile(r"\s+(\d+:|at) |stack backtrace:|note: .*RUST_BACKTRACE")

_status: mmap.mmap | None = None
_log: BinaryIO | None = None
_has_answered = _is_silenced = False


class Launch(NamedTuple):
    """The first message to a worker. `prepare` is a pickled function, which imports what is needed."""

    environment: dict[str, str]
    folder: str | None
    scratch: str
    prepare: bytes


class Answer(NamedTuple):
    """A worker's reply for one argument of a request, or to its launch, where the value is its process id.

    If the function raised, `error` describes the exception and `value` is its pickle. A worker that
    `ran_user_code` is fit for no other case. `imported` is what it has imported since its last answer.
    """

    value: Any
    error: str = ""
    ran_user_code: bool = False
    imported: user_code.Imports | None = None


def announce(doing: str) -> None:
    """In a worker, say what it is doing now."""
    if _status is not None:
        _status[:] = doing.encode(errors="replace")[:_STATUS_BYTES].ljust(_STATUS_BYTES, b"\0")


def log() -> BinaryIO:
    """The file for the messages of the programs that this worker runs. It is emptied after each answer."""
    global _log
    _log = _log or open(os.path.join(tempfile.gettempdir(), LOG_FILE), "a+b", buffering=0)  # noqa: SIM115
    return _log


def keep_output() -> None:
    """From now on, what a worker would print to nowhere goes to the log, where an engine's last words are."""
    global _is_silenced
    if _is_silenced and is_worker():
        _is_silenced = False
        os.dup2(log().fileno(), 1)
        os.dup2(log().fileno(), 2)


def flush_output() -> None:
    """Write out what Python and the C library have buffered."""
    import ctypes

    sys.stdout.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)


def last_words() -> str:
    return last_lines(_log) if _log else ""


def cut_log(file: BinaryIO, keep: bytes = b"") -> None:
    file.seek(0)
    file.truncate()
    file.write(keep)


def last_lines(file: BinaryIO) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _LAST_BYTES))
    lines = file.read().decode(errors="replace").splitlines()
    telling = [line.strip() for line in lines if line.strip() and not _BACKTRACE.match(line)]
    return " | ".join(telling[-_LAST_LINES:])[-_LAST_CHARACTERS:]


def is_worker() -> bool:
    return _status is not None


def is_fresh() -> bool:
    """Whether this worker is on its first task."""
    return not _has_answered


def main(handle: str, output: str) -> None:
    """Where a worker that is a new interpreter begins. `handle` is its end of the connection."""
    if sys.platform == "win32":
        from multiprocessing.connection import PipeConnection

        os.set_handle_inheritable(int(handle), False)
        connection: Any = PipeConnection(int(handle))
    else:
        os.set_inheritable(int(handle), False)
        connection = Connection(int(handle))
    redirect_output(2 if output == "verbose" else None)
    serve(connection, dict(os.environ))


def redirect_output(descriptor: int | None) -> None:
    """Send all that this process prints to the descriptor, or nowhere. It reads no input."""
    global _is_silenced
    _is_silenced, nowhere = descriptor is None, os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere if descriptor is None else descriptor, 2)
    os.dup2(2, 1)
    if nowhere > 2:
        os.close(nowhere)
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


def serve(connection: Connection, first_environment: dict[str, str]) -> None:
    """Answer requests until the owner hangs up. This never returns.

    A request is a function and a list of arguments, each of which gets an answer as soon as it is known.
    `first_environment` is the environment before any library was imported.
    """
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the owner, which stops its workers.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            _settle_in(connection.recv(), first_environment)
        except Exception as error:
            connection.send(_failure(error))
            return
        user_code.watch()
        connection.send((os.getpid(),))
        while True:
            _answer_request(connection)
    finally:
        os._exit(1)


def _settle_in(launch: Launch, first_environment: dict[str, str]) -> None:
    global _status
    # Only what differs is changed, so that variables which libraries set as they were imported stay.
    for name in first_environment.keys() - launch.environment.keys():
        os.environ.pop(name, None)
    for name, value in launch.environment.items():
        if first_environment.get(name) != value:
            os.environ[name] = value
    if launch.folder:
        os.chdir(launch.folder)
    tempfile.tempdir = launch.scratch
    with open(os.path.join(launch.scratch, STATUS_FILE), "w+b", buffering=0) as file:
        file.write(bytes(_STATUS_BYTES))
        _status = mmap.mmap(file.fileno(), _STATUS_BYTES)
    faulthandler.enable(os.open(os.path.join(launch.scratch, STACK_FILE), os.O_WRONLY | os.O_CREAT), False)
    pickle.loads(launch.prepare)()


def _answer_request(connection: Connection) -> None:
    global _has_answered
    function, arguments = connection.recv()
    while arguments:
        try:
            answer = _encode(function(arguments.pop(0)))
        except BaseException as error:
            answer = _encode(*_failure(error))
        _has_answered = True
        announce("")
        if _log and _log.seek(0, os.SEEK_END):
            cut_log(_log)
        connection.send_bytes(answer)
        if user_code.has_run():
            return  # The owner gives the rest to another worker.


def _encode(value: object, error: str = "") -> bytes:
    """An `Answer` travels as a plain tuple, which takes half the time to pickle."""
    return pickle.dumps((value, error, user_code.has_run(), user_code.new_imports()), pickle.HIGHEST_PROTOCOL)


def _failure(error: BaseException) -> tuple[bytes, str]:
    pickled = b""
    if isinstance(error, Exception):  # The owner must not take a SystemExit for its own.
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(error)
    return pickled, " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
