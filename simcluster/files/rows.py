"""Cutting the text below a header into cells, with the line of each row.

pandas reads a file whose every line is one whole row. It pads short rows and does not tell lines,
so any other file is read by the csv module, which is slower.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_datetime64_dtype

from simcluster.core.columns import key
from simcluster.core.errors import counted
from simcluster.files.header import Header, split
from simcluster.files.write import EXACT_FLOATS

_CHUNK_ROWS = 100_000
_STAND_IN = "\x1f"  # for a delimiter of several bytes, which neither parser takes

_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")

# A row's first line, and its cells or else why it has none.
Record = tuple[int, list[str] | str]


@dataclass
class Rows:
    """Cells in columns 0, 1, ..., and the lines that could not be cut into cells."""

    cells: pd.DataFrame
    lines: NDArray[np.int64]
    broken: list[tuple[int, str]] = field(default_factory=list)


def read_rows(data: bytes, header: Header, numeric: Collection[str] = ()) -> Rows:
    """CSV rows as text. A `numeric` column comes as numbers if it holds only plain ones."""
    body, delimiter = body_of(data, header)
    width = len(header.names)
    first = split(
        re.split(rb"[\r\n]", body[: 2**20], maxsplit=1)[0].decode(errors="ignore"), delimiter
    )
    if len(first) > width and not "".join(first[width:]).strip():
        width = len(first)  # the rows end in a delimiter, though the header does not
    keys = {key(name) for name in numeric}
    numbers = [at for at, name in enumerate(header.names) if key(name) in keys]
    return regular_rows(body, delimiter, width, header.line, numbers) or collect(
        _records(body, delimiter, header), width, len(header.names)
    )


def body_of(data: bytes, header: Header) -> tuple[bytes, str]:
    """The bytes below the header, and their delimiter of one byte."""
    body = data[header.offset :]
    if len(header.delimiter.encode()) == 1:
        return body, header.delimiter
    return body.replace(header.delimiter.encode(), _STAND_IN.encode()), _STAND_IN


def regular_rows(
    body: bytes,
    delimiter: str,
    width: int,
    line: int,
    numbers: Collection[int] = (),
    quotes: bool = True,
) -> Rows | None:
    """The rows, if each line is one row of `width` cells."""
    count = _count_regular_lines(body, delimiter, width, quotes)
    if not count:
        return None
    options = {
        "sep": delimiter,
        "header": None,
        "nrows": count,
        "low_memory": False,
        "skipinitialspace": True,
        "skip_blank_lines": False,
        "keep_default_na": False,
        "quoting": csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        **EXACT_FLOATS,
    }
    try:
        chunks = _chunks(
            body,
            na_values={at: [""] for at in numbers},
            parse_dates=_iso_columns(body, delimiter, numbers, count),
            date_format="ISO8601",
            **options,
        )
        if sum(map(len, chunks)) != count or chunks[0].shape[1] != width:
            return None
        again = _misread(body, chunks, numbers)
        columns = {
            at: pd.concat([chunk.pop(at) for chunk in chunks], ignore_index=True)
            for at in range(width)
            if at not in again
        }
        del chunks
        if again:
            text = pd.concat(_chunks(body, usecols=again, dtype=str, **options), ignore_index=True)
            columns |= {at: text[at] for at in again}
    except (ValueError, IndexError, OverflowError):
        return None
    cells = pd.DataFrame({at: columns[at] for at in range(width)}, copy=False)
    return Rows(cells, np.arange(line, line + count))


def _count_regular_lines(body: bytes, delimiter: str, width: int, quotes: bool) -> int:
    marks = (delimiter + "\r\n" + '"' * quotes).encode()
    if b"\r" in body and body.count(b"\r") != body.count(b"\r\n"):
        return 0
    skeleton = body.translate(None, bytes(set(range(256)) - set(marks)) + b"\r")
    if b'"' in skeleton:
        skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
    tail = body[len(body) - len(body[-100:]) :]
    ends = tail[len(tail.rstrip(b"\r\n")) :].count(b"\n")
    skeleton = skeleton[: len(skeleton) - ends] + b"\n"
    row = delimiter.encode() * (width - 1) + b"\n"
    count = len(skeleton) // len(row)
    return count if width > 1 and skeleton == row * count else 0


def _chunks(body: bytes, **options: Any) -> list[Any]:
    """Frames of a few rows each. Their columns are numbers, which the type stubs do not allow."""
    with pd.read_csv(io.BytesIO(body), chunksize=_CHUNK_ROWS, **options) as reader:
        return list(reader)


def _iso_columns(body: bytes, delimiter: str, numbers: Collection[int], count: int) -> list[int]:
    """The columns that pandas may parse as dates. It takes "2024" and "now" for dates too, so
    the colons must show that every cell has a time of day."""
    cells = body[:10_000].decode(errors="ignore").splitlines()[0].split(delimiter)
    found = [at for at, it in enumerate(cells) if at in numbers and _ISO.fullmatch(it)]
    return found if found and body.count(b":") == 2 * count * len(found) else []


def _misread(body: bytes, chunks: list[pd.DataFrame], numbers: Collection[int]) -> list[int]:
    """The columns to read again as text. pandas is much faster when left to guess the types."""
    types = [{str(chunk[at].dtype) for chunk in chunks} for at in range(chunks[0].shape[1])]
    dated = {at for at in numbers if all(is_datetime64_dtype(chunk[at]) for chunk in chunks)}
    sound = dated | {at for at in numbers if types[at] <= {"int64", "float64"}}
    if len(sound) < len(numbers) and b'"' in body:
        sound = set()  # a quoted "0,5" in one column would change what 1.234 means in another
    if types[0] == {"int64"} and _lines_begin_with_plain_numbers(body):
        sound.add(0)  # ids, as a rule, which are far cheaper as numbers and lose nothing
    return [at for at, found in enumerate(types) if at not in sound and found != {"str"}]


def _lines_begin_with_plain_numbers(body: bytes) -> bool:
    """Whether no line has a sign, a space, a quote or a padding zero before its first number."""
    codes = np.frombuffer(body, np.uint8)
    blocks = ((at, codes[:-2][at : at + 2**20]) for at in range(0, len(codes), 2**20))
    starts = np.concatenate([[0], *(np.flatnonzero(it == ord("\n")) + at + 1 for at, it in blocks)])
    first, second = codes[starts] - ord("0"), codes[starts + 1] - ord("0")  # these wrap round
    return bool(np.all((first < 10) & ((first > 0) | (second > 9))))


def _records(body: bytes, delimiter: str, header: Header) -> Iterator[Record]:
    text = io.StringIO(body.decode(), newline="")
    line = header.line
    while True:
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
        first, place = line, text.tell()
        try:
            for cells in reader:
                yield line, cells
                line, place = first + reader.line_num, text.tell()
            return
        except csv.Error:
            # An open quote swallows the rows after it, so go on from the next line.
            text.seek(place)
            row = text.readline()
            yield line, "a quote is not closed" if row.count('"') % 2 else split(row, delimiter)
            line += 1


def collect(records: Iterable[Record], width: int, named: int | None = None) -> Rows:
    """Gather the records of `width` cells, or of only the `named` ones. Others are broken."""
    broken: list[tuple[int, str]] = []
    whole = _whole(records, width, named or width, broken)
    chunks, lines = [pd.DataFrame(columns=range(width), dtype="str")], []
    while batch := list(islice(whole, _CHUNK_ROWS)):
        lines += [line for line, _ in batch]
        chunks.append(pd.DataFrame([cells for _, cells in batch], dtype="str"))
    return Rows(pd.concat(chunks, ignore_index=True), np.array(lines, np.int64), broken)


def _whole(
    records: Iterable[Record], width: int, named: int, broken: list[tuple[int, str]]
) -> Iterator[tuple[int, list[str]]]:
    for line, cells in records:
        if isinstance(cells, str):
            broken.append((line, cells))
        elif len(cells) in (width, named):
            yield line, cells + [""] * (width - len(cells))
        elif "".join(cells).strip() and not cells[0].startswith("#"):
            have = counted(len(cells), "cell")
            broken.append((line, f"the row has {have}, but there are {named} columns"))
