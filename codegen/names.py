"""Python names for ops and their members."""

import keyword
import re
from collections.abc import Sequence

from tensorflow.core.framework.op_def_pb2 import OpDef

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^_])(?=[A-Z][a-z]|V\d+$)")


def function_name(op_name: str) -> str:
    """`TopKV2` gives `top_k_v2`, `While` gives `while_`, `Lab>Lists` gives `lab_lists`."""
    name = _identifier(_WORD_BREAK.sub("_", op_name.replace(">", "_")).lower())
    return "ir_" if name == "ir" else name  # the subpackage of the records


def class_name(op_name: str) -> str:
    """`Lab>Lists` gives `LabListsInst`."""
    return _identifier(op_name.replace(">", "") + "Inst")


def record_name(op_name: str) -> str:
    return _identifier(op_name.replace(">", "") + "OpIr")


def field_names(op_def: OpDef) -> tuple[list[str], list[str], list[str]]:
    """As on the Inst, but for the few names that a record needs itself."""
    return member_names(op_def, ["cls", "create", "from_json", "new_id", "to_json"])


def member_names(
    op_def: OpDef, reserved: Sequence[str] = ()
) -> tuple[list[str], list[str], list[str]]:
    """Names the inputs, outputs and attrs, which share one namespace on the Inst."""
    taken = {"op", "name", *reserved}

    def claim(name: str) -> str:
        name = _identifier(name)
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    return (
        [claim(arg.name) for arg in op_def.input_arg],
        [claim(arg.name) for arg in op_def.output_arg],
        [claim(attr.name) for attr in op_def.attr],
    )


def _identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    if not name[:1].isalpha():  # leading underscores belong to the runtime
        name = "x" + name
    return name + "_" if keyword.iskeyword(name) else name
