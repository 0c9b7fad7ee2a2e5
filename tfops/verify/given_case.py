"""A case whose inputs and attrs the user gives, in an .npz file."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentValueError, Error
from tfops.runtime.registry import describe
from tfops.schema import npz
from tfops.sessions import feeds
from tfops.verify.trial import Case


def read(path: Path, op_type: str, seed: int) -> Case:
    """What the file leaves out is made from the op's definition. Numbers may change precision."""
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
    values = {name: array.tolist() for name, array in arrays.items()}
    dtypes: dict[str, tf.DType] = {}  # of the type attrs
    for name in (name for name in inputs if name in arrays):
        arg, own = inputs[name], tf.as_dtype(arrays[name].dtype)
        if not (dtype := arg.dtype):
            allowed = op.signature.attrs[arg.type_attr or arg.type_list_attr].allowed or [own]
            alike = (
                each
                for each in (own, *allowed)
                if each in allowed and each.is_floating == own.is_floating
            )
            dtype = dtypes.setdefault(arg.type_attr or name, next(alike, allowed[0]))
        try:
            values[name] = np.asarray(feeds.converted(arrays[name], dtype))
        except Error as error:
            raise error.within(f"{path}: {name!r}") from None
    return Case(op_type, next(iter(dtypes.values()), tf.float32), seed=seed, values=values)
