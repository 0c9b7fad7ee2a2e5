"""Version 1 of the interface that generated code is written against.

Users keep the packages that they generate, so these names, the reader methods of `Inst`, and the
layout of the index keep working as they are. A change that cannot do so makes a `v2`.
"""

from typing import TYPE_CHECKING

from typing_extensions import TypeVar as TypeVar

from tfops import dtypes
from tfops.runtime import gradients as _gradients  # noqa: F401  (a gradient may return an Inst)
from tfops.runtime.bindings import (
    binding as binding,
    binding_with_hint as binding_with_hint,
    limited as limited,
)
from tfops.runtime.calls.build import build as build
from tfops.runtime.calls.operands import Operand as Operand, optional as optional
from tfops.runtime.insts.inst import (
    Input as Input,
    Inst as Inst,
    ListInst as ListInst,
    OperandInst as OperandInst,
    TupleInst as TupleInst,
)
from tfops.runtime.packages import (
    register_package as register_package,
    register_records as register_records,
)
from tfops.types import (
    Array as Array,
    DType as DType,
    DTypeLike as DTypeLike,
    FunctionLike as FunctionLike,
    FunctionRef as FunctionRef,
    Output as Output,
    Shape as Shape,
    ShapeLike as ShapeLike,
    TensorLike as TensorLike,
)

# The tags of the dtypes, such as `Float32`, belong to the interface too.
if TYPE_CHECKING:
    from tfops.dtypes import *  # noqa: F403
else:
    globals().update({tag: getattr(dtypes, tag) for tag in dtypes.TAGS})
    __all__ = [
        "Array", "DType", "DTypeLike", "FunctionLike", "FunctionRef", "Input", "Inst", "ListInst",
        "Operand", "OperandInst", "Output", "Shape", "ShapeLike", "TensorLike", "TupleInst",
        "TypeVar", "binding", "binding_with_hint", "build", "limited", "optional",
        "register_package", "register_records", *dtypes.TAGS,
    ]  # fmt: skip
