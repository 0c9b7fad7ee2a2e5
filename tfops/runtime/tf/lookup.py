"""Finds private names, and stands in for those that this TensorFlow lacks."""

from __future__ import annotations

import pkgutil
from typing import Any, NoReturn

import tensorflow as tf

from tfops.errors import UnavailableFeatureError


class Missing:
    """False, and an error to call."""

    def __init__(self, path: str, feature: str) -> None:
        self._message = f"{feature} needs {path}, which TensorFlow {tf.__version__} lacks"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise UnavailableFeatureError(self._message)

    def __bool__(self) -> bool:
        return False


def private(path: str, feature: str = "", package: str = "tensorflow.python") -> Any:
    """`path` is `module:name`, under `package`. Speed-ups name no `feature`."""
    path = f"{package}.{path}"
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return Missing(path.replace(":", "."), feature)


def member(owner: object, name: str, feature: str) -> Any:
    """A private attribute of one of TensorFlow's objects."""
    try:
        return getattr(owner, name)
    except AttributeError:
        return Missing(f"{type(owner).__name__}.{name}", feature)()


def require(value: object) -> None:
    """Fails now, for a name whose error would be hidden later on."""
    if isinstance(value, Missing):
        value()
