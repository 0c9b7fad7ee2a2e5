"""Draws the inputs of one signature for each trial."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.execution.analysis import Analysis
from tfops.execution.inputs import families
from tfops.execution.inputs.families import UNIT, Family, NumberSource
from tfops.execution.inputs.sizes import Choice, Sizes
from tfops.execution.inputs.strings import WORDS, StringGenerator
from tfops.execution.options import Ranges
from tfops.models import signatures
from tfops.models.signatures import Signature
from tfops.schema import limits
from tfops.types import Array

# Where an input sets a size, a wild value could use up the memory.
_SMALL_FLOATS, _SMALL_INTEGERS = (0.5, 0.9), (0, 8)
_ODD_WORDS = (b"", b" ", b"The", b"CAT", b"a,b", b"it's", b"-1.5", "Éß猫".encode())


class Trial(NamedTuple):
    feeds: dict[str, Any]
    family: Family | None  # None if nothing was drawn
    sizes: Choice

    @property
    def is_generic(self) -> bool:
        """Whether its values meet ties and thresholds only by chance."""
        return self.family is not None and not self.family.is_exact

    def __str__(self) -> str:
        shapes = (f"{key} {list(getattr(x, 'shape', ()))}" for key, x in self.feeds.items())
        return "; ".join([self.family.name if self.family else "as given", *shapes])


@dataclass(frozen=True)
class _Input:
    tensor: str
    dtype: tf.DType
    is_optional: bool
    bounds: tuple[float, float] | None  # both inclusive
    strings: StringGenerator | None


class InputGenerator:
    """Gives each trial its feeds. It learns from the first model which sizes can run."""

    def __init__(
        self,
        analysis: Analysis,
        signature: Signature,
        given: Mapping[str, object],
        ranges: Ranges,
        left_alone: set[str],
        needed: set[str],
    ) -> None:
        """The optional inputs `left_alone` are never drawn, and the `needed` ones always are."""
        self._given = dict(given)
        self._analysis = analysis
        self._ranges = ranges
        self._safe: Choice | None = None  # the first shapes on which the model ran
        self.small: list[str] = []  # the inputs that are kept small, since they set sizes
        missing = {key: name for key, name in signature.inputs.items() if key not in given}
        if composite := [key for key in missing if key in signature.input_parts]:
            raise FeedError(f"the input {composite[0]!r} is sparse or ragged; give it a value")
        optional = {
            k
            for k in missing.keys() - needed
            if not signatures.is_required(analysis.graph, signature, k)
        }
        is_fed = bool(given) and optional.issuperset(missing) and optional.isdisjoint(ranges)
        self._inputs = {
            key: self._input(key, name, key in optional)
            for key, name in missing.items()
            if not (is_fed or (key in optional and key in left_alone))
        }

    @property
    def draws(self) -> bool:
        """Whether any input is left to draw."""
        return bool(self._inputs)

    @property
    def has_open_range(self) -> bool:
        """Whether it draws a float input that has no range."""
        return any(x.dtype.is_floating and k not in self._ranges for k, x in self._inputs.items())

    def prepare(
        self,
        sizes: Sizes,
        seed: int,
        constants: Sequence[float],
        words: Sequence[bytes],
        is_lossy: bool,
    ) -> Choice:
        """Returns the plainest shapes. If `is_lossy`, floats with no range stay in [0, 1)."""
        self._random = np.random.default_rng(seed)
        self._sources = {key: NumberSource(self._random, constants) for key in self._inputs}
        self._words, self._is_lossy = words, is_lossy
        tensors = [each.tensor for each in self._inputs.values()]
        self._plain, self._varied = sizes.choices(tensors, self._random)
        for key, each in self._inputs.items():
            require_room(key, self._plain[0][each.tensor], each.dtype)
        return self._plain[0]

    def attempts(self, number: int) -> Iterator[Trial]:
        """Yields feeds for this trial, each tamer than the last, until the caller takes one."""
        if not self._inputs:
            yield Trial(self._given, None, {})
            return
        order = families.ORDER
        family = order[number % len(order)]
        chosen = dict.fromkeys(self._inputs, family)
        if number >= len(order) and len(chosen) > 1:  # each input from a family of its own
            chosen = {key: order[self._random.integers(len(order))] for key in chosen}
        if self._safe is None:
            for sizes in self._plain:
                yield self._trial(number, chosen, sizes)
            return
        choices = [self._safe, *self._varied]
        if (sizes := choices[(number + number // len(order)) % len(choices)]) != self._safe:
            yield self._trial(number, chosen, sizes)
        yield self._trial(number, chosen, self._safe)
        if len(chosen) > 1:  # one input may take only some values, as a length does
            floats = [key for key, each in self._inputs.items() if each.dtype.is_floating]
            for keys in dict.fromkeys([tuple(floats), (list(chosen)[number % len(chosen)],)]):
                tamed = {key: chosen[key] if key in keys else UNIT for key in chosen}
                yield self._trial(number, tamed, self._safe)

    def accept(self, trial: Trial) -> None:
        """Notes that the first model ran on this trial."""
        self._safe = self._safe or trial.sizes

    def _input(self, key: str, name: str, is_optional: bool) -> _Input:
        dtype, bounds = self._analysis.graph.tensor(name).dtype, self._ranges.get(key)
        if dtype == tf.string:
            readers = self._analysis.readers(name, through_floats=False)
            return _Input(
                name, dtype, is_optional, bounds, StringGenerator(self._analysis.graph, readers)
            )
        if not (dtype.is_floating or dtype.is_complex or dtype.is_integer or dtype == tf.bool):
            raise FeedError(f"there are no random values of {dtype.name}; give {name!r} one")
        if bounds is None and dtype != tf.bool and self._analysis.decides_sizes(name):
            bounds = _SMALL_INTEGERS if dtype.is_integer else _SMALL_FLOATS
            self.small.append(key)
        if dtype.is_integer and (rows := self._analysis.rows(name)):
            low, high = bounds or (0, rows - 1)
            bounds = (max(low, 0), min(high, rows - 1)) if low < rows and high >= 0 else bounds
        return _Input(name, dtype, is_optional, bounds, None)

    def _trial(self, number: int, chosen: Mapping[str, Family], sizes: Choice) -> Trial:
        feeds, used, switches = dict(self._given), [], 0
        for key, each in self._inputs.items():
            shape, family = sizes[each.tensor], chosen[key]
            if self._is_lossy and key not in self._ranges:
                family = UNIT
            if each.is_optional and number % 3 == 0:
                continue
            if each.dtype == tf.bool and not each.bounds and math.prod(shape) == 1 and number < 16:
                values = np.array(number >> switches & 1, bool)  # every mix of four switches
                switches += 1
            else:
                values = self._values(key, family, math.prod(shape))
                is_spread = family is UNIT and each.bounds
                used.append(family._replace(name="uniform in its range") if is_spread else family)
            feeds[key] = values.reshape(shape)
        name = (
            " and ".join(dict.fromkeys(family.name for family in used)) or "switches and defaults"
        )
        return Trial(feeds, Family(name, UNIT.draw, any(f.is_exact for f in used)), sizes)

    def _values(self, key: str, family: Family, count: int) -> Array:
        each = self._inputs[key]
        if not each.strings:
            return self._numbers(key, family, each.dtype, count)
        words: Sequence[bytes] = WORDS if family is UNIT else (*WORDS, *_ODD_WORDS)
        if self._words and family is not UNIT and self._random.random() < 0.7:
            words = (*self._words, *WORDS[:2])

        def numbers(dtype: tf.DType, count: int) -> Array:
            return self._numbers(key, family, dtype, count)

        return np.array(
            [each.strings.draw(self._random, words, numbers) for _ in range(count)], object
        )

    def _numbers(self, key: str, family: Family, dtype: tf.DType, count: int) -> Array:
        source, bounds, random = self._sources[key], self._inputs[key].bounds, self._random
        if dtype == tf.bool:
            if bounds:
                return random.integers(bounds[0] > 0, 1 + (bounds[1] >= 1), count).astype(bool)
            return random.random(count) < (
                0.5 if family is UNIT else random.choice([0, 0.5, 0.5, 1])
            )
        values = family.draw(source, count)
        if dtype.is_integer:
            least, most = float(dtype.min), float(dtype.max)
            usual = (0, 255 if dtype == tf.uint8 else 1) if family is UNIT else (least, most)
            low, high = bounds or usual
            low, high = math.ceil(max(low, least, -(2**62))), math.floor(min(high, most, 2**62))
            values = np.round(values).astype(np.int64)
            is_outside = (values < low) | (values > high) | (family is UNIT)
            values = np.where(is_outside, random.integers(low, high, count, endpoint=True), values)
        elif bounds:
            inside = np.clip(values, *bounds) if family.is_exact else random.uniform(*bounds, count)
            is_outside = (values < bounds[0]) | (values > bounds[1]) | (family is UNIT)
            values = np.where(is_outside, inside, values)
        if dtype.is_complex:
            values = values + 1j * random.permutation(values)
        elif dtype == tf.float16:
            values = np.clip(values, -6e4, 6e4)
        return np.asarray(values, dtype.as_numpy_dtype)


def require_room(key: str, shape: Sequence[object], dtype: tf.DType) -> None:
    """Refuses an input that is too large to draw. Only the sizes that are numbers count."""
    size = math.prod(n for n in shape if isinstance(n, int)) * dtype.size
    if size > limits.FEED_BYTES:
        raise FeedError(
            f"the input {key!r} would take {size:,} bytes, and the limit is 2 GB; "
            "give it smaller sizes with `shapes`"
        )
