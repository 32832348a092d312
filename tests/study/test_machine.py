"""The default number of workers, on a made-up machine of 64 cores and 256 GiB."""

import os
from types import SimpleNamespace

import pytest

from simcluster.study import machine
from simcluster.study.local_workers import default_workers

GIB = 2**30


@pytest.fixture
def lay_out(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "cpu_count", lambda: 64)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=256 * GIB))
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write(limits):
        for name, value in limits.items():
            if name.startswith("SLURM_"):
                monkeypatch.setenv(name, str(value))
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(f"{value}\n")

    return write


@pytest.mark.parametrize(
    ("limits", "cores", "gib"),
    [
        ({}, 64, 256),
        ({"own": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, 64, 256),
        ({"own": "0::/", "cpu.max": "250000 100000", "memory.max": 4 * GIB}, 3, 4),
        (
            {
                "own": "0::/job/step",
                "job/cpu.max": "400000 100000",
                "job/memory.max": 8 * GIB,
                "job/step/memory.max": "max",
                "other/memory.max": GIB,
            },
            4,
            8,
        ),
        (  # in a container, the group that the process names is mounted at the top
            {
                "own": "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a",
                "cpu/cpu.cfs_quota_us": 50000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2 * GIB,
            },
            1,
            2,
        ),
        (
            {
                "own": "4:memory:/\n2:cpu:/",
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2**63 - 4096,
            },
            64,
            256,
        ),
        ({"SLURM_CPUS_ON_NODE": 8, "SLURM_MEM_PER_NODE": 3072}, 8, 3),
        ({"SLURM_CPUS_ON_NODE": 8, "SLURM_CPUS_PER_TASK": 2, "SLURM_MEM_PER_CPU": 1024}, 2, 2),
        ({"SLURM_CPUS_ON_NODE": 128, "SLURM_MEM_PER_NODE": 0}, 64, 256),
    ],
)
def test_the_tightest_limit_holds(limits, cores, gib, lay_out):
    lay_out(limits)
    assert (machine.usable_cores(), machine.usable_memory()) == (cores, gib * GIB)


@pytest.mark.parametrize(("megabytes", "workers"), [(100, 1), (8000, 3), (100_000, 8)])
def test_workers_of_a_million_jobs_fit_in_half_of_the_memory(megabytes, workers, lay_out):
    lay_out({"SLURM_CPUS_ON_NODE": 8, "SLURM_MEM_PER_NODE": megabytes})
    assert default_workers(10**6) == workers
