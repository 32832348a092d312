"""How long reading a canonical trace takes, beside `pandas.read_csv` on the same file."""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from simcluster.core.settings import GenerateOptions
from simcluster.files.write import write_csv
from simcluster.trace.generate import generate_trace
from simcluster.trace.read import read_trace

JOBS = 1_000_000
TARGET = 3.0


def _seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def main() -> int:
    """Print the best of three for each kind of file. Returns 1 if any misses the target."""
    full = generate_trace(GenerateOptions.of({"jobs": JOBS, "training": True}), 2048)
    least = full[["job_id", "user", "submit_time", "duration", "num_gpu"]]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(least["submit_time"], unit="s")
    kinds = {
        "5 columns": least,
        "5 columns, with dates": least.assign(submit_time=dates.astype("str")),
        f"{len(full.columns)} columns, with training": full,
    }
    print(f"{f'{JOBS:,} rows':28}{'read_csv':>10}{'read_trace':>12}{'ratio':>7}{'target':>8}")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.csv"
        readers = partial(pd.read_csv, path), partial(read_trace, path)
        for kind, frame in kinds.items():
            write_csv(frame, path)
            rounds = [[_seconds(it) for it in readers] for _ in range(3)]
            theirs, ours = map(min, zip(*rounds, strict=True))
            ratios.append(ours / theirs)
            print(f"{kind:28}{theirs:8.2f} s{ours:10.2f} s{ratios[-1]:7.1f}{TARGET:8.1f}")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
