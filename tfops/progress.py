"""Long work says what it is doing, and `show_progress` shows that."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from tfops.schema.text import printable

_QUIET_SECONDS = 30.0  # between the lines of a log
_listener: ContextVar[Callable[[str, int, int | None], None]] = ContextVar("listener")


def report(task: str, done: int = 0, total: int | None = None) -> None:
    if listener := _listener.get(None):
        listener(printable(task), done, total)


@contextlib.contextmanager
def show_progress() -> Iterator[None]:
    """Shows on standard error how far the loading, passes and comparisons in its block have come.

    A terminal gets a bar. A file or a pipe gets a line for the first step after each 30 seconds.
    """
    from rich import console, markup, progress  # late, since most programs never need it

    stream, last = console.Console(stderr=True), time.monotonic()
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns,
        console=stream,
        transient=True,
        redirect_stdout=False,
        disable=not stream.is_terminal,
    ) as bar:
        row = bar.add_task("Starting", total=None)

        def show(task: str, done: int, total: int | None) -> None:
            nonlocal last
            text = task if total is None else f"{task}: {done} of {total}"
            if stream.is_terminal:
                bar.tasks[0].total = total  # which `update` cannot set to None
                bar.update(row, description=markup.escape(text), completed=done)
            elif time.monotonic() - last > _QUIET_SECONDS:
                last = time.monotonic()
                print(f"{text} ...", file=sys.stderr, flush=True)

        token = _listener.set(show)
        try:
            yield
        finally:
            _listener.reset(token)
