"""Keeps TensorFlow's log off the terminal, unless the command crashes.

TensorFlow writes its first lines before it reads its log level, and from C++. So file descriptor 2
itself is pointed elsewhere, which also covers the processes that a command starts.
"""

import contextlib
import functools
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import TextIO

# A process of its own, so that it can still show the last words of one that aborts.
_KEEPER = "import sys; sys.stderr.buffer.write(sys.stdin.buffer.read())"
_STDERR = 2


@contextlib.contextmanager
def log_held_back() -> Iterator[None]:
    """`sys.stderr` still reaches the user. TF_CPP_MIN_LOG_LEVEL=0 lets the whole log through."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0" or sys.__stderr__ is None:
        yield
        return
    command = [sys.executable, "-I", "-S", "-c", _KEEPER]
    keeper = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )
    assert keeper.stdin
    real, logged = _spare_stream(), logging.root.manager.disable
    sys.stderr.flush()
    os.dup2(_STDERR, real.fileno(), inheritable=False)
    os.dup2(keeper.stdin.fileno(), _STDERR)
    keeper.stdin.close()
    logging.disable(logging.WARNING)
    has_crashed = False
    try:
        with contextlib.redirect_stderr(real if sys.stderr is sys.__stderr__ else sys.stderr):
            yield
    except Exception as error:
        has_crashed = not isinstance(error, BrokenPipeError)  # as after `| head`
        raise
    finally:
        logging.disable(logged)
        if not has_crashed:
            keeper.kill()
        os.dup2(real.fileno(), _STDERR)
        # A process that the command started may keep the pipe open for as long as this one lives.
        with contextlib.suppress(subprocess.TimeoutExpired):
            keeper.wait(1)


@functools.cache
def _spare_stream() -> TextIO:
    """Never closed, since loggers that are made during a command go on writing to it."""
    return open(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace", closefd=False)
