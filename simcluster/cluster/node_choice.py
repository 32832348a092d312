"""How Slurm's cons_tres chooses nodes without a topology: by runs of neighbours, and free CPUs."""

from collections.abc import Callable, Iterator, Sequence

from simcluster.cluster.index import lowest, members

FreeCpus = Callable[[int], int] | None  # of a node; None where every eligible node has as many


def choose_nodes(eligible: int, count: int, free: FreeCpus, by_weight: Sequence[int]) -> int:
    """So many of the `eligible` nodes, of which there must be enough. All sets are bitmasks."""
    chosen = 0
    for alike in by_weight:
        if (nodes := eligible & alike).bit_count() <= count:
            chosen, count = chosen | nodes, count - nodes.bit_count()
        else:
            return chosen | _among_runs(nodes, count, free)
    return chosen


def _among_runs(nodes: int, count: int, free: FreeCpus) -> int:
    """The run with the fewest free CPUs that is long enough; else the one with most, and again."""
    totals = {
        run: sum(map(free, members(run))) if free else run.bit_count() for run in _runs(nodes)
    }
    chosen = 0
    while count:
        enough = [run for run in totals if run.bit_count() >= count]
        if not enough:
            run = max(totals, key=totals.__getitem__)
            chosen, count = chosen | run, count - run.bit_count()
            del totals[run]
        elif count == 1 and free:
            return chosen | 1 << min(members(min(enough, key=totals.__getitem__)), key=free)
        else:
            return chosen | lowest(min(enough, key=totals.__getitem__), count)
    return chosen


def _runs(nodes: int) -> Iterator[int]:
    while nodes:
        rest = nodes & (nodes + (nodes & -nodes))  # the carry clears the lowest run
        yield nodes ^ rest
        nodes = rest
