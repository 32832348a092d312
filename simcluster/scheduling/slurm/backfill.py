"""sched/backfill: plan every waiting job on whole nodes, and start those that delay none."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import reduce
from operator import or_

from simcluster.core.units import ticks
from simcluster.scheduling.slurm.jobs import arrays
from simcluster.scheduling.slurm.passes import Pass
from simcluster.scheduling.slurm.queue import Entry, Shape
from simcluster.scheduling.slurm.timetable import Timetable
from simcluster.scheduling.state import ReplayState


class Plan:
    """Which nodes are reserved from each of `times` until the next."""

    def __init__(self) -> None:
        self._times, self._nodes = [-math.inf], [0]

    def reserve(self, nodes: int, start: float, end: float) -> None:
        first, last = self._split(start), self._split(end)
        self._nodes[first:last] = [it | nodes for it in self._nodes[first:last]]

    def reserved(self, start: float, end: float) -> int:
        """At any moment from `start` to `end`, both included."""
        times = self._times
        return reduce(or_, self._nodes[bisect_right(times, start) - 1 : bisect_right(times, end)])

    def next_return(self, among: int, after: float) -> float:
        """When one of these nodes next comes out of a reservation."""
        nodes = self._nodes
        for place in range(bisect_right(self._times, after), len(nodes)):
            if nodes[place - 1] & among & ~nodes[place]:
                return self._times[place]
        return math.inf

    def last_return(self, among: int, by: float) -> float:
        nodes = self._nodes
        for place in range(bisect_right(self._times, by) - 1, 0, -1):
            if nodes[place - 1] & among & ~nodes[place]:
                return self._times[place]
        return -math.inf

    def _split(self, time: float) -> int:
        place = bisect_left(self._times, time)
        if self._times[place : place + 1] != [time]:
            self._times.insert(place, time)
            self._nodes.insert(place, self._nodes[place - 1])
        return place


class Backfill:
    def __init__(self, state: ReplayState, clock_offset: int) -> None:
        self._state, self._offset = state, clock_offset
        self._config = config = state.spec.slurm_config
        self._resolution = max(ticks(config.bf_resolution), 1)
        self._window = ticks(config.bf_window)
        self._arrays = arrays(state)
        self._caps = (
            config.bf_max_job_user,
            config.bf_max_job_user_part,
            config.bf_max_job_part,
            config.bf_max_job_assoc,
        )
        self._plans: dict[Timetable, Plan] = {}
        self._room: dict[Shape, int] = {}  # the nodes with room for a bundle now
        self._too_soon: dict[Shape, dict[int, float]] = {}  # by time limit

    def cycle(self, current: Pass, entries: list[Entry]) -> None:
        """The plan serves only to decide who starts now, so it ends with the last who might."""
        self._plans.clear()
        self._room.clear()
        self._too_soon.clear()
        tested, left_waiting = self._tested(current, entries), Counter[str]()
        for place, entry in enumerate(tested):
            while len(tested) > place and not self._might_start(current, tested[-1]):
                tested.pop()
            if len(tested) == place:
                return
            array = self._arrays.get(entry.job.index)
            if current.is_held(entry) or (
                array and left_waiting[array] >= max(self._config.bf_max_job_array_resv, 1)
            ):
                continue
            plan, now = self._plan(entry.shape, current.now), current.now
            if self._might_start(current, entry) and current.try_start(
                entry, ~plan.reserved(now, now + entry.limit)
            ):
                self._room.clear()
                if current.victims:
                    self._too_soon.clear()
                continue
            if current.may_reserve(entry):
                self._reserve(entry, plan, now)
            if array:
                left_waiting[array] += 1

    def _tested(self, current: Pass, entries: list[Entry]) -> list[Entry]:
        most = self._config.bf_max_job_test
        if not (self._state.limits or self._arrays or any(self._caps)):
            return entries[:most]
        tested, tasks, counted = [], Counter[str | None](), 0
        for entry in self._within_caps(current, entries):
            array = self._arrays.get(entry.job.index)  # whose waiting tasks count as one job
            if (counted := counted + (not array or not tasks[array])) > most:
                break
            if tasks[array] < most:
                tested.append(entry)
            tasks[array] += 1
        return tested

    def _within_caps(self, current: Pass, entries: list[Entry]) -> Iterator[Entry]:
        seen = Counter[Hashable]()
        for entry in entries:
            if current.is_held(entry):
                continue
            if any(self._caps):
                member, partition = self._state.membership[entry.job.index], entry.shape.partition
                owners = member.user, (member.user, partition), (partition,), member.association
                if any(0 < cap <= seen[it] for cap, it in zip(self._caps, owners, strict=True)):
                    continue
                seen.update(owners)
            yield entry

    def _plan(self, shape: Shape, now: int) -> Plan:
        if (plan := self._plans.get(shape.timetable)) is None:
            plan = self._plans[shape.timetable] = Plan()
            if windows := self._state.queues[shape.demand.queue].windows:
                for window in windows.ahead(now):
                    plan.reserve(window.nodes, window.start, window.end)
        return plan

    def _might_start(self, current: Pass, entry: Entry) -> bool:
        """False only if it cannot start now, whatever else the cycle plans."""
        shape = entry.shape
        if (room := self._room.get(shape)) is None:
            nodes, demand = shape.timetable.nodes, shape.demand
            room = nodes.holding(demand.least, demand.allowed) if nodes.fits(demand) else 0
            self._room[shape] = room
        if room:
            now = current.now
            room &= ~self._plan(shape, now).reserved(now, now + entry.limit)
            apart = shape.demand.strategy.one_per_node
            if room.bit_count() >= (shape.demand.node_count if apart else 1):
                return True
        return current.preemption.may_preempt(entry.job.index, shape.partition)

    def _reserve(self, entry: Entry, plan: Plan, now: int) -> None:
        shape, limit = entry.shape, entry.limit
        timetable, shares = shape.timetable, shape.shares
        allowed, last = shape.demand.allowed & timetable.nodes.open, now + self._window
        # A plan only fills up, so a job need not try the times that a shorter one found too soon.
        known = self._too_soon.setdefault(shape, {})
        soonest = max([now, *(time for other, time in known.items() if other <= limit)])
        trial = max(now, plan.last_return(allowed, soonest)) if soonest <= last else soonest
        too_soon = True
        while trial <= last:
            among = allowed & ~plan.reserved(trial, trial + limit)
            retry = plan.next_return(allowed, trial)
            if (ready := timetable.ready(shares, among, min(retry, last))) == math.inf:
                trial = retry
                if too_soon:
                    known[limit] = trial
                continue
            too_soon = False
            start, horizon = timetable.start(ready, among, now, trial, retry)
            nodes = 0
            if self._config.version >= (25, 5, 1):
                nodes = timetable.choose(shares, among, horizon)
                start = min(start, max(timetable.last_end(nodes, horizon), trial, now + 1))
            if start > min(retry, last):
                trial = retry
                continue
            nodes = nodes or timetable.choose(shares, among, horizon)
            first, end = self._slots(start, start + limit)
            if start == trial or not nodes & plan.reserved(first, end - 1):
                plan.reserve(nodes, first, end)
                return
            trial = start

    def _slots(self, start: float, end: float) -> tuple[float, float]:
        step = self._resolution
        start -= (start + self._offset) % step
        if self._config.version >= (24, 11):
            end += step - 1
        return start, max(end - (end + self._offset) % step, start + step)
