"""Reads and writes NumPy's .npz files."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tfops.errors import FeedError
from tfops.schema import limits


def read(path: Path) -> dict[str, npt.NDArray[Any]]:
    """Returns the arrays by name. A damaged file, or too large an array, is a FeedError."""
    with path.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                names = archive.namelist()
                return {name.removesuffix(".npy"): _member(archive, name) for name in names}
        except Exception as error:  # zipfile, zlib and NumPy's parser each have their own kinds
            raise FeedError(f"{path} is no .npz file of plain arrays: {error}") from None


def _member(archive: zipfile.ZipFile, name: str) -> npt.NDArray[Any]:
    npy = np.lib.format
    with archive.open(name) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = header(file)
        if (size := math.prod(shape) * dtype.itemsize) > limits.FEED_BYTES:
            raise ValueError(f"{name} claims {size:,} bytes, and the limit is 2 GB")
        file.seek(0)
        return npy.read_array(file)


def to_bytes(arrays: Mapping[str, npt.NDArray[Any]]) -> bytes:
    """Returns the content of a file. Unlike `np.savez`, it takes any name for an array."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
    return buffer.getvalue()
