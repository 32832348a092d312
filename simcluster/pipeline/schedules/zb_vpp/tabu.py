"""Tabu search: shorten the critical path by moving one operation at a time."""

from collections.abc import Iterator
from random import Random

from simcluster.pipeline.schedules.zb_vpp.problem import TOLERANCE, Problem, Sequences, Solution

NONE = -1  # as an index it finds the spare last item of each list, which stays 0
REACH = 5  # how many places an operation may move
TENURE = 8  # a move may not be undone for between one and two times this many turns


class Graph:
    """Lists are indexed by operation. A place is an index into a device's sequence."""

    def __init__(self, problem: Problem, sequences: Sequences) -> None:
        self.problem = problem
        self.sequences = [list(sequence) for sequence in sequences]
        total, size, positions = problem.step.microbatches, problem.size, problem.positions
        self.duration = problem.duration * total
        self.delay = [*problem.delay * total, 0.0]
        self.extra, self.change = problem.extra * total, problem.change * total
        # Neighbours in the micro-batch's chain. A B feeds no W, as the device orders the two.
        self.needs, self.feeds = [NONE] * size, [NONE] * size
        for number in range(size):
            if (task := number % problem.tasks) >= 2 * positions:
                self.needs[number] = number - positions
            elif task:
                self.needs[number], self.feeds[number - 1] = number - 1, number
        self.before, self.after = [NONE] * (size + 1), [NONE] * (size + 1)  # on the device
        self.place = [0] * size
        self.level = [0.0] * (size + 1)  # the memory held afterwards, above the base
        for sequence in self.sequences:
            self._link(sequence, 0, len(sequence))
        self.end = [0.0] * (size + 1)
        self.tail = [0.0] * (size + 1)  # the longest path from the operation's start onwards
        self._sorted = self._sort()
        self._time(0, size)

    def critical_runs(self, random: Random) -> Iterator[tuple[list[int], int, int]]:
        """One critical path's runs on a single device: the sequence, its first and last place."""
        end, lasts = self.end, [sequence[-1] for sequence in self.sequences]
        number = last = random.choice([it for it in lasts if end[it] >= self.makespan - TOLERANCE])
        while number != NONE:
            start = end[number] - self.duration[number] - TOLERANCE
            before, needs = self.before[number], self.needs[number]
            on_device = before != NONE and end[before] >= start
            on_chain = needs not in (NONE, before) and end[needs] + self.delay[number] >= start
            if on_device and (not on_chain or random.random() < 0.5):
                number = before
                continue
            if number != last:
                device = self.problem.device[number % self.problem.tasks]
                yield self.sequences[device], self.place[number], self.place[last]
            number = last = needs

    def estimate(self, sequence: list[int], old: int, new: int) -> float | None:
        """The longest path through the places that a move would change; None if it is not safe."""
        window = sequence[min(old, new) : max(old, new) + 1]
        before, after = self.before[window[0]], self.after[window[-1]]
        if self._may_deadlock(window, forwards=old < new):
            return None
        window = [*window[1:], window[0]] if old < new else [window[-1], *window[:-1]]
        end, tail, delay = self.end, self.tail, self.delay
        room = self.problem.room[self.problem.device[window[0] % self.problem.tasks]]
        room -= self.level[before]
        time, longest = end[before], 0.0
        for number in window:
            if self.extra[number] > room:
                return None
            room -= self.change[number]
            needs, feeds = self.needs[number], self.feeds[number]
            if (ready := end[needs] + delay[number]) > time and needs not in window:
                time = ready
            time += self.duration[number]
            if (path := time + delay[feeds] + tail[feeds]) > longest and feeds not in window:
                longest = path
        return max(longest, time + tail[after])

    def move(self, sequence: list[int], old: int, new: int) -> None:
        """Move an operation to another place, and time the order again."""
        low, high = sorted(map(self._sorted.index, (sequence[old], sequence[new])))
        sequence.insert(new, sequence.pop(old))
        self._link(sequence, min(old, new), max(old, new) + 1)
        # In the sorted list, the operation takes along whatever must stay on its far side.
        direction = 1 if old < new else -1
        chain, device = (self.needs, self.before) if old < new else (self.feeds, self.after)
        first, *others = self._sorted[low : high + 1][::direction]
        carried, stayed = {first: None}, []
        for number in others:
            if chain[number] in carried or device[number] in carried:
                carried[number] = None
            else:
                stayed.append(number)
        self._sorted[low : high + 1] = [*stayed, *carried][::direction]
        self._time(low, high + 1)

    def _may_deadlock(self, window: list[int], forwards: bool) -> bool:
        """Whether moving one end of the window past the rest could close a cycle of waits."""
        first, last = window[0], window[-1]
        if forwards:
            if any(self.needs[number] == first for number in window):
                return True
            source, target = self.feeds[first], last
        else:
            if self.needs[last] in window:
                return True
            source, target = first, self.needs[last]
        # A path from source to target would leave both of these traces in the times.
        return (
            NONE not in (source, target)
            and self.end[source] <= self.end[target] - self.duration[target]
            and self.tail[source] - self.duration[source] >= self.tail[target]
        )

    def _link(self, sequence: list[int], low: int, high: int) -> None:
        before = sequence[low - 1] if low else NONE
        for place in range(low, high):
            number = sequence[place]
            self.place[number], self.before[number], self.after[before] = place, before, number
            self.level[number] = self.level[before] + self.change[number]
            before = number
        after = sequence[high] if high < len(sequence) else NONE
        self.after[before], self.before[after] = after, before

    def _sort(self) -> list[int]:
        done = [False] * self.problem.size + [True]
        result, stack = [], [sequence[0] for sequence in self.sequences]
        while stack:
            number = stack.pop()
            if not done[number] and done[self.needs[number]] and done[self.before[number]]:
                done[number] = True
                result.append(number)
                stack += (self.feeds[number], self.after[number])
        return result

    def _time(self, low: int, high: int) -> None:
        """Work out again what a change between two indexes of the sorted list can affect."""
        end, tail, delay, duration = self.end, self.tail, self.delay, self.duration
        needs, feeds, before, after = self.needs, self.feeds, self.before, self.after
        for number in self._sorted[low:]:
            ready, free = end[needs[number]] + delay[number], end[before[number]]
            end[number] = (ready if ready > free else free) + duration[number]
        for number in self._sorted[high - 1 :: -1]:
            chain, device = tail[feeds[number]] + delay[feeds[number]], tail[after[number]]
            tail[number] = (chain if chain > device else device) + duration[number]
        self.makespan = max(end[sequence[-1]] for sequence in self.sequences)


