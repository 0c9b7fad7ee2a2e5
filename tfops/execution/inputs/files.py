"""Reads an input's samples from the files that users have, with TensorFlow's own decoders."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.execution.backend import Backend
from tfops.execution.inputs import composites
from tfops.execution.options import Options, is_paths, paths_in
from tfops.models import signatures
from tfops.runtime.tf import execution
from tfops.schema import npz
from tfops.types import Array

_KNOWN = (".npy", ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".wav")
_RECORDS = (".tfrec", ".record")  # anywhere in a name, as before "-00000-of-00004"


class Samples(tuple[Array, ...]):
    """The values of one input, which are tried one after another."""


class _Input(NamedTuple):
    key: str
    dtype: tf.DType
    shape: tf.TensorShape
    bounds: tuple[float, float] | None


def read_all(model: Backend, options: Options) -> dict[str, Any]:
    """Returns the feeds, with Samples for paths, and the parts of composites joined."""
    found = dict(options.feeds)
    chosen = [options.signature] if options.signature in model.signatures else model.signatures
    offered = [model.signatures[name] for name in signatures.in_order(filter(None, chosen))]
    for name, value in options.feeds.items():
        if is_paths(value) and model.analysis:
            [(signature, key), *_] = signatures.inputs_called(name, offered)
            tensor = model.analysis.graph.tensor(signature.inputs[key])
            shape = tf.TensorShape(None) if key in signature.input_parts else tensor.get_shape()
            if (stated := signatures.by_key(options.shapes, signature).get(key)) is not None:
                fixed = tf.TensorShape([n if isinstance(n, int) else None for n in stated])
                shape = shape.merge_with(fixed) if shape.is_compatible_with(fixed) else shape
            bounds = signatures.by_key(options.ranges, signature).get(key)
            samples = _samples(paths_in(value), _Input(key, tensor.dtype, shape, bounds))
            found[name] = samples if len(samples) > 1 else samples[0]
    for signature in offered:
        found = composites.gathered(found, signature)
    return found


def _samples(paths: Sequence[Path], target: _Input) -> Samples:
    found = []
    with execution.eagerly_on_cpu():
        for file in (file for path in paths for file in _files(path, target)):
            try:
                found.append(_fitted(*_decoded(file, target), target))
            except FeedError as error:
                raise error.within(str(file)) from None
    return Samples(found)


def _files(path: Path, target: _Input) -> list[Path]:
    """Of a folder, all files of known kinds. Text files count for strings, if there are no such."""
    if not path.is_dir():
        return [path]
    shown = (f for f in sorted(path.rglob("[!.]*")) if f.is_file())
    files = [f for f in shown if not any(p.startswith(".") for p in f.relative_to(path).parts)]
    known = [file for file in files if file.suffix.lower() in _KNOWN or _has_records(file)]
    if not (taken := known or files * (target.dtype == tf.string)):
        raise FeedError(f"{path} holds no array, image, WAV or TFRecord file")
    if left := [file.name for file in sorted({*files} - {*taken})]:
        more = f" and {len(left) - 1} more" * (len(left) > 1)
        warnings.warn(f"In {path}, {left[0]}{more} is of no known kind, and left out", stacklevel=2)
    return taken


def _has_records(file: Path) -> bool:
    return any(mark in file.name.lower() for mark in _RECORDS)


def _decoded(file: Path, target: _Input) -> tuple[Array, bool]:
    """Also tells whether the last axis is for channels, which an input may leave out."""
    data = file.read_bytes()
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return npz.read_one(io.BytesIO(data)), False
    if target.dtype == tf.string:
        return np.array(_records(file) or data, object), False
    try:
        return (_sound if data[8:12] == b"WAVE" else _image)(data, target), True
    except tf.errors.OpError as error:
        if _records(file):
            raise FeedError(f"its records are strings, and {_described(target)}") from None
        cause = error.message.rpartition("}} ")[2].partition(" [Op:")[0]
        raise FeedError(f"it is no array, image or WAV file that can be read: {cause}") from None


def _records(file: Path) -> list[bytes] | None:
    """Returns None for a file of another kind, which the records' checksums give away."""
    errors = []
    for compression in ("", "GZIP", "ZLIB"):
        try:
            dataset = tf.data.TFRecordDataset([os.fsencode(file)], compression)
            if records := list(dataset.as_numpy_iterator()):
                return records
        except tf.errors.OpError as error:
            errors.append(error.message.rpartition("}} ")[2].partition(" [Op:")[0])
    if _has_records(file):
        raise FeedError(f"it has no records that can be read: {[*errors, 'it is empty'][0]}")
    return None


def _image(data: bytes, target: _Input) -> Array:
    """Floats get the pixels from 0 to 255, or over the input's range if it has one."""
    last = target.shape[-1] if target.shape.rank else None
    is_flat = target.shape.rank == 2 or (target.shape.rank == 3 and (last or 0) > 4)
    channels = 1 if is_flat else last if last in (1, 3, 4) else 3
    depth = tf.uint16 if target.dtype == tf.uint16 else tf.uint8
    try:
        pixels = tf.io.decode_image(data, channels, depth, expand_animations=False)
    except tf.errors.InvalidArgumentError:  # not every decoder converts channels
        pixels = tf.io.decode_image(data, 0, depth, expand_animations=False)
        if channels != 4 and pixels.shape[-1] != channels:
            colour = (
                pixels[..., :3] if pixels.shape[-1] > 2 else tf.tile(pixels[..., :1], [1, 1, 3])
            )
            pixels = tf.image.rgb_to_grayscale(colour) if channels == 1 else colour
    if not target.dtype.is_floating:
        return np.asarray(pixels)
    if target.bounds is None:
        warnings.warn(
            f"The pixels for {target.key!r} go from 0 to 255; `ranges` gives them another scale",
            stacklevel=2,
        )
    low, high = target.bounds or (0, 255)
    return np.asarray(low + np.asarray(pixels) * ((high - low) / 255), target.dtype.as_numpy_dtype)


def _sound(data: bytes, target: _Input) -> Array:
    audio = np.asarray(tf.audio.decode_wav(data).audio)
    return audio if target.dtype.is_floating else np.round(audio * 2**15).astype(np.int16)


def _fitted(array: Array, has_channels: bool, target: _Input) -> Array:
    """It may get a batch of one, and lose a single channel. It is never resized."""
    shape = target.shape
    if shape.rank is None:
        return array[None] if has_channels else array
    for form in _forms(array, has_channels):
        rows = shape[0] if shape.rank else None
        is_several = form is array and rows and form.ndim and not len(form) % rows
        if shape.is_compatible_with(form.shape):
            return form
        if is_several and not has_channels and shape[1:].is_compatible_with(form.shape[1:]):
            return form
    if shape.rank == 0 and array.ndim == 1 and array.dtype == object:
        return array
    raise FeedError(f"it has the shape {list(array.shape)}, and {_described(target)}")


def _forms(array: Array, has_channels: bool) -> Iterator[Array]:
    """One channel of sound goes to an input of two open sizes as a row, and not as a column."""
    bare = [array[..., 0]] if has_channels and array.shape[-1] == 1 else []
    if bare and array.ndim == 2:
        yield bare[0][None]
    yield from (array, array[None], *bare, *(each[None] for each in bare))


def _described(target: _Input) -> str:
    sizes = "" if target.shape.rank is None else target.shape.as_list()
    return f"the input {target.key!r} is {target.dtype.name}{sizes}"
