"""The values of constants. Each is held once, however many graphs and protos refer to it."""

from __future__ import annotations

import contextlib
import math
import uuid
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfops.errors import ArgumentValueError, Error
from tfops.runtime.calls import sources
from tfops.runtime.registry import describe
from tfops.runtime.tf import execution
from tfops.schema import limits, literals, text
from tfops.schema.protos import AttrValue, GraphDef, NodeDef, TensorProto
from tfops.schema.traits import Trait
from tfops.shapes.tensor import MAX_VALUES
from tfops.types import Array, DType, DTypeLike

# A proto of ours may hold a key of this table in place of a large value's bytes, so that copying
# a GraphDef does not copy its weights. TensorFlow would refuse such a proto as too short.
_REFERRED: weakref.WeakValueDictionary[bytes, ConstantIr] = weakref.WeakValueDictionary()
_MOST_COPIED_BYTES = 4096
# The dtypes whose elements are no numbers, and where a TensorProto keeps them.
MESSAGE_FIELDS = {tf.variant: "variant_val", tf.resource: "resource_handle_val"}


@dataclass(frozen=True, repr=False)
class ConstantIr:
    """The value of a tensor attr. Its bytes are shared by every copy, and hashed once."""

    dtype: DType[Any]
    shape: tuple[int, ...]
    # Numbers in row-major order, or one number that all elements equal; else an item per element.
    data: bytes | tuple[bytes, ...]

    def __post_init__(self) -> None:
        count, data = math.prod(self.shape), self.data
        has_items = self.dtype == tf.string or self.dtype in MESSAGE_FIELDS
        width = 1 if has_items else np.dtype(self.dtype.as_numpy_dtype).itemsize
        fitting = (count * width, min(count, 1) * width)
        if (
            has_items != isinstance(data, tuple)
            or len(data) not in fitting
            or min(self.shape, default=0) < 0
        ):
            raise ArgumentValueError(f"the data does not fit {self.dtype.name}{list(self.shape)}")
        first = data[:width]
        if data[-width:] == first == data[width : 2 * width] and data == first * count:
            object.__setattr__(self, "data", first)

    @classmethod
    def of(cls, value: object, dtype: DTypeLike[Any] | None = None) -> ConstantIr:
        """Makes one from a NumPy value, an eager tensor, a Python literal or a TensorProto."""
        if isinstance(value, ConstantIr):
            return value
        if isinstance(value, TensorProto):
            return cls._of_proto(value)
        array, found = sources.to_array(value, dtype)
        if found == tf.string:
            return cls(found, array.shape, tuple(map(text.to_bytes, array.flat)))
        return cls(found, array.shape, array.tobytes())

    @classmethod
    def _of_proto(cls, proto: TensorProto) -> ConstantIr:
        dtype, shape = tf.as_dtype(proto.dtype), tuple(dim.size for dim in proto.tensor_shape.dim)
        if dtype in MESSAGE_FIELDS:
            messages = getattr(proto, MESSAGE_FIELDS[dtype])
            return cls(
                dtype, shape, tuple(m.SerializeToString(deterministic=True) for m in messages)
            )
        if proto.tensor_content and dtype == tf.string:  # their lengths, and then their bytes
            with execution.eagerly_on_cpu():
                try:
                    return cls.of(tf.io.parse_tensor(proto.SerializeToString(), dtype))
                except tf.errors.OpError:
                    raise ArgumentValueError(f"the data does not fit string{list(shape)}") from None
        if content := proto.tensor_content:
            known = _REFERRED.get(content) if len(content) <= _MOST_COPIED_BYTES else None
            return known or cls(dtype, shape, content)
        # A proto may list just the first elements, the last of which repeats: perhaps 10**9 times.
        listed = sum(len(value) for key, value in proto.ListFields() if key.name.endswith("_val"))
        if listed <= 1 + dtype.is_complex and 0 not in shape:
            proto = TensorProto.FromString(proto.SerializeToString())
            proto.ClearField("tensor_shape")
        most = max(limits.SPELT_OUT_BYTES, limits.SPELT_OUT_FACTOR * proto.ByteSize())
        if literals.full_size(proto) > most:
            raise ArgumentValueError(
                f"{listed} listed values stand for all of {dtype.name}{list(shape)}, "
                f"which is more than {most:,} bytes"
            )
        array = tf.make_ndarray(proto)
        return cls(dtype, shape, tuple(array.flat) if dtype == tf.string else array.tobytes())

    def numpy(self) -> Array:
        """Returns the value as a read-only array, without copying its numbers."""
        data = self.data
        kind = self.dtype.as_numpy_dtype if isinstance(data, bytes) else object
        flat = np.frombuffer(data, kind) if isinstance(data, bytes) else np.array(data, kind)
        return np.broadcast_to(flat.reshape(() if flat.size == 1 else self.shape), self.shape)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def write(self, proto: TensorProto, with_data: bool = True) -> None:
        """Fills a TensorProto with the dtype, the shape and, if `with_data`, the elements."""
        proto.dtype = self.dtype.as_datatype_enum
        proto.tensor_shape.CopyFrom(tf.TensorShape(self.shape).as_proto())
        if not with_data:
            return
        if self.dtype in MESSAGE_FIELDS:
            for message in self.data:
                getattr(proto, MESSAGE_FIELDS[self.dtype]).add().ParseFromString(message)
        elif isinstance(self.data, tuple):
            proto.string_val.extend(self.data)
        elif (array := self.numpy()).nbytes == len(self.data):
            limits.require_constant_size(array.nbytes)
            proto.tensor_content = self.data
        elif single := _as_one_element(array.flat[:1], self.dtype):
            single.tensor_shape.CopyFrom(proto.tensor_shape)
            proto.CopyFrom(single)
        else:
            limits.require_constant_size(array.nbytes)
            proto.tensor_content = array.tobytes()

    def __repr__(self) -> str:
        head = f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"
        is_short = math.prod(self.shape) <= 8 and self.dtype not in MESSAGE_FIELDS
        return f"<{head} {self.numpy().tolist()}>" if is_short else f"<{head}>"


