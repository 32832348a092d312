"""One sheet of an Excel workbook, as the CSV that holds its cells' values."""

import csv
import io
import re
import zipfile
from datetime import timedelta
from typing import Any

import pandas as pd

from simcluster.core.errors import InputError, unknown
from simcluster.files.numbers import TWO_READINGS

MAX_CELLS = 50_000_000

_XLS = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d+)["'][^<>]*(?<!/)>""")
_ERROR_CELL = re.compile(rb"""(<(?:\w+:)?c\s[^<>]*?\bt=["'])e(?=["'])""")
_NOTE_ROWS = 20
_BLOCK = 2**22


def is_xls(head: bytes) -> bool:
    """Whether a file begins as a workbook of Excel 2003, or as one with a password."""
    return head.startswith(_XLS)


def check_extent(name: str, archive: zipfile.ZipFile) -> None:
    """Refuse a sheet with a far-off cell: every empty one before it would be held in memory."""
    for part in archive.namelist():
        rows = columns = 0
        with archive.open(part) as file:
            tail = b""
            while block := file.read(_BLOCK):
                if cells := _FILLED_CELL.findall(tail + block):
                    letters, numbers = map(set, zip(*cells, strict=True))
                    columns = max(columns, *map(_column_number, letters))
                    rows = max(rows, *map(int, numbers))
                tail = block[-1000:]
        if rows * columns > MAX_CELLS:
            raise InputError(
                f"{name} has a sheet of {rows:,} rows and {columns:,} columns, which is more than "
                f"the limit of {MAX_CELLS:,} cells. Delete stray cells, or save the sheet as CSV."
            )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters[:8].upper():
        number = number * 26 + letter - ord("A") + 1
    return number


def sheet_as_csv(name: str, data: bytes, wanted: str) -> bytes:
    """The sheet called `wanted`, or else the only one that holds more than notes."""
    sheets = _sheets(name, data if is_xls(data) else _errors_as_text(data), wanted)
    sheets = {title: sheet for title, sheet in sheets.items() if _is_table(sheet)} or sheets
    if not sheets:
        raise InputError(f"{name} is empty. Check the export that made it.")
    if len(sheets) > 1:
        raise InputError(
            f"{name} has the sheets {', '.join(sheets)}. "
            f"Name one, as in '{name}/{next(iter(sheets))}'."
        )
    (sheet,) = sheets.values()
    rows = ([_text(cell) for cell in row] for row in sheet.to_numpy())
    text = io.StringIO()
    if sheet.shape[1] == 1:  # an export that was opened without being split into columns
        text.writelines(f"{line}\n" for (line,) in rows)
    else:
        csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _errors_as_text(data: bytes) -> bytes:
    """An .xlsx file whose cells such as #N/A are text, as in CSV. calamine would empty them."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(changed, "w") as target:
        for part in dict.fromkeys(source.namelist()):
            target.writestr(part, _ERROR_CELL.sub(rb"\1str", source.read(part)))
    return changed.getvalue()


def _is_table(sheet: pd.DataFrame) -> bool:
    """Whether a sheet is long, or has two rows of three cells, as even one job needs."""
    return len(sheet) > _NOTE_ROWS or ((sheet != "").sum(axis=1) >= 3).sum() >= 2


def _sheets(name: str, data: bytes, wanted: str) -> dict[str, pd.DataFrame]:
    sheets = {}
    try:
        with pd.ExcelFile(io.BytesIO(data), engine="calamine") as book:
            titles = list(map(str, book.sheet_names))
            if wanted and wanted not in titles:
                raise unknown("sheet", wanted, titles, f"{name} has no")
            for title in [wanted] if wanted else titles:
                sheet = pd.read_excel(book, title, header=None, dtype=object, na_filter=False)
                if sheet.size:
                    sheets[title] = sheet
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # calamine's panics are not of the class Exception
        raise InputError(
            f"{name} cannot be read as a workbook: {error}. It may be damaged or have a password: "
            "save it again as .xlsx, or its sheet as CSV."
        ) from None
    return sheets


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        seconds = round(cell.total_seconds(), 6)
        minutes, rest = divmod(seconds, 60)
        clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:09.6f}".removesuffix(".000000")
        return clock if seconds >= 0 else str(seconds)
    if isinstance(cell, float) and re.fullmatch(TWO_READINGS, str(cell)):
        return f"{cell}0"  # 1.234 could be taken for a thousand and more
    return str(cell)
