"""Gives each signature of a model a generator of its inputs, from a caller's options."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError, RunError
from tfops.execution.analysis import Analysis
from tfops.execution.backend import Backend, Feeds, Results
from tfops.execution.inputs import boundaries, families
from tfops.execution.inputs.boundaries import Boundary, Kind
from tfops.execution.inputs.boundary_trials import BoundaryTrials
from tfops.execution.inputs.families import Family
from tfops.execution.inputs.generator import InputGenerator, require_room
from tfops.execution.inputs.sizes import Sizes
from tfops.execution.options import Options
from tfops.models import signatures
from tfops.models.signatures import Signature
from tfops.sessions import feeds as feeding
from tfops.shapes.errors import InferShapesError

_TRIALS, _FEWEST_TRIALS = 20, 6
_VALUES = 2 * 10**9  # that all the trials of a large model may compute
_FEW_VALUES = 8  # inputs with no more than these get twice the trials, as each covers so little
_MOST_CONSTANTS = 48


class InputPlanner:
    def __init__(self, sides: Sequence[Backend], names: Iterable[str], options: Options) -> None:
        """It plans for these signatures of the first side. Any other may suggest values too."""
        self._sides, self._options = sides, options
        self.analysis: Analysis = next(side.analysis for side in sides if side.analysis)
        self._signatures = {name: sides[0].signatures[name] for name in names}
        self.given = {name: self._own_feeds(each) for name, each in self._signatures.items()}
        self.narrowed: dict[str, Sequence[Any]] = {}  # shapes by tensor, set before `prepare`
        for name in (*options.shapes, *options.ranges):
            signatures.inputs_called(name, self._signatures.values())
        for name, value in options.feeds.items():
            signatures.inputs_called(name, self._signatures.values())
            keys = {
                n: key
                for n, s in self._signatures.items()
                if (key := s.input_key(name)) is not None
            }
            if not any(key in self.given[n] for n, key in keys.items()):
                for own, key in keys.items():  # it fits none, so each will say what is wrong
                    self.given[own][key] = value

    def generator(
        self, name: str, left_alone: Iterable[str] = (), needed: Iterable[str] = ()
    ) -> InputGenerator:
        """It still needs `prepare`. Optional inputs are drawn sometimes, but for these keys."""
        own, options = self._signatures[name], self._options
        always = {*needed, *signatures.by_key(options.shapes, own)}
        always.update(key for key, x in own.inputs.items() if self.analysis.reads_data(x))
        ranges = signatures.by_key(options.ranges, own)
        return InputGenerator(
            self.analysis,
            own,
            self.given[name],
            ranges,
            set(left_alone),
            always,
            signatures.by_key(options.like, own),
        )

    def boundaries(self, names: Sequence[str]) -> list[Boundary]:
        """`names` are each side's signature."""
        sides = zip(self._sides, names, strict=True)
        return boundaries.read(
            [(s.analysis, s.signatures[name].output_tensors()) for s, name in sides if s.analysis]
        )

    def boundary_trials(
        self, generator: InputGenerator, name: str, found: Sequence[Boundary]
    ) -> BoundaryTrials:
        nodes = self.analysis.ancestors(self._signatures[name].output_tensors())
        sizes = self._sizes if generator.draws else None
        tries_empty = all(side.takes_empty_batches for side in self._sides)
        return BoundaryTrials(found, generator, sizes, self.analysis, nodes, tries_empty)

    def prepare(
        self,
        generator: InputGenerator,
        name: str,
        found: Sequence[Boundary] = (),
        order: Sequence[Family] = families.ORDER,
    ) -> int:
        """Returns how many trials suit the model's size."""
        numbers = (each.number for each in found if each.kind in (Kind.VALUE, Kind.RANGE))
        largest = math.inf if order is families.ORDER else families.LARGEST_MODEST
        ranked = [number for number in numbers if abs(number) <= largest]
        own = self._signatures[name]
        has_text = any(info.dtype == tf.string for info in own.definition.inputs.values())
        words = self._words if has_text else []
        shapes = generator.prepare(
            self._sizes, self._options.seed, ranked[:_MOST_CONSTANTS], words, order
        )
        if shapes and sum(map(math.prod, shapes.values())) <= _FEW_VALUES:
            return 2 * _TRIALS
        nodes = self.analysis.ancestors(own.output_tensors())
        values = self._sizes.elements((node.name for node in nodes), shapes)
        return max(_FEWEST_TRIALS, min(_TRIALS, _VALUES // max(values, 1)))

    @functools.cached_property
    def _words(self) -> list[bytes]:
        return list(dict.fromkeys(word for side in self._sides for word in side.words()))

    @functools.cached_property
    def _sizes(self) -> Sizes:
        """Shapes are inferred once, for all signatures."""
        stated, graph = dict(self.narrowed), self.analysis.graph
        for name, own in self._signatures.items():
            for key, shape in signatures.by_key(self._options.shapes, own).items():
                require_room(key, shape, graph.tensor(own.inputs[key]).dtype)
                stated[own.inputs[key]] = shape
            given = self.given[name].items()
            stated |= {
                own.inputs[key]: np.shape(x) for key, x in given if key not in own.input_parts
            }
        try:
            return Sizes(self.analysis.shapes(stated))
        except InferShapesError as error:
            raise FeedError(f"the inputs do not fit the graph: {error}") from None

    def _own_feeds(self, signature: Signature) -> dict[str, Any]:
        """Two signatures may use one key for different things, so a feed goes where it fits."""
        found: dict[str, Any] = {}
        for key, value in signatures.by_key(self._options.feeds, signature).items():
            tensor = self.analysis.graph.tensor(signature.inputs[key])
            if key in signature.input_parts:
                found[key] = value
            elif (array := _as_array(value, tensor.dtype)) is not None:
                found |= {key: array} if tensor.get_shape().is_compatible_with(array.shape) else {}
        return found


def run_once(model: Backend, options: Options) -> tuple[str, Feeds, Results]:
    """Runs one signature, and draws any missing feeds as a first trial would.

    Returns its name, all the feeds, and the results.
    """
    name = signatures.choose(model.signatures, options.signature, "the model")
    planner = InputPlanner([model], [name], options)
    generator, refusals = planner.generator(name), []
    if generator.draws:
        planner.prepare(generator, name)
    for trial in generator.attempts(0):
        try:
            return name, trial.feeds, model.run(name, trial.feeds).results
        except RunError as error:
            refusals.append(error)
    raise refusals[0]


def _as_array(value: object, dtype: tf.DType) -> Any:
    """As a session would be fed it, or None if it would be refused."""
    with tf.Graph().as_default() as graph:
        tensor = tf.compat.v1.placeholder(dtype)
    try:
        return feeding.resolve(tensor, value, graph)[1]
    except FeedError:
        return None
