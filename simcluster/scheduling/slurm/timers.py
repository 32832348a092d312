"""When Slurm's passes run. A timer is armed only while its pass could change something."""

import math
from typing import NamedTuple

import numpy as np

from simcluster.cluster.slurm.config import SlurmConfig
from simcluster.core.units import SECOND, ticks

_PHASE_STREAM = 3  # keeps the phases apart from other uses of the seed


class Period(NamedTuple):
    """Something that happens at `phase`, and every `length` ticks before and after."""

    length: int
    phase: int

    def last(self, now: int) -> int:
        return now - (now - self.phase) % self.length

    def next(self, now: int) -> int:
        return self.last(now) + self.length


class Periods(NamedTuple):
    priority: Period
    submission: Period
    main: Period
    backfill: Period

    @classmethod
    def drawn(cls, config: SlurmConfig, seed: int) -> "Periods":
        """Each with a phase of whole seconds, as nobody knows when the controller started."""
        chance = np.random.default_rng([seed, _PHASE_STREAM])
        seconds = (
            config.calc_period,
            config.batch_sched_delay,
            config.sched_interval,
            config.bf_interval,
        )
        lengths = [max(it, 1) for it in seconds]
        return cls(*(Period(ticks(it), int(chance.random() * it) * SECOND) for it in lengths))


class Timers:
    """The next time of each kind of pass, or infinity."""

    def __init__(self, periods: Periods, backfills: bool) -> None:
        self.event_pass = self.timed_pass = self.cycle = math.inf
        self._periods, self._backfills = periods, backfills
        self._last_cycle: float = -periods.backfill.phase

    def submitted(self, now: int) -> None:
        self.skip_to(now)
        self.event_pass = min(self.event_pass, self._periods.submission.next(now))
        self._arm_cycle(now)

    def released(self, now: int) -> None:
        self.skip_to(now)
        self.event_pass = now
        self._arm_cycle(now)

    def changed(self, now: int) -> None:
        """Something has happened that only the timed passes notice."""
        self.skip_to(now)
        self.arm_timed_pass(now)
        self._arm_cycle(now)

    def arm_timed_pass(self, now: int) -> None:
        self.timed_pass = min(self.timed_pass, self._periods.main.next(now))

    def cycle_ran(self, time: float) -> None:
        self._last_cycle, self.cycle = time, math.inf

    def skip_to(self, now: int) -> None:
        """Passes that were due while no job waited ran all the same, and found nothing to do."""
        if self.event_pass < now:
            self.event_pass = math.inf
        if self.timed_pass < now:
            self.timed_pass = math.inf
        if self.cycle < now:
            self.cycle_ran(self.cycle)

    def _arm_cycle(self, now: int) -> None:
        if self._backfills and self.cycle == math.inf:  # it looks for changes once a second
            self.cycle = max(self._last_cycle + self._periods.backfill.length, now + SECOND)
