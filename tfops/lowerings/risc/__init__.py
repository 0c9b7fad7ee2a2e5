"""The 49 `Risc*` ops, which have no kernel. Each means what its stock namesake means."""

from tfops.lowerings.risc import control, elementwise, layout, linalg, sort, windows

__all__ = ["control", "elementwise", "layout", "linalg", "sort", "windows"]
