"""The placement rules, written out slowly: every search looks at every node and every GPU.

It shares no code with simcluster. Amounts are whole ten-thousandths.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

ONE = 10_000
ENDLESS = 2**60


class Bundle(NamedTuple):
    gpu: int
    mem: int
    cpu: int


@dataclass
class Node:
    name: str
    gpus: list  # what is free on each GPU
    mem: int
    cpu: int
    type: str = ""
    partitions: tuple = ()
    join: int = 0
    leave: float = math.inf
    drain: bool = False
    down: bool = False

    def take(self, bundle):
        """The GPU ids given to a bundle, or None if it does not fit."""
        if bundle.gpu >= ONE:
            ids = [at for at, free in enumerate(self.gpus) if free == ONE][: bundle.gpu // ONE]
        else:
            fitting = sorted((free, at) for at, free in enumerate(self.gpus) if free >= bundle.gpu)
            ids = [at for _, at in fitting[: bool(bundle.gpu)]]
        short = len(ids) < math.ceil(bundle.gpu / ONE)
        if self.down or short or bundle.mem > self.mem or bundle.cpu > self.cpu:
            return None
        self.change(bundle, ids, -1)
        return ids

    def change(self, bundle, ids, sign):
        for at in ids:
            self.gpus[at] += sign * min(bundle.gpu, ONE)
        self.mem += sign * bundle.mem
        self.cpu += sign * bundle.cpu
        assert min(self.mem, self.cpu, *self.gpus) >= 0, "over-committed"

    def load(self, bundles):
        """Those of the bundles that it could take, largest first."""
        trial = Node(self.name, list(self.gpus), self.mem, self.cpu, down=self.down)
        return [bundle for bundle in bundles if trial.take(bundle) is not None]

    def free(self, bundle):
        return sum(self.gpus) if bundle.gpu else self.cpu


class Nodes:
    def __init__(self, nodes):
        self.nodes = nodes

    def copy(self):
        return deepcopy(self)

    def change(self, held, sign):
        for at, bundle, ids in held:
            self.nodes[at].change(bundle, ids, sign)

    def cut(self, job, singly):
        """A job's bundles, or None if there are none with which it fits this, empty, cluster."""
        total = job.total
        if job.num_inst:
            gpu, mem, cpu = (max(bool(amount), amount // job.num_inst) for amount in total)
            gpus = [gpu if gpu <= ONE else ONE * math.ceil(gpu / ONE)] * job.num_inst
            if gpu >= ONE and total.gpu % ONE == 0:  # whole GPUs are dealt out in turn
                dealt = range(total.gpu // ONE)
                gpus = [ONE * len(dealt[at :: job.num_inst]) for at in range(job.num_inst)]
            options = [[Bundle(it, mem, cpu) for it in gpus]]
        else:
            if total.gpu > ONE:
                total = total._replace(gpu=ONE * math.ceil(total.gpu / ONE))
            amount = total.gpu or job.cpus
            sizes = [amount, *range((amount - 1) // ONE * ONE, 0, -ONE)]
            sizes = [size for size in sizes if size <= ONE or not singly]
            options = [_cut(total, amount, size) for size in sizes]
            if not total.gpu and not singly and all(node.cpu == ENDLESS for node in self.nodes):
                options = [[total], *options]
        return next((it for it in options if self.copy().place(job, it) is not None), None)

    def place(self, job, bundles, avoided=()):
        """Take the bundles and give (node, bundle, GPU ids) for each, or change nothing."""
        allowed = {
            at: node
            for at, node in enumerate(self.nodes)
            if job.may_use(node) and at not in avoided
        }
        held, left = [], sorted(bundles, reverse=True)
        while left:
            choose = _spread if "spread" in job.placement else _pack
            at, load = choose(allowed, left, held, job.placement.startswith("strict"))
            if not load:
                self.change(held, 1)
                return None
            for bundle in load:
                held.append((at, bundle, allowed[at].take(bundle)))
                left.remove(bundle)
        return sorted(held, key=lambda piece: piece[1], reverse=True)

    def names(self, held):
        return " ".join(dict.fromkeys(self.nodes[at].name for at, _, _ in held))


def _cut(total, amount, size):
    if size == amount:
        return [total]
    shares = [size] * (amount // size) + [amount % size] * bool(amount % size)
    return [Bundle(*(max(bool(it), it * share // amount) for it in total)) for share in shares]


def _pack(nodes, left, held, strict):
    fullest_first = sorted(nodes, key=lambda at: (nodes[at].free(left[0]), at))
    loads = [(at, nodes[at].load(left)) for at in fullest_first]
    whole = [pair for pair in loads if pair[1] == left]
    if whole or strict or not loads:
        return whole[0] if whole else (None, [])
    return max(loads, key=lambda pair: sum(it.gpu or it.cpu or it.mem for it in pair[1]))


def _spread(nodes, left, held, strict):
    used = {at for at, _, _ in held}
    fitting = [at for at in nodes if nodes[at].load(left[:1]) and not (strict and at in used)]
    if not fitting:
        return None, []
    return min(fitting, key=lambda at: (at in used, -nodes[at].free(left[0]), at)), left[:1]


class Pool:
    nodes = ()

    def __init__(self, size):
        self.free = size

    def copy(self):
        return Pool(self.free)

    def change(self, held, sign):
        self.free = Bundle(*(a + sign * b for a, b in zip(self.free, held[0][1], strict=True)))
        assert min(self.free) >= 0, "over-committed"

    def cut(self, job, singly):
        return [job.total] if self.copy().place(job, [job.total]) else None

    def place(self, job, bundles):
        if any(asked > free for asked, free in zip(bundles[0], self.free, strict=True)):
            return None
        self.change(held := [(0, bundles[0], [])], -1)
        return held

    def names(self, held):
        return "pool"
