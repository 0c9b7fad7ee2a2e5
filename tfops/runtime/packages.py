"""The generated packages that have been imported. Each module of one is loaded when needed."""

from __future__ import annotations

import functools
import importlib
import json
import sys
from collections.abc import Callable
from importlib import resources, util
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf import text_format

from tfops.errors import UnavailableOpError
from tfops.runtime import other_names, prose
from tfops.runtime.tf import libraries, op_registry
from tfops.schema.protos import OpDef
from tfops.schema.signature import Signature

BUILT_IN = "tfops.ops"
_NOT_THERE = "there is no such file. A wheel holds it only if it is listed as package data"

# A module's `__getattr__`, `__dir__` and `__all__`.
Loader = tuple[Callable[[str], Any], Callable[[], list[str]], Any]


class Entry(NamedTuple):
    """One op of a package. The fields after the first are its row in the package's index."""

    package: str
    module: str
    function: str
    inst: str
    definition: str  # the OpDef, in text format


_indexes: dict[str, dict[str, list[str]]] = {}
_record_indexes: dict[str, dict[str, list[str]]] = {}
_libraries: dict[str, dict[str, str]] = {}  # those not loaded yet, each with one of its ops


def register_package(package: str, text: str | None = None) -> Loader:
    """Reads a generated package's index; returns its `__getattr__`, `__dir__` and `__all__`."""
    index = _read_index(package, text)
    _indexes[package] = index["ops"]
    _libraries[package] = index.get("libraries", {})
    modules = {name: row[0] for row in index["ops"].values() for name in row[1:3]}
    return _loader(package, modules, {row[1]: op_type for op_type, row in index["ops"].items()})


def register_records(package: str, text: str | None = None) -> Loader:
    """The same for the subpackage `ir` of a generated package."""
    index = _read_index(package, text)
    _record_indexes[package] = index["ops"]
    return _loader(package, {name: row[0] for row in index["ops"].values() for name in row[1:]}, {})


def _read_index(package: str, text: str | None) -> Any:
    """A package from an earlier release passes no text, and has the index as a file."""
    return json.loads(text or resources.files(package).joinpath("index.json").read_bytes())


def imported() -> list[str]:
    """Users' packages."""
    return [package for package in _indexes if package != BUILT_IN]


def import_name(package: str) -> str:
    """The name under which others import it. A command renames one whose name is taken."""
    folder = Path(str(resources.files(package))).name
    return folder if package.rstrip("_") == folder else package


def op_types(package: str = BUILT_IN) -> list[str]:
    return list(_index(package))


def entry(op_type: str, package: str = BUILT_IN) -> Entry | None:
    row = _index(package).get(op_type)
    return Entry(package, *row) if row else None


def find(op_type: str) -> Entry | None:
    """In our package, or else in the first imported one that has the op."""
    return next(filter(None, (entry(op_type, p) for p in [BUILT_IN, *_indexes])), None)


def advice_on(name: str) -> str:
    """Names the built-in functions that stand for a name from another library, or is empty."""
    by_ops: dict[str, list[str]] = {}
    for each, found in other_names.lookup(name).items():
        functions = ", ".join(f"ops.{Entry('', *_index(BUILT_IN)[op]).function}" for op in found)
        functions = f"the ops that it builds: {functions}" if found[1:] else functions
        by_ops.setdefault(functions, []).append(each)
    return " ".join(f"For {' or '.join(names)}, see {ops}." for ops, names in by_ops.items())


def signature(package: str, op_type: str) -> Signature:
    """Of the OpDef that the package's binding was generated from."""
    load_libraries(package)
    return _parse(Entry(package, *_index(package)[op_type]).definition)


def record_name(package: str, op_type: str) -> str:
    """The name of the op's record in `package`, which is an imported subpackage `ir`."""
    return _record_indexes[package][op_type][1]


@functools.cache
def _parse(definition: str) -> Signature:
    return Signature(text_format.Parse(definition, OpDef()))


def _index(package: str) -> dict[str, list[str]]:
    if package not in _indexes:
        importlib.import_module(package)
    return _indexes[package]


def _loader(package: str, modules: dict[str, str], op_types: dict[str, str]) -> Loader:
    """`modules` has the module of each name, and `op_types` the op of each function."""

    def load(name: str) -> object:
        if name == "ir" and util.find_spec(f"{package}.ir"):
            return importlib.import_module(f"{package}.ir")
        if name not in modules:
            advice = advice_on(name) if package == BUILT_IN and not name.startswith("_") else ""
            message = f"module {package!r} has no attribute {name!r}"
            raise AttributeError(f"{message}. {advice}" if advice else message)
        load_libraries(package)
        value = getattr(importlib.import_module(f"{package}.{modules[name]}"), name)
        if name in op_types:
            prose.add_to(value, op_types[name])
        setattr(sys.modules[package], name, value)
        return value

    return load, lambda: list(modules), list(modules)


def load_libraries(package: str) -> None:
    for relative, op_type in _libraries.get(package, {}).items():
        if op_registry.op_def(op_type) is None:  # else the user has loaded a copy
            path = (Path(str(resources.files(package))) / relative).resolve()
            try:
                libraries.load(str(path))
            except (OSError, tf.errors.OpError) as error:
                cause = getattr(error, "message", _NOT_THERE)
                raise UnavailableOpError(f"{package} needs the library {path}: {cause}") from None
            op_registry.kernels.cache_clear()
    _libraries.pop(package, None)
