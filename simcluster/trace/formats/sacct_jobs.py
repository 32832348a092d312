"""Which of sacct's rows are jobs to replay."""

import re

import numpy as np
import pandas as pd

from simcluster.files.numbers import Mask, matches
from simcluster.trace.columns import NEVER_STARTED, NO_END, REPEATED, ColumnMapper

_MAX_TASK = 4_000_000  # Slurm's highest index in an array
_NO_NODE = "None assigned"
_TASKS = re.compile(r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d{0,6}))?)?", re.ASCII)


def skip_unfinished(mapper: ColumnMapper, ids: pd.Series) -> None:
    """Leave out jobs that never started or have no end, and rows that another row replaces."""
    jobs = np.array(ids != "")
    state = mapper.values.get("status", mapper.cells("State")).str.upper()
    unstarted = mapper.never("start_time") | np.array(state == "PENDING")
    unstarted |= _left_the_queue(mapper, state)
    running = mapper.never("end_time") | np.array(state.isin(["RUNNING", "SUSPENDED"]))
    if not mapper.settled("job_id"):
        _skip_repeats(mapper, ids, unstarted, running)
    _count_array_tasks(mapper, ids, mapper.skip(jobs & unstarted, NEVER_STARTED))
    running = mapper.skip(jobs & running, NO_END)
    mapper.warn(
        np.array(mapper.cells("NodeList") == _NO_NODE),
        "Slurm gives a Start but no node for {jobs}, probably cancelled in the queue. "
        f"To leave them out, pass --where '{mapper.table.find('NodeList')}!={_NO_NODE}'.",
    )
    if running.any() and {"duration", "num_gpu"} <= mapper.values.keys():
        hours = np.nansum((mapper.values["duration"] * mapper.values["num_gpu"])[running]) / 3600
        if hours:
            mapper.warnings.append(
                f"The jobs with no end had used {hours:,.1f} GPU-hours, which the replay lacks."
            )


def _left_the_queue(mapper: ColumnMapper, state: pd.Series) -> Mask:
    """Older versions give a job that ended in the queue a Start equal to its End."""
    if "duration" in mapper.values:
        instant = mapper.values["duration"] == 0
    elif {"start_time", "end_time"} <= mapper.times.keys():
        instant = mapper.between("start_time", "end_time") == 0
    else:
        return np.zeros(len(state), dtype=bool)
    nodes = mapper.cells("NodeList")
    unallocated = mapper.cells("AllocTRES") == ""
    withdrawn = state.isin(["CANCELLED", "DEADLINE", "REVOKED"])
    if not unallocated.all():  # only then does an empty cell show that a job got nothing
        withdrawn |= state == "FAILED"
    return np.array(instant & unallocated & ((withdrawn & (nodes == "")) | (nodes == _NO_NODE)))


def _skip_repeats(mapper: ColumnMapper, ids: pd.Series, unstarted: Mask, running: Mask) -> None:
    """Exports that overlap list a job again, perhaps further on. The furthest row stands."""
    if not ids[mapper.kept].duplicated().any():
        return
    submit = mapper.cells("Submit") if mapper.table.find("Submit") else mapper.cells("Eligible")
    rows = pd.DataFrame({"id": ids, "cluster": mapper.cells("Cluster"), "submit": submit})
    job = list(rows)
    start = mapper.times["start_time"].seconds if "start_time" in mapper.times else 0
    rows = rows.assign(
        start=start, unstarted=unstarted, running=running, left=-mapper.values.get("duration", 0)
    )
    rows.loc[~running, "left"] = 0
    rows = rows[mapper.kept & ~mapper.table.faulty()]
    rows = rows.sort_values(["unstarted", "running", "left"], kind="stable")
    again = rows.duplicated([*job, "start"]) | (rows["unstarted"] & rows.duplicated(job))
    mapper.skip(again.reindex(ids.index, fill_value=False).to_numpy(), REPEATED, jobs=False)


def _count_array_tasks(mapper: ColumnMapper, ids: pd.Series, unstarted: Mask) -> None:
    """One row, such as 16_[3-9%3], stands for all the tasks of an array that never started."""
    ranges = unstarted & matches(ids, r"[0-9]+_\[.*")
    if not ranges.any():
        return
    arrays = mapper.cells("Cluster") + " " + ids.str.replace(r"_.*", "", regex=True)
    tasks: dict[str, int] = {}
    for array, name in zip(arrays[ranges], ids[ranges], strict=True):
        tasks[array] = tasks.get(array, 0) | _task_bits(name.partition("[")[2])
    # In joined exports, a task that waited in the first may have its own row in the second.
    alone = matches(ids, r"[0-9]+_[0-9]{1,7}") & np.array(arrays.isin(tasks))
    for array, name in zip(arrays[alone], ids[alone], strict=True):
        tasks[array] &= ~(1 << int(name.partition("_")[2]))
    mapper.skipped[NEVER_STARTED] += sum(map(int.bit_count, tasks.values())) - int(ranges.sum())
    if not mapper.skipped[NEVER_STARTED]:
        del mapper.skipped[NEVER_STARTED]


def _task_bits(text: str) -> int:
    """A bit for each task in `3-9:2,12%3]`, or in the mask `0x3F8]`. At least one is set."""
    text = re.split(r"[%\]]", text)[0]
    if re.fullmatch(r"0x[0-9a-fA-F]+", text):
        return int(text, 16) or 1
    bits = 0
    for match in filter(None, map(_TASKS.fullmatch, text.split(","))):
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if count := len(range(first, min(last, _MAX_TASK) + 1, step)):
            bits |= int(("0" * (step - 1) + "1") * count, 2) << first
    return bits or 1
