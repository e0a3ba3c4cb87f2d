"""How much of the machine this process may use, in a container too."""

import math
import os
from functools import cache
from pathlib import Path


def cpus() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [math.ceil(int(quota) / int(period)) for quota, period in _cgroup_limits("cpu.max")]
    return min([allowed, *quotas])


@cache
def total_memory() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *(int(limit) for (limit,) in _cgroup_limits("memory.max"))])


def free_memory() -> int:
    import psutil

    return min(psutil.virtual_memory().available, total_memory())


def default_memory_limit() -> int:
    """The bytes that one worker may use where no limit is set."""
    return int(total_memory() * 0.9)


def _cgroup_limits(name: str) -> list[list[str]]:
    """The fields of a cgroup v2 file, for our group and each one above it that sets a limit."""
    try:
        own = Path(Path("/proc/self/cgroup").read_text().splitlines()[-1].partition("::/")[2])
        files = [Path("/sys/fs/cgroup", group, name) for group in (own, *own.parents)]
        limits = [file.read_text().split() for file in files if file.exists()]
    except (OSError, IndexError):
        return []
    return [fields for fields in limits if fields[0] != "max"]
