"""Synthetic traces that behave like real ones.

A user works in sessions. A session submits one recipe (a size and a typical duration) once or many
times over, at a time of day that follows office hours. The arrivals are then spread over the span
that gives the load asked for.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from simcluster.core.errors import InputError
from simcluster.core.settings import GenerateOptions
from simcluster.core.units import DAY, HOUR, MAX_SECONDS
from simcluster.files.numbers import Floats

Indices = NDArray[np.int64]

_RECIPES_PER_USER = 4
_SHARE_UP_TO = (0.40, 0.55, 0.69, 0.87, 0.94, 0.975, 0.991, 0.997)  # 1, 2, 4, ... 128 GPUs
_LIMITS = np.array([1 / 6, 0.5, 1, 2, 4, 8, 12, 24, 48, 72, 120, 192]) * HOUR


@dataclass(frozen=True)
class _Sessions:
    """One entry per session."""

    user: Indices
    jobs: Indices
    size: Floats
    typical: Floats  # seconds


def generate_trace(options: GenerateOptions, gpus: float) -> pd.DataFrame:
    """A canonical frame that offers `options.load` to a cluster of so many GPUs."""
    if gpus < 1:
        raise InputError("--cluster has no whole GPU to make jobs for. Give one such as 16x8.")
    rng = np.random.default_rng(options.seed)
    sessions = _sessions(rng, options, gpus)
    session = np.repeat(np.arange(len(sessions.jobs)), sessions.jobs)
    user, size, typical = sessions.user[session], sessions.size[session], sessions.typical[session]

    status, duration = _outcomes(rng, typical)
    duration = _fit_to_span(duration, size, gpus * options.load)
    padding = rng.lognormal(np.log(3), 0.6, options.users)[user]
    wanted = np.maximum(typical * padding, duration * 1.15)
    names = np.array([f"user{n + 1:0{len(str(options.users))}}" for n in range(options.users)])
    frame = pd.DataFrame(
        {
            "user": pd.array(names, dtype="str").take(user),
            "duration": duration,
            "num_gpu": size,
            "num_cpu": 0.0,
            "mem_gb": 0.0,
            "requested_time": _LIMITS[np.searchsorted(_LIMITS[:-1], wanted)],
            "status": pd.array(["COMPLETED", "CANCELLED", "FAILED"], dtype="str").take(status),
        }
    )
    if options.training:
        frame = frame.assign(**_training(rng, session, size, duration))

    span = float(np.sum(frame["duration"].to_numpy() * size)) / (gpus * options.load)
    if span > MAX_SECONDS:
        raise InputError(
            f"at --load {options.load:g} these jobs would arrive over more than 3,000 years. "
            "Raise --load, or lower --jobs."
        )
    frame.insert(1, "submit_time", _arrivals(rng, sessions.jobs, span))
    frame = frame.sort_values("submit_time", kind="stable", ignore_index=True)
    frame.insert(0, "job_id", pd.Series(np.arange(1, len(frame) + 1)).astype("str"))
    return frame.assign(source="synthetic")


def _sessions(rng: Generator, options: GenerateOptions, gpus: float) -> _Sessions:
    count, users = options.jobs, options.users  # a session per job is more than enough
    activity = 1 / np.arange(1, users + 1) ** 1.1
    user = rng.choice(users, count, p=activity / activity.sum())
    user[:users] = np.arange(users)[:count]  # so that even the quietest user appears
    recipe = user * _RECIPES_PER_USER + rng.integers(_RECIPES_PER_USER, size=count)
    repeated = rng.random(count) < 0.6

    def trait(habit: float) -> Floats:
        """A standard normal per session, with this share of its variance from the user."""
        standing = rng.normal(size=users * _RECIPES_PER_USER)[recipe]
        own = np.where(repeated, standing, rng.normal(size=count))
        return np.asarray(habit**0.5 * rng.normal(size=users)[user] + (1 - habit) ** 0.5 * own)

    scale = trait(0.2)
    doublings = np.searchsorted([NormalDist().inv_cdf(it) for it in _SHARE_UP_TO], scale)
    size = 2.0 ** np.minimum(doublings, max(0, int(np.log2(gpus)) - 1))

    # Trials come in bursts and take minutes. Full runs come in ones and twos, and take hours.
    full_run = rng.random(count) < rng.beta(1.5, 3, users)[user]
    length = trait(0.3)
    typical = np.where(full_run, 8000 * np.exp(1.9 * length), 120 * np.exp(0.8 * length))
    burst = np.minimum(np.ceil(rng.lognormal(0.7, 1.2, count)), 100).astype(np.int64)
    jobs = np.where(full_run, rng.geometric(0.5, count), burst)
    jobs[:users] = np.minimum(jobs[:users], max(1, count // users))

    needed = int(np.searchsorted(np.cumsum(jobs), count)) + 1
    jobs[needed - 1] -= jobs[:needed].sum() - count
    return _Sessions(user[:needed], jobs[:needed], size[:needed], typical[:needed])


def _outcomes(rng: Generator, typical: Floats) -> tuple[Indices, Floats]:
    """Whether each job completed (0), was cancelled (1) or failed (2), and after how long."""
    count = len(typical)
    status = rng.choice(3, count, p=[0.5, 0.26, 0.24])
    whole = typical * rng.lognormal(0, 0.3, count)
    partial = whole * rng.uniform(0.1, 1, count)
    crash = np.minimum(whole, rng.lognormal(np.log(7), 1.1, count))
    at_once = (status == 2) & (rng.random(count) < 0.85)
    return status, np.ceil(np.select([status == 0, at_once], [whole, crash], partial))


def _fit_to_span(duration: Floats, size: Floats, busy_gpus: float) -> Floats:
    """Cap durations at a week, and lower in a short trace, whose load would else come after it."""
    cap = 7.0 * DAY
    for _ in range(5):
        span = np.sum(np.minimum(duration, cap) * size) / busy_gpus
        cap = float(np.clip(span // 3, 6 * HOUR, cap))
    return np.minimum(duration, cap)


def _arrivals(rng: Generator, jobs: Indices, span: float) -> Floats:
    """Submit times from 0 to `span`. Time 0 is a Monday's midnight."""
    week = np.arange(0, 7 * DAY + 1, 600.0)
    rate = (1 + 0.7 * np.cos(2 * np.pi * (week / DAY - 15 / 24))) * np.where(week < 5 * DAY, 1, 0.6)
    by_then = np.concatenate([[0], np.cumsum(rate[:-1])]) / rate[:-1].sum()
    weeks, rest = divmod(span, 7 * DAY)
    drawn = rng.uniform(0, weeks + np.interp(rest, week, by_then), len(jobs))
    begins = np.floor(drawn) * 7 * DAY + np.interp(drawn % 1, by_then, week)

    pace = np.repeat(rng.lognormal(np.log(25), 1.2, len(jobs)), jobs)
    elapsed = np.cumsum(pace * rng.lognormal(0, 0.8, len(pace)))
    firsts = np.cumsum(jobs) - jobs
    times = (np.repeat(begins - elapsed[firsts], jobs) + elapsed) % span
    first, last = times.argmin(), times.argmax()
    times[last], times[first] = span, 0
    return np.asarray(times.round(0 if span > 1000 else 6))


