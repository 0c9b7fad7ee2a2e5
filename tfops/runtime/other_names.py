"""Finds ops by the names that they have in `tf`, NumPy and torch."""

from __future__ import annotations

import functools
import importlib
import re

_SHORT = {"numpy.": "np.", "torch.nn.functional.": "F.", "tf.raw_ops.": "", "tensorflow.": "tf."}


@functools.cache
def _table() -> dict[str, list[str]]:
    rows = map(str.split, importlib.import_module("tfops.ops._index").OTHER_NAMES.splitlines())
    return {name: op_types for name, *op_types in rows}


def shortened(name: str) -> str:
    return re.sub("|".join(f"^{re.escape(each)}" for each in _SHORT), lambda m: _SHORT[m[0]], name)


def lookup(name: str) -> dict[str, list[str]]:
    """Returns the ops for a name such as `np.clip`; for `clip`, those of all that end so."""
    table, name = _table(), shortened(name)
    if "." in name:
        return {name: table[name]} if name in table else {}
    found = {each: ops for each, ops in table.items() if each.endswith(f".{name}")}
    return {each: found[each] for each in sorted(found, key=len)[:4]}
