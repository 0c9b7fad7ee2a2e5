"""The generator's input."""

from dataclasses import dataclass

from tensorflow.core.framework.op_def_pb2 import OpDef


@dataclass(frozen=True)
class Definition:
    """One op to bind, and the little that its OpDef does not say."""

    op_def: OpDef
    family: str  # ops of one family share a module
    in_raw_ops: bool = False
    optional: frozenset[str] = frozenset()  # list inputs that hold one tensor or none


def drop_prose(op_def: OpDef) -> None:
    """Leaves only the facts of a definition."""
    op_def.ClearField("summary")
    for part in (op_def, *op_def.input_arg, *op_def.output_arg, *op_def.attr):
        part.ClearField("description")
    if op_def.HasField("deprecation"):
        op_def.deprecation.ClearField("explanation")
