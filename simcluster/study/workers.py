"""Where a study's replays run: in this process, in local workers, or on Dask."""

import logging
import os
import pickle
import re
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing import resource_tracker
from queue import Empty, SimpleQueue
from typing import Any, Protocol

import cloudpickle  # type: ignore[import-untyped]
from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count  # type: ignore[import-untyped]
from loky.backend import resource_tracker as loky_tracker  # type: ignore[import-untyped]

from simcluster.core.errors import InputError, missing_extra
from simcluster.study.inputs import Traces
from simcluster.study.task import Task, TaskResult, perform, perform_packed

Finished = Iterator[tuple[Task, TaskResult]]


class Executor(Protocol):
    def run(self, tasks: Iterable[Task], traces: Traces) -> Finished:
        """Yield each task as it finishes. Only a few are ever under way, which bounds memory."""

    def close(self) -> None:
        """Stop at once, whatever is under way."""


class InProcess:
    """Runs one task after another, right here."""

    def __init__(self, on_share: Callable[[float], None]):
        self._on_share = on_share

    def run(self, tasks: Iterable[Task], traces: Traces) -> Finished:
        for task in tasks:
            yield task, self._perform(task, traces)

    def close(self) -> None:
        pass

    def _perform(self, task: Task, traces: Traces) -> TaskResult:
        frame = traces.frame(task.trace.sha256)
        return perform(task, frame, lambda jobs: self._on_share(jobs / len(frame)))


def pack(task: Task) -> bytes:
    """A task for another process, with any lambda or notebook function in it."""
    try:
        return bytes(cloudpickle.dumps(task))
    except Exception as error:
        raise InputError(
            f"cannot send your function to a worker: {error}. Leave out workers and dask to run "
            "it in this process, or put it in a file and name it as file.py:name."
        ) from error


_ATTEMPTS = 3
_BYTES_PER_WORKER, _BYTES_PER_JOB = 200e6, 1000


class LocalWorkers:
    """Processes on this machine. Each has an executor of its own, so that it dies alone."""

    def __init__(self, count: int):
        _start_resource_trackers()
        self._count = count
        self._idle: list[ProcessPoolExecutor] = []
        self._under_way: dict[Future[TaskResult], tuple[ProcessPoolExecutor, Task, int]] = {}

    def run(self, tasks: Iterable[Task], traces: Traces) -> Finished:
        waiting = iter(tasks)
        finished: list[tuple[Task, TaskResult]] = []
        while True:
            # Before the results are written, so that no worker idles meanwhile.
            for task in islice(waiting, self._count - len(self._under_way)):
                self._submit(task, traces, attempt=1)
            while finished:
                yield finished.pop()
            if not self._under_way:
                return
            done = wait(self._under_way, return_when=FIRST_COMPLETED).done
            finished += filter(None, [self._collect(done.pop(), traces) for _ in range(len(done))])

    def close(self) -> None:
        for worker in (*self._idle, *(worker for worker, _, _ in self._under_way.values())):
            worker.shutdown(kill_workers=True)

    def _submit(self, task: Task, traces: Traces, attempt: int) -> None:
        arguments = pack(task), traces.packed(task.trace.sha256)
        worker = self._idle.pop() if self._idle else _new_worker()
        try:
            with _deaf_to_ctrl_c():
                future = worker.submit(_perform_here, *arguments)
        except BrokenProcessPool as error:  # it died while it was idle
            (future := Future()).set_exception(error)
        self._under_way[future] = worker, task, attempt

    def _collect(
        self, future: Future[TaskResult], traces: Traces
    ) -> tuple[Task, TaskResult] | None:
        """A task's result, unless its worker died and it is being tried again."""
        worker, task, attempt = self._under_way.pop(future)
        if not isinstance(error := future.exception(), BrokenProcessPool):
            self._idle.append(worker)
            return task, future.result()
        worker.shutdown()
        if attempt < _ATTEMPTS:
            self._submit(task, traces, attempt + 1)
            return None
        return task, TaskResult(
            error=f"its worker died {_ATTEMPTS} times{_last_death(error)}. "
            "If memory ran out, use fewer --workers."
        )


def _start_resource_trackers() -> None:
    """loky would start these with its first worker, and undo `_deaf_to_ctrl_c` in doing so.

    They clean up after a killed parent, and are told not to warn that they have.
    """
    if sys.platform != "win32":
        sys.warnoptions.append(quiet := "ignore:resource_tracker")
        try:
            resource_tracker.ensure_running()
            loky_tracker.ensure_running()
        finally:
            sys.warnoptions.remove(quiet)


def _new_worker() -> ProcessPoolExecutor:
    # loky restarts a worker that has grown by 300 MB, as any does on a large trace.
    env = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
    env = {name: os.environ.get(name, value) for name, value in env.items()}
    return ProcessPoolExecutor(1, initializer=_set_up_worker, initargs=(os.getpid(),), env=env)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process that starts meanwhile stays so. Ctrl-C is for the parent, which then ends it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _set_up_worker(parent: int) -> None:
    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)  # even in the middle of a replay

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # what a user's policy prints must not land among the results
    threading.Thread(target=follow_parent, daemon=True).start()


def _perform_here(task: bytes, trace: bytes) -> TaskResult:
    try:
        return perform_packed(task, pickle.loads(trace))
    finally:
        sys.stdout.flush()


def _last_death(error: BaseException) -> str:
    """loky gives the exit code only in its message, as in {SIGKILL(-9)}."""
    if not (match := re.search(r"\((-?)(\d+)\)\}", str(error))):
        return ""
    return f", the last {'by signal' if match[1] else 'with exit code'} {match[2]}"


def default_workers(jobs: int) -> int:
    """One worker per core that we may use, or as many as half of the machine's memory holds."""
    size: int = cpu_count()
    with suppress(AttributeError, ValueError, OSError):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        size = min(size, int(memory / 2 / (_BYTES_PER_WORKER + _BYTES_PER_JOB * jobs)))
    return max(1, size)


_CONNECT_SECONDS = 8
_LOOK_SECONDS = 2  # between looks at how many workers there are


class DaskWorkers:
    def __init__(self, address: str, on_note: Callable[[str], None]):
        try:
            import distributed
        except ImportError:
            raise missing_extra("--dask", "dask") from None
        self._address = address
        connect: Any = distributed.Client  # which has few types
        self._sent: tuple[str, Any] | None = None  # the latest trace, and its future
        try:
            self._client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"--dask: cannot reach a scheduler at {address}: {error}. Start one with "
                "`dask scheduler` and give the address that it prints, or leave --dask out."
            ) from error
        if not self._client.nthreads():
            on_note(f"The Dask scheduler at {address} has no worker yet. Waiting for one.")

    def run(self, tasks: Iterable[Task], traces: Traces) -> Finished:
        waiting = iter(tasks)
        under_way: dict[Any, Task] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                room = 2 * sum(self._client.nthreads().values()) + 8 - len(under_way)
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
            error = future.exception()
            return TaskResult(
                error=f"Dask could not run it. {type(error).__name__}: {error}\n"
                "The scheduler and every worker need this version of simcluster."
            )
        outcome: TaskResult = future.result()
        return outcome
