"""Keeps AutoGraph out of tfops.

Inside a `tf.function` it rewrites the source of each function that is called, on each trace. That
is slow, and changes the meaning of `if` and `for` in code that builds graphs. It does not follow
the calls of a function that it leaves alone, so marking the public ones is enough.
"""

import inspect
from typing import TypeVar

T = TypeVar("T")


def leave_alone(value: T) -> T:
    """Marks a function, or the methods that a class has from tfops. Anything else is unchanged."""
    if inspect.isfunction(value):
        value.__dict__["autograph_info__"] = None
    elif inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("tfops.")]
        for base in ours:
            mark_methods(base)
    return value


def mark_methods(cls: type) -> None:
    """Those that the class defines itself, and its instances if they can be called."""
    if "__call__" in vars(cls):
        cls.autograph_info__ = None  # type: ignore[attr-defined]
    for member in vars(cls).values():
        function = getattr(member, "__func__", member)  # of a classmethod
        if inspect.isfunction(function):
            function.__dict__["autograph_info__"] = None
