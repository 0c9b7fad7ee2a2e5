"""Reads and writes NumPy's .npz files."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from tfops.errors import FeedError
from tfops.schema import limits, text

_STRING_FIELDS = ("length", "data")  # of an array of strings that may end in zero bytes


def read(path: Path) -> dict[str, npt.NDArray[Any]]:
    """Returns the arrays by name. A damaged file, or too large an array, is a FeedError."""
    with path.open("rb") as stream:
        if not (start := stream.read(6)).startswith(b"PK"):
            is_one = start == np.lib.format.MAGIC_PREFIX
            kind = "is an .npy file, whose one array has no key" if is_one else "is no .npz file"
            raise FeedError(
                f"{path} {kind}; give it as KEY=FILE, or write arrays by key with np.savez"
            )
        try:
            with zipfile.ZipFile(stream) as archive:
                names = archive.namelist()
                return {
                    name.removesuffix(".npy"): _array(archive.open(name), name) for name in names
                }
        except Exception as error:  # zipfile, zlib and NumPy's parser each have their own kinds
            raise FeedError(f"{path} is no .npz file of plain arrays: {error}") from None


def read_one(stream: IO[bytes]) -> npt.NDArray[Any]:
    """Reads an .npy file."""
    try:
        return _array(stream, "it")
    except Exception as error:
        raise FeedError(f"it is no .npy file of a plain array: {error}") from None


def _array(stream: IO[bytes], name: str) -> npt.NDArray[Any]:
    npy = np.lib.format
    with stream as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = header(file)
        if (size := math.prod(shape) * dtype.itemsize) > limits.FEED_BYTES:
            raise ValueError(f"{name} claims {size:,} bytes, and the limit is 2 GB")
        file.seek(0)
        array = npy.read_array(file)
    if array.dtype.names != _STRING_FIELDS:
        return array
    strings = [data.ljust(length, b"\0") for length, data in array.ravel().tolist()]
    return np.array(strings, object).reshape(array.shape)


def _storable(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """The format has no strings of any length and no bfloat16, and pickles are not safe to read."""
    if array.dtype != object:
        return array if array.dtype.kind != "V" else array.astype(np.float32)
    strings = [text.to_bytes(each) for each in array.ravel()]
    fixed = np.array(strings, bytes)
    if not any(each.endswith(b"\0") for each in strings):  # which NumPy would drop
        return fixed.reshape(array.shape)
    fields = list(zip(_STRING_FIELDS, (np.int64, fixed.dtype), strict=True))
    return np.array([(len(each), each) for each in strings], fields).reshape(array.shape)


def flattened(values: Mapping[str, Any]) -> dict[str, npt.NDArray[Any]]:
    """The parts of a sparse or ragged value get the keys `key[0]`, `key[1]` and so on."""
    found = {}
    for key, value in values.items():
        if hasattr(value, "nested_row_splits"):
            parts = [value.flat_values, *value.nested_row_splits]
        elif hasattr(value, "dense_shape"):
            parts = [value.indices, value.values, value.dense_shape]
        else:
            found[key] = np.asarray(value)
            continue
        found |= {f"{key}[{index}]": np.asarray(part) for index, part in enumerate(parts)}
    return found


def to_bytes(arrays: Mapping[str, npt.NDArray[Any]]) -> bytes:
    """Returns the content of a file. Unlike `np.savez`, it takes any name for an array."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, _storable(array), allow_pickle=False)
    return buffer.getvalue()
