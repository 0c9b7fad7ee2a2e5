"""Sampling and resizing of volumes, and pooling of boxes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torchvision

from benchmarks.timing import Result
from benchmarks.vision.sides import against_torch
from tfops import ops

LIMITS = (0.8, 0.8)


def _roi_align_in_torch(x: Any, boxes: Any, **attrs: Any) -> Any:
    """Its boxes have no gradient, where ours have one of zeros."""
    out = torchvision.ops.roi_align(x, boxes.detach(), **attrs)
    return out + 0 * boxes.sum() if boxes.requires_grad else out


def results() -> Iterator[Result]:
    random = np.random.default_rng(0)
    volume = random.standard_normal((1, 16, 96, 96, 96), np.float32)
    places = np.stack(np.meshgrid(*[np.linspace(-1, 1, 96)] * 3, indexing="ij")[::-1], -1)
    grid = np.float32(places + random.normal(0, 4 / 96, (1, *places.shape)))
    theirs = partial(torch.nn.functional.grid_sample, align_corners=False)
    yield from against_torch("grid_sample, volume", ops.grid_sample, theirs, [volume, grid], LIMITS)

    theirs = partial(torch.nn.functional.interpolate, scale_factor=1.5, mode="trilinear")
    ours: Any = partial(ops.upsample_linear, scale=1.5)
    yield from against_torch("upsample_linear x1.5, volume", ours, theirs, [volume], LIMITS)

    corners = np.sort(random.uniform(0, [68, 50], (512, 2, 2)), 1).reshape(512, 4)
    boxes = np.float32(np.column_stack([random.integers(2, size=512), corners]))
    arrays = [random.standard_normal((2, 256, 50, 68), np.float32), boxes]
    for ratio in (2, -1):
        attrs: dict[str, Any] = {"output_size": (7, 7), "sampling_ratio": ratio}
        ours, theirs = partial(ops.roi_align, **attrs), partial(_roi_align_in_torch, **attrs)
        yield from against_torch(f"roi_align, ratio {ratio}", ours, theirs, arrays, LIMITS)
