"""Draws the inputs of one signature for each trial."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.execution.analysis import Analysis
from tfops.execution.inputs import composites, families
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
_LIKE = Family("elements of the feeds", UNIT.draw, is_ordinary=True)


class Trial(NamedTuple):
    feeds: dict[str, Any]
    family: Family | None  # None if nothing was drawn
    sizes: Choice
    runs: int = 0  # in a row, if more than the usual

    @property
    def is_generic(self) -> bool:
        """Whether its values meet ties and thresholds only by chance."""
        return self.family is not None and not self.family.is_exact

    @property
    def is_ordinary(self) -> bool:
        """Whether its values were given, or are neither ties nor extremes."""
        return self.family is None or self.family.is_ordinary

    def __str__(self) -> str:
        shapes = (f"{key} {list(getattr(x, 'shape', ()))}" for key, x in self.feeds.items())
        runs = [f"{self.runs} runs"] * bool(self.runs)
        return "; ".join([self.family.name if self.family else "as given", *shapes, *runs])


@dataclass(frozen=True)
class _Input:
    tensor: str
    dtype: tf.DType
    is_optional: bool
    bounds: tuple[float, float] | None  # both inclusive
    strings: StringGenerator | None
    like: Array | None = None  # a sample, whose elements it is given in another shape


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
        like: Mapping[str, Array],
    ) -> None:
        """The optional inputs `left_alone` are never drawn, and the `needed` ones always are."""
        self._given = dict(given)
        self._analysis = analysis
        self._ranges = ranges
        self._safe: Choice | None = None  # the first shapes on which the model ran
        self._rows: dict[str, int] = {}  # of the tables that inputs with no range index
        self.small: list[str] = []  # the inputs that are kept small, since they set sizes
        missing = {key: name for key, name in signature.inputs.items() if key not in given}
        self._composites = {
            key: composites.Drawer(analysis.graph, signature, key)
            for key in missing
            if key in signature.input_parts
        }
        optional = {
            k
            for k in missing.keys() - needed
            if not signatures.is_required(analysis.graph, signature, k)
        }
        is_fed = bool(given) and optional.issuperset(missing) and optional.isdisjoint(ranges)
        self._inputs = {
            key: replace(self._input(key, name, key in optional), like=like.get(key))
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
        order: Sequence[Family],
    ) -> Choice:
        """Returns the plainest shapes. Inputs with no range take the families of this `order`."""
        self._random = np.random.default_rng(seed)
        self._sources = {key: NumberSource(self._random, constants) for key in self._inputs}
        self._words, self._order = words, order
        tensors = [x.tensor for key, x in self._inputs.items() if key not in self._composites]
        self._plain, self._varied = sizes.choices(tensors, self._random)
        for key, each in self._inputs.items():
            require_room(key, self._plain[0].get(each.tensor, ()), each.dtype)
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
                if self._composites or any(each.strings for each in self._inputs.values()):
                    yield self._trial(number, chosen, sizes, is_even=True)
            return
        choices = [self._safe, *self._varied]
        if (sizes := choices[(number + number // len(order)) % len(choices)]) != self._safe:
            yield self._trial(number, chosen, sizes)
        yield self._trial(number, chosen, self._safe)
        if self._composites or any(each.strings for each in self._inputs.values()):
            yield self._trial(number, chosen, self._safe, is_even=True)
        if len(chosen) > 1:  # one input may take only some values, as a length does
            floats = [key for key, each in self._inputs.items() if each.dtype.is_floating]
            for keys in dict.fromkeys([tuple(floats), (list(chosen)[number % len(chosen)],)]):
                tamed = {key: chosen[key] if key in keys else UNIT for key in chosen}
                yield self._trial(number, tamed, self._safe, is_even=True)

    @property
    def safe_sizes(self) -> Choice:
        return self._safe or {}

    def trial(self, family: Family, sizes: Choice, is_special: bool = False) -> Trial:
        """Draws all inputs. Special values go only to the floats that have no bounds."""
        if not self._inputs:
            return Trial(self._given, None, {})
        is_free = {k: x.dtype.is_floating and not x.bounds for k, x in self._inputs.items()}
        chosen = {key: family if free or not is_special else UNIT for key, free in is_free.items()}
        return self._trial(1, chosen, sizes, is_even=True, is_chosen=is_special)

    def beyond_tables(self) -> Iterator[Trial]:
        """Yields trials with one index just outside its table, which some models wrap or clamp."""
        for key, rows in self._rows.items():
            for index in (-1, rows):
                trial = self.trial(UNIT, self.safe_sizes)
                values = trial.feeds.get(key)
                if isinstance(values, np.ndarray) and values.size:
                    values.flat[-1] = np.array(index).astype(values.dtype)
                    yield trial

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
            self._rows |= {} if bounds else {key: rows}
            low, high = bounds or (0, rows - 1)
            bounds = (max(low, 0), min(high, rows - 1)) if low < rows and high >= 0 else bounds
        return _Input(name, dtype, is_optional, bounds, None)

    def _trial(
        self,
        number: int,
        chosen: Mapping[str, Family],
        sizes: Choice,
        is_even: bool = False,
        is_chosen: bool = False,
    ) -> Trial:
        """If it `is_even`, each row of a sparse or ragged value or feature has one element."""
        feeds, used, switches = dict(self._given), [], 0
        for key, each in self._inputs.items():
            shape, family = sizes.get(each.tensor, [2]), chosen[key]
            if not (is_chosen or key in self._ranges or family in self._order):
                family = self._order[number % len(self._order)]
            if each.like is not None:
                family = _LIKE
            if key in self._composites:
                rows = next((own[0] for own in sizes.values() if own), self._given_rows)
                draw = functools.partial(self._values, key, family, is_even=is_even)
                feeds[key] = self._composites[key].draw(self._random, rows, is_even, draw)
                used.append(family)
                continue
            if each.is_optional and number % 3 == 0:
                continue
            if each.dtype == tf.bool and not each.bounds and math.prod(shape) == 1 and number < 16:
                values = np.array(number >> switches & 1, bool)  # every mix of four switches
                switches += 1
            else:
                values = self._values(key, family, math.prod(shape), is_even)
                is_spread = family is UNIT and each.bounds
                used.append(family._replace(name="uniform in its range") if is_spread else family)
            feeds[key] = values.reshape(shape)
        name = (
            " and ".join(dict.fromkeys(family.name for family in used)) or "switches and defaults"
        )
        kinds = any(f.is_exact for f in used), all(f.is_ordinary for f in used)
        return Trial(feeds, Family(name, UNIT.draw, *kinds), sizes)

    @property
    def _given_rows(self) -> int:
        arrays = (x for x in self._given.values() if isinstance(x, np.ndarray) and x.ndim)
        return next(map(len, arrays), 2)

    def _values(self, key: str, family: Family, count: int, is_even: bool) -> Array:
        each = self._inputs[key]
        if each.like is not None:
            return np.asarray(self._random.choice(each.like.ravel(), count))
        if not each.strings:
            return self._numbers(key, family, each.dtype, count)
        words: Sequence[bytes] = WORDS if family is UNIT else (*WORDS, *_ODD_WORDS)
        if self._words and family is not UNIT and self._random.random() < 0.7:
            words = (*self._words, *WORDS[:2])

        def numbers(dtype: tf.DType, count: int) -> Array:
            return self._numbers(key, family, dtype, count)

        return np.array(
            [each.strings.draw(self._random, words, numbers, is_even) for _ in range(count)], object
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
        if bounds and family.is_exact and (count > 4 or random.random() < 0.5):
            # The ends themselves, such as a table's first row and its last.
            ends = random.permutation([low, high] if dtype.is_integer else bounds)[:count]
            values[random.permutation(count)[: len(ends)]] = ends
        if dtype.is_complex:
            values = values + 1j * random.permutation(values)
        elif dtype == tf.float16:
            values = np.where(np.isinf(values), values, np.clip(values, -6e4, 6e4))
        return np.asarray(values, dtype.as_numpy_dtype)


def require_room(key: str, shape: Sequence[object], dtype: tf.DType) -> None:
    """Refuses an input that is too large to draw. Only the sizes that are numbers count."""
    size = math.prod(n for n in shape if isinstance(n, int)) * dtype.size
    if size > limits.FEED_BYTES:
        raise FeedError(
            f"the input {key!r} would take {size:,} bytes, and the limit is 2 GB; "
            "give it smaller sizes with `shapes`"
        )
