"""The workers of a Dask cluster."""

import logging
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from simcluster.core.errors import InputError, missing_extra
from simcluster.study.inputs import Traces
from simcluster.study.task import Task, TaskResult, perform_packed
from simcluster.study.workers import Finished, pack

_CONNECT_SECONDS = 8
_LOOK_SECONDS = 2  # between looks at how many workers there are


class DaskWorkers:
    def __init__(self, address: str, on_note: Callable[[str], None]):
        try:
            import distributed
        except ImportError:
            raise missing_extra("--dask", "dask") from None
        self._address, self._on_note = address, on_note
        self._worker_deaths = distributed.KilledWorker
        connect: Any = distributed.Client  # which has few types
        self._sent: tuple[str, Any] | None = None  # the latest trace, and its future
        try:
            self._client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"--dask: cannot reach a scheduler at {address}: {error}. Start one with "
                "`dask scheduler` and give the address that it prints, or leave --dask out."
            ) from error
        self._has_workers = bool(self._client.nthreads())
        if not self._has_workers:
            on_note(f"The Dask scheduler at {address} has no worker yet. Waiting for one.")

    def run(self, tasks: Iterable[Task], traces: Traces) -> Finished:
        waiting = iter(tasks)
        under_way: dict[Any, Task] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                room = 2 * self._count_threads() + 8 - len(under_way)
                for task in islice(waiting, max(0, room)):
                    future = self._submit(task, traces)
                    under_way[future] = task
                    future.add_done_callback(finished.put)
                if not under_way:
                    return
                with suppress(Empty):
                    future = finished.get(timeout=_LOOK_SECONDS)
                    yield under_way.pop(future), self._outcome(future)
        except (OSError, CancelledError, RuntimeError) as error:
            raise InputError(
                f"--dask: lost the scheduler at {self._address} ({type(error).__name__}). "
                "The runs that finished are saved, and the same command goes on from there."
            ) from error

    def close(self) -> None:
        log = logging.getLogger("distributed.client")
        disabled, log.disabled = log.disabled, True  # it prints a traceback if the scheduler died
        try:
            self._client.close(timeout=_CONNECT_SECONDS)
        finally:
            log.disabled = disabled

    def _count_threads(self) -> int:
        """Says so each time that the last worker has gone. More may come, as from a batch queue."""
        threads: int = sum(self._client.nthreads().values())
        if self._has_workers and not threads:
            self._on_note(
                f"All workers of the Dask scheduler at {self._address} are gone. Waiting for "
                "another. If you stop now, the same command goes on from the runs that are saved."
            )
        self._has_workers = threads > 0
        return threads

    def _submit(self, task: Task, traces: Traces) -> Any:
        trace = task.trace.sha256
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # A task, unlike scattered data, is made again if the worker that holds it dies.
            if self._sent is None or self._sent[0] != trace:
                key = f"simcluster-trace-{uuid.uuid4().hex}"
                self._sent = trace, self._client.submit(pickle.loads, traces.packed(trace), key=key)
            key = f"simcluster-replay-{uuid.uuid4().hex}"
            return self._client.submit(perform_packed, pack(task), self._sent[1], key=key)

    def _outcome(self, future: Any) -> TaskResult:
        if future.status == "error":
            return TaskResult(error=self._explain(future.exception()))
        outcome: TaskResult = future.result()
        return outcome

    def _explain(self, error: BaseException) -> str:
        message = f"Dask could not run it. {type(error).__name__}: {error}"
        if differences := _differences(self._client.get_versions(packages=["simcluster"])):
            return f"{message}\n{' '.join(differences)} Install the same versions everywhere."
        if isinstance(error, self._worker_deaths):
            return f"{message}\nIf memory ran out, give each worker more."
        return message


def _differences(versions: dict[str, Any]) -> list[str]:
    """A sentence for each way in which the scheduler or a worker differs from this process."""
    ours = _versions(versions["client"])
    others = [("The scheduler", versions["scheduler"])]
    others += [("A worker", worker) for worker in versions["workers"].values()]
    sentences = (
        f"{who} has {theirs}, but this study has {own}."
        for who, report in others
        for theirs, own in zip(_versions(report), ours, strict=True)
        if theirs != own
    )
    return list(dict.fromkeys(sentences))


def _versions(report: dict[str, Any]) -> list[str]:
    """Of all that a task's pickle depends on. Python's patch releases read each other's."""
    packages = report["packages"]
    python = ".".join(packages["python"].split(".")[:2])
    names = ("simcluster", "distributed", "numpy", "pandas")
    return [
        f"Python {python}",
        *(f"{name} {packages[name]}" if packages.get(name) else f"no {name}" for name in names),
    ]
