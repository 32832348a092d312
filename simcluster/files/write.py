"""Our own files: written whole or not at all, safe in a spreadsheet, and read back exactly."""

import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simcluster.core.errors import InputError

PARTIAL_PREFIX = ".partial-"
_CHUNK_ROWS = 20_000
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_NEEDS_CARE = re.compile(r"""[,"\r\n]|\0['=+\-@\t]""")  # in cells that each follow a NUL
# Before 3.1, pandas reads a float's last digit wrongly unless it is asked not to.
EXACT_FLOATS: dict[str, Any] = (
    {"float_precision": "round_trip"} if pd.__version__.startswith("3.0.") else {}
)
Types = dict[str, str]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, with the same suffixes, which becomes `path` if all goes well."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}. "
            "Choose a place that you can write to and that has room."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame without its index, whole or not at all. A name that ends in .gz is packed."""
    path = Path(path)
    with atomic(path) as partial, ExitStack() as stack:
        file = stack.enter_context(partial.open("wb"))
        write = file.write
        if path.suffix.lower() == ".gz":  # with no name or time inside, so that the bytes repeat
            write = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0)).write
        for chunk in csv_chunks(frame):
            write(chunk)


def csv_chunks(frame: pd.DataFrame) -> Iterator[bytes]:
    """The bytes of a frame's CSV, a few rows at a time."""
    yield _encode([",".join(_text(str(name)) for name in frame.columns)])
    for start in range(0, len(frame), _CHUNK_ROWS):
        columns = [_cells(column) for _, column in frame.iloc[start : start + _CHUNK_ROWS].items()]
        yield _encode([",".join(row) or '""' for row in zip(*columns, strict=True)])


def unescape(series: pd.Series) -> pd.Series:
    """Text without the `'` that `write_csv` puts before what a spreadsheet takes for a formula."""
    marked = series.str.startswith("'", na=False)
    if not marked.any():
        return series
    return series.mask(marked, series[marked].map(unescape_cell))


def unescape_cell(text: str) -> str:
    """`unescape` for one cell or column name."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _encode(lines: list[str]) -> bytes:
    return ("\n".join(lines) + "\n").encode("utf-8", "backslashreplace")


def _cells(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.StringDtype):
        texts: list[str] = column.to_numpy(object, na_value="").tolist()
        return list(map(_text, texts)) if _NEEDS_CARE.search("\0" + "\0".join(texts)) else texts
    if column.dtype == np.float64:
        values = column.to_numpy()
        if (np.abs(values) < 1e15).all() and (values == np.rint(values)).all():
            return list(map(str, values.astype(np.int64).tolist()))
        return list(map(_float, values.tolist()))
    if column.dtype == np.int64:
        return list(map(str, column.tolist()))
    return list(map(_cell, column.tolist()))


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return _float(float(value))
    if isinstance(value, int | np.integer):
        return str(value)
    return "" if value is None or value is pd.NA or value is pd.NaT else _text(str(value))


def _float(value: float) -> str:
    if abs(value) < 1e15:  # a longer run of bare digits would read back as an identifier
        return repr(value + 0.0).removesuffix(".0")
    return repr(value) if value == value else ""


def _text(text: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def types_of(table: pd.DataFrame) -> Types:
    """Each column's type, which CSV alone would lose."""
    return {
        str(name): str(dtype) if dtype.kind in "biuf" else "text"
        for name, dtype in table.dtypes.items()
    }


def read_csv(path: Path, types: Types) -> pd.DataFrame:
    """The table that `write_csv` wrote."""
    texts = [name for name, kind in types.items() if kind == "text"]
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read() != b"\n":
            raise ValueError(f"{path.name} is cut short")
    table: pd.DataFrame = pd.read_csv(
        path,
        dtype={name: str if kind == "text" else kind for name, kind in types.items()},
        keep_default_na=False,
        na_values={name: [""] for name in types if name not in texts},
        **EXACT_FLOATS,
    )
    if list(table.columns) != list(types):
        raise ValueError(f"the columns of {path.name} have changed")
    return table.assign(**{name: unescape(table[name]) for name in texts}).copy()


def json_bytes(document: Any) -> bytes:
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_chunks(path: Path, chunks: Iterable[bytes]) -> None:
    """Write a file, whole or not at all."""
    with atomic(path) as partial, partial.open("wb") as file:
        file.writelines(chunks)


def remove(paths: Iterable[Path]) -> None:
    """Remove files, and folders that are empty by their turn."""
    for path in paths:
        if path.is_dir():
            with suppress(OSError):
                path.rmdir()
            continue
        try:
            path.unlink(missing_ok=True)
        except NotADirectoryError:
            continue
        except OSError as error:
            raise InputError(f"cannot replace {path}: {error.strerror}.") from error


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn whatever a damaged result folder causes into one clear error."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing from a manifest" if isinstance(error, KeyError) else error
        raise InputError(
            f"cannot read the results in {folder}: {cause}. "
            "Run the command that made them again, to mend them."
        ) from error
