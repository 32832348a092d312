"""Finding where a table starts, what its columns are called and what separates them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from simcluster.core.columns import key
from simcluster.core.errors import InputError
from simcluster.files.source import Content
from simcluster.files.write import unescape_cell

MAX_COLUMNS = 1_000
SPACES = " \xa0\ufeff"

_LINES_SEARCHED = 200
_USUAL_DELIMITERS = (",", ";", "\t", "|")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Header:
    """A table's column names, and the byte and line at which its rows begin."""

    names: tuple[str, ...]
    delimiter: str
    offset: int
    line: int
    quoted: bool = False


def clean_name(name: str) -> str:
    """A column's name as it is kept."""
    return unescape_cell(name.strip(SPACES))


def first_lines(data: bytes) -> list[str]:
    """The lines in which a header is looked for, with their ends."""
    return [match[0].decode() for match in islice(_LINE.finditer(data), _LINES_SEARCHED)]


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line."""
    line = line.rstrip("\r\n")
    if len(delimiter) == 1 and '"' in line and not line.count('"') % 2:
        try:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            pass
    return line.split(delimiter)


def find_header(content: Content, known: Collection[str]) -> Header:
    """The first line that holds the most `known` names. What stands above it is a title."""
    keys = {key(name) for name in known}
    lines = first_lines(content.data)
    # On a tie the earlier line wins, and then the longer delimiter: ^|^ holds a |.
    score, earliness, _, delimiter = max(
        (
            (len(keys.intersection(map(key, split(line, it)[:MAX_COLUMNS]))), -at, len(it), it)
            for at, line in enumerate(lines)
            for it in _delimiters(line)
        ),
        key=lambda it: it[:3],
        default=(0, 0, 1, ","),
    )
    index = -earliness
    if score < 2:
        index, delimiter = _by_shape(lines)
    text, end = lines[index], index + 1
    while text.count('"') % 2 and end < min(len(lines), index + 10):  # a name with a line break
        text, end = text + lines[end], end + 1
    if text.count('"') % 2:
        text, end = lines[index], index + 1
    names = tuple(
        map(clean_name, split(text.lstrip("# ") if text[:2] == "# " else text, delimiter))
    )
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{content.name}, line {index + 1}: there are more than the limit of "
            f"{MAX_COLUMNS:,} columns. Export fewer."
        )
    offset = len("".join(lines[:end]).encode())
    return Header(names, delimiter, offset, end + 1, quoted='"' in text)


def named_header(content: Content, names: Sequence[str]) -> Header:
    """The header of a file that has none: its rows begin with the first that is wide enough."""
    lines = first_lines(content.data)
    fits = {
        delimiter: [
            index
            for index, line in enumerate(lines)
            if len(split(line, delimiter)) in (len(names), len(names) + 1)
        ]
        for delimiter in dict.fromkeys(it for line in lines[:20] for it in _delimiters(line))
    }
    _, likely = _by_shape(lines)
    if likely not in _USUAL_DELIMITERS or not fits.get(likely):
        # An unusual mark must split every line, or it is only a part of some cells.
        unusual = [it for it in fits if not it.isascii() or len(it) > 1]
        likely = max([likely, *_USUAL_DELIMITERS, *unusual], key=lambda it: len(fits.get(it, ())))
    start = next((at for at, it in enumerate(lines) if not _is_title(it, likely, len(names))), 0)
    offset = len("".join(lines[:start]).encode())
    quoted = lines[start].count(f'"{likely}"') > 1
    return Header(tuple(names), likely, offset, start + 1, quoted)


def _is_title(line: str, delimiter: str, width: int) -> bool:
    """Only a few words are a title: any other line may be a damaged row."""
    filled = sum(map(bool, split(line, delimiter)))
    return line[0] == "#" or (filled <= (2 if width > 5 else 1) and not line[0].isdigit())


def _delimiters(line: str) -> list[str]:
    """What might separate a line's cells. `sacct --delimiter` allows any characters."""
    runs = Counter(re.findall(r"""[^\w\s"'#.:/=()-]+""", line[:2000])).most_common(3)
    unusual = [it for run, count in runs if count > 1 for it in (run[0], run)]
    return list(dict.fromkeys([*(it for it in _USUAL_DELIMITERS if it in line), *unusual]))


def _by_shape(lines: list[str]) -> tuple[int, str]:
    """The first line of the most common width, under the delimiter that gives the most cells."""
    rows = [(at, line) for at, line in enumerate(lines[:50]) if line.strip() and line[0] != "#"]
    shapes: dict[tuple[str, int], list[int]] = {}
    for delimiter in dict.fromkeys(it for _, line in rows for it in _delimiters(line)):
        for index, line in rows:
            shapes.setdefault((delimiter, len(split(line, delimiter)) - 1), []).append(index)
    shape = max(shapes, key=lambda it: len(it[0]) * it[1] * len(shapes[it]), default=None)
    if shape is None:
        return rows[0][0] if rows else 0, ","
    return shapes[shape][0], shape[0]
