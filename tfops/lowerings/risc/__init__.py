"""The 49 `Risc*` ops, which TensorFlow registers with no kernel. Each means what its namesake does."""

from tfops.lowerings.risc import control, elementwise, layout, linalg, sort, windows

__all__ = ["control", "elementwise", "layout", "linalg", "sort", "windows"]
