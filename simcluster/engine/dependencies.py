"""`depends_on`: jobs that arrive only once others have ended."""

import re
from collections import defaultdict
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from simcluster.core.errors import InputError, counted


class Dependencies:
    """A row is held back, with what to do on its release, until all that it names have ended."""

    def __init__(self, trace: pd.DataFrame) -> None:
        self.warnings: list[str] = []
        self.dependents: defaultdict[int, list[int]] = defaultdict(list)
        self.unmet: dict[int, int] = {}  # for each row, how many of its jobs have yet to end
        self._held: dict[int, Callable[[], None]] = {}
        if "depends_on" not in trace:
            return
        ids, cells = trace["job_id"], trace["depends_on"]
        rows = dict(zip(ids.tolist(), range(len(ids)), strict=True))
        needs, absent = {}, []
        for row in np.flatnonzero(cells != "").tolist():
            cell = cells.iloc[row]
            names = [cell] if cell in rows else list(filter(None, re.split(r"[,;|\s]+", cell)))
            absent += [name for name in names if name not in rows][:1]
            needs[row] = {rows[name] for name in names if name in rows}
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            chain = " before ".join(f'"{ids.iloc[row]}"' for row in error.args[1][:10])
            raise InputError(f"depends_on goes in a circle: {chain}. Break it.") from None
        for row, earlier in needs.items():
            if earlier:
                self.unmet[row] = len(earlier)
            for other in earlier:
                self.dependents[other].append(row)
        if absent:
            self.warnings.append(
                f"For {counted(len(absent), 'job')}, depends_on names a job that is not in the "
                f'replay, such as "{absent[0]}". It counts as ended.'
            )

    def hold(self, row: int, release: Callable[[], None]) -> None:
        self._held[row] = release

    def ended(self, row: int) -> list[Callable[[], None]]:
        """What to do for the held rows that waited for no other job than this, in their order."""
        released = []
        for other in self.dependents.pop(row, ()):
            self.unmet[other] -= 1
            if not self.unmet[other]:
                del self.unmet[other]
                released += [self._held.pop(other)] if other in self._held else []
        return released
