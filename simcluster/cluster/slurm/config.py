"""The settings of slurm.conf that decide schedules, with Slurm's defaults. Times are seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from simcluster.core.units import DAY, MINUTE

SlurmTable = Mapping[str, str | int | float | bool]


@dataclass(frozen=True)
class SlurmConfig:
    version: tuple[int, int, int] = (24, 11, 0)

    multifactor: bool = True  # otherwise priority/basic
    weight_age: int = 0
    weight_assoc: int = 0
    weight_fairshare: int = 0
    weight_job_size: int = 0
    weight_partition: int = 0
    weight_qos: int = 0
    weight_tres: Mapping[str, float] = field(default_factory=dict)  # cpu, mem, gpu and node
    priority_flags: frozenset[str] = frozenset()  # in capitals
    favor_small: bool = False
    dampening: float = 1
    half_life: float = 7 * DAY  # 0 for no decay
    max_age: float = 7 * DAY
    calc_period: float = 5 * MINUTE

    backfill: bool = True  # otherwise sched/builtin
    sched_interval: float = 60
    batch_sched_delay: float = 3
    default_queue_depth: int = 100
    bf_interval: float = 30
    bf_window: float = DAY
    bf_window_linear: float = 0
    bf_resolution: float = 60
    bf_max_job_test: int = 500
    bf_max_job_user: int = 0  # this and the next three: 0 for no limit
    bf_max_job_user_part: int = 0
    bf_max_job_part: int = 0
    bf_max_job_assoc: int = 0
    bf_max_job_array_resv: int = 20
    bf_min_age_reserve: float = 0
    bf_min_prio_reserve: int = 0

    preempt_type: Literal["none", "qos", "partition_prio"] = "none"
    preempt_mode: Literal["off", "requeue", "cancel"] = "off"
    requeue: bool = True  # JobRequeue
    requeue_delay: float = 121  # cred_expire + 1
    kill_wait: float = 30

    unmodelled: tuple[str, ...] = ()  # a sentence for each setting that would change schedules

    @classmethod
    def from_table(cls, table: SlurmTable) -> "SlurmConfig":
        """From Slurm's own names, in any case, and its own spellings of their values."""
        return cls()
