"""The processor, and the cores and memory that a container or a scheduler's job allows."""

import math
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# Importing TensorFlow 2.22 takes 0.4 GiB of data and 1.8 GiB of addresses; a small run, 0.7 and 3.
_TENSORFLOW_MEMORY, _TENSORFLOW_ADDRESSES = 400 * 2**20, 2 * 2**30


def cpu_info(key: str) -> str:
    """That entry of the first processor, or nothing where Linux does not list it."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for name, _, value in (line.partition(":") for line in lines):
            if name.strip() == key:
                return value.strip()
    return ""


def instruction_sets() -> list[str]:
    """Those of x86 that libraries choose their arithmetic by."""
    flags = cpu_info("flags").split()
    return sorted(flag for flag in flags if flag.startswith(("sse4_", "avx", "fma", "amx")))


def available_cores() -> int:
    """The fewest that the job's affinity and any CPU quota allow."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    quotas = [
        *_cgroup_limits("", "cpu.max"),
        *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def available_memory(beside_tensorflow: bool = False) -> int:
    """Bytes: the least that the machine, any control group and `ulimit` allow."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        limits += [limit for (limit,) in _cgroup_limits(*group)]
    memory, addresses = min(*limits, _ulimit(resource.RLIMIT_DATA)), _ulimit(resource.RLIMIT_AS)
    if beside_tensorflow:
        memory, addresses = memory - _TENSORFLOW_MEMORY, addresses - _TENSORFLOW_ADDRESSES
    return max(min(memory, addresses), 0)


def _ulimit(kind: int) -> int:
    limit = resource.getrlimit(kind)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


def _cgroup_limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for our group and each above it that sets a limit.

    Version 1 of control groups has a tree for each controller. Version 2 has one, named "".
    """
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = _CGROUPS / controller / group
            with suppress(OSError, ValueError):  # no limit is "max" in version 2, and -1 in 1
                numbers = [int(n) for file in files for n in (folder / file).read_text().split()]
                if min(numbers) > 0:
                    yield numbers
