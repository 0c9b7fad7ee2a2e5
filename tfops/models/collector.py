"""Spares the work on a whole model most of Python's searches for garbage."""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS = 200_000  # between two searches, in place of Python's 700


@contextlib.contextmanager
def seldom() -> Iterator[None]:
    """A graph is millions of small objects, whose searches took a sixth of `optimize`'s time."""
    before = gc.get_threshold()
    is_ours = 0 < before[0] < _OBJECTS  # or the user, or another call, has set it
    if is_ours:
        gc.set_threshold(_OBJECTS)
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(*before)
