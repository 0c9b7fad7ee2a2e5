"""The generator's input."""

from dataclasses import dataclass

from tensorflow.core.framework.op_def_pb2 import OpDef


@dataclass(frozen=True)
class Definition:
    """One op to bind, and the little that its OpDef does not say."""

    op_def: OpDef
    family: str  # ops of one family share a module
    in_raw_ops: bool = False
