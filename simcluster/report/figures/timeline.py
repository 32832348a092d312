"""A run over time, in a fixed number of slices: GPUs in use, and the length of the queue."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from simcluster.engine.run import Run
from simcluster.report.figures.chart import COLUMN_WIDTH, Chart
from simcluster.report.figures.style import INK, THOUSANDS, axis_unit, legend
from simcluster.report.selection import only_run
from simcluster.study.results import Results

Floats = NDArray[np.float64]
SLICES = 1000


@dataclass(frozen=True, eq=False)
class Timeline:
    run: Run

    @cached_property
    def edges(self) -> Floats:
        """From the first submission to the last end."""
        first = self.run.jobs["submit_time"].min()
        return np.linspace(first, first + (self.run.summary["makespan"] or 1), SLICES + 1)

    @property
    def middles(self) -> Floats:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def axis(self) -> tuple[str, Floats]:
        """The label of the time axis, and the edges in its unit."""
        unit, size = axis_unit("seconds", self.edges[-1] - self.edges[0])
        return f"Time since the first submission ({unit})", (self.edges - self.edges[0]) / size

    @cached_property
    def attempts(self) -> pd.DataFrame:
        """The segments, each with its job's `row` and `user`."""
        jobs, segments = self.run.jobs, self.run.segments
        rows = pd.Index(jobs["job_id"]).get_indexer(pd.Index(segments["job_id"]))
        return segments.assign(row=rows, user=jobs["user"].array.take(rows))

    @cached_property
    def queue(self) -> tuple[Floats, Floats]:
        """The times at which the number of waiting GPU jobs changes, and by how much.

        A job is there from its submission until it has queued and run for as long as it did.
        """
        jobs, attempts = self.run.jobs, self.attempts
        held = attempts["end_time"] - attempts["start_time"]
        left = jobs["submit_time"] + jobs["queued"] + np.bincount(attempts["row"], held, len(jobs))
        counts = (jobs["num_gpu"] > 0).to_numpy() | (not jobs["num_gpu"].any())
        runs = attempts[counts[attempts["row"]]]
        joins = np.r_[jobs["submit_time"][counts], runs["end_time"]]
        leaves = np.r_[left[counts], runs["start_time"]]
        return np.r_[joins, leaves], np.repeat([1.0, -1.0], len(joins))

    def in_use(self, attempts: pd.DataFrame) -> Floats:
        """The mean number of GPUs that those attempts hold in each slice."""
        times = np.r_[attempts["start_time"], attempts["end_time"]]
        return self.mean(times, np.r_[attempts["gpus"], -attempts["gpus"]])

    def mean(self, times: ArrayLike, steps: ArrayLike) -> Floats:
        """Each slice's exact mean of a level that starts at 0 and moves by `steps` at `times`."""
        at = np.clip((np.asarray(times) - self.edges[0]) / np.ptp(self.edges) * SLICES, 0, SLICES)
        slices, sizes = at.astype(np.intp), np.asarray(steps, float)
        level = np.bincount(slices, sizes, SLICES + 1).cumsum()
        early = np.bincount(slices, sizes * (at - slices), SLICES + 1)
        return np.asarray(np.maximum(level - early, 0)[:SLICES].round(6), float)

    def sample(self, times: ArrayLike, steps: ArrayLike) -> Floats:
        """The same level in the middle of each slice."""
        slices = np.searchsorted(self.middles, np.asarray(times))
        return np.bincount(slices, np.asarray(steps), SLICES + 1).cumsum(dtype=float)[:SLICES]


_IN_USE, _QUEUE = "#A9C8E8", "#B23A48"


def plot_usage(run: Run | Results, ax: Axes | None = None) -> Axes:
    """Draw the GPUs in use over time, and on a second y axis, the jobs that wait."""
    run, note = only_run(run)
    return usage_chart(Timeline(run), note).plot(ax)


def usage_chart(timeline: Timeline, note: str, width: float = COLUMN_WIDTH) -> Chart:
    capacity = timeline.run.capacity
    table = pd.DataFrame(
        {
            "start_time": timeline.edges[:-1],
            "end_time": timeline.edges[1:],
            "gpus_in_use": timeline.in_use(timeline.attempts),
            "gpus_working": timeline.mean(capacity["time"], np.diff(capacity["gpus"], prepend=0)),
            "jobs_waiting": timeline.mean(*timeline.queue),
        }
    )
    return Chart(
        "usage",
        "GPUs in use, and the queue",
        f"Means over each of {SLICES:,} slices of time. Jobs that need no GPU are left out of the "
        "queue, unless no job needs one.",
        note,
        table,
        partial(_draw_usage, timeline, table),
        (width, 2.5),
    )


def _draw_usage(timeline: Timeline, table: pd.DataFrame, ax: Axes) -> None:
    label, edges = timeline.axis
    used = ax.stairs(table["gpus_in_use"], edges, fill=True, color=_IN_USE)
    working = ax.stairs(table["gpus_working"], edges, baseline=None, color=INK, linewidth=0.7)
    top = 1.05 * table[["gpus_in_use", "gpus_working"]].to_numpy().max() or 1
    ax.set(xlabel=label, ylabel="GPUs", xlim=(0, edges[-1]), ylim=(0, top))
    right = ax.twinx()
    waiting = right.stairs(table["jobs_waiting"], edges, baseline=None, color=_QUEUE, linewidth=0.8)
    right.set_ylim(0, 1.15 * max(table["jobs_waiting"].max(), 1))
    right.set_ylabel("Jobs waiting", color=_QUEUE)
    right.tick_params(axis="y", colors=_QUEUE)
    right.spines["top"].set_visible(False)
    for side in (ax, right):
        side.yaxis.set_major_formatter(THOUSANDS)
    legend(ax, [("GPUs in use", used), ("in working order", working), ("jobs waiting", waiting)])
