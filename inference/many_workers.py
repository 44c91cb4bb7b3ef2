"""Run one task on many inputs, here or on an executor, so that no input's failure costs another its result."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import cloudpickle
import loky

from bayescope.inference.progress import Stages
from bayescope.inference.quiet import quietly
from bayescope.models.errors import InputError

# Rough costs, in seconds, that decide whether local workers pay. Only the time taken depends on them.
_STARTING_A_WORKER = 4.0  # importing PyMC and loading compiled code
_QUICKEST_TASK = 0.1
_COMPILING = 10.0  # which the first task may have spent and the others will not

_TASKS_PER_WORKER = 2  # one running and one waiting
_WORKERS_OF_A_CLUSTER = 500  # assumed of an executor that does not tell
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

# PyTensor changes its process-wide configuration as it builds and rewrites graphs, so threads take turns.
_TURN = threading.RLock()

Task = Callable[[Any, Any], Any]  # of an input's name and the input
Outcomes = Iterator[tuple[Hashable, Any]]


@dataclass(frozen=True)
class Failure:
    """Why a task has no result. `unsent` says that it never ran, because it could not be pickled or unpickled."""

    message: str
    unsent: bool = False


def run_each(task: Task, inputs: Mapping[Any, Any], executor: Executor | None, progress: bool | None) -> dict[Any, Any]:
    """`task(name, input)` or its `Failure`, by name and in the order of `inputs`.

    Each input is fetched when its turn comes, so a mapping may load them lazily. With no executor, the tasks run on
    this machine's cores, or in this process while that is quicker.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    results = dict.fromkeys(inputs)
    with Stages(progress) as line, closing(_Workers(task, inputs, executor)) as workers:
        _show_count(0, len(results), line.shown)
        for done, (name, result) in enumerate(workers.outcomes(), 1):
            results[name] = result
            _show_count(done, len(results), line.shown)
    return results


def _show_count(done: int, total: int, shown: bool) -> None:
    """One line that is rewritten, at most a hundred times so that it floods no log."""
    if shown and 100 * done // total > 100 * (done - 1) // total:
        print(f"\rFitting: {done:,} of {total:,} done", end="", file=sys.stderr, flush=True)


class _Workers:
    """Feeds an executor, and replaces it by local processes when there is none or it has broken."""

    def __init__(self, task: Task, inputs: Mapping[Any, Any], executor: Executor | None) -> None:
        self.task, self.inputs, self.executor = task, inputs, executor
        self.given = executor
        self.waiting = deque(inputs)
        self.running: dict[Future[Any], Hashable] = {}
        self.cores = loky.cpu_count()

    def close(self) -> None:
        if self.executor is self.given:
            for future in self.running:
                future.cancel()
        self._dismiss()

    def outcomes(self) -> Outcomes:
        if self.given is None:
            yield from self._while_workers_do_not_pay()
        for name, result in self._on_workers():
            can_run_here = isinstance(result, Failure) and result.unsent and self.given is None
            yield name, self._run_here(name) if can_run_here else result

    def _run_here(self, name: Hashable) -> Any:
        return _attempt(lambda: self.task(name, self.inputs[name]))

    def _while_workers_do_not_pay(self) -> Outcomes:
        each, allowance = _QUICKEST_TASK, _COMPILING
        while (left := len(self.waiting)) and each * (left - left / min(self.cores, left)) < _STARTING_A_WORKER:
            name, started = self.waiting.popleft(), time.perf_counter()
            result = self._run_here(name)
            each, allowance = max(_QUICKEST_TASK, time.perf_counter() - started - allowance), 0.0
            yield name, result

    def _on_workers(self) -> Outcomes:
        """A worker's death can take innocent tasks with it, so each lost task runs again alone to show the cause."""
        self.cores = min(self.cores, len(self.waiting))
        lost: deque[Hashable] = deque()
        while self.waiting or self.running or lost:
            alone = bool(lost) and not self.running
            if alone:
                self._submit(lost.popleft())
            while self.waiting and not (lost or alone) and len(self.running) < self._room():
                self._submit(self.waiting.popleft())
            for future in wait(self.running, return_when=FIRST_COMPLETED).done:
                name = self.running.pop(future)
                error = CancelledError() if future.cancelled() else future.exception()
                if error is None:
                    yield name, future.result()
                elif alone:
                    yield (
                        name,
                        Failure(
                            f"Its worker died or was lost twice ({type(error).__name__}), perhaps for lack of memory."
                        ),
                    )
                else:
                    lost.append(name)

    def _room(self) -> int:
        workers = getattr(self.executor, "_max_workers", _WORKERS_OF_A_CLUSTER) if self.executor else self.cores
        return _TASKS_PER_WORKER * workers

    def _submit(self, name: Hashable) -> None:
        future: Future[Any]
        try:
            # Pickled here, so that lambdas and closures reach even an executor that uses plain pickle.
            with quietly():
                parcel = cloudpickle.dumps((self.task, name, self.inputs[name]))
            future = self._send(parcel)
        except Exception as error:
            future = Future()
            future.set_result(Failure(f"It could not be sent to a worker: {_described(error)}", unsent=True))
        self.running[future] = name

    def _send(self, parcel: bytes) -> Future[Any]:
        if self.executor is not None:
            try:
                return self.executor.submit(_work, parcel)
            except BrokenExecutor:
                self._dismiss()
        one_thread = dict.fromkeys(_THREAD_VARIABLES, "1")
        self.executor = loky.ProcessPoolExecutor(
            self.cores, initializer=_serve, initargs=(os.getpid(),), env=one_thread
        )
        return self.executor.submit(_work, parcel)

    def _dismiss(self) -> None:
        if isinstance(self.executor, loky.ProcessPoolExecutor) and self.executor is not self.given:
            self.executor.shutdown(kill_workers=True)


def _serve(coordinator: int) -> None:
    """Make a local worker leave Ctrl-C to its coordinator, and not outlive one that is killed."""

    def watch() -> None:
        while os.getppid() == coordinator:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere an orphan's parent does not change
        threading.Thread(target=watch, daemon=True).start()


def _work(parcel: bytes) -> Any:
    try:
        task, name, data = pickle.loads(parcel)
    except Exception as error:
        return Failure(f"A worker could not load it: {_described(error)}. Install the same code there.", unsent=True)
    return _attempt(lambda: task(name, data))


def _attempt(call: Callable[[], Any]) -> Any:
    with _TURN, quietly():
        try:
            return call()
        except (Exception, SystemExit) as error:
            return Failure(_described(error))


def _described(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
