"""The built-in scheduler: a policy orders each queue, and a dispatch walks through it."""

import math
from heapq import heappop, heappush

from simcluster.core import plugins
from simcluster.core.errors import counted, unknown
from simcluster.core.job import Attempt, Job, hook
from simcluster.core.settings import Settings
from simcluster.scheduling.backfill import Easy
from simcluster.scheduling.checkpoints import VICTIMS
from simcluster.scheduling.custom import CustomDispatch, CustomEstimator, CustomPolicy
from simcluster.scheduling.dispatch import Dispatcher, Greedy, Strict
from simcluster.scheduling.estimators import ESTIMATOR_NAMES, ESTIMATORS, Estimator, FromColumn
from simcluster.scheduling.policies import POLICIES, POLICY_NAMES, ByColumn, Policy, preempts
from simcluster.scheduling.queue import KeyDependencies, Rules
from simcluster.scheduling.scheduler import Decisions, Scheduler
from simcluster.scheduling.state import ReplayState

DISPATCHES: dict[str, type[Dispatcher]] = {"greedy": Greedy, "strict": Strict, "easy": Easy}
_NOTHING = Decisions()


class QueueScheduler(Scheduler):
    """Every queue decides before any start takes effect, so keys stand still during a pass."""

    def __init__(self, state: ReplayState) -> None:
        settings = state.settings
        dispatch = plugins.built_in(settings.dispatch, DISPATCHES) or CustomDispatch
        built_in = plugins.built_in(settings.policy, POLICIES)
        if dispatch.timed or (built_in and built_in.needs_estimates):
            self.estimator = make_estimator(state)
        self._policy = policy = make_policy(state, self.estimator)
        self.oracle = policy.oracle
        self.needs_history = policy.uses_history or dispatch is CustomDispatch
        self.warnings = _nameless_users(state) if policy.per_user else []

        rules = Rules(state, policy, self.estimator, preempts(settings), KeyDependencies())
        self._dispatchers = [
            (Greedy if queue.unplaced else dispatch)(rules, queue) for queue in state.queues
        ]
        self._limits, self._preempts = state.limits, rules.preempts
        keys_are_fixed = policy.fixed and (self.estimator is None or self.estimator.fixed)
        self._dependencies = None if keys_are_fixed else rules.dependencies
        # Queues that cannot affect each other pass only when something happens in them.
        self._together = len(state.queues) == 1 or not keys_are_fixed or bool(state.limits)
        self._on_submit, self._on_start, self._on_stop = (
            hook(policy, name) for name in ("on_submit", "on_start", "on_stop")
        )
        self._follows_starts = bool(self._on_start or self._dependencies or self._preempts)
        self._newest = -1  # the row of the latest job to arrive
        self._deadlines: list[tuple[float, int, Job]] = []  # heaps, by time and row
        self._rank_changes: list[tuple[int, int, int, Attempt]] = []

    def submit(self, job: Job) -> None:
        if job.index > self._newest:
            self._newest = job.index
            if self._on_submit:
                self._on_submit(job)
            if job.deadline < math.inf and not self._together:
                heappush(self._deadlines, (job.deadline, job.index, job))
        dispatcher = self._dispatchers[job.demand.queue]
        dispatcher.arrived.append(job)
        dispatcher.due = True

    def withdraw(self, job: Job) -> None:
        self._dispatchers[job.demand.queue].withdraw(job)

    def stopped(self, attempt: Attempt) -> None:
        job = attempt.job
        dispatcher = self._dispatchers[job.demand.queue]
        dispatcher.due = dispatcher.freed = True
        if (self.estimator or self._preempts) and attempt.reason != "preempted":
            dispatcher.forget(attempt)  # a victim was forgotten when it was chosen
        if self._on_stop:
            self._on_stop(attempt)
        if self._dependencies:
            self._dependencies.invalidate(job)
        if self._limits:
            self.cluster_changed()

    def cluster_changed(self) -> None:
        for dispatcher in self._dispatchers:
            dispatcher.due = dispatcher.freed = True

    def schedule(self, now: int) -> Decisions:
        if self._deadlines or self._rank_changes:
            self._catch_up(now)
        starts: list[Attempt] = []
        victims: list[Attempt] = []
        for dispatcher in self._dispatchers:
            if (dispatcher.due or self._together) and (
                dispatcher.arrived or dispatcher.queue.buckets
            ):
                dispatcher.run_pass(now, starts, victims)
        if not (starts or self._preempts):
            return _NOTHING
        for attempt in starts if self._follows_starts else ():
            if self._on_start:
                self._on_start(attempt)
            if self._dependencies:
                self._dependencies.invalidate(attempt.job)
            if self._preempts:
                self._dispatchers[attempt.job.demand.queue].add_preemptible(attempt)
                self._watch_rank(attempt)
        return Decisions(starts, victims, self._next_rank_change() if self._preempts else None)

    def _catch_up(self, now: int) -> None:
        """A queue has a pass when a running job's rank changes, or a job's max_wait is up."""
        while self._rank_changes and self._rank_changes[0][0] <= now:
            *_, attempt = heappop(self._rank_changes)
            if attempt.reason is None:
                dispatcher = self._dispatchers[attempt.job.demand.queue]
                dispatcher.rerank(attempt)
                dispatcher.due = True
                self._watch_rank(attempt)
        while self._deadlines and self._deadlines[0][0] <= now:
            *_, job = heappop(self._deadlines)
            dispatcher = self._dispatchers[job.demand.queue]
            dispatcher.due |= job.progress is None and job in dispatcher.queue.bucket_of

    def _watch_rank(self, attempt: Attempt) -> None:
        if (time := self._policy.next_change(attempt)) is not None:
            heappush(self._rank_changes, (time, attempt.job.index, id(attempt), attempt))

    def _next_rank_change(self) -> int | None:
        while self._rank_changes:
            time, *_, attempt = self._rank_changes[0]
            if attempt.reason is None:
                return time
            heappop(self._rank_changes)
        return None


