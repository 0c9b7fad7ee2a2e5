"""Loading op libraries."""

from __future__ import annotations

import contextlib
import filecmp
import functools
import os
from collections.abc import Callable

import tensorflow as tf

from tfops.runtime.tf.lookup import private

_c_api = private("client:pywrap_tf_session")
_loaded: list[str] = []


def load(path: str) -> None:
    """Loads a generated package's library. Its owner may later load the same one, from elsewhere.

    TensorFlow knows a library by the spelling of its path. Under another, it would give a module
    with no functions, and register each kernel twice. So such a load is sent to this path.
    """
    tf.load_library(path)
    if not _loaded and hasattr(_c_api, "TF_LoadLibrary"):
        _c_api.TF_LoadLibrary = functools.partial(_load_once, _c_api.TF_LoadLibrary)
    _loaded.append(path)


def _load_once(load_library: Callable[[str], object], path: str) -> object:
    for known in _loaded:
        with contextlib.suppress(OSError, TypeError):
            if filecmp.cmp(known, os.fsdecode(path), shallow=False):
                return load_library(known)
    return load_library(path)
