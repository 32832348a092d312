"""Partitions and reservations, written out slowly: who waits with whom, and for which nodes."""

import math
from dataclasses import dataclass, field
from types import SimpleNamespace

from tests.plain.cluster import ONE, Node, Nodes


@dataclass(eq=False)
class Queue:
    """Jobs that wait together for `cluster`. It is `due` once something has happened to it."""

    cluster: object
    nodes: set = field(default_factory=set)
    due: bool = False

    def names(self, held):
        return self.cluster.names(held)


def partition_queues(cluster, jobs):
    """Partitions that share a node share a queue, and a job with no partition joins them all."""
    names = {name for node in cluster.nodes for name in node.partitions}
    if not names or not all(job.partition for job in jobs):
        return [Queue(cluster, set(range(len(cluster.nodes))))]
    groups = []
    for name in names:
        own = {at for at, node in enumerate(cluster.nodes) if name in node.partitions}
        touching = [group for group in groups if group & own]
        groups = [group for group in groups if not group & own] + [own.union(*touching)]
    return [Queue(cluster, group) for group in sorted(groups, key=min)]


class Reservation(Queue):
    """Its jobs see each bundle as a node, which is down while the bundle has no place."""

    def __init__(self, name, bundles, placement, start, end, outside):
        self.name, self.bundles, self.placement = name, bundles, placement
        self.start, self.end, self.outside = start, end, outside
        self.empty = Nodes([Node("", [ONE] * (it.gpu // ONE), it.mem, it.cpu) for it in bundles])
        super().__init__(self.empty.copy())
        self.places = {}  # for each bundle that has a place: its node, size and GPU ids
        self.asked = math.inf  # its turn among the reservations that wait for room
        self.refresh()

    def names(self, held):
        return self.outside.names([self.places[at] for at, _, _ in held])

    def refresh(self):
        for at, node in enumerate(self.cluster.nodes):
            node.down = at not in self.places or self.outside.nodes[self.places[at][0]].down

    def on(self, node):
        return [at for at, place in self.places.items() if place[0] == node]

    def lose(self, bundles):
        self.outside.change([self.places.pop(at) for at in bundles], 1)
        self.refresh()

    def grant(self):
        """Place all the missing bundles, or none. A spread keeps clear of the others if it can."""
        missing = [at for at in range(len(self.bundles)) if at not in self.places]
        missing.sort(key=self.bundles.__getitem__, reverse=True)
        used = {place[0] for place in self.places.values()}
        tries = {"spread": [used, set()], "strict-spread": [used]}.get(self.placement, [set()])
        request = SimpleNamespace(placement=self.placement, may_use=lambda node: True)
        for avoided in tries:
            if held := self.outside.place(request, [self.bundles[at] for at in missing], avoided):
                self.places |= zip(missing, held, strict=True)
                self.refresh()
                return held
        return None