def check_choices(settings: Settings) -> None:
    """Refuse a policy, estimator, dispatch or victim whose name means nothing."""
    for kind, names in (("policy", POLICY_NAMES), ("estimator", ESTIMATOR_NAMES)):
        choice = getattr(settings, kind)
        if choice is not None and choice not in names and plugins.column_of(choice) is None:
            plugins.load(kind, choice, names)
    plugins.resolve("dispatch", settings.dispatch, DISPATCHES)
    if settings.victim not in VICTIMS:
        raise unknown("victim", settings.victim, VICTIMS)


def make_policy(state: ReplayState, estimator: Estimator | None) -> Policy:
    """The policy that the settings name."""
    choice = state.settings.policy
    if (column := plugins.column_of(choice)) is not None:
        return ByColumn(state, column, str(choice))
    if built_in := plugins.built_in(choice, POLICIES):
        return built_in.make(state, estimator) if built_in.needs_estimates else built_in.make(state)
    return CustomPolicy(state, choice)


def make_estimator(state: ReplayState) -> Estimator:
    """The estimator that the settings name, or else the one that suits the trace."""
    requested = "requested_time" in state.trace and state.trace["requested_time"].notna().any()
    fallback = ESTIMATORS["requested"](state) if requested else None
    choice = state.settings.estimator or ("requested" if requested else "mean")
    if choice == "requested" and fallback:
        source = fallback
    elif (column := plugins.column_of(choice)) is not None:
        source = FromColumn(state, column, str(choice))
    elif make := plugins.built_in(choice, ESTIMATORS):
        source = make(state)
    else:
        source = CustomEstimator(state, choice)
    return Estimator(state, plugins.label(choice), source, fallback)


def _nameless_users(state: ReplayState) -> list[str]:
    nameless = int((state.trace["user"] == "").sum())
    if not nameless or state.settings.history_by != ("user",):
        return []
    return [
        f"The policy goes by user, but the trace names none for {counted(nameless, 'job')}. "
        "Those count as one user's."
    ]
