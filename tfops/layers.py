"""Keras layers for the vision ops. Import this module before loading a model that has them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import keras
import tensorflow as tf

from tfops import autograph, ops
from tfops.errors import ArgumentValueError, Error, ShapeError, UnavailableFeatureError
from tfops.extensions import checks
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.vision import (
    deform,
    grid_sample,
    roi_align,
    unfold,
    upsample,
    upsample_linear,
)
from tfops.runtime import packages
from tfops.shapes.conditions import SymbolGen
from tfops.shapes.context import Op
from tfops.shapes.rule import FunctionRule, RuleFunction
from tfops.shapes.tensor import SymTensor

__all__ = [
    "DeformConv2d",
    "GridSample",
    "RoiAlign",
    "Unfold",
    "UpsampleLinear",
    "UpsampleNearest2d",
]

DataFormat = Literal["channels_last", "channels_first"]
Pair = int | Sequence[int]
Shape = Sequence[int | None]
Initializer = str | Mapping[str, object] | Callable[..., object]

_Layer: Any = keras.layers.Layer
_serializable: Any = keras.saving.register_keras_serializable(package="tfops")


def _pair(name: str, value: Pair, least: int = 1) -> tuple[int, int]:
    values = tuple(value) if isinstance(value, Sequence) else (value, value)
    if not all(isinstance(n, int) for n in values):
        raise ArgumentValueError(f"{name!r} must be an int or 2 ints, got {value!r}")
    return checks.pair(name, values, least)


def _attr(op_type: str, name: str, value: object) -> Any:
    """Checked as the op's function would."""
    attr = packages.signature(packages.BUILT_IN, op_type).attrs[name]
    try:
        return attr.decode(attr.encode(attr.check(value)))
    except Error as error:
        raise ArgumentValueError(f"{name!r}: {error}") from None


def _output_shape(
    rule: RuleFunction, attrs: Mapping[str, object], *inputs: Shape | SymTensor
) -> tuple[int | None, ...]:
    sym_gen = SymbolGen()
    symbolic = [
        x
        if isinstance(x, SymTensor)
        else SymTensor(tuple(sym_gen.fresh() if n is None else n for n in x))
        for x in inputs
    ]
    [out] = FunctionRule(rule, attrs).infer_shapes(symbolic, sym_gen)
    return out.static_shape or ()


class _OpLayer(_Layer):  # type: ignore[misc]
    def __init__(self, **kwargs: object) -> None:
        if (backend := keras.backend.backend()) != "tensorflow":
            raise UnavailableFeatureError(
                f"{type(self).__name__}: it builds TensorFlow ops, but Keras runs on {backend}; "
                "set KERAS_BACKEND=tensorflow before Keras is imported"
            )
        super().__init__(**kwargs)

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise error.within(type(self).__name__) from None


