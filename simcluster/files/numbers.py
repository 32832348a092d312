"""Numbers and lengths of time, as people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simcluster.core.units import SECONDS_IN

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Mark = Literal[".", ","]

PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
TWO_READINGS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # a thousand and more, or a little over one
_CLOCK = re.compile(
    r"(?:(\d{1,9})(?:-| days?,? ))?(\d{1,9}):([0-5]?\d):([0-5]?\d(?:[.,]\d+)?)", re.ASCII
)
_SHORT_CLOCK = re.compile(r"(\d{1,9}):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+) ?", re.ASCII)


def _spelling(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group} '\u2019])\d{{3}}(?:\1\d{{3}})*"
    return re.compile(
        rf"[+-]?(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?", re.ASCII
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def matches(cells: pd.Series, pattern: str) -> Mask:
    """Which cells of text are wholly of a pattern."""
    return np.array(cells.str.fullmatch(f"(?:{pattern})"), dtype=bool)


def each_distinct(cells: pd.Series, parse: Callable[[str], float]) -> Floats:
    """Parse a column at the cost of its distinct cells."""
    codes, distinct = pd.factorize(cells)
    return np.array([parse(text) for text in distinct.tolist()], dtype=float)[codes]


def parse_number(text: str, mark: Mark | None = None) -> float:
    """A number with this decimal mark, or with whichever makes sense. NaN if it is none."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip()
    for point in mark or ".,":
        if _SPELLINGS[point].fullmatch(text):
            return float(re.sub(rf"[^\d{point}eE+-]", "", text).replace(",", "."))
    return math.nan


def marks_shown(cells: pd.Series) -> set[Mark]:
    """The decimal marks of the cells that have one reading only."""
    shown: set[Mark] = set()
    for text in cells[matches(cells, r"[^.,]*[.,].*") & ~matches(cells, TWO_READINGS)].unique():
        point, comma = (not math.isnan(parse_number(text, mark)) for mark in (".", ","))
        if point != comma:
            shown.add("." if point else ",")
    return shown


def parse_length(text: str, short_clock: int | None = None) -> float:
    """Seconds from `1-02:03:04`, `02:03:04` or `1h 30m`. NaN if it is none of those.

    `short_clock` is the seconds in the last part of `02:03`, which is otherwise not read.
    """
    if match := _CLOCK.fullmatch(text):
        hours = int(match[1] or 0) * 24 + int(match[2])
        return (hours * 60 + int(match[3])) * 60 + float(match[4].replace(",", "."))
    if short_clock and (match := _SHORT_CLOCK.fullmatch(text)):
        return (int(match[1]) * 60 + float(match[2].replace(",", "."))) * short_clock
    parts = _PART.findall(text.lower()) if len(text) < 60 else []
    if not parts or _PART.sub("", text.lower()):
        return math.nan
    return sum(float(amount) * SECONDS_IN.get(word, math.nan) for amount, word in parts)
