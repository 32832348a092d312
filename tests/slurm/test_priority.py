"""Against `sprio` of a real Slurm. Five jobs run up usage, and then the others wait."""

from datetime import datetime

import pandas as pd
import pytest

from simcluster.core.units import SECOND
from tests.slurm.follower import Follower

EXACT = ["A1_fair_tree", "A1_fair_tree_v24", "A3_flags"]
CLASSIC = ["A2_classic", "A2_classic_v24", "A4_classic_favor_small"]


@pytest.mark.parametrize("name", EXACT + CLASSIC)
def test_every_priority_in_the_snapshots(data, name, tmp_path):
    folder = data / "slurm" / name
    # The waiting jobs never started, and the reader keeps only jobs that did.
    jobs = pd.read_csv(folder / "sacct.txt", sep="|", dtype=str, keep_default_na=False)
    never = ~jobs.State.isin(["COMPLETED"])
    jobs.loc[never, ["State", "Start", "End", "Elapsed"]] = [
        "COMPLETED",
        "2025-03-04T00:00:00",
        "2025-03-04T00:01:00",
        "00:01:00",
    ]
    jobs["AllocTRES"], jobs["NodeList"] = jobs.ReqTRES, "n1"
    jobs.to_csv(tmp_path / "sacct.txt", sep="|", index=False)
    follower = Follower(folder, tmp_path / "sacct.txt")
    policy, trace = follower.scheduler.policy, follower.state.trace
    nodes = dict(zip(jobs.JobID, jobs.NNodes.astype(int), strict=True))
    events = [event for event in follower.log if event.job in set(jobs.JobID[~never])]

    compared = 0
    for snapshot in sorted(folder.glob("snapshot*")):
        taken = datetime.fromisoformat((snapshot / "clock.txt").read_text().split()[1])
        while events and events[0].time <= taken:
            follower.apply(events.pop(0))
        follower.state.clock.now = follower.tick(taken)
        policy.refresh()
        for line in (snapshot / "sprio_wide.txt").read_text().splitlines()[1:]:
            job, partition, _, real = line.split("|")[:4]
            if job not in nodes:  # it never became eligible, so sacct has no row for it
                continue
            row = follower.rows[job]
            eligible = round(trace.submit_time[row] - trace.submit_time[0]) * SECOND
            ours = policy.priority(row, policy.lasting_points(row, partition, nodes[job]), eligible)
            assert ours == pytest.approx(int(real), abs=10 * (name in CLASSIC)), (snapshot, line)
            compared += 1
    assert compared >= 30
