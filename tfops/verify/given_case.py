"""A case whose inputs and attrs the user gives, in an .npz file."""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from tfops.errors import ArgumentValueError
from tfops.runtime.registry import describe
from tfops.schema import npz
from tfops.verify.trial import Case


def read(path: Path, op_type: str, seed: int) -> Case:
    """What the file leaves out is made from the op's definition."""
    op = describe(op_type)
    assert op.signature
    if op.must_lower and op.family:
        raise ArgumentValueError(
            f"{op_type} is lowered, so it needs a reference: see tfops.testing"
        )
    arrays = npz.read(path)
    inputs, attrs = {arg.name: arg for arg in op.signature.inputs}, op.signature.passed_attrs
    if unknown := [name for name in arrays if name not in inputs and name not in attrs]:
        known = ", ".join([*inputs, *attrs])
        raise ArgumentValueError(f"{path}: {op_type} takes no {unknown[0]!r}; it takes {known}")
    typed = (arrays[name] for name, arg in inputs.items() if name in arrays and arg.type_attr)
    dtype = next((tf.as_dtype(array.dtype) for array in typed), tf.float32)
    values = {name: array if name in inputs else array.tolist() for name, array in arrays.items()}
    return Case(op_type, dtype, seed=seed, values=values)
