"""Recognises the files that people take for a TensorFlow graph, and says what to do with each."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from tfops.errors import ModelError

_HEAD_BYTES = 4096
_LFS_POINTER = b"version https://git-lfs"
_TFLITE = rb".{4}TFL3"
_EXPORT = "load it with keras.saving.load_model, and write a SavedModel with model.export(folder)"
_NO_CONVERTER = "tfops converts no other formats, so give the TensorFlow model that it came from"


class Format(NamedTuple):
    start: bytes  # a regular expression for the file's first bytes
    description: str
    advice: str
    is_model: bool = True


# The first that fits counts. Zip files are told apart by the name of their first member.
_FORMATS = [
    Format(_LFS_POINTER, "a Git LFS pointer", "fetch the real file with `git lfs pull`"),
    Format(rb"\x89HDF", "an HDF5 file, such as a Keras .h5 model", _EXPORT),
    Format(rb"PK\x03\x04.{26}(metadata|config)\.json", "a .keras model", _EXPORT),
    Format(rb"PK\x03\x04.{26}[^/]*/data\.pkl", "a PyTorch file", _NO_CONVERTER),
    Format(rb"PK\x03\x04.{26}[^\0]*\.npy", "a NumPy .npz file", "pass inputs as `feeds`", False),
    Format(rb"\x93NUMPY", "a NumPy .npy file", "pass inputs as `feeds`, in an .npz", False),
    Format(rb"PK\x03\x04", "a zip archive", "unzip it, and give the model's folder"),
    Format(rb"\x1f\x8b|.{257}ustar", "a gzip or tar archive", "unpack it, and give the model"),
    Format(
        _TFLITE,
        "a TensorFlow Lite model",
        "give the model that it was converted from; `tfops compare` takes this one as the second",
    ),
    # Its first field is a version, like a SavedModel's, but that one is always 1.
    Format(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", "an ONNX model", _NO_CONVERTER),
    Format(rb'.{4}\0{4}\{"', "a safetensors file", _NO_CONVERTER),
    Format(rb'\s*\{.*"(modelTopology|weightsManifest)"', "a TensorFlow.js model", _NO_CONVERTER),
    Format(
        rb"(?i:\s*<(!doctype html|html))",
        "a web page",
        "the download probably failed, so fetch the raw file",
        False,
    ),
]


def head_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def recognised(head: bytes) -> Format | None:
    return next((each for each in _FORMATS if re.match(each.start, head, re.DOTALL)), None)


def is_tflite(path: Path) -> bool:
    return path.is_file() and bool(re.match(_TFLITE, head_of(path), re.DOTALL))


def refuse_foreign(file: Path, head: bytes) -> None:
    if found := recognised(head):
        raise ModelError(f"{file} is {found.description}: {found.advice}")


def refuse_pointer(file: Path) -> None:
    """For a part of a model that may hold anything but a Git LFS pointer."""
    if (head := head_of(file)).startswith(_LFS_POINTER):
        refuse_foreign(file, head)
