"""What a user asks a study to do: by keywords, by flags, or in a study file."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from simcluster.core.errors import InputError, unknown
from simcluster.core.options import Options, flag
from simcluster.core.settings import Settings
from simcluster.files.toml import read_toml
from simcluster.study.grid import MAX_REPLAYS, Grid, as_typed, choices, takes_list
from simcluster.study.inputs import locate
from simcluster.study.metrics import METRICS
from simcluster.study.options import ComparisonOptions, SizeOptions, StudyOptions, WorkerOptions
from simcluster.study.results import Kind
from simcluster.study.target import Target
from simcluster.trace.read import Source


@dataclass(frozen=True, eq=False)
class Request:
    """A study before it begins. Everything in it has been checked, but no file has been read."""

    kind: Kind
    source: Source
    grid: Grid
    options: StudyOptions
    command: str
    title: str | None = None
    aim: SizeOptions | None = None
    study_file: Path | None = None
    warnings: tuple[str, ...] = ()  # from reading the study file
    homes: Mapping[str, Path] = field(default_factory=dict)
    """For each setting that came from a study file, the folder that its paths start from."""

    def __post_init__(self) -> None:
        if self.options.metric not in (
            judges := [name for name, it in METRICS.items() if it.better]
        ):
            raise InputError(f"--metric: {unknown('metric', self.options.metric, judges)}")
        if self.options.dask and self.options.workers:
            raise InputError("--workers counts local processes, so it cannot go with --dask.")
        if (count := len(self.grid.configurations) * (1 + self.options.repeats)) > MAX_REPLAYS:
            raise InputError(
                f"the study has {count:,} replays, and the limit is {MAX_REPLAYS:,}. "
                "Use fewer values or fewer --repeats."
            )

    @classmethod
    def of(cls, kind: Kind, source: Source, given: Mapping[str, Any]) -> "Request":
        """The request that keywords or flags make. A list of values is an axis."""
        options, settings = split(given, StudyOptions)
        grid = Grid.of({name: choices(name, value) for name, value in settings.items()})
        return cls(kind, source, grid, StudyOptions.of(options), command(kind, source, given))

    @property
    def metrics(self) -> list[str]:
        """Those that it is judged by: its `--metric`, and those of any targets."""
        targets = self.aim.target if self.aim else ()
        return [self.options.metric, *(Target.parse(text).metric for text in targets)]

    @property
    def trace_name(self) -> str:
        if isinstance(self.source, pd.DataFrame):
            return "a DataFrame"
        return "standard input" if self.source == "-" else os.fspath(self.source)


def split(given: Mapping[str, Any], model: type[Options]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that are fields of `model`, and those that are settings."""
    for name in given:
        if name not in model.model_fields and name not in Settings.model_fields:
            raise unknown("setting", name, [*model.model_fields, *Settings.model_fields])
    own = {name: value for name, value in given.items() if name in model.model_fields}
    return own, {name: value for name, value in given.items() if name not in own}


def command(kind: str, source: Source, given: Mapping[str, Any]) -> str:
    """The shell command that asks for the same. TRACE and FILE.py stand for what Python held."""
    words, remark = ["simcluster", kind, _word(source)], ""
    for name, value in given.items():
        if value is None or name in WorkerOptions.model_fields or name == "force":
            continue  # these change no result
        if takes_list(name) and len(values := choices(name, value)) > 1:
            remark += f"  # once for each {flag(name)} of {values!r}"  # flags would merge them
        else:
            words += [word for it in _values(value) for word in _flag_words(name, it)]
    return shlex.join(words) + remark


def _values(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [f"{key}={it}" for key, it in value.items()]
    if isinstance(value, pd.DataFrame):
        return [value]
    values = choices("", value)
    return (
        _values(values[0]) if values and isinstance(values[0], list | tuple | Mapping) else values
    )


def _flag_words(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        off_by_default = (
            name in Settings.model_fields and Settings.model_fields[name].default is False
        )
        return [flag(name)] if value else [] if off_by_default else [flag(f"no_{name}")]
    text = _word(value)
    return [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]


def _word(value: Any) -> str:
    if isinstance(value, pd.DataFrame):
        return "TRACE"
    return f"FILE.py:{as_typed(value)}" if callable(value) else as_typed(value)


_FORMAT_VERSION = 1
_KINDS = {"format_version": int, "title": str, "trace": str, "settings": dict, "grid": dict}
_WORDS = {int: "a number", str: "text in quotes", dict: "a table"}


def read_study(path: Path, trace: Source | None, given: Mapping[str, Any]) -> Request:
    """The request that a study file makes, under what the user gave beside it."""
    options, settings = split(given, StudyOptions)
    overrides = {name: choices(name, value) for name, value in settings.items()}
    # Faults in these are not the file's, so they come out before its name is put to any.
    StudyOptions.of(options)
    warnings: list[str] = []
    document = read_toml(path.expanduser(), warnings)
    try:
        _check_layout(document)
        values = _file_values(document)
        own = {name: document[name] for name in ComparisonOptions.model_fields if name in document}
        if trace is None and "trace" not in document:
            raise InputError('it names no trace. Add trace = "FILE", or pass --trace.')
        return Request(
            kind="sweep",
            source=locate(path.parent, document["trace"]) if trace is None else trace,
            grid=Grid.of(values | overrides),
            options=StudyOptions.of(own | options),
            command=command("sweep", path, {"trace": trace, **given}),
            title=document.get("title"),
            study_file=path,
            warnings=tuple(warnings),
            homes={name: path.parent for name in values if name not in overrides},
        )
    except InputError as error:
        also = " (with the options given beside it)" if overrides else ""
        raise InputError(f"{path}{also}: {error}") from None


def _check_layout(document: dict[str, Any]) -> None:
    for key, value in document.items():
        if key in Settings.model_fields:
            raise InputError(f"{key} is a setting, so it belongs under [settings] or [grid].")
        if key not in _KINDS and key not in ComparisonOptions.model_fields:
            raise unknown("key", key, [*_KINDS, *ComparisonOptions.model_fields])
        if key in _KINDS and not isinstance(value, _KINDS[key]):
            raise InputError(f"{key} must be {_WORDS[_KINDS[key]]}.")
    if "format_version" not in document:
        raise InputError(
            f"format_version is missing. Begin with format_version = {_FORMAT_VERSION}."
        )
    if document["format_version"] != _FORMAT_VERSION:
        raise InputError(
            f"format_version is {document['format_version']}, but this simcluster reads "
            f"{_FORMAT_VERSION}. Upgrade simcluster, or correct the number."
        )


def _file_values(document: dict[str, Any]) -> dict[str, list[Any]]:
    """The values of each setting that the file gives, the grid's axes first."""
    fixed, grid = document.get("settings", {}), document.get("grid", {})
    for name in (*fixed, *grid):
        if name in ComparisonOptions.model_fields or name in _KINDS:
            raise InputError(f"{name} is not a setting. Put it at the top, above any [table].")
        if name in fixed and name in grid:
            raise InputError(f"{name} is under both [settings] and [grid]. Keep one.")
        if name in grid and not isinstance(grid[name], list):
            raise InputError(f"[grid] {name} must be a list, in square brackets.")
        if name in fixed and len(choices(name, fixed[name])) != 1:
            raise InputError(f"[settings] {name} must be one value. Put several under [grid].")
    return {**grid, **{name: choices(name, value) for name, value in fixed.items()}}