def _training(
    rng: Generator, session: Indices, size: Floats, duration: Floats
) -> dict[str, Floats]:
    """The training columns of the large, long jobs. Few shapes occur, so few need simulating."""

    def per_session(*choices: float) -> Floats:
        return np.asarray(rng.choice(choices, session[-1] + 1)[session], dtype=float)

    stages = np.minimum(size, per_session(4, 8))
    microbatches = stages * per_session(2, 4)
    forward = per_session(0.05, 0.1)
    eval_every = per_session(np.nan, 100, 500)
    eval_time = np.where(np.isnan(eval_every), np.nan, 20.0)
    # 1F1B with free hops. Backward and weight together cost two forwards.
    step = (microbatches + stages - 1) * 3 * forward + 2 * forward
    steps = np.floor(duration / (step + np.nan_to_num(eval_time / eval_every)))
    columns = {
        "steps": steps,
        "stages": stages,
        "microbatches": microbatches,
        "forward": forward,
        "backward": (1.1 * forward).round(6),
        "weight": (0.9 * forward).round(6),
        "cross_node_comm": (0.2 * forward).round(6),
        "step_overhead": 2 * forward,
        "eval_every": eval_every,
        "eval_time": eval_time,
    }
    runtime = (steps * step + np.nan_to_num(steps // eval_every * eval_time)).round(2)
    trains = (size >= 8) & (duration >= 600)
    return {
        "duration": np.where(trains, runtime, duration),
        **{name: np.where(trains, values, np.nan) for name, values in columns.items()},
    }
