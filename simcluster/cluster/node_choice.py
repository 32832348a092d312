"""How Slurm's cons_tres chooses nodes without a topology: by runs of neighbours, and free CPUs."""

from collections.abc import Callable, Iterator

from simcluster.cluster.index import lowest, members
from simcluster.cluster.nodes import Nodes
from simcluster.core.resources import UNLIMITED, Resources

Tasks = Callable[[int], int] | None  # how many a node has CPUs for; None where all have as many


def choose_nodes(
    nodes: Nodes, share: Resources, count: int, eligible: int, free: Callable[[int], Resources]
) -> int:
    """So many of the `eligible` nodes, of which there must be enough. All sets are bitmasks.

    Slurm counts only the free CPUs that make up whole tasks. A job is taken to have one a node.
    """
    tasks: Tasks = None
    if share.cpu and nodes.sizes[eligible.bit_length() - 1].cpu < UNLIMITED:
        tasks = lambda node: free(node).cpu // share.cpu  # noqa: E731
    elif 0 < 2 * share.gpu <= nodes.widest:
        tasks = lambda node: free(node).gpu // share.gpu  # noqa: E731
    chosen = 0
    for alike in nodes.by_weight:
        if (found := eligible & alike).bit_count() <= count:
            chosen, count = chosen | found, count - found.bit_count()
        else:
            return chosen | _among_runs(found, count, tasks)
    return chosen


def _among_runs(nodes: int, count: int, tasks: Tasks) -> int:
    """The run with the fewest free CPUs that is long enough; else the one with most, and again."""
    if count == 1 and not nodes & nodes >> 1:  # no two are neighbours, as on a busy cluster
        return 1 << min(members(nodes), key=tasks) if tasks else nodes & -nodes
    runs = list(_runs(nodes))
    room = (lambda run: sum(map(tasks, members(run)))) if tasks else int.bit_count
    chosen = 0
    for largest in sorted(runs, key=room, reverse=True) if count > 1 else ():
        if max(map(int.bit_count, runs)) >= count:
            break
        chosen, count = chosen | largest, count - largest.bit_count()
        runs.remove(largest)
    run = min((run for run in runs if run.bit_count() >= count), key=room)
    if count == 1 and tasks:
        return chosen | 1 << min(members(run), key=tasks)
    return chosen | lowest(run, count)


def _runs(nodes: int) -> Iterator[int]:
    while nodes:
        rest = nodes & (nodes + (nodes & -nodes))  # the carry clears the lowest run
        yield nodes ^ rest
        nodes = rest
