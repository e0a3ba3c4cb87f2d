"""Timing whole processes, and watching their memory."""

import contextlib
import os
import platform
import re
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = str(Path(sys.executable).with_name("onnx-fixtures"))


class Usage(NamedTuple):
    """Memory is the peak of anonymous memory, in MiB: of the first process, and of the largest."""

    seconds: float
    parent: float
    largest: float


def prepare(work: Path) -> None:
    """A cache of its own, and compiled modules, as an installed package has."""
    os.environ.update(ORT_DISABLE_TELEMETRY="1", ONNX_FIXTURES_CACHE=str(work / "cache"))
    for name in "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED":
        os.environ.pop(name, None)
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("onnx", "onnxruntime"))
    cores, kind = len(os.sched_getaffinity(0)), cpu[1] if cpu else platform.machine()
    print(f"{cores} cores of {kind}, Python {platform.python_version()}, {versions}\n")


def seconds(*command: object) -> float:
    os.sync()
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def usage(*command: object, status: int = 0) -> Usage:
    """`status` is the exit status that the command must have."""
    os.sync()
    start, peaks = time.perf_counter(), dict[int, float]()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    family = [process]
    for tick in range(sys.maxsize):
        with contextlib.suppress(psutil.Error, OSError, TypeError):
            family = family if tick % 10 else [process, *process.children(recursive=True)]
            for member in family:
                anonymous = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{member.pid}/status").read_text())[1]
                peaks[member.pid] = max(peaks.get(member.pid, 0), int(anonymous) / 1024)
        if process.poll() is not None:
            break
        time.sleep(0.02 if time.perf_counter() - start < 20 else 0.2)
    if process.returncode != status:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, peaks[process.pid], max(peaks.values()))
