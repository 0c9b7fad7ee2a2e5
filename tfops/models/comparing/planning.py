"""Turns a caller's options into a search for each signature."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, FeedError, ModelError
from tfops.models import signatures
from tfops.models.comparing import pairing
from tfops.models.comparing.backends import Backend, SessionBackend
from tfops.models.comparing.feeds import Drawer, Ranges, Shapes, require_room
from tfops.models.comparing.pairing import Pair
from tfops.models.comparing.recorded import Recorded
from tfops.models.comparing.search import Search
from tfops.models.comparing.sizes import Sizes
from tfops.models.running import needs_a_feed
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.sessions import feeds as feeding
from tfops.shapes import InferShapesError
from tfops.shapes.graph import infer

T = TypeVar("T")

_TRIALS, _FEWEST_TRIALS = 20, 6
_VALUES = 2 * 10**9  # that all the trials of a large model may compute
_FEW_VALUES = 8  # inputs with no more than these get twice the trials, as each covers so little
_MOST_CONSTANTS = 48


class Options(NamedTuple):
    """The arguments of `compare` that steer the search."""

    feeds: Mapping[str, object] = MappingProxyType({})
    shapes: Shapes = MappingProxyType({})
    ranges: Ranges = MappingProxyType({})
    signature: str | None = None
    tolerance: float | None = None
    seed: int = 0
    trials: int | None = None
    gradients: bool = False


class Plan(NamedTuple):
    pair: Pair
    search: Search | None  # None if the second model lacks the signature
    trials: int
    small: Sequence[str]  # the inputs that are kept small


class Planner:
    def __init__(self, first: Backend, second: Backend, options: Options) -> None:
        analysis = first.analysis or second.analysis
        assert analysis is not None
        self._first, self._second, self._options, self._analysis = first, second, options, analysis
        self.notes: list[str] = []
        self.pairs = pairing.pairs(first, second, options.signature)
        _require_sense(options, sorted({k for p in self.pairs for k in self._inputs(p)}))
        self._given = {pair.first: self._own_feeds(pair) for pair in self.pairs}
        for key in options.feeds:  # one that fits no signature goes to all, which say what is wrong
            if not any({key, f"{key}:0"} & own.keys() for own in self._given.values()):
                for pair in self.pairs:
                    self._given[pair.first] |= _by_key(
                        {key: options.feeds[key]}, self._inputs(pair)
                    )

    def plans(self, runs_twice: bool) -> list[Plan]:
        return [
            self._plan(pair, runs_twice) if pair.second else Plan(pair, None, 0, ())
            for pair in self.pairs
        ]

    def drawer(self, pair: Pair) -> Drawer:
        """It still needs `prepare`."""
        own, graph = self._first.signatures[pair.first], self._analysis.graph
        lacking = own.inputs.keys() - pair.inputs.keys()
        names = signatures.names_of(own.inputs)
        for key in sorted(lacking):
            if key not in own.defaults and needs_a_feed(
                graph, signatures.names_in(own.inputs[key])[0], names
            ):
                theirs = sorted(self._second.signatures[pair.second or ""].inputs)
                raise ModelError(f"the second model has no input {key!r}; it has {theirs}")
        needed = set(_by_key(self._options.shapes, own.inputs))
        for key, info in own.inputs.items():  # a default from a training pipeline cannot be read
            sources = self._analysis.ancestors([info.name] if info.name else [])
            if any(describe(node.op_type).has(Trait.YIELDS_DATA) for node in sources):
                needed.add(key)
        if not self._second.takes_defaults:
            needed |= pair.inputs.keys()
        elif not self._second.varies_defaults:  # a scalar with a default is most often a switch
            needed |= {k for k, i in own.inputs.items() if i.name and graph.tensor(i.name).shape}
            lacking = own.inputs.keys() - needed
        ranges = _by_key(self._options.ranges, own.inputs)
        return Drawer(self._analysis, own, self._given[pair.first], ranges, set(lacking), needed)

    def _plan(self, pair: Pair, runs_twice: bool) -> Plan:
        assert pair.second is not None
        options, drawer = self._options, self.drawer(pair)
        if isinstance(self._second, Recorded) and drawer.draws:
            raise FeedError("recorded results need the inputs that gave them; pass those as feeds")
        if options.gradients:
            try:
                self._first.differentiate(pair.first, list(pair.outputs))
                self._second.differentiate(pair.second, list(pair.outputs.values()))
            except NotImplementedError:
                problem = "TensorFlow Lite and recorded results have no gradients"
                raise ArgumentValueError(f"compare: {problem}") from None
        search = Search(self._first, self._second, pair, drawer, options.tolerance, runs_twice)
        if not drawer.draws:
            return Plan(pair, search, 1, ())
        count = self.prepare(drawer, pair, search.is_lossy)
        if search.is_lossy and drawer.has_open_range:
            self.notes.append(
                "The second model is lossy, so inputs with no range stayed in [0, 1)."
            )
        return Plan(pair, search, options.trials or count, drawer.small)

    def prepare(self, drawer: Drawer, pair: Pair, is_lossy: bool = False) -> int:
        """Gets the drawer ready, and returns how many trials suit the size of the model."""
        constants = []
        for side, name in ((self._first, pair.first), (self._second, pair.second)):
            if side.analysis and name:
                nodes = side.analysis.ancestors(signatures.names_of(side.signatures[name].outputs))
                constants.append(side.analysis.constants(nodes))
        # A constant that only one graph has is the likeliest fault, and a threshold the next.
        merged = {c: any(each.get(c) for each in constants) for each in constants for c in each}
        ranked = sorted(merged, key=lambda c: (not merged[c], all(c in each for each in constants)))
        has_text = any(i.dtype == tf.string for i in self._inputs(pair).values())
        words = self._words if has_text else []
        shapes = drawer.prepare(
            self._sizes, self._options.seed, ranked[:_MOST_CONSTANTS], words, is_lossy
        )
        if sum(map(math.prod, shapes.values())) <= _FEW_VALUES:
            return 2 * _TRIALS
        fetches = signatures.names_of(self._first.signatures[pair.first].outputs)
        values = self._sizes.elements((n.name for n in self._analysis.ancestors(fetches)), shapes)
        return max(_FEWEST_TRIALS, min(_TRIALS, _VALUES // max(values, 1)))

    @functools.cached_property
    def _words(self) -> list[bytes]:
        sides = (side for side in (self._first, self._second) if isinstance(side, SessionBackend))
        return list(dict.fromkeys(word for side in sides for word in side.words()))

    @functools.cached_property
    def _sizes(self) -> Sizes:
        """Shapes are inferred once, for all signatures."""
        stated: dict[str, Sequence[Any]] = {}
        for pair in self.pairs:
            inputs = self._inputs(pair)
            stated |= {inputs[key].name: shape for key, shape in self._narrowed(pair).items()}
            for key, shape in _by_key(self._options.shapes, inputs).items():
                require_room(key, shape, self._analysis.graph.tensor(inputs[key].name).dtype)
                stated[inputs[key].name] = shape
            given = self._given[pair.first].items()
            stated |= {inputs[key].name: np.shape(x) for key, x in given if inputs[key].name}
        try:
            return Sizes(infer(self._analysis.graph, stated))
        except InferShapesError as error:
            raise FeedError(f"the inputs do not fit the graph: {error}") from None

    def _narrowed(self, pair: Pair) -> dict[str, list[int | None]]:
        """The shapes of the inputs for which the second model fixes more sizes than the first."""
        found = {}
        for key, other in pair.inputs.items():
            info, theirs = (
                self._inputs(pair)[key],
                self._second.signatures[pair.second or ""].inputs[other],
            )
            if info.name and theirs.name and key not in self._given[pair.first]:
                own = tf.TensorShape(self._analysis.graph.tensor(info.name).symbolic.static_shape)
                graph = self._second.analysis and self._second.analysis.graph
                shape = tf.TensorShape(
                    graph.tensor(theirs.name).symbolic.static_shape
                    if graph
                    else theirs.tensor_shape
                )
                if shape.is_compatible_with(own) and not own.is_subtype_of(shape):
                    found[key] = own.merge_with(shape).as_list()
                    if key not in _by_key(self._options.shapes, self._inputs(pair)):
                        self.notes.append(
                            f"The second model takes {key} only in the shape {shape}."
                        )
        return found

    def _inputs(self, pair: Pair) -> Mapping[str, Any]:
        return self._first.signatures[pair.first].inputs  # type: ignore[no-any-return]

    def _own_feeds(self, pair: Pair) -> dict[str, Any]:
        """Two signatures may use one key for different things, so a feed goes where it fits."""
        found: dict[str, Any] = {}
        for key, value in _by_key(self._options.feeds, self._inputs(pair)).items():
            if not (name := self._inputs(pair)[key].name):
                found[key] = value
                continue
            tensor = self._analysis.graph.tensor(name)
            array = _as_array(value, tensor.dtype)
            if array is not None and tf.TensorShape(
                tensor.symbolic.static_shape
            ).is_compatible_with(array.shape):
                found[key] = array
        return found


def _as_array(value: object, dtype: tf.DType) -> Any:
    """As a session would be fed it, or None if it would be refused."""
    with tf.Graph().as_default() as graph:
        tensor = tf.compat.v1.placeholder(dtype)
    try:
        return feeding.resolve(tensor, value, graph)[1]
    except FeedError:
        return None


def _by_key(values: Mapping[str, T], inputs: Mapping[str, object]) -> dict[str, T]:
    """Keeps those for these inputs. A key that is a tensor's name may lack its `:0`."""
    keyed = {key if key in inputs else f"{key}:0": value for key, value in values.items()}
    return {key: value for key, value in keyed.items() if key in inputs}


def _require_sense(options: Options, keys: list[str]) -> None:
    for role in ("feeds", "shapes", "ranges"):
        if not isinstance(given := getattr(options, role), Mapping):
            raise ArgumentTypeError(f"compare: `{role}` must be a dict, got {type(given).__name__}")
        if wrong := [key for key in given if key not in keys and f"{key}:0" not in keys]:
            raise FeedError(f"{wrong[0]!r} is no input; the inputs are {keys}")
    for key, bounds in options.ranges.items():
        is_pair = isinstance(bounds, Sequence) and len(bounds) == 2
        is_finite = is_pair and all(
            isinstance(x, numbers.Real) and math.isfinite(x) for x in bounds
        )
        if not is_finite or bounds[0] > bounds[1]:
            raise FeedError(
                f"the range of {key!r} must be its least and greatest value, not {bounds}"
            )
    if options.trials is not None and not (isinstance(options.trials, int) and options.trials > 0):
        raise ArgumentValueError(f"compare: `trials` must be 1 or more, not {options.trials!r}")
    if options.tolerance is not None and not options.tolerance >= 0:
        raise ArgumentValueError(f"compare: `tolerance` must be 0 or more, not {options.tolerance}")
