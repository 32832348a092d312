"""The one model of a table, and its form in a terminal. assets/page.html has that for the page."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from simcluster.core.units import Unit
from simcluster.report.format import MISSING, number, scale, sentence, visible, whole

_PIPE_WIDTH = 10_000  # a pipe gets each row whole, on one line
_LEAST_LABEL_WIDTH = 12


class Cell(NamedTuple):
    text: str
    key: float | None = None  # the number behind the text, by which the page sorts


class Column(NamedTuple):
    heading: str
    cells: Sequence[Cell]
    numeric: bool = True  # otherwise left-aligned, and folded if the terminal is narrow
    detail: bool = False  # a terminal has no room for it

    @property
    def heading_lines(self) -> list[str]:
        """The heading for a terminal: on two lines, if that makes the column narrower."""
        words, widest = visible(self.heading).split(" "), self._widest([])
        splits = [[" ".join(words[:at]), " ".join(words[at:])] for at in range(1, len(words))]
        return min([[" ".join(words)], *splits], key=lambda it: max(widest, *map(cell_len, it)))

    @property
    def width(self) -> int:
        """In a terminal, with the gap to the next column."""
        return 2 + self._widest(self.heading_lines)

    def _widest(self, others: list[str]) -> int:
        return max(map(cell_len, [*others, *(cell.text for cell in self.cells)]), default=0)


class Table(NamedTuple):
    title: str
    columns: Sequence[Column]
    remark: str = ""
    folded: bool = False  # the page shows it only on a click


def texts(heading: str, cells: Iterable[str]) -> Column:
    return Column(heading, [Cell(it) for it in cells], numeric=False)


def numbers(heading: str, values: Iterable[Any], write: Callable[[float], str] = whole) -> Column:
    cells = [Cell(MISSING) if _is_missing(it) else Cell(write(it), float(it)) for it in values]
    return Column(heading, cells)


def in_one_unit(heading: str, values: Iterable[float], unit: Unit) -> Column:
    """A column whose heading has the unit, so that its values can be compared by eye."""
    values = list(values)
    name, size = scale(unit, max((abs(it) for it in values if not _is_missing(it)), default=0))
    return numbers(f"{heading} ({name})" if name else heading, values, lambda it: number(it / size))


def tallies(heading: str, counts: Iterable[float], totals: Iterable[float]) -> Column:
    """Cells such as `48 of 50`."""
    pairs = zip(counts, totals, strict=True)
    cells = [
        Cell(MISSING) if _is_missing(k) else Cell(f"{k:.0f} of {n:.0f}", k / n) for k, n in pairs
    ]
    return Column(heading, cells)


def details(*columns: Column) -> list[Column]:
    """The columns, for the page alone."""
    return [column._replace(detail=True) for column in columns]


def as_text(table: Table) -> str:
    """For a terminal or a pipe. No number is ever cut short or broken across lines."""
    columns = [column for column in table.columns if not column.detail]
    grid = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for column in columns:
        grid.add_column(
            Text("\n".join(column.heading_lines)),
            justify="right" if column.numeric else "left",
            no_wrap=column.numeric,
            overflow="fold",
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        grid.add_row(*(Text(visible(cell.text)) for cell in row))
    least = sum(column.width if column.numeric else _LEAST_LABEL_WIDTH for column in columns)
    console = Console(file=sys.stdout, force_jupyter=False, color_system=None)
    console.width = max(console.width, least) if sys.stdout.isatty() else _PIPE_WIDTH
    with console.capture() as capture:
        console.print(grid)
    lines = [sentence(table.title), *capture.get().splitlines(), sentence(table.remark)]
    return "\n".join(line.rstrip() for line in lines).rstrip()


def _is_missing(value: float | None) -> bool:
    return value is None or math.isnan(value)
