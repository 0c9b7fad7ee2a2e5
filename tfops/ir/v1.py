"""Version 1 of the interface that generated records are written against; see `runtime.v1`."""

from tfops.ir.attr_values import FunctionRefIr
from tfops.ir.constants import ConstantIr
from tfops.ir.frozen import Options
from tfops.ir.records import NewId, Record
from tfops.ir.tensors import TensorIr
from tfops.types import DType, DTypeLike, FunctionRef, Shape, ShapeLike, TensorLike

__all__ = [
    "ConstantIr", "DType", "DTypeLike", "FunctionRef", "FunctionRefIr", "NewId", "Options",
    "Record", "Shape", "ShapeLike", "TensorIr", "TensorLike",
]  # fmt: skip
