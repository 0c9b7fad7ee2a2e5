"""Graphs as immutable data. Each op's record, `<Op>OpIr`, is loaded from here on first use."""

import importlib
from typing import TYPE_CHECKING

from tfops import autograph
from tfops.ir.attr_values import FunctionRefIr as FunctionRefIr
from tfops.ir.constants import ConstantIr as ConstantIr
from tfops.ir.graph import FunctionIr as FunctionIr, GraphIr as GraphIr
from tfops.ir.nodes import NodeIr as NodeIr, OutputIr as OutputIr
from tfops.ir.records import OpaqueOpIr as OpaqueOpIr, OpIr as OpIr
from tfops.ir.rewriting.editor import Editor as Editor
from tfops.ir.rewriting.pipelines import (
    Pass as Pass,
    Pipeline as Pipeline,
    PipelineResult as PipelineResult,
    StepReport as StepReport,
)
from tfops.ir.rewriting.rules import Rule as Rule, value_of as value_of
from tfops.ir.tensors import TensorIr as TensorIr
from tfops.schema.traits import Trait as Trait

for _name in list(globals()):
    if _name[0].isupper() or _name == "value_of":
        autograph.leave_alone(globals()[_name])

if TYPE_CHECKING:
    from tfops.ir import passes as passes
    from tfops.ops.ir import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "passes":  # they are written on the names above, as a user's are
            return importlib.import_module("tfops.ir.passes")
        records = importlib.import_module("tfops.ops.ir")
        if name not in records.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(records, name)

    def __dir__() -> list[str]:
        return [*globals(), "passes", *importlib.import_module("tfops.ops.ir").__all__]
