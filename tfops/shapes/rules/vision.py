"""Our own ops."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tfops.shapes.context import Op, invalid, replaced
from tfops.shapes.errors import InferShapesError
from tfops.shapes.expr import maximum
from tfops.shapes.rule import rule
from tfops.shapes.tensor import SymShape, SymTensor


@contextmanager
def _blaming(argument: str) -> Iterator[None]:
    try:
        yield
    except InferShapesError as error:
        raise error.within(argument) from None


@rule("DeformConv2d")
def deform_conv2d(
    op: Op, x: SymTensor, offset: SymTensor, weight: SymTensor, *optional: SymTensor
) -> SymShape:
    with _blaming("argument 'weight'"):
        outputs, per_group, *kernel = op.shape(weight, 4)
        op.gen.divide(outputs, op["weight_groups"])
    options = op.counts("stride", 2), op.counts("padding", 2, 0), op.counts("dilation", 2)
    with _blaming("argument 'x'"):
        batch, channels, *image = op.shape(x, 4)
        op.gen.divide(op.gen.equal(channels, per_group * op["weight_groups"]), op["offset_groups"])
        sizes = []
        for size, taps, stride, padding, gap in zip(image, kernel, *options, strict=True):
            overhang = (taps - 1) * gap + 1 - 2 * padding
            op.gen.at_least(size, overhang)
            sizes.append((size - overhang) // stride + 1)
    samples = op["offset_groups"] * kernel[0] * kernel[1]
    with _blaming("argument 'offset'"):
        batch, _, *sizes = op.same((batch, 2 * samples, *sizes), op.shape(offset, 4))
    for mask in optional[: op["num_masks"]]:
        with _blaming("argument 'mask'"):
            op.same((batch, samples, *sizes), op.shape(mask, 4))
    for bias in optional[op["num_masks"] :]:
        with _blaming("argument 'bias'"):
            op.same((outputs,), op.shape(bias, 1))
    return (batch, outputs, *sizes)


@rule("Unfold")
def unfold(op: Op, x: SymTensor) -> SymShape:
    shape = op.shape(x)
    with _blaming("attr 'dim'"):
        at = op.axis(op["dim"], len(shape))
    return (
        *replaced(shape, at, maximum((shape[at] - op["size"]) // op["step"] + 1, 0)),
        op["size"],
    )


@rule("UpsampleNearest2d")
def upsample(op: Op, x: SymTensor, size: SymTensor | None = None) -> SymShape:
    batch, channels, height, width = op.shape(x, 4)
    if (size is None) != bool(op["scale"]):
        raise invalid("exactly one of 'size' and 'scale' must be given")
    if size is not None:
        return (batch, channels, *op.sizes(size, 2))
    rows, columns = op.counts("scale", 2)
    return (batch, channels, height * rows, width * columns)


@rule("UpsampleNearest2dBackward")
def upsample_backward(op: Op, grad: SymTensor, input_size: SymTensor) -> SymShape:
    shape, size = op.shape(grad, 4), op.sizes(input_size, 2)
    if op["scale"]:
        size = op.same(size, [*map(op.gen.divide, shape[2:], op.counts("scale", 2))])
    return (*shape[:2], *size)