def _as_one_element(element: Array, dtype: tf.DType) -> TensorProto | None:
    """A proto that lists the element, unless that would change its bits, as for some NaNs."""
    proto = tf.make_tensor_proto(element, dtype)
    is_exact = not proto.tensor_content and tf.make_ndarray(proto).tobytes() == element.tobytes()
    return proto if is_exact else None


def constant_of(tensor: tf.Tensor) -> ConstantIr:
    """With one copy of an eager tensor's data."""
    if tensor.dtype in (tf.string, tf.variant):
        return ConstantIr.of(TensorProto.FromString(tf.io.serialize_tensor(tensor).numpy()))
    return ConstantIr(tensor.dtype, tuple(tensor.shape), np.asarray(tensor).tobytes())


def is_weight(value: ConstantIr) -> bool:
    """Whether it is numbers that are too large to copy, and that shape inference does not read."""
    is_large = len(value.data) > _MOST_COPIED_BYTES and math.prod(value.shape) > MAX_VALUES
    return is_large and isinstance(value.data, bytes)


def write_by_reference(value: ConstantIr, proto: TensorProto) -> None:
    """Like `value.write`, but a weight's proto only refers to it, for as long as it lives."""
    value.write(proto, with_data=not is_weight(value))
    if is_weight(value):
        proto.tensor_content = key = uuid.uuid4().bytes
        _REFERRED[key] = value


def referred(node: NodeDef) -> ConstantIr | None:
    """Returns the weight that a node refers to, if any."""
    is_constant = describe(node.op).has(Trait.CONSTANT) and "value" in node.attr
    return _REFERRED.get(node.attr["value"].tensor.tensor_content) if is_constant else None


def take_weights(graph_def: GraphDef) -> list[ConstantIr]:
    """Has its constants refer to their weights, which it returns. The caller must keep those."""
    found = []
    for node in graph_def.node:
        if not describe(node.op).has(Trait.CONSTANT) or "value" not in node.attr:
            continue
        proto, dtype = node.attr["value"].tensor, node.attr.get("dtype", AttrValue()).type
        is_plain = proto.dtype == dtype != tf.string and all(n[0] == "^" for n in node.input)
        if is_plain and len(content := proto.tensor_content) > _MOST_COPIED_BYTES:
            with contextlib.suppress(Error, TypeError):  # a damaged one is reported with its node
                shape = tuple(dim.size for dim in proto.tensor_shape.dim)
                if is_weight(value := ConstantIr(tf.as_dtype(dtype), shape, content)):
                    write_by_reference(value, proto)
                    found.append(value)
    return found


def with_weight(node: NodeDef) -> NodeDef:
    """Returns the node as TensorFlow can read it."""
    if (value := referred(node)) is None:
        return node
    (whole := NodeDef()).CopyFrom(node)
    value.write(whole.attr["value"].tensor)
    return whole


def put_weights_back(graph_def: GraphDef) -> GraphDef:
    for node in graph_def.node:
        if (value := referred(node)) is not None:
            value.write(node.attr["value"].tensor)
    return graph_def
