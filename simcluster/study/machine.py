"""How many cores and how much memory this process may use, in a container or a Slurm job too."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil  # type: ignore[import-untyped]
from loky import cpu_count  # type: ignore[import-untyped]

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_SLURM_MEGABYTE = 2**20


def usable_cores() -> int:
    """loky knows the CPU affinity, but of the control groups only the topmost."""
    limits = [cpu_count(), _slurm_cores()]
    for group in _cgroups("cpu"):
        quota = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:
            limits.append(_limit(quota[0]) / float(quota[1]))
    return math.ceil(min(limits))


def usable_memory() -> float:
    """In bytes."""
    limits = [
        float(psutil.virtual_memory().total),
        _slurm("MEM_PER_NODE") * _SLURM_MEGABYTE,
        _slurm("MEM_PER_CPU") * _SLURM_MEGABYTE * _slurm_cores(),
    ]
    for group in _cgroups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += map(_limit, _words(group / name))
    return min(limits)


def _slurm_cores() -> float:
    return min(_slurm("CPUS_ON_NODE"), _slurm("CPUS_PER_TASK"))


def _slurm(name: str) -> float:
    """A site that does not enforce a job's limits still tells them to it."""
    return _limit(os.environ.get(f"SLURM_{name}", ""))


def _limit(text: str) -> float:
    """No limit is written as `max`, as -1 or as 0."""
    return int(text) if text.isdecimal() and int(text) else math.inf


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups, of either version, and of those above them."""
    for line in _text(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            mount = _CGROUP_ROOT / controller if controllers else _CGROUP_ROOT
            yield from (mount / group for group in (own, *own.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
