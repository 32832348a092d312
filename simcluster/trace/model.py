"""A trace that has been read, and its canonical file."""

import hashlib
from dataclasses import dataclass, field

import pandas as pd

from simcluster.files.write import csv_chunks


@dataclass(frozen=True)
class Trace:
    """A canonical frame, and what was noticed on the way to it."""

    frame: pd.DataFrame
    format: str
    warnings: list[str] = field(default_factory=list)
    origin: str | None = None  # the date of time 0
    skipped: dict[str, int] = field(default_factory=dict)  # jobs, by cause
    not_jobs: dict[str, int] = field(default_factory=dict)  # other rows, such as Slurm's steps
    columns: dict[str, str] = field(default_factory=dict)  # where each canonical one came from
    first_submit: float | None = None  # before any cut; a cluster file's times count from it


def trace_sha256(frame: pd.DataFrame) -> str:
    """The SHA-256 of the unpacked file that `write_csv` writes."""
    digest = hashlib.sha256()
    for chunk in csv_chunks(frame):
        digest.update(chunk)
    return digest.hexdigest()
