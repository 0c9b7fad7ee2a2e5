"""Turns a caller's options into a search for each signature."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfops.comparison import pairing
from tfops.comparison.pairing import Pair
from tfops.comparison.search import Search
from tfops.errors import ArgumentValueError, FeedError, ModelError
from tfops.execution.backend import Backend
from tfops.execution.inputs.boundary_trials import BoundaryTrials
from tfops.execution.inputs.families import MODEST, ORDER, UNIT
from tfops.execution.inputs.generator import InputGenerator
from tfops.execution.inputs.planning import InputPlanner
from tfops.execution.options import Options
from tfops.execution.recorded import Recorded
from tfops.graphs import tensor_names
from tfops.models import signatures


class Plan(NamedTuple):
    pair: Pair
    search: Search | None  # None if the second model lacks the signature
    trials: int
    small: Sequence[str]  # the inputs that are kept small
    at_boundaries: BoundaryTrials | None = None


class Planner:
    def __init__(self, first: Backend, second: Backend, options: Options) -> None:
        self._first, self._second, self._options = first, second, options
        self.notes: list[str] = []
        self._pairs = pairing.pairs(first, second, options.signature)
        self._inputs = InputPlanner([first, second], (pair.first for pair in self._pairs), options)
        self._graph = self._inputs.analysis.graph
        keys = [
            pair.prefix + key
            for pair in self._pairs
            for key in first.signatures[pair.first].outputs
        ]
        known = {
            "*",
            *keys,
            *(key for pair in self._pairs for key in first.signatures[pair.first].outputs),
        }
        for name in options.tolerances():
            if name not in known and tensor_names.full(str(name)) not in known:
                raise ArgumentValueError(
                    f"`tolerance`: {name!r} is no output; the outputs are {keys}"
                )

    def plans(self, runs_twice: bool) -> list[Plan]:
        for pair in self._pairs:
            self._inputs.narrowed |= self._narrowed(pair)
        return [
            self._plan(pair, runs_twice) if pair.second else Plan(pair, None, 0, ())
            for pair in self._pairs
        ]

    def _plan(self, pair: Pair, runs_twice: bool) -> Plan:
        assert pair.second is not None
        options, generator = self._options, self._generator(pair, pair.second)
        if isinstance(self._second, Recorded) and generator.draws:
            raise FeedError("recorded results need the inputs that gave them; pass those as feeds")
        if options.gradients:
            try:
                self._first.differentiate(pair.first, list(pair.outputs))
                self._second.differentiate(pair.second, list(pair.outputs.values()))
            except NotImplementedError:
                problem = "TensorFlow Lite and recorded results have no gradients"
                raise ArgumentValueError(f"compare: {problem}") from None
        search = Search(
            self._first, self._second, pair, generator, self._tolerances(pair), runs_twice
        )
        found = self._inputs.boundaries([pair.first, pair.second])
        is_confined = search.is_lossy and self._second.is_calibrated
        order = [UNIT] if is_confined else MODEST if search.is_lossy else ORDER
        count = self._inputs.prepare(generator, pair.first, found, order) if generator.draws else 1
        if search.is_lossy and generator.has_open_range:
            where = "in [0, 1)" if is_confined else "small, with both signs"
            self.notes.append(f"The second model is lossy, so inputs with no range stayed {where}.")
        is_once = options.trials == 1 or isinstance(self._second, Recorded)
        beyond = None if is_once else self._inputs.boundary_trials(generator, pair.first, found)
        count = (options.trials or count) if generator.draws else 1
        return Plan(pair, search, count, generator.small, beyond)

    def _tolerances(self, pair: Pair) -> dict[str, float]:
        """A key with its signature in front counts for that signature alone."""
        given = self._options.tolerances()
        return {
            key: given[name]
            for key in ("*", *pair.outputs)
            for name in (tensor_names.short(key), key, pair.prefix + key)
            if name in given
        }

    def _generator(self, pair: Pair, theirs: str) -> InputGenerator:
        own = self._first.signatures[pair.first]
        lacking, needed = own.inputs.keys() - pair.inputs.keys(), set[str]()
        for key in sorted(lacking):
            if signatures.is_required(self._graph, own, key):
                known = list(self._second.signatures[theirs].inputs)
                raise ModelError(f"the second model has no input {key!r}; it has {known}")
        if not self._second.takes_defaults:
            needed = set(pair.inputs)
        elif not self._second.varies_defaults:  # a scalar with a default is most often a switch
            needed = {key for key, name in own.inputs.items() if self._graph.tensor(name).shape}
            lacking = own.inputs.keys() - needed
        return self._inputs.generator(pair.first, lacking, needed)

    def _narrowed(self, pair: Pair) -> dict[str, list[int | None]]:
        """The shapes of the inputs for which the second model fixes more sizes than the first."""
        found, own = {}, self._first.signatures[pair.first]
        graph = self._second.analysis and self._second.analysis.graph
        for key, other in pair.inputs.items():
            theirs = self._second.signatures[pair.second or ""].definition.inputs[other]
            if key in own.input_parts or not theirs.name or key in self._inputs.given[pair.first]:
                continue
            before = self._graph.tensor(own.inputs[key]).get_shape()
            shape = (
                graph.tensor(theirs.name).get_shape()
                if graph
                else tf.TensorShape(theirs.tensor_shape)
            )
            if shape.is_compatible_with(before) and not before.is_subtype_of(shape):
                found[own.inputs[key]] = before.merge_with(shape).as_list()
                if key not in signatures.by_key(self._options.shapes, own):
                    self.notes.append(f"The second model takes {key} only in the shape {shape}.")
        return found
