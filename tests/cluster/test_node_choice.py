"""`--placement slurm` goes by weights, runs of neighbours and free CPUs."""

import pytest

from tests.engine.helpers import nodes, outage, replay, trace


def test_a_small_job_takes_the_node_with_the_fewest_free_cpus_and_not_gpus():
    """The first two jobs leave n0 with 1 GPU and 30 CPUs, and n1 with 2 GPUs and 4 CPUs."""
    jobs = trace((0, 99, 3), (1, 99, 2), (2, 9, 1), num_cpu=[2, 28, 1])
    assert replay(jobs, "3x4,cpus=32", placement="slurm").jobs.nodes.tolist() == ["n0", "n1", "n1"]
    assert replay(jobs, "3x4,cpus=32").jobs.nodes.tolist() == ["n0", "n1", "n0"]


@pytest.mark.parametrize(
    ("count", "chosen"), [(1, "n7"), (2, "n4 n5"), (3, "n0 n1 n2"), (4, "n0 n1 n2 n7")]
)
def test_the_shortest_run_that_is_long_enough_is_taken_or_else_the_longest(count, chosen):
    """With n3 and n6 down, the runs have three nodes, two and one."""
    cluster = {"nodes": [nodes(8, 4)], "outages": [outage("n[3,6]", 0, 99)]}
    assert replay(trace((0, 9, 4 * count)), cluster, placement="slurm").jobs.nodes[0] == chosen


def test_the_lowest_weight_goes_first():
    cluster = {"nodes": [nodes(2, 4, weight=5), nodes(1, 4, weight=2)]}
    run = replay(trace((0, 1, 1), (5, 1, 8)), cluster, placement="slurm")
    assert run.jobs.nodes.tolist() == ["n2", "n0 n2"]
