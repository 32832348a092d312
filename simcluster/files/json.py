"""JSON files that hold a list of jobs, as tables."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from simcluster.core.errors import InputError
from simcluster.files.rows import Record, collect
from simcluster.files.source import MAX_LINES, Content
from simcluster.files.table import InputTable


def parse_json(content: Content) -> Any:
    """The file's value, or None if it is nested too deeply or holds an absurd number."""
    try:
        data = content.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return json.loads(data, parse_float=_number)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{content.name}, line {error.lineno}, column {error.colno}: this is not valid JSON "
            f"({error.msg}). Fix it, or get the file again if it was cut short."
        ) from None
    except (RecursionError, ValueError):
        return None


def _number(text: str) -> float:
    """Some tools write 7 as 7.0, which as an id would be another one."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def from_jobs(
    content: Content,
    jobs: list[Any],
    columns: Sequence[str],
    cells_of: Callable[[Any], list[Any] | str],
    shape: str,
) -> InputTable:
    """A row for each job. `cells_of` gives its cells or why it has none, and `shape` is said of a
    job on which that fails."""
    if len(jobs) > MAX_LINES:
        raise InputError(
            f"{content.name} has more than the limit of {MAX_LINES:,} jobs. "
            "Export a shorter period."
        )

    def records() -> Iterator[Record]:
        for number, job in enumerate(jobs, 1):
            try:
                cells = cells_of(job)
            except (AttributeError, LookupError, TypeError, ValueError):
                cells = shape
            yield number, cells if isinstance(cells, str) else list(map(_text, cells))

    rows = collect(records(), len(columns))
    cells = rows.cells.set_axis(list(columns), axis=1)
    return InputTable(content.name, cells, rows.lines, "job", rows.broken, list(content.warnings))


def _text(value: Any) -> str:
    # JSON can spell half of a surrogate pair, which is no character.
    return "" if value is None else str(value).encode("utf-8", "replace").decode()
