"""Where the GPU time went: all of it, and the waste alone."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from simcluster.core.units import HOUR
from simcluster.engine.run import LEDGER_ENTRIES, Run
from simcluster.report.figures.chart import COLUMN_WIDTH, PAGE_WIDTH, Chart, rows_high
from simcluster.report.figures.style import THOUSANDS, legend, lines_of, name_rows, percent, say
from simcluster.report.format import number
from simcluster.report.selection import as_results, dropping_note, featured, note, rows_of
from simcluster.study.results import Results

# Paul Tol's light palette, so that an entry is not taken for a policy.
_COLOURS = {
    "useful": "#77AADD",
    "bubble": "#EEDD88",
    "evaluation": "#99DDFF",
    "checkpoint": "#44BB99",
    "restart": "#BBCC33",
    "lost": "#BB5566",
    "reserved": "#FFAABB",
    "stranded": "#EE8866",
    "idle": "#DDDDDD",
    "down": "#444444",
}
_WASTE = [it for it in LEDGER_ENTRIES if it not in ("useful", "idle")]
_MOST_ROWS = 20
_WIDE = 10  # totals that span more than this factor are each drawn at full width


def plot_ledger(result: Results | Run, ax: Axes | None = None, *, waste: bool = False) -> Axes:
    """Draw where each configuration's GPU time went.

    With `waste`, `useful` and `idle` are left out, and each other entry has a scale of its own.
    """
    return ledger_chart(as_results(result), waste).plot(ax)


def ledger_chart(results: Results, waste: bool) -> Chart:
    shown = featured(results, _MOST_ROWS)
    rows = rows_of(results.summary, shown)
    table = rows[["name", "label"]].assign(
        **{it: rows[f"ledger_{it}"] for it in (_WASTE if waste else LEDGER_ENTRIES)}
    )
    entries = [entry for entry in _WASTE if table[entry].any()]
    lines = lines_of(table["label"])
    if not waste:
        return Chart(
            "ledger",
            "All GPU time",
            "From the first submission to the last end, so a run that ends later has more of it.",
            note(results, shown, dropping_note(results, shown)),
            whole := table.assign(useful_unsuccessful=rows["useful_unsuccessful"]),
            partial(_draw_whole, whole),
            (COLUMN_WIDTH, rows_high(lines + 1 + 0.35 * len(entries))),
        )
    return Chart(
        "waste",
        "Waste and overhead",
        "The entries that useful and idle time would dwarf. Compare bars within a column only.",
        note(results, shown, dropping_note(results, shown)),
        table,
        partial(_draw_waste, table, entries),
        (COLUMN_WIDTH if len(entries) <= 3 else PAGE_WIDTH, rows_high(lines + 1)),
    )


def _draw_whole(table: pd.DataFrame, ax: Axes) -> None:
    rows, left, keys = range(len(table)), table["useful"] * 0.0, []
    totals = table[list(LEDGER_ENTRIES)].sum(axis=1)
    as_shares = totals.max() > _WIDE * totals[totals > 0].min()
    unit = totals.where(totals > 0, 1) if as_shares else HOUR
    for entry in (entry for entry in LEDGER_ENTRIES if table[entry].any()):
        ax.barh(rows, table[entry] / unit, 0.7, left, color=_COLOURS[entry], linewidth=0)
        left = left + table[entry] / unit
        keys.append((entry, Patch(color=_COLOURS[entry])))
    if (part := table["useful_unsuccessful"].fillna(0) / unit).any():
        bars = ax.barh(
            rows, part, 0.7, color=_COLOURS["useful"], hatch="/////", edgecolor="white", linewidth=0
        )
        keys.insert(1, ("useful, failed or cancelled", bars[0]))
    name_rows(ax, table["label"])
    if as_shares:
        ax.set(xlabel="Share of the GPU-hours at right", xlim=(0, 1), xticks=[0, 0.5, 1])
        ax.xaxis.set_major_formatter(percent())
        for row, hours in enumerate(totals / HOUR):
            say(ax, number(hours), xy=(1.03, row), xycoords=("axes fraction", "data"))
    else:
        ax.set(xlabel="GPU-hours", xlim=(0, None))
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.xaxis.set_major_formatter(THOUSANDS)
    legend(ax, keys)


def _draw_waste(table: pd.DataFrame, entries: list[str], ax: Axes) -> None:
    for column, entry in enumerate(entries):
        widths = 0.92 * table[entry] / table[entry].max()
        ax.barh(range(len(table)), widths, 0.75, column, color=_COLOURS[entry], alpha=0.6)
        for row, hours in enumerate(table[entry] / HOUR):
            say(ax, number(hours), xy=(column + 0.04, row))
    if not entries:
        say(ax, "No GPU time was wasted.")
    name_rows(ax, table["label"])
    ax.set_xticks([it + 0.04 for it in range(len(entries))], entries, ha="left")
    ax.set(xlabel="GPU-hours, a scale per column", xlim=(0, max(len(entries), 1)))
    ax.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    ax.spines[["left", "bottom"]].set_visible(False)
