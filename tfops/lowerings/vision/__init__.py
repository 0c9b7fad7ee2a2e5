"""DeformConv2d, Unfold and UpsampleNearest2d. Images are NCHW."""

from tfops.lowerings.vision import deform, unfold, upsample

__all__ = ["deform", "unfold", "upsample"]
