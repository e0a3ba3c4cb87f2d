"""Jobs as Ray tasks. Each runs its case in a child process, so limits and crashes work as they do locally."""

import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import onnx_fixtures as fx

_RETRIES = 3
_TICK = 0.1
# Ray reuses a worker only for tasks that ask for the same resources, so small jobs ask for no memory.
_SMALL_JOB = 2**27


class _Board:
    """What each worker is on. It lives beside the driver, which outlasts any other node."""

    def __init__(self) -> None:
        self._doing: dict[str, tuple[str, str]] = {}

    def post(self, worker: str, job: str, doing: str) -> None:
        self._doing[worker] = job, doing

    def read(self) -> dict[str, tuple[str, str]]:
        return self._doing


def _run(job: fx.Job, board: Any) -> fx.Outcome:
    worker = f"{socket.gethostname()}:{os.getpid()}"
    return job.run(lambda doing: board.post.remote(worker, job.name, doing))


def execute(execution: fx.Execution) -> Iterator[fx.Outcome]:
    ours = not ray.is_initialized()
    if ours:
        _connect()
    running: dict[Any, fx.Job] = {}
    try:
        yield from _schedule(execution, running)
    finally:
        for task in running:
            ray.cancel(task, force=True)
        if ours:
            ray.shutdown()


def _connect() -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", logging_level="ERROR", log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise fx.UsageError(f"no Ray cluster answers; start one, or set RAY_ADDRESS ({error})") from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)  # Ray's own would exit without writing the reports.


def _schedule(execution: fx.Execution, running: dict[Any, fx.Job]) -> Iterator[fx.Outcome]:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    board = ray.remote(num_cpus=0, scheduling_strategy=here, max_restarts=-1)(_Board).remote()
    task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run)
    waiting, looked, posts = deque(execution.jobs), 0.0, board.read.remote()
    while waiting or running:
        if time.monotonic() - looked > _TICK:
            nodes = [
                node["Resources"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]
            ]
            window = execution.workers or max(4, 4 * int(sum(node["CPU"] for node in nodes)))
            most = int(0.9 * max((node.get("memory", 0) for node in nodes), default=0))
            posts, looked = _show(execution, board, posts, running), time.monotonic()
        while waiting and len(running) < window:
            job = waiting.popleft()
            sized = task.options(memory=min(job.memory, most)) if min(job.memory, most) > _SMALL_JOB else task
            running[sized.remote(job, board)] = job
        for done in ray.wait(list(running), timeout=_TICK)[0]:
            job = running.pop(done)
            try:
                yield ray.get(done)
            except ray.exceptions.RayError as error:
                yield job.fail(f"Ray could not run it: {' '.join(str(error).split())[-400:]}")


def _show(execution: fx.Execution, board: Any, posts: Any, running: dict[Any, fx.Job]) -> Any:
    """Show the board's last answer and ask again, without ever waiting for it."""
    if not ray.wait([posts], timeout=0)[0]:
        return posts
    names = {job.name for job in running.values()}
    try:
        for worker, (job, doing) in ray.get(posts).items():
            execution.progress(worker, doing if job in names else "")
    except ray.exceptions.RayError:
        pass  # It is restarting.
    return board.read.remote()
