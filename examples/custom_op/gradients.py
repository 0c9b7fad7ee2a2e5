"""The gradient of RunningMax. The package `example_ops` is generated from running_max.cc."""

from typing import Any

from example_ops import ExampleRunningMaxInst

import tfops
from tfops import ops


@tfops.gradient(ExampleRunningMaxInst)
def running_max_gradient(inst: ExampleRunningMaxInst[Any], grad: tfops.Output[Any]) -> tfops.Inst:
    """Each peak sends its gradient to the values that reach it, in equal shares."""
    values, peaks = inst.values().tensor, inst.peaks()
    is_peak = ops.cast(ops.equal(values[..., None, :], peaks[..., None]), DstT=grad.dtype)
    below, above = (0, -1) if inst.reverse() else (-1, 0)
    so_far = ops.matrix_band_part(is_peak, below, above)
    shares = so_far / ops.sum(so_far, -1, keep_dims=True)
    return ops.sum(shares * grad[..., None], -2)