def tabu_search(problem: Problem, best: Solution, effort: float, random: Random) -> Solution:
    """The best order met on a walk from `best`. Weighing a move takes one unit of effort."""
    if problem.solved(best) or effort < problem.size:
        return best
    graph = Graph(problem, best.sequences)
    kept: dict[tuple[int, int], float] = {}  # the turn until which a pair stays in this order
    turn = 0
    while effort > 0 and not problem.solved(best):
        turn += 1
        effort -= 5 + problem.size / 25  # for timing the order again
        options = []
        for sequence, old, new in _moves(graph, random):
            effort -= 1
            if (length := graph.estimate(sequence, old, new)) is None:
                continue
            pairs = _swapped(sequence, old, new)
            if any((first - second) % problem.tasks == 0 for first, second in pairs):
                continue  # micro-batches are alike, so one gains nothing by passing another
            promising = length < best.makespan - TOLERANCE
            taboo = not promising and any(kept.get(pair, 0) > turn for pair in pairs)
            options.append((taboo, 0 if taboo else length, random.random(), sequence, old, new))
        if not options:
            continue
        *_, sequence, old, new = min(options)
        until = turn + TENURE * (1 + random.random())
        kept.update({(second, first): until for first, second in _swapped(sequence, old, new)})
        graph.move(sequence, old, new)
        if graph.makespan < best.makespan - TOLERANCE:
            best = Solution(graph.makespan, [list(sequence) for sequence in graph.sequences])
    return best


def _moves(graph: Graph, random: Random) -> Iterator[tuple[list[int], int, int]]:
    """Only a change at either end of a device's run can shorten the critical path."""
    for sequence, first, last in graph.critical_runs(random):
        for distance in range(1, min(REACH, last - first) + 1):
            starts = (first,) if first + distance == last else (first, last - distance)
            for start in starts:
                yield sequence, start, start + distance
                if distance > 1:
                    yield sequence, start + distance, start


def _swapped(sequence: list[int], old: int, new: int) -> list[tuple[int, int]]:
    """The pairs, in their present order, that a move would turn round."""
    if old < new:
        return [(sequence[old], passed) for passed in sequence[old + 1 : new + 1]]
    return [(passed, sequence[old]) for passed in sequence[new:old]]
