"""Reads TensorFlow's op registry, and custom-op libraries. The private imports are all here."""

import functools
import importlib
import inspect
import operator
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import tensorflow as tf

from tfops.schema.protos import OpDef, OpList

from ..definition import Definition, LeftOut, drop_prose
from ..errors import GeneratorError
from . import wrappers

# An op's family is the TensorFlow module that wraps it. These place the ops that none wraps.
_FAMILY_BY_NAME = {"^Risc": "risc", "TPU|Tpu|DedupData": "tpu", "^Xla": "xla", "^DT": "dtensor"}
_WRAPPER_MODULE = re.compile(r"tensorflow\..*\.gen_(\w+?)_ops?(?:_v2)?")
# Registered by a C++ test, so `test_ops` does not list it.
_UNLISTED_TEST_OPS = {"ConstructionFails"}
_C_API = "client.pywrap_tf_session"


def _private(module: str, name: str = "") -> Any:
    """Looked up when needed, so that a release that lacks one can still bind users' files."""
    path = f"tensorflow.python.{module}"
    try:
        found = importlib.import_module(path)
        return getattr(found, name) if name else found
    except (ImportError, AttributeError):
        missing = f"{path}.{name}".rstrip(".")
        raise GeneratorError(
            f"reading TensorFlow's ops needs {missing}, which TensorFlow {tf.__version__} lacks"
        ) from None


def read() -> tuple[list[Definition], LeftOut]:
    """Returns the usable ops sorted by name, and the names of the others under the reason."""
    test_ops = _private("framework.test_ops")
    buffer = _private(_C_API, "TF_GetAllOpList")()
    op_list = OpList.FromString(_private(_C_API, "TF_GetBuffer")(buffer))
    _private(_C_API, "TF_DeleteBuffer")(buffer)
    definitions = []
    left_out: LeftOut = {}
    by_op, by_name = _public_wrappers()
    for op_def in sorted(op_list.op, key=lambda op_def: op_def.name):
        is_test = op_def.name in _UNLISTED_TEST_OPS or _wraps(test_ops, op_def.name)
        if reason := "made for TensorFlow's own tests" if is_test else reason_to_leave_out(op_def):
            left_out.setdefault(reason, []).append(op_def.name)
        else:
            drop_prose(op_def)  # TensorFlow's documentation is its own
            definition = define(op_def, "misc")
            wrapper, runnable = by_op.get(op_def.name, ""), _runnable_dtypes(definition)
            names = by_name[op_def.name]
            definitions.append(replace(definition, wrapper=wrapper, names=names, runnable=runnable))
    return definitions, left_out


def _runnable_dtypes(definition: Definition) -> dict[str, frozenset[int]]:
    """For each type attr that all its CPU kernels limit, the dtypes that one of them takes."""
    found = _private("framework.kernels", "get_registered_kernels_for_op")(definition.op_def.name)
    limits = [
        {each.name: each.allowed_values.list.type for each in kernel.constraint}
        for kernel in found.kernel
        if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label
        if definition.family != "risc"  # whose kernels are stubs, and which are lowered
    ]
    shared = set.intersection(*map(set, limits)) if limits else ()
    return {name: frozenset().union(*(each[name] for each in limits)) for name in shared}


def read_library(path: Path) -> OpList:
    """In a new process: one that has loaded the library before would be told of no ops."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        # Not `multiprocessing`, whose new process would run the caller's script again.
        program = f"import sys, {__name__} as reader; reader._load(*sys.argv[1:])"
        status = subprocess.run(
            [sys.executable, "-c", program, path.resolve(strict=True), result],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            capture_output=True,
        ).returncode
        if not result.exists():
            raise GeneratorError(f"{path}: loading it ends the process")
        if status:
            raise GeneratorError(result.read_text("utf-8"))
        return OpList.FromString(result.read_bytes())


def _load(library: str, result: str) -> None:
    """Writes the library's OpList; or else why not, and exits with 1."""
    try:
        handle = _private(_C_API, "TF_LoadLibrary")(library)
        Path(result).write_bytes(_private(_C_API, "TF_GetOpList")(handle))
    except (tf.errors.OpError, GeneratorError) as error:
        cause = f"TensorFlow {tf.__version__} cannot load {getattr(error, 'message', '')}"
        Path(result).write_text(str(error) if isinstance(error, GeneratorError) else cause, "utf-8")
        sys.exit(1)


def reason_to_leave_out(op_def: OpDef) -> str | None:
    if op_def.name.startswith("_"):
        return "internal to TensorFlow's runtime"
    if op_def.HasField("deprecation") and (
        op_def.deprecation.version <= tf.version.GRAPH_DEF_VERSION
    ):
        return "removed from TensorFlow, which refuses them in new graphs"
    return None


def define(op_def: OpDef, usual_family: str, library: str = "") -> Definition:
    """An op like `Lab>Lists` that TensorFlow does not have is of the family `lab`."""
    name = op_def.name
    families = [
        *(family for module, family in _wrappers().items() if _wraps(module, name)),
        *(family for pattern, family in _FAMILY_BY_NAME.items() if re.search(pattern, name)),
        name.partition(">")[0].lower() if ">" in name else usual_family,
    ]
    return Definition(op_def, families[0], hasattr(tf.raw_ops, name), library=library)


@functools.cache
def _wrappers() -> dict[ModuleType, str]:
    matches = ((module, _WRAPPER_MODULE.fullmatch(n)) for n, module in sorted(sys.modules.items()))
    return {module: match[1] for module, match in matches if match}


@functools.cache
def _public_wrappers() -> tuple[dict[str, str], dict[str, dict[str, int]]]:
    """For each op: its one best `tf.*` name; and all of them, as `Definition.names` has them."""
    export = _private("util.tf_export")
    # Each of these is a copy of a generated function, with the same name in the same module.
    raw = {op_type: f for op_type, f in vars(tf.raw_ops).items() if inspect.isfunction(f)}
    builders = {wrappers.identity(function): op_type for op_type, function in raw.items()}
    public: dict[str, object] = {}
    for name, module in sorted(sys.modules.items()):
        for value in [*vars(module).values()] if name.startswith("tensorflow.python.") else ():
            if type(value) is FunctionType or isinstance(value, type):
                plain = inspect.unwrap(value) if type(value) is FunctionType else value
                old = (f"compat.v1.{each}" for each in export.get_v1_names(plain))
                names = [*export.get_v2_names(plain), *old]
                public |= {each: value for each in names if "raw_ops" not in each}
    reachable = {name: value for name, value in public.items() if _is_exported(name)}
    current = {n: v for n, v in reachable.items() if n.removeprefix("compat.v1.") not in reachable}
    current |= {name: value for name, value in reachable.items() if not name.startswith("compat.")}
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for name, ops in wrappers.by_name(current, builders).items():
        for op_type in ops:
            places[op_type][name] = ops.index(op_type) + (len(ops) > 1)
    return wrappers.by_op(reachable, builders), places


def _is_exported(name: str) -> bool:
    try:
        return "__internal__" not in name and operator.attrgetter(name)(tf) is not None
    except AttributeError:
        return False


def _wraps(module: ModuleType, op_name: str) -> bool:
    name = op_name.replace(">", "_")
    members = vars(module)
    return inspect.isfunction(members.get(name) or members.get(name + "_"))
