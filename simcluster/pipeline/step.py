"""One training step: its shape, its costs, and the operations that make it up."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from simcluster.core.errors import InputError
from simcluster.core.options import flag

MAX_STAGES = 1024
MAX_CHUNKS = 32
MAX_MICROBATCHES = 65_536
MAX_FORWARDS = 262_144  # stages x chunks x micro-batches

# Kind, chunk and micro-batch. The kinds are F (forward), B (input gradient), W (weight gradient)
# and D (B and W fused).
Operation = tuple[str, int, int]
Order = list[list[Operation]]  # by device


def spell(operation: Operation) -> str:
    """`B1.3` for kind B, chunk 1, micro-batch 3."""
    kind, chunk, microbatch = operation
    return f"{kind}{chunk}.{microbatch}"


def check_size(stages: int, microbatches: int, chunks: int) -> None:
    """Refuse a step that would take too long to simulate."""
    for name, size, most in (
        ("stages", stages, MAX_STAGES),
        ("microbatches", microbatches, MAX_MICROBATCHES),
        ("chunks", chunks, MAX_CHUNKS),
        ("stages x chunks x microbatches", stages * chunks * microbatches, MAX_FORWARDS),
    ):
        if size > most:
            raise InputError(f"{name} is {size:,}, but must be at most {most:,}.")


class Footprint(NamedTuple):
    """The memory that one micro-batch takes in one chunk."""

    activation: float = 1.0  # held from F to B
    retained: float = 1.0  # held from B to W; at most `activation`
    transient: tuple[float, float, float] = (0.0, 0.0, 0.0)  # extra while F, B and W run


class DeviceMemory(NamedTuple):
    """The memory of one device."""

    chunks: tuple[Footprint, ...]
    base: float = 0.0
    limit: float | None = None  # base included


@dataclass(frozen=True, slots=True)
class Step:
    """What a schedule has to order. Times are per chunk and micro-batch, in any one unit."""

    stages: int
    microbatches: int
    chunks: int
    forward: float
    backward: float
    weight: float
    loss: float
    comm: tuple[float, ...]  # between each device and the next; the last wraps around to device 0
    memory: tuple[DeviceMemory, ...]
    v_shape: bool = False  # odd chunks run through the devices backwards

    def position(self, device: int, chunk: int) -> int:
        """Where in the model a device's chunk lies, counted from the input."""
        backwards = self.v_shape and chunk % 2
        return chunk * self.stages + (self.stages - 1 - device if backwards else device)

    def device(self, position: int) -> int:
        """The device that holds a position of the model."""
        chunk, offset = divmod(position, self.stages)
        return self.position(offset, chunk) % self.stages

    def delays(self) -> list[float]:
        """The time from each position to the next, which is the same on the way back."""
        devices = [self.device(position) for position in range(self.stages * self.chunks)]
        return [
            0.0 if here == there else self.comm[min(here, there) if self.v_shape else here]
            for here, there in pairwise(devices)
        ]

    def durations(self, time: float) -> list[float]:
        """For each position, how long a forward, backward or weight `time` takes there."""
        return [time] * (self.stages * self.chunks - 1) + [time + self.loss]

    def work(self, device: int) -> float:
        """A device's working time, which no order changes."""
        has_loss = device == self.device(self.stages * self.chunks - 1)
        chunk = self.forward + self.backward + self.weight
        return self.microbatches * (self.chunks * chunk + 3 * self.loss * has_loss)


def build_step(
    stages: int, microbatches: int, chunks: int, v_shape: bool, costs: Mapping[str, Any]
) -> Step:
    """A step from costs named like the options of `simcluster pipeline`, in any of their forms."""
    pieces = 1 if costs.get("per_chunk") else chunks
    return Step(
        stages,
        microbatches,
        chunks,
        forward=costs["forward"] / pieces,
        backward=costs["backward"] / pieces,
        weight=costs["weight"] / pieces,
        loss=costs["loss"],
        comm=tuple(_numbers("comm", costs["comm"], stages, "device")),
        memory=_memory(costs, stages, chunks, pieces),
        v_shape=v_shape,
    )


def _each(name: str, value: Any, count: int, noun: str) -> list[Any]:
    """One entry for each device, chunk or kind, from one value for all or a list of that length."""
    entries = list(value) if isinstance(value, tuple) else [value]
    if len(entries) not in (1, count):
        raise InputError(
            f"{flag(name)} has {len(entries)} values, but must have 1, "
            f"or one for each {noun} ({count})."
        )
    return entries * (count // len(entries))


def _numbers(name: str, value: Any, count: int, noun: str) -> list[Any]:
    entries = _each(name, value, count, noun)
    if any(isinstance(entry, tuple) for entry in entries):
        raise InputError(f"{flag(name)} has a list for a {noun}, but must have a number.")
    return entries


def _held(name: str, value: Any, stages: int, chunks: int, pieces: int) -> list[list[float]]:
    """By device and chunk. A device's one number is cut into pieces; a list is per chunk."""
    return [
        _numbers(name, own if isinstance(own, tuple) else own / pieces, chunks, "chunk")
        for own in _each(name, value, stages, "device")
    ]


def _transients(value: Any, stages: int, chunks: int) -> list[list[Any]]:
    """By device and chunk. The innermost list is always the one of forward, backward, weight."""

    def spread(entry: Any, count: int, noun: str) -> list[Any]:
        nested = isinstance(entry, tuple) and any(isinstance(part, tuple) for part in entry)
        return _each("mem_transient", entry if nested else (entry,), count, noun)

    return [
        [tuple(_numbers("mem_transient", it, 3, "kind")) for it in spread(own, chunks, "chunk")]
        for own in spread(value, stages, "device")
    ]


def _memory(
    values: Mapping[str, Any], stages: int, chunks: int, pieces: int
) -> tuple[DeviceMemory, ...]:
    activations, retained = (
        _held(name, values[name], stages, chunks, pieces)
        for name in ("mem_activation", "mem_retained")
    )
    transients = _transients(values.get("mem_transient", 0.0), stages, chunks)
    bases, limits = (
        _numbers(name, values[name], stages, "device") for name in ("mem_base", "mem_limit")
    )
    devices = []
    for device in range(stages):
        footprints = tuple(
            map(Footprint, activations[device], retained[device], transients[device])
        )
        if any(footprint.retained > footprint.activation for footprint in footprints):
            raise InputError(
                f"--mem-retained must be at most --mem-activation, but is more on device {device}."
            )
        devices.append(DeviceMemory(footprints, bases[device], limits[device]))
    return tuple(devices)
