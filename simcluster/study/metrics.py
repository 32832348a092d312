"""The metrics by which configurations are compared, and how sure a change in one is."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from simcluster.core.units import Unit
from simcluster.engine.run import LEDGER_ENTRIES, STATISTICS, job_metrics, slowdown
from simcluster.study.saved_run import JobTimes

BETTER, WORSE, TOO_CLOSE = "better", "worse", "too close to call"
REPEATS_FOR_VERDICT = 50
MOST_SHED = 0.01  # of the jobs: a side that completes more than this fewer cannot be the better


class Metric(NamedTuple):
    """A number in a run's summary, under the name that `flatten` gives it."""

    title: str
    unit: Unit
    better: Literal["less", "more"] | None = "less"  # None for one that cannot judge a study
    paired: bool = False  # it covers measured jobs, so a change is over those that both runs have
    falls_with_size: bool = False  # so `size` can search for a bound on it

    @property
    def sign(self) -> int:
        """Times this, a value or a change is the higher, the better."""
        return 1 if self.better == "more" else -1


METRICS = {
    **{
        f"{statistic}_{time}": Metric(
            f"{word} {noun}", "seconds", paired=True, falls_with_size=True
        )
        for time, noun in (("jct", "JCT"), ("wait", "wait"))
        for statistic, word in STATISTICS.items()
    },
    "mean_slowdown": Metric("mean slowdown", "number", paired=True, falls_with_size=True),
    "makespan": Metric("makespan", "seconds", falls_with_size=True),
    "utilization": Metric("utilization", "share", better="more"),
    "wasted": Metric("wasted GPU time", "gpu_seconds"),
    "restarts": Metric("restarts", "number"),
    **{
        f"ledger_{entry}": Metric(
            f"{entry} GPU time", "gpu_seconds", "less" if entry in ("bubble", "stranded") else None
        )
        for entry in LEDGER_ENTRIES
    },
}


def flatten(summary: dict[str, Any]) -> dict[str, Any]:
    """A run's summary as one row: `ledger_useful` for `summary["ledger"]["useful"]`."""
    row: dict[str, Any] = {}
    for key, value in summary.items():
        if isinstance(value, dict):
            row |= {f"{key}_{inner}": number for inner, number in value.items()}
        elif not isinstance(value, list):
            row[key] = value
    return row


_VAST = 1e200  # stands in for infinity, between whose values a percentile cannot be interpolated


def values(times: JobTimes) -> dict[str, float]:
    """A replay's own metrics."""
    flat = flatten(times.summary)
    return {name: _number(flat[name]) for name in METRICS}


def changes(own: JobTimes, baseline: JobTimes) -> dict[str, float]:
    """Each METRIC_change. A rise from zero is infinite."""
    both = own.measured & baseline.measured
    new, old = (values(it) | _over_jobs(it, both) for it in (own, baseline))
    return {f"{name}_change": change(new[name], old[name]) for name in METRICS}


def change(new: float, old: float) -> float:
    if old == 0:
        return new * np.inf if new else 0.0
    return (new - old) / old


def bands(repeats: pd.DataFrame) -> dict[str, float]:
    """The 5th and 95th percentiles of each column over the repeats."""
    band = repeats.clip(upper=_VAST).quantile([0.05, 0.95])
    band = band.mask(band > _VAST**0.5, np.inf)
    return {
        f"{name}_{side}": value
        for name in repeats
        for side, value in zip(("low", "high"), band[name], strict=True)
    }


def shed(own: JobTimes, baseline: JobTimes) -> float:
    """The share of their common jobs by which it completes fewer than the baseline."""
    common = own.scope & baseline.scope
    fewer = int(baseline.measured[common].sum()) - int(own.measured[common].sum())
    return fewer / max(1, int(common.sum()))


def tally(repeats: pd.DataFrame, sheds: list[float], metric: str) -> dict[str, Any]:
    """In how many repeats the metric was better and worse, and the verdict if there are enough.

    Jobs that a side gives up leave room for the rest, so that side cannot win the repeat.
    """
    gain = repeats[f"{metric}_change"] * METRICS[metric].sign
    gain = gain.mask(np.sign(gain) * np.array(sheds) > MOST_SHED)
    better, worse, count = int((gain > 0).sum()), int((gain < 0).sum()), len(repeats)
    counts: dict[str, Any] = {"better": better, "worse": worse}
    if count >= REPEATS_FOR_VERDICT:
        agreed = 20 * max(better, worse) >= 19 * count
        counts["verdict"] = TOO_CLOSE if not agreed else BETTER if better > worse else WORSE
    return counts


def paired_shares(own: JobTimes, baseline: JobTimes, users: np.ndarray) -> dict[str, Any]:
    """How many jobs the changes cover, and the shares of them and their users that moved."""
    both = own.measured & baseline.measured
    delay = (own.jct - baseline.jct)[both]
    present = np.bincount(users[both]) > 0
    # Half a tick of the engine's clock, so that rounding in a sum makes nobody slower.
    slower = np.bincount(users[both], delay)[present] > 5e-7
    return {
        "paired": len(delay),
        "left_out": left_out(own, baseline),
        "shed": shed(own, baseline),
        "jobs_slower": _share(delay > 0),
        "jobs_faster": _share(delay < 0),
        "users_slower": _share(slower),
    }


def left_out(own: JobTimes, baseline: JobTimes) -> int:
    """The jobs that are measured in only one of the two."""
    both = int((own.measured & baseline.measured).sum())
    return int(own.summary["measured"] + baseline.summary["measured"]) - 2 * both


def jain(own: JobTimes, users: np.ndarray) -> float:
    """Jain's index of the users' mean slowdowns: 1 if all are equal, 1/n if one bears it all."""
    jct, wait, codes = own.jct[own.measured], own.wait[own.measured], users[own.measured]
    if not len(jct):
        return np.nan
    counts = np.bincount(codes)
    means = np.bincount(codes, slowdown(jct, jct - wait))[counts > 0] / counts[counts > 0]
    return float(means.sum() ** 2 / (len(means) * (means**2).sum()))


def _over_jobs(times: JobTimes, jobs: np.ndarray) -> dict[str, float]:
    """The metrics over only those jobs, where they differ from the summary's."""
    if jobs.sum() == times.summary["measured"]:
        return {}
    jct, wait = times.jct[jobs], times.wait[jobs]
    found = job_metrics(pd.DataFrame({"jct": jct, "wait": wait, "runtime": jct - wait}))
    return {name: _number(found[name]) for name, metric in METRICS.items() if metric.paired}


def _number(value: float | None) -> float:
    return np.nan if value is None else float(value)


def _share(marks: np.ndarray) -> float:
    return float(marks.mean()) if len(marks) else np.nan
