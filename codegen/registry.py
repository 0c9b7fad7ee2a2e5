"""Reads the installed TensorFlow's op registry. The generator's private imports are all here."""

import inspect
import re
import sys
from types import ModuleType

import tensorflow as tf
from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import test_ops

from .definition import Definition, drop_prose

# An op's family is the TensorFlow module that wraps it. These place the ops that none wraps.
_FAMILY_BY_NAME = {"^Risc": "risc", "TPU|Tpu|DedupData": "tpu", "^Xla": "xla", "^DT": "dtensor"}
_WRAPPER_MODULE = re.compile(r"tensorflow\..*\.gen_(\w+?)_ops?(?:_v2)?")
# Registered by a C++ test, so `test_ops` does not list it.
_UNLISTED_TEST_OPS = {"ConstructionFails"}


def read() -> tuple[list[Definition], dict[str, list[str]]]:
    """Returns the usable ops sorted by name, and the names of the others under the reason."""
    buffer = pywrap_tf_session.TF_GetAllOpList()
    op_list = OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer))
    pywrap_tf_session.TF_DeleteBuffer(buffer)
    wrappers = {
        module: match[1]
        for name, module in sorted(sys.modules.items())
        if (match := _WRAPPER_MODULE.fullmatch(name))
    }
    definitions = []
    left_out: dict[str, list[str]] = {}
    for op_def in sorted(op_list.op, key=lambda op_def: op_def.name):
        if reason := _reason_to_leave_out(op_def):
            left_out.setdefault(reason, []).append(op_def.name)
        else:
            drop_prose(op_def)  # TensorFlow's documentation is its own
            family = _family(op_def.name, wrappers)
            definitions.append(Definition(op_def, family, hasattr(tf.raw_ops, op_def.name)))
    return definitions, left_out


def _reason_to_leave_out(op_def: OpDef) -> str | None:
    if op_def.name.startswith("_"):
        return "internal to TensorFlow's runtime"
    if op_def.name in _UNLISTED_TEST_OPS or _wraps(test_ops, op_def.name):
        return "made for TensorFlow's own tests"
    if op_def.HasField("deprecation") and (
        op_def.deprecation.version <= tf.version.GRAPH_DEF_VERSION
    ):
        return "removed from TensorFlow, which refuses them in new graphs"
    return None


def _family(op_name: str, wrappers: dict[ModuleType, str]) -> str:
    wrapping = (family for module, family in wrappers.items() if _wraps(module, op_name))
    matching = (family for name, family in _FAMILY_BY_NAME.items() if re.search(name, op_name))
    return next(wrapping, None) or next(matching, "misc")


def _wraps(module: ModuleType, op_name: str) -> bool:
    name = op_name.replace(">", "_")
    members = vars(module)
    return inspect.isfunction(members.get(name) or members.get(name + "_"))
