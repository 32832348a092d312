"""The numbers that `inspect` shows."""

from typing import Any

import numpy as np
import pandas as pd

from simcluster.core.columns import COLUMNS
from simcluster.core.units import SECOND, UNIT
from simcluster.trace.formats.sacct import HELD
from simcluster.trace.model import Trace


def describe(trace: Trace) -> dict[str, Any]:
    """A trace in numbers, fit for JSON. Times are seconds, and what is not known is None."""
    frame = trace.frame
    gpu_seconds = float((frame["duration"] * frame["num_gpu"]).sum())
    span = float(frame["submit_time"].iloc[-1] - frame["submit_time"].iloc[0])
    wait = frame.get("recorded_wait", pd.Series(np.nan, frame.index))
    held = _spread(frame[HELD]) if HELD in frame and frame[HELD].dtype.kind in "if" else None
    waits = _spread(wait)
    return {
        "format": trace.format,
        "jobs": len(frame),
        "cpu_only_jobs": int((frame["num_gpu"] == 0).sum()),
        "jobs_without_duration": int(frame["duration"].isna().sum()),
        "skipped": sum(trace.skipped.values()),
        "skipped_by_cause": trace.skipped,
        "other_rows": trace.not_jobs,
        "users": int(frame["user"][frame["user"] != ""].nunique()),
        "origin": trace.origin,
        "span": span,
        "gpu_seconds": gpu_seconds,
        "mean_gpus": gpu_seconds / span if span >= 1 / SECOND else None,
        "peak_gpus": _peak(frame, wait),
        "mean_recorded_wait": waits["mean"] if waits else None,
        "mean_held_time": held["mean"] if held else None,
        "num_gpu": _spread(frame["num_gpu"][frame["num_gpu"] > 0]),
        "duration": _spread(frame["duration"]),
        "recorded_wait": waits,
        "columns": trace.columns,
        "extra_columns": [name for name in frame.columns if name not in COLUMNS],
        "warnings": trace.warnings,
    }


def _spread(values: pd.Series) -> dict[str, float] | None:
    known = values[np.isfinite(values)].to_numpy(float)
    if not len(known):
        return None
    points = np.percentile(known, [0, 50, 95, 99, 100]).tolist()
    names = ("min", "p50", "p95", "p99", "max")
    return {**dict(zip(names, points, strict=True)), "mean": float(known.mean())}


def _peak(frame: pd.DataFrame, wait: pd.Series) -> float:
    """The most GPUs in use at once, with each job started after its recorded wait, or at once."""
    start = ((frame["submit_time"] + wait.fillna(0)) * SECOND).round().to_numpy(np.int64)
    end = start + (frame["duration"].fillna(0) * SECOND).round().to_numpy(np.int64)
    gpus = (frame["num_gpu"] * UNIT).round().to_numpy()
    change = np.concatenate([-gpus, gpus])  # at one instant, the ends come first
    order = np.argsort(np.concatenate([end, start]), kind="stable")
    return float(max(0, np.cumsum(change[order]).max()) / UNIT)
