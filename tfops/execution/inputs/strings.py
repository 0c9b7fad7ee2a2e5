"""Draws the values of string inputs: words, numbers, Examples, or small audio and image files."""

from __future__ import annotations

import base64
import io
import math
import wave
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfops.ir import GraphIr, NodeIr
from tfops.runtime.tf import execution
from tfops.types import Array

Random: TypeAlias = np.random.Generator
Numbers: TypeAlias = Callable[[tf.DType, int], Array]  # draws so many numbers of a dtype

WORDS = (b"the", b"a", b"of", b"and", b"cat", b"runs", b"7", "é".encode())
_IMAGE_SIZE = (48, 40)
_SAMPLE_RATE = 16_000


class StringGenerator:
    """Makes strings of the kind that the nodes which read an input can parse."""

    def __init__(self, graph: GraphIr, readers: Sequence[NodeIr]) -> None:
        """`readers` are the nodes that depend on the input, in dependency order."""
        self._graph = graph
        self._parsers = [node for node in readers if node.op_type in _MAKERS]

    def draw(
        self,
        random: Random,
        words: Sequence[bytes],
        numbers: Numbers,
        is_even: bool,
        depth: int = 0,
    ) -> bytes:
        """`depth` counts the parsers that the string has already passed.

        If it `is_even`, a feature of any length has one value.
        """
        for node in self._parsers[depth : depth + 1]:
            draw = _Draw(
                self._graph,
                node,
                random,
                numbers,
                lambda: self.draw(random, words, numbers, is_even, depth + 1),
                is_even,
            )
            return _MAKERS[node.op_type](draw)
        return b" ".join(words[i] for i in random.integers(len(words), size=random.choice([1, 5])))


class _Draw:
    """Makes one string for one parser. `inner` makes a string for what the parser passes on."""

    def __init__(
        self,
        graph: GraphIr,
        node: NodeIr,
        random: Random,
        numbers: Numbers,
        inner: Callable[[], bytes],
        is_even: bool,
    ) -> None:
        self._is_even = is_even
        self._graph = graph
        self._record: Any = node.operation
        self._result = node.outputs[0]
        self._random = random
        self._numbers = numbers
        self._inner = inner

    def example(self) -> bytes:
        """A tf.train.Example with the features that the node asks for."""
        record, example = self._record, tf.train.Example()
        dense = zip(
            self._keys(record.dense_keys), record.dense_shapes, record.dense_defaults, strict=False
        )
        wanted = [
            (key, default.dtype, math.prod(size or 1 for size in shape or ()))
            for key, shape, default in dense
            if 0 in (default.shape or ()) or self._random.random() < 0.75  # or it has its default
        ]
        uneven = [*zip(self._keys(record.sparse_keys), record.sparse_types, strict=False)]
        if hasattr(record, "ragged_keys"):
            uneven += zip(self._keys(record.ragged_keys), record.ragged_value_types, strict=False)
        counts = [1] if self._is_even else [0, 1, 2, 2, 3]
        wanted += [(key, dtype, self._random.choice(counts)) for key, dtype in uneven]
        for key, dtype, count in wanted:
            feature = example.features.feature[key]
            if dtype == tf.string:
                feature.bytes_list.value.extend(self._inner() for _ in range(count))
            else:
                listed = feature.int64_list if dtype == tf.int64 else feature.float_list
                listed.value.extend(self._numbers(dtype, count).tolist())
        return bytes(example.SerializeToString(deterministic=True))

    def number(self) -> bytes:
        return str(self._numbers(self._result.dtype, 1)[0]).encode()

    def base64(self) -> bytes:
        return base64.urlsafe_b64encode(self._inner())

    def wav(self) -> bytes:
        """A second of a noisy tone."""
        phase = np.arange(_SAMPLE_RATE) * self._random.uniform(0.02, 1)
        signal = np.sin(phase) * self._random.random() + self._random.uniform(-1, 1, phase.size)
        with wave.open(buffer := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes((signal * 16_000 * self._random.random()).astype("<i2").tobytes())
        return buffer.getvalue()

    def png(self) -> bytes:
        return self._encoded(tf.io.encode_png)

    def jpeg(self) -> bytes:
        return self._encoded(tf.io.encode_jpeg)

    def bmp(self) -> bytes:
        height, width, _ = (pixels := self._pixels(3)).shape
        rows = np.pad(pixels.reshape(height, -1), [(0, 0), (0, -3 * width % 4)]).tobytes()
        header = [54 + len(rows), 0, 54, 40, width, height, 24 << 16 | 1, 0, len(rows), 0, 0, 0, 0]
        return b"BM" + np.array(header, "<u4").tobytes() + rows

    def _encoded(self, encode: Callable[[Array], tf.Tensor]) -> bytes:
        with execution.eagerly_on_cpu():
            return bytes(encode(self._pixels()).numpy())

    def _pixels(self, channels: int | None = None) -> Array:
        """Of the size that the graph states, if it does."""
        known = (self._result.symbolic.static_shape or ())[-3:] or (None, None, None)
        shape = [own or usual for own, usual in zip(known, (*_IMAGE_SIZE, 3), strict=True)]
        shape[-1] = channels or (1 if shape[-1] == 1 else 3)
        return self._random.integers(self._random.integers(2, 257), size=shape).astype(np.uint8)

    def _keys(self, tensors: object) -> list[bytes]:
        constants = map(self._graph.constant, tf.nest.flatten(tensors))
        return [key for value in constants if value is not None for key in value.flat]


_MAKERS: dict[str, Callable[[_Draw], bytes]] = {
    "DecodeAndCropJpeg": _Draw.jpeg,
    "DecodeBase64": _Draw.base64,
    "DecodeBmp": _Draw.bmp,
    "DecodeImage": _Draw.png,
    "DecodeJpeg": _Draw.jpeg,
    "DecodePng": _Draw.png,
    "DecodeWav": _Draw.wav,
    "ExtractJpegShape": _Draw.jpeg,
    "ParseExample": _Draw.example,
    "ParseExampleV2": _Draw.example,
    "StringToNumber": _Draw.number,
}
