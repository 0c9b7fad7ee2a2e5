"""Runs checks in worker processes, so that a kernel that aborts or hangs fails its op alone."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import connection
from pathlib import Path
from typing import Any

# A fork server loads TensorFlow once, so that a worker that died is replaced at no cost. Windows
# cannot fork, and on macOS the system's libraries, Metal among them, do not survive it.
_START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
_MEMORY_BYTES = 8 * 2**30  # for one worker
_CALL = "tfops calls "
_is_worker = False


class Failure(str):
    """Why a task gave no result."""


def announce(call: str) -> None:
    """In a worker, notes the call that it is about to make, in case that is its last."""
    if _is_worker:
        os.write(2, f"\n{_CALL}{call}\n".encode(errors="replace"))


def run_all(
    work: Callable[[str], Any],
    tasks: Iterable[str],
    jobs: int,
    timeout: float,
    prepare: Callable[[], object] = tuple,
) -> Iterator[tuple[str, Any]]:
    """Yields each task with the result of `work` on it, or a Failure, as they finish.

    Each new process calls `prepare` first.
    """
    context = multiprocessing.get_context(_START_METHOD)
    if _START_METHOD == "forkserver":
        context.set_forkserver_preload(["tfops.verify.verdicts"])
    waiting = deque(tasks)
    with tempfile.TemporaryDirectory() as folder:
        logs = (Path(folder, f"{index}.log") for index in range(jobs))
        workers = [_Worker(context, prepare, work, log) for log in logs]
        try:
            while True:
                for worker in workers:
                    if worker.task is None and waiting:
                        worker.begin(waiting.popleft())
                busy = [worker for worker in workers if worker.task is not None]
                if not busy:
                    return
                ready = connection.wait([worker.pipe for worker in busy], 1)
                for worker in busy:
                    if worker.pipe in ready:
                        yield worker.finish()
                    elif time.monotonic() - worker.began > timeout:
                        yield worker.abandon(f"it did not finish in {timeout:g} s")
        finally:
            for worker in workers:
                worker.stop()


class _Worker:
    def __init__(
        self, context: Any, prepare: Callable[[], object], work: Callable[[str], Any], log: Path
    ) -> None:
        self._context, self._prepare, self._work, self._log = context, prepare, work, log
        self._process: Any = None
        self.task: str | None = None

    def begin(self, task: str) -> None:
        if self._process is None:
            self.pipe, theirs = self._context.Pipe()
            arguments = (theirs, self._prepare, self._work, self._log)
            self._process = self._context.Process(target=_serve, args=arguments, daemon=True)
            with _main_hidden():
                self._process.start()
            theirs.close()
        self.pipe.send(task)
        self.task, self.began = task, time.monotonic()

    def finish(self) -> tuple[str, Any]:
        try:
            result = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            code = self._process.exitcode
            lines = self._log.read_text(errors="replace").splitlines()
            cause = next((line for line in lines if "Check failed" in line), "").rpartition("] ")[2]
            ending = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            return self.abandon(f"the process died ({ending}) {cause}".strip())
        task, self.task = str(self.task), None
        return task, result

    def abandon(self, why: str) -> tuple[str, Failure]:
        self.stop()
        task, self.task = str(self.task), None
        lines = self._log.read_text(errors="replace").splitlines() if self._log.exists() else []
        calls = [line.removeprefix(_CALL) for line in lines if line.startswith(_CALL)]
        return task, Failure(f"{calls[-1]}: {why}" if calls and calls[-1] else why)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self.pipe.close()
            self._process = None


@contextlib.contextmanager
def _main_hidden() -> Iterator[None]:
    """A new process would import the caller's script, and so run it again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _serve(
    pipe: connection.Connection,
    prepare: Callable[[], object],
    work: Callable[[str], Any],
    log: Path,
) -> None:
    global _is_worker
    _is_worker = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _limit_resources()
    # Kernels print and log; only the last words of one that aborts are of use.
    with log.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    prepare()
    gc.freeze()  # each collection would otherwise walk all of TensorFlow
    while True:
        task = pipe.recv()
        announce("")
        try:
            result = work(task)
        except Exception as error:
            result = Failure(traceback.format_exception_only(error)[-1].strip())
        pipe.send(result)


def _limit_resources() -> None:
    """Windows has no such limits, and macOS does not enforce one on memory."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash leaves no gigabyte behind
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if sys.platform == "linux" and not 0 <= hard <= _MEMORY_BYTES:
            # A kernel that allocates without end then fails, before the machine does.
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, hard))
