"""Caps on what may run at once, per value of a trace column."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from simcluster.core.columns import column_named
from simcluster.core.job import Job


class Cap(NamedTuple):
    column: str
    gpu: float
    jobs: float


class Limits:
    def __init__(self, trace: pd.DataFrame, caps: Sequence[Cap]) -> None:
        self._caps = caps
        self.columns = [column_named(trace, cap.column, "the cluster's [[limits]]") for cap in caps]
        self._values: list[list[int]] = [
            pd.factorize(trace[column])[0].tolist() for column in self.columns
        ]
        self._counted: set[Job] = set()
        self._gpu: Counter[tuple[int, int]] = Counter()
        self._jobs: Counter[tuple[int, int]] = Counter()

    def accounts(self, job: Job) -> tuple[tuple[int, int], ...]:
        """For each cap, its number and that of the job's value."""
        return tuple((number, values[job.index]) for number, values in enumerate(self._values))

    def would_exceed(self, job: Job) -> bool:
        """Whether starting the job now would break a cap."""
        for account in self.accounts(job):
            cap = self._caps[account[0]]
            if self._gpu[account] + job.demand.gpu > cap.gpu or self._jobs[account] >= cap.jobs:
                return True
        return False

    def take(self, job: Job) -> None:
        """Count a job that starts."""
        self._counted.add(job)
        self._count(job, 1)

    def release(self, job: Job) -> None:
        if job not in self._counted:
            raise RuntimeError("the scheduler started a job without heeding the cluster's limits")
        self._counted.remove(job)
        self._count(job, -1)

    def _count(self, job: Job, change: int) -> None:
        for account in self.accounts(job):
            self._gpu[account] += change * job.demand.gpu
            self._jobs[account] += change
