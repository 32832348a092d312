"""A step's timeline: each device's operations, with its memory drawn beneath them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from simcluster.core.errors import InputError
from simcluster.files.write import atomic
from simcluster.pipeline.simulate import StepResult
from simcluster.report.format import five_digits, visible

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_KINDS = {
    "F": ("forward", "#0072B2"),
    "B": ("input gradient", "#D55E00"),
    "W": ("weight gradient", "#009E73"),
    "D": ("both gradients", "#CC79A7"),
}
_MEMORY, _LIMIT = "#B8B8B8", "#333333"
_BAR, _CURVE = 0.52, 0.34  # heights, as shares of a device's row
_WIDTH = 13.0  # inches
_LABELLED_DEVICES = 32
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def plot_step(result: StepResult, ax: Axes | None = None) -> Axes:
    """Draw each device's operations and memory over time, on `ax` or in a new figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(_WIDTH, _height(result) + 0.6), layout="constrained")
    _draw(ax, result, [result], modelled=False)
    ax.legend(
        handles=_legend([result]),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=6,
        frameon=False,
        fontsize=8,
        borderaxespad=0,
    )
    ax.set_title(ax.get_title("left"), loc="left", fontsize=10, pad=20, parse_math=False)
    return ax


def save_steps(results: Sequence[StepResult], path: Path, modelled: bool) -> None:
    """Write a figure with a panel for each schedule, all on one scale of time and of memory."""
    if (kind := path.suffix.lower().lstrip(".")) not in _UNDATED:
        raise InputError(f'--plot is "{path}", but must end in .png, .svg or .pdf.')
    figure = Figure((_WIDTH, sum(map(_height, results)) + 0.6), layout="constrained")
    panels = figure.subplots(len(results), squeeze=False)[:, 0]
    for ax, result in zip(panels, results, strict=True):
        _draw(ax, result, results, modelled)
    for ax in panels[:-1]:
        ax.set_xlabel("")
    figure.legend(handles=_legend(results), loc="outside lower center", ncols=7, frameon=False)
    with atomic(path) as partial, rc_context({"svg.hashsalt": "simcluster"}):
        figure.savefig(partial, dpi=130, format=kind, metadata=_UNDATED[kind])


def _height(result: StepResult) -> float:
    return 0.7 + 0.42 * min(result.step.stages, _LABELLED_DEVICES)


def _draw(ax: Axes, result: StepResult, peers: Sequence[StepResult], modelled: bool) -> None:
    stages, timeline = result.step.stages, result.timeline
    longest = max(peer.makespan for peer in peers)
    _draw_operations(ax, result, timeline, longest)
    _draw_memory(ax, result, timeline, max(map(_highest, peers)) or 1)
    ax.set(xlim=(0, longest), ylim=(stages - 0.5, -0.5), ylabel="device")
    ax.set_xlabel("seconds" if modelled else "time")
    ax.yaxis.set_major_locator(MaxNLocator(_LABELLED_DEVICES, integer=True, min_n_ticks=1))
    ax.grid(False)
    ax.spines[["top", "right"]].set_visible(False)
    seconds, gb = (" s", " GB") if modelled else ("", "")
    title = (
        f"{visible(result.schedule)}: makespan {five_digits(result.makespan)}{seconds}, "
        f"bubble {result.bubble_rate:.1%}, "
        f"peak memory {five_digits(max(result.peak_memory))}{gb}"
    )
    ax.set_title(title, loc="left", fontsize=10, parse_math=False)


def _draw_operations(ax: Axes, result: StepResult, timeline: pd.DataFrame, longest: float) -> None:
    start, end = timeline["start"].to_numpy(), timeline["end"].to_numpy()
    top = timeline["device"].to_numpy() - 0.46
    corners = [(start, top), (end, top), (end, top + _BAR), (start, top + _BAR)]
    pale = 0.55 * timeline["chunk"].to_numpy()[:, None] / max(1, result.step.chunks - 1)
    colours = np.array([to_rgb(_KINDS[kind][1]) for kind in timeline["kind"]]) * (1 - pale) + pale
    points = (end - start) / longest * ax.bbox.width / ax.figure.dpi * 72
    bars = PolyCollection(
        list(np.transpose(corners, (2, 0, 1))),
        facecolors=colours,
        edgecolors="white",
        linewidths=0.5 if np.median(points) > 2.5 else 0,
        rasterized=len(timeline) > 20_000,
    )
    ax.add_collection(bars)
    digits = len(str(result.step.microbatches - 1))
    for row in np.flatnonzero((points >= 3.8 * digits) & (result.step.stages <= _LABELLED_DEVICES)):
        ax.text(
            (start[row] + end[row]) / 2,
            top[row] + _BAR * 0.55,
            str(timeline["microbatch"].iloc[row]),
            color="white" if pale[row, 0] < 0.25 else "black",
            fontsize=6,
            ha="center",
            va="center",
            in_layout=False,
        )


def _draw_memory(ax: Axes, result: StepResult, timeline: pd.DataFrame, highest: float) -> None:
    scale = _CURVE / highest
    for device, (_, rows) in enumerate(timeline.groupby("device")):
        memory, floor = result.step.memory[device], device + 0.44
        times = np.r_[0, rows[["start", "end"]].to_numpy().ravel(), result.makespan]
        levels = np.r_[
            memory.base, rows[["memory", "memory_after"]].to_numpy().ravel(), memory.base
        ]
        ax.fill_between(times, floor, floor - levels * scale, step="post", color=_MEMORY, lw=0)
        if memory.limit is not None and memory.limit <= highest:
            ax.hlines(floor - memory.limit * scale, 0, result.makespan, _LIMIT, ":", lw=0.6)
        if result.step.stages <= _LABELLED_DEVICES:
            ax.annotate(
                f"peak {result.peak_memory[device]:.4g}",
                (1.004, floor),
                xycoords=ax.get_yaxis_transform(),
                fontsize=7,
                color=_LIMIT,
            )


def _limits(result: StepResult) -> list[float]:
    """The limits that are near enough to draw without flattening the curves."""
    limits = [memory.limit for memory in result.step.memory if memory.limit is not None]
    return [limit for limit in limits if limit <= 3 * max(result.peak_memory)]


def _highest(result: StepResult) -> float:
    return max(result.peak_memory + _limits(result))


def _legend(results: Sequence[StepResult]) -> list[Patch | Line2D]:
    handles: list[Patch | Line2D] = [
        Patch(color=colour, label=label)
        for kind, (label, colour) in _KINDS.items()
        if any(kind in row for result in results for row in result.order)
    ]
    handles.append(Patch(color=_MEMORY, label="memory"))
    if any(map(_limits, results)):
        handles.append(Line2D([], [], color=_LIMIT, linestyle=":", linewidth=1, label="limit"))
    if any(result.step.chunks > 1 for result in results):
        handles.append(Patch(color="none", label="paler: later chunks"))
    return handles
