"""The inside of a worker process: it takes on its owner's surroundings, then answers requests."""

import contextlib
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, BinaryIO, NamedTuple

from onnx_fixtures._os import user_code

STATUS_FILE = "doing"
STATUS_BYTES = 96
LOG_FILE = "log"
_LAST_LINES, _LAST_BYTES = 5, 1000

_status: BinaryIO | None = None


class Launch(NamedTuple):
    """The first message to a worker. `prepare` is a pickled function, which imports what is needed."""

    environment: dict[str, str]
    folder: str | None
    scratch: str
    prepare: bytes


class Answer(NamedTuple):
    """A worker's reply to a request, or to its launch, where the value is its process id.

    If the function raised, `error` describes the exception and `value` is its pickle. A worker that
    `ran_user_code` is fit for no other case. `imported` is what it has imported since its last answer.
    """

    value: Any
    error: str = ""
    ran_user_code: bool = False
    imported: user_code.Imports = user_code.Imports()


def request(function: Callable[[Any], object], argument: object) -> bytes:
    """The message that makes a worker call a module's function."""
    return pickle.dumps((function, argument), pickle.HIGHEST_PROTOCOL)


def announce(doing: str) -> None:
    """In a worker, say what it is doing now. Its owner can read this even after a crash."""
    if _status is not None:
        try:
            _status.seek(0)
            _status.write(doing.encode(errors="replace")[:STATUS_BYTES].ljust(STATUS_BYTES, b"\0"))
        except OSError:
            pass  # The disk is full. Only a message will be poorer for it.


@contextlib.contextmanager
def log_file() -> Iterator[BinaryIO]:
    """An empty file for a program's messages. A worker's owner can read it after a kill."""
    if _status is None:
        with tempfile.TemporaryFile() as file:
            yield file
        return
    path = os.path.join(os.path.dirname(_status.name), LOG_FILE)
    try:
        with open(path, "w+b") as file:
            yield file
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)


def last_lines(file: BinaryIO) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _LAST_BYTES))
    lines = [line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()]
    return " | ".join(lines[-_LAST_LINES:])


def is_worker() -> bool:
    return _status is not None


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
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere if descriptor is None else descriptor, 2)
    os.dup2(2, 1)
    if nowhere > 2:
        os.close(nowhere)
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


def exit_if_unclean() -> None:
    """For a task that was queued behind one that ran a user's code. The owner gives it to another worker."""
    if user_code.has_run():
        os._exit(0)


def serve(connection: Connection, first_environment: dict[str, str]) -> None:
    """Answer requests until the owner hangs up. This never returns.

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
        connection.send(Answer(os.getpid()))
        while True:
            connection.send_bytes(_answer(connection.recv_bytes()))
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
    _status = open(os.path.join(launch.scratch, STATUS_FILE), "wb", buffering=0)  # noqa: SIM115
    pickle.loads(launch.prepare)()


def _answer(message: bytes) -> bytes:
    try:
        function, argument = pickle.loads(message)
        del message  # It may hold a large model.
        return _encode(Answer(function(argument)))
    except BaseException as error:
        return _encode(_failure(error))
    finally:
        announce("")


def _encode(answer: Answer) -> bytes:
    answer = answer._replace(ran_user_code=user_code.has_run(), imported=user_code.new_imports())
    return pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)


def _failure(error: BaseException) -> Answer:
    pickled = b""
    if isinstance(error, Exception):  # The owner must not take a SystemExit for its own.
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(error)
    return Answer(pickled, " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":"))
