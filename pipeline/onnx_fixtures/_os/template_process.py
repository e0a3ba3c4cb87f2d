"""The inside of a template: a clean process that imports libraries once, and forks a worker on request.

It runs no case. It also clears up: each worker comes with a socket that its owner holds, and when that
closes, however the owner ended, the worker is killed and its scratch folder removed.
"""

import contextlib
import fcntl
import gc
import os
import pickle
import select
import shutil
import signal
import socket
import warnings
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import NamedTuple

from onnx_fixtures._os import interpreter, process
from onnx_fixtures._os.spawn_posix import kill_group
from onnx_fixtures._os.user_code import Imports

MESSAGE_BYTES = 2**16
_IDLE_SECONDS = 60

own_template: socket.socket | None = None
"""In a forked worker, the way to ask its template for helpers."""


class Fork(NamedTuple):
    """A message: start a worker. It comes with the worker's connection, its lifeline and maybe an output."""

    scratch: str
    prepare: bytes


@dataclass
class _Child:
    pid: int
    scratch: str
    sign_of_life: int
    """The writing end of a pipe. Nothing is written to it, but it closes when the template ends."""
    has_ended: bool = False


def main(requests: str, way_in: str, lifeline: str) -> None:
    """`way_in` is the other end of `requests`, for workers. `lifeline` closes when the owner lets go."""
    process.redirect_output(None)
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        _Template(_adopt(int(requests)), _adopt(int(way_in)), _adopt(int(lifeline))).serve()
    finally:
        os._exit(0)


class _Template:
    def __init__(self, requests: socket.socket, way_in: socket.socket, lifeline: socket.socket) -> None:
        self._requests, self._way_in, self._lifeline = requests, way_in, lifeline
        self._is_owned = True
        self._environment = dict(os.environ)
        self._children: dict[socket.socket, _Child] = {}
        self._prepared: set[bytes] = set()
        self._may_fork: bool | None = None
        self._child_ended, self._signals = socket.socketpair()
        self._signals.setblocking(False)
        signal.set_wakeup_fd(self._signals.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)

    def serve(self) -> None:
        """Until it has no worker, and either its owner has let go or no request has come for a while."""
        while self._is_owned or self._children:
            watched = [*self._children, self._child_ended, self._requests]
            if self._is_owned:
                watched.append(self._lifeline)
            ready = _readable(watched, None if self._children else _IDLE_SECONDS)
            if not ready:
                return
            for each in ready:
                if each is self._child_ended:
                    self._reap()
                elif each is self._requests:
                    self._obey()
                elif each is self._lifeline:
                    self._is_owned = self._requests in ready  # Requests that it sent are still served.
                else:
                    self._remove(each)

    def _obey(self) -> None:
        data, descriptors, _, _ = socket.recv_fds(self._requests, MESSAGE_BYTES, 3)
        message = pickle.loads(data)
        if isinstance(message, Imports):
            self._may_fork = None
            message.repeat()
            return
        try:
            if len(descriptors) >= 2:  # There are fewer if this process may open no more.
                self._prepare(message.prepare)
                self._start(message.scratch, *descriptors)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _prepare(self, function: bytes) -> None:
        if function not in self._prepared:
            self._prepared.add(function)
            self._may_fork = None
            with contextlib.suppress(Exception, SystemExit):
                pickle.loads(function)()
        if self._may_fork is None:
            gc.freeze()  # A collection in a worker would otherwise copy every page that holds an object.
            self._may_fork = _has_one_thread()

    def _start(self, scratch: str, connection: int, lifeline: int, output: int | None = None) -> None:
        try:
            owner = _adopt(os.dup(lifeline))
        except OSError:
            return
        pipe: tuple[int, ...] = ()
        try:
            pipe = os.pipe()
            pid = _fork()
        except OSError as error:
            for end in pipe:
                os.close(end)
            _tell(owner, str(error))
            owner.close()
            return
        reading, writing = pipe
        if pid == 0:
            try:
                owner.close()
                os.close(lifeline)
                os.close(writing)
                self._become_worker(connection, output, reading)
            finally:
                os._exit(1)
        os.close(reading)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        self._children[owner] = _Child(pid, scratch, writing)

    def _become_worker(self, connection: int, output: int | None, sign_of_life: int) -> None:
        global own_template
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for each in *self._children, self._child_ended, self._signals, self._requests, self._lifeline:
            each.close()
        for sibling in self._children.values():
            os.close(sibling.sign_of_life)
        _die_with_template(sign_of_life)
        if output is not None:
            process.redirect_output(output)
            os.close(output)
        os.set_inheritable(connection, not self._may_fork)
        if not self._may_fork:
            command = interpreter.command(process.__name__, connection, "verbose")
            os.execve(command[0], command, self._environment)
        own_template = self._way_in
        process.serve(Connection(connection), self._environment)

    def _reap(self) -> None:
        """Tell the owners of workers that have ended how they did, and kill what those had started."""
        self._child_ended.recv(4096)
        for owner, child in self._children.items():
            if not child.has_ended:
                pid, status = os.waitpid(child.pid, os.WNOHANG)
                if pid:
                    child.has_ended = True
                    kill_group(pid)
                    _tell(owner, os.waitstatus_to_exitcode(status))

    def _remove(self, owner: socket.socket) -> None:
        child = self._children.pop(owner)
        if not child.has_ended:
            kill_group(child.pid)
            os.waitpid(child.pid, 0)
        os.close(child.sign_of_life)
        shutil.rmtree(child.scratch, ignore_errors=True)
        owner.close()


def _die_with_template(sign_of_life: int) -> None:
    """Have the kernel kill this process group once the template has ended, and so cannot do it.

    Ray, for one, kills a cancelled task together with its direct children. Each worker has a pipe of its own,
    because older kernels send the signal whenever any reader closes a shared one.
    """
    os.set_inheritable(sign_of_life, True)
    fcntl.fcntl(sign_of_life, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(sign_of_life, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(sign_of_life, fcntl.F_SETFL, os.O_ASYNC)


def _adopt(descriptor: int) -> socket.socket:
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor)


def _readable(sockets: list[socket.socket], seconds: float | None) -> list[socket.socket]:
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    ready = {descriptor for descriptor, _ in poll.poll(None if seconds is None else seconds * 1000)}
    return [each for each in sockets if each.fileno() in ready]


def _tell(owner: socket.socket, news: int | str) -> None:
    """Send a worker's exit code, or why it could not be forked."""
    with contextlib.suppress(OSError):
        owner.send(pickle.dumps(news))


def _fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def _has_one_thread() -> bool:
    """A fork copies only the thread that calls it, so a lock that another one holds would stay held."""
    try:
        if len(os.listdir("/proc/self/task")) > 1:
            # OpenBLAS stops its threads for a fork, and starts them again only when it has work.
            if (pid := _fork()) == 0:
                os._exit(0)
            os.waitpid(pid, 0)
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False