class _ImageLayer(_OpLayer):
    """The ops take channels first; Keras's default, which None stands for, is channels last."""

    _RANKS: Sequence[int] = (4,)

    def __init__(self, data_format: DataFormat | None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format or keras.config.image_data_format()
        if self.data_format not in ("channels_last", "channels_first"):
            raise ArgumentValueError(
                f"{type(self).__name__}: 'data_format' must be 'channels_last' or "
                f"'channels_first', got {data_format!r}"
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "data_format": self.data_format}

    def _as_nchw(self, shape: Shape) -> list[int | None]:
        if len(shape) not in self._RANKS:
            ranks = " or ".join(map(str, self._RANKS))
            raise ShapeError(f"images must have rank {ranks}, got shape {shape}")
        return [shape[axis] for axis in self._orders(len(shape))[0]]

    def _own_shape(self, *nchw: int | None) -> tuple[int | None, ...]:
        return tuple(nchw[axis] for axis in self._orders(len(nchw))[1])

    def _to_op(self, x: tf.Tensor) -> tf.Tensor:
        return ops.transpose(x, self._orders(tf.convert_to_tensor(x).shape.rank or 4)[0]).y()

    def _from_op(self, out: tf.Tensor) -> tf.Tensor:
        return ops.transpose(out, self._orders(out.shape.rank or 4)[1]).y()

    def _orders(self, rank: int) -> tuple[list[int], list[int]]:
        """Of the axes: on the way to the op, and back."""
        if self.data_format == "channels_first":
            return [*range(rank)], [*range(rank)]
        return [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]


class _SamplingLayer(_ImageLayer):
    """Casts its own inputs, since Keras would round positions to 16 bits under mixed precision."""

    def __init__(self, data_format: DataFormat | None, **kwargs: object) -> None:
        super().__init__(data_format, **{**kwargs, "autocast": False})

    def _values(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        return tf.cast(x, self.compute_dtype) if x.dtype.is_floating else x

    def _positions(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x, tf.float64 if self.compute_dtype == "float64" else tf.float32)


@_serializable
@autograph.leave_alone
class DeformConv2d(_SamplingLayer):
    """A deformable convolution that owns its kernel and bias.

    Call it on `[x, offset]` or `[x, offset, mask]`, all in `data_format`. The kernel is laid out as
    that of Keras's Conv2D: [height, width, channels / weight_groups, filters].
    """

    def __init__(
        self,
        filters: int,
        kernel_size: Pair,
        *,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        weight_groups: int = 1,
        offset_groups: int = 1,
        use_bias: bool = True,
        kernel_initializer: Initializer = "glorot_uniform",
        bias_initializer: Initializer = "zeros",
        data_format: DataFormat | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(data_format, **kwargs)
        with self._named_errors():
            if min(filters, weight_groups, offset_groups) < 1:
                raise ArgumentValueError(
                    "'filters', 'weight_groups' and 'offset_groups' must be at least 1; "
                    f"got {filters}, {weight_groups} and {offset_groups}"
                )
            SymbolicChecks(Op({}, SymbolGen())).require_divides(
                "weight_groups", weight_groups, filters, "'filters'"
            )
            self.kernel_size = _pair("kernel_size", kernel_size)
            self.stride = _pair("stride", stride)
            self.padding = _pair("padding", padding, least=0)
            self.dilation = _pair("dilation", dilation)
        self.filters = filters
        self.weight_groups = weight_groups
        self.offset_groups = offset_groups
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)

    def build(self, input_shape: Sequence[Shape]) -> None:
        """Checks the shapes of the inputs, and makes the kernel and the bias."""
        if len(input_shape) not in (2, 3) or not isinstance(input_shape[0], Sequence):
            raise ArgumentValueError("DeformConv2d: call it on [x, offset] or [x, offset, mask]")
        self.compute_output_shape(input_shape[:1])  # which checks `x`
        channels = self._as_nchw(input_shape[0])[1]
        if channels is None:
            raise ShapeError("DeformConv2d: the channels of 'x' must be known")
        shape = (*self.kernel_size, channels // self.weight_groups, self.filters)
        self.kernel = self.add_weight(shape, self.kernel_initializer, name="kernel")
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight((self.filters,), self.bias_initializer, name="bias")

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Applies the layer. Keras calls it."""
        cast = [self._values(inputs[0]), self._positions(inputs[1]), *map(self._values, inputs[2:])]
        x, offset, *mask = map(self._to_op, cast)
        weight = ops.transpose(self._values(self.kernel), [3, 2, 0, 1])
        bias = None if self.bias is None else self._values(self.bias)
        out = ops.deform_conv2d(x, offset, weight, mask[0] if mask else None, bias, **self._attrs())
        return self._from_op(out.out())

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[int | None, ...]:
        """Returns the shape of the result for inputs of these shapes."""
        with self._named_errors():
            x, *others = (self._as_nchw(shape) for shape in input_shape if shape is not None)
            offset, *mask = others or [[None] * 4]
            weight = [self.filters, x[1] and x[1] // self.weight_groups, *self.kernel_size]
            attrs = self._attrs() | {"num_masks": len(mask)}
            return self._own_shape(
                *_output_shape(deform.shape_rule, attrs, x, offset, weight, *mask)
            )

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments from which Keras makes the layer again."""
        return {
            **super().get_config(),
            **self._attrs(),
            "filters": self.filters,
            "kernel_size": self.kernel_size,
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
        }

    def _attrs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in deform.ATTRS}


@_serializable
@autograph.leave_alone
class GridSample(_SamplingLayer):
    """Samples an image or a volume at the points of a grid. See `ops.grid_sample`.

    Call it on `[x, grid]`. The grid has its coordinates last in either `data_format`.
    """

    _RANKS = (4, 5)

    def __init__(
        self,
        *,
        mode: Literal["bilinear", "nearest"] = "bilinear",
        padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
        align_corners: bool = False,
        data_format: DataFormat | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(data_format, **kwargs)
        with self._named_errors():
            self.mode = _attr("GridSample", "mode", mode)
            self.padding_mode = _attr("GridSample", "padding_mode", padding_mode)
            self.align_corners = _attr("GridSample", "align_corners", align_corners)

    def build(self, input_shape: Sequence[Shape]) -> None:
        """Checks the shapes of the inputs."""
        self.compute_output_shape(input_shape)  # which checks them

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Applies the layer. Keras calls it."""
        x, grid = self._to_op(self._values(inputs[0])), self._positions(inputs[1])
        out = ops.grid_sample(x, grid, **self._attrs())
        return self._from_op(out.out())

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[int | None, ...]:
        """Returns the shape of the result for inputs of these shapes."""
        with self._named_errors():
            if len(input_shape) != 2 or not isinstance(input_shape[0], Sequence):
                raise ArgumentValueError("call it on [x, grid]")
            x, grid = self._as_nchw(input_shape[0]), input_shape[1]
            return self._own_shape(*_output_shape(grid_sample.shape_rule, {}, x, grid))

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments from which Keras makes the layer again."""
        return {**super().get_config(), **self._attrs()}

    def _attrs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in grid_sample.Options._fields}


@_serializable
@autograph.leave_alone
class RoiAlign(_SamplingLayer):
    """Pools each box to `output_size`. Call it on `[x, boxes]`. See `ops.roi_align`."""

    def __init__(
        self,
        output_size: Pair,
        *,
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = False,
        data_format: DataFormat | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(data_format, **kwargs)
        with self._named_errors():
            self.output_size = _pair("output_size", output_size)
            _attr("RoiAlign", "spatial_scale", spatial_scale)
            self.spatial_scale = float(spatial_scale)  # an attr would round it to float32
            self.sampling_ratio = _attr("RoiAlign", "sampling_ratio", sampling_ratio)
            self.aligned = _attr("RoiAlign", "aligned", aligned)

    def build(self, input_shape: Sequence[Shape]) -> None:
        """Checks the shapes of the inputs."""
        self.compute_output_shape(input_shape)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Applies the layer. Keras calls it."""
        x, boxes = self._to_op(self._values(inputs[0])), self._positions(inputs[1])
        return self._from_op(ops.roi_align(x, boxes, **self._attrs()).out())

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[int | None, ...]:
        """Returns the shape of the result for inputs of these shapes."""
        with self._named_errors():
            if len(input_shape) != 2 or not isinstance(input_shape[0], Sequence):
                raise ArgumentValueError("call it on [x, boxes]")
            x, boxes = self._as_nchw(input_shape[0]), input_shape[1]
            return self._own_shape(*_output_shape(roi_align.shape_rule, self._attrs(), x, boxes))

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments from which Keras makes the layer again."""
        return {**super().get_config(), **self._attrs()}

    def _attrs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in roi_align.Options._fields}


@_serializable
@autograph.leave_alone
class Unfold(_OpLayer):
    """Sliding windows along `dim`, which counts the batch axis. See `ops.unfold`."""

    def __init__(self, dim: int, size: int, step: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.dim, self.size, self.step = dim, size, step

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """Applies the layer. Keras calls it."""
        return ops.unfold(inputs, dim=self.dim, size=self.size, step=self.step).out()

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, ...]:
        """Returns the shape of the result for inputs of these shapes."""
        with self._named_errors():
            attrs = {"dim": self.dim, "size": self.size, "step": self.step}
            return _output_shape(unfold.shape_rule, attrs, input_shape)

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments from which Keras makes the layer again."""
        return {**super().get_config(), "dim": self.dim, "size": self.size, "step": self.step}


@_serializable
@autograph.leave_alone
class UpsampleLinear(_ImageLayer):
    """Resizes one to three axes by exactly one of `scale` and `size`. See `ops.upsample_linear`."""

    _RANKS = (3, 4, 5)

    def __init__(
        self,
        *,
        scale: float | Sequence[float] | None = None,
        size: int | Sequence[int] | None = None,
        align_corners: bool = False,
        data_format: DataFormat | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(data_format, **kwargs)
        with self._named_errors():
            upsample.require_size_or_scale(size is not None, scale is not None)
            self.scale = None if scale is None else _attr("UpsampleLinear", "scale", scale)
            self.size = tuple(size) if isinstance(size, Sequence) else size
            self.align_corners = _attr("UpsampleLinear", "align_corners", align_corners)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """Applies the layer. Keras calls it."""
        x, scale = self._to_op(inputs), self.scale or ()
        out = ops.upsample_linear(x, self.size, scale=scale, align_corners=self.align_corners)
        return self._from_op(out.out())

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, ...]:
        """Returns the shape of the result for inputs of these shapes."""
        with self._named_errors():
            x, attrs = self._as_nchw(input_shape), {"scale": self.scale or ()}
            lengths = [self.size] * (len(x) - 2) if isinstance(self.size, int) else self.size
            size = [] if lengths is None else [SymTensor.from_values(lengths)]
            return self._own_shape(*_output_shape(upsample_linear.shape_rule, attrs, x, *size))

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments from which Keras makes the layer again."""
        own = {"scale": self.scale, "size": self.size, "align_corners": self.align_corners}
        return {**super().get_config(), **own}


@_serializable
@autograph.leave_alone
class UpsampleNearest2d(_ImageLayer):
    """Resizes by exactly one of `scale` and `size`. See `ops.upsample_nearest2d`."""

    def __init__(
        self,
        *,
        scale: float | Sequence[float] | None = None,
        size: Pair | None = None,
        data_format: DataFormat | None = None,
        exact: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(data_format, **kwargs)
        with self._named_errors():
            upsample.require_size_or_scale(size is not None, scale is not None)
            self.scale = (
                None
                if scale is None
                else upsample.factors(_attr("UpsampleNearest2d", "scale", scale))
            )
            self.size = None if size is None else _pair("size", size)
            self.exact = _attr("UpsampleNearest2d", "exact", exact)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """Applies the layer. Keras calls it."""
        x = self._to_op(inputs)
        out = ops.upsample_nearest2d(x, self.size, scale=self.scale or (), exact=self.exact)
        return self._from_op(out.out())

    def compute_output_shape(self, input_shape: Shape) -> tuple[int | None, ...]:
        """Returns the shape of the result for inputs of these shapes."""
        size = [SymTensor.from_values(self.size)] if self.size else []
        with self._named_errors():
            x, attrs = self._as_nchw(input_shape), {"scale": self.scale or ()}
            return self._own_shape(*_output_shape(upsample.shape_rule, attrs, x, *size))

    def get_config(self) -> dict[str, Any]:
        """Returns the arguments from which Keras makes the layer again."""
        return {**super().get_config(), "scale": self.scale, "size": self.size, "exact": self.exact}
