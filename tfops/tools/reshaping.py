"""Opens or changes the sizes that a model fixes, and checks the result against the model."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfops import judge
from tfops.errors import ArgumentTypeError, Error, FeedError, GraphError, RunError
from tfops.execution.backend import Feeds
from tfops.execution.inputs.planning import run_once
from tfops.execution.options import Options, Shapes
from tfops.execution.session_backend import SessionBackend, Settings
from tfops.graphs import tensor_names
from tfops.ir import GraphIr
from tfops.ir.convert import round_trip
from tfops.models import batches, fixed_inputs, signatures, transforming
from tfops.models.data import M
from tfops.types import Array

_DRAWS = 2


def with_shapes(
    model: M, shapes: Shapes, options: Options | None = None, none_opens: bool = False
) -> M:
    """By the inputs' keys. The check draws its inputs within the `ranges` of the options."""
    if not isinstance(shapes, Mapping):
        raise ArgumentTypeError(f"`shapes` must be a dict, got {type(shapes).__name__}")
    options = Options(ranges=options.ranges, seed=options.seed) if options else Options()
    model = _with_baked_batches_stated(model, shapes)
    changed: dict[str, dict[int, int]] = {}  # for each placeholder, its axes and their old sizes
    for key, shape in shapes.items():
        for name in fixed_inputs.placeholders(model, key):
            own = model.graph.tensor(name).shape or ()
            pairs = enumerate(zip(own, shape, strict=True)) if len(own) == len(shape) else ()
            if axes := {
                axis: old
                for axis, (old, new) in pairs
                if isinstance(old, int) and old != new and (none_opens or new is not None)
            }:
                changed[tensor_names.node_of(name)] = axes
    # A first axis is the batch. Where that stays, an axis of size 1 is, as with time first.
    rows = {
        name: axis for name, axes in changed.items() if (axis := min(axes)) == 0 or axes[axis] == 1
    }
    if len(sizes := {changed[name][axis] for name, axis in rows.items()}) > 1:
        raise FeedError(f"the inputs {list(rows)} have different batches: {sorted(sizes)}")
    if rows:
        model = _with_open_batch(model, rows, sizes.pop(), options)
    others = {name: axes.keys() - {rows.get(name)} for name, axes in changed.items()}
    if not any(others.values()):
        return fixed_inputs.with_shapes(model, shapes)
    with _refusing("the sizes cannot change"):
        result = fixed_inputs.with_shapes(_with_open_axes(model, others), shapes)
        for name in result.signatures:
            run_once(SessionBackend(result, Settings()), options._replace(signature=name))
    return result


def _with_baked_batches_stated(model: M, shapes: Shapes) -> M:
    """An input may leave its batch open, although a Reshape fixes it."""
    for key, shape in shapes.items():
        for name in fixed_inputs.placeholders(model, key) if shape and shape[0] is not None else ():
            own = model.graph.tensor(name).shape
            if own and not isinstance(own[0], int) and len(own) == len(shape):
                size = fixed_inputs.pinned(model.graph, {str(own[0])})
                if size and size[1] > 0 and size[1] != shape[0]:
                    model = fixed_inputs.with_shapes(
                        model, {key: [size[1], *[None] * (len(own) - 1)]}
                    )
    return model


@contextlib.contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        node = re.search(r"\{\{node (\S+?)\}\}", str(error))
        lines = [line for line in str(error).splitlines() if line.strip()]
        cause = next((b for a, b in itertools.pairwise(lines) if a.startswith("Node: ")), lines[0])
        raise GraphError(f"{what}: " + (f"{node[1]!r} fails: {cause}" if node else cause)) from None


def _with_open_axes(model: M, axes: Mapping[str, set[int]]) -> M:
    """Nothing can check a guess at these, so no constant is changed."""
    return transforming.with_graph(model, batches.with_open_axes(model.graph, axes))


def _with_open_batch(model: M, axes: Mapping[str, int], old: int, options: Options) -> M:
    with _refusing("the batch cannot change"):
        graph: GraphIr = batches.opened(round_trip.with_calls_inlined(model.graph), axes, old)
        result = transforming.with_graph(model, batches.with_open_lists(graph, old))
        counts = [count for count in (3, 2, 5) if count != old]
        before = SessionBackend(model, Settings())
        after = SessionBackend(result, Settings(), before.turns)
        for name, signature in model.signatures.items():
            own = {
                k: axes[n]
                for k, x in signature.inputs.items()
                if (n := tensor_names.node_of(x)) in axes
            }
            for draw in range(_DRAWS if own else 0):
                drawn = options._replace(signature=name, seed=2 * options.seed + draw)
                _Rows(before, after, name, own, old).check(drawn, counts[draw])
    return result


@dataclasses.dataclass
class _Rows:
    """Holds each row of a new batch to what the old model gives for that row alone."""

    before: SessionBackend
    after: SessionBackend
    signature: str
    axes: Mapping[str, int]  # by key
    old: int

    def check(self, options: Options, count: int) -> None:
        own = self.before.signatures[self.signature]
        assert self.before.analysis and self.after.analysis
        graph = self.before.analysis.graph
        shapes = {
            key: [*(graph.tensor(own.inputs[key]).symbolic.static_shape or ())] for key in self.axes
        }
        for key, axis in self.axes.items():
            shapes[key][axis] = count
        signed = {
            k: (-1.0, 1.0)
            for k in self.axes
            if options.seed % 2 and graph.tensor(own.inputs[k]).dtype.is_floating
        }
        ranges = signed | signatures.by_key(options.ranges, own)
        feeds = run_once(self.after, options._replace(shapes=shapes, ranges=ranges))[1]
        if self.before.samples:
            warnings.warn(
                "The model draws random numbers, so its new batch was run but not checked.",
                stacklevel=6,
            )
        elif wrong := self._wrong(feeds, own.output_tensors(), count):
            inner = self.before.analysis.inner_tensors(wrong[:1], own.input_tensors())
            others = self.after.analysis.inner_tensors(wrong[:1], own.input_tensors())
            shared = [name for name in inner if name in others]
            with contextlib.suppress(RunError):
                wrong = (
                    self._wrong(feeds, [n for n in shared if inner[n].dtype.is_floating], count)
                    or wrong
                )
            node = graph.producer(graph.tensor(wrong[0]))
            raise GraphError(f"{node.name!r} ({node.op_type}) mixes its rows")

    def _wrong(self, feeds: Feeds, tensors: Sequence[str], count: int) -> list[str]:
        """The old model gets a row as many times as it has rows."""
        assert self.before.analysis
        found = self.after.probe(self.signature, feeds, tensors)
        alone = [
            self.before.probe(
                self.signature,
                {
                    **feeds,
                    **{k: np.take(feeds[k], [row] * self.old, a) for k, a in self.axes.items()},
                },
                tensors,
            )
            for row in range(count)
        ]
        limit = max(self.before.analysis.tolerance(tensors), judge.TOLERANCES["float32"])
        return [
            name
            for name in tensors
            if not any(
                whole.shape == found[name][0].shape
                and not (judge.errors(whole, found[name][0]) > limit).any()
                for whole in self._joined([each[name][0] for each in alone])
            )
        ]

    def _joined(self, rows: Sequence[Array]) -> Iterator[Array]:
        """Yields each way in which the rows' results might make up the batch's."""
        first = rows[0]
        if all(
            row.shape == first.shape and not judge.errors(first, row).any()
            for row in rows
            if row.size
        ):
            yield first  # it does not depend on them
        for axis in range(first.ndim):
            if any(row.shape[axis] % self.old for row in rows):
                continue
            with contextlib.suppress(ValueError):  # as where the results differ in their sizes
                yield np.concatenate([np.split(row, self.old, axis)[0] for row in rows], axis)
                inner = np.stack(
                    [row.take(range(0, row.shape[axis], self.old), axis) for row in rows], axis + 1
                )
                yield inner.reshape(*first.shape[:axis], -1, *first.shape[axis + 1 :])
        if self.old == 1 and len({row.shape for row in rows}) == 1:  # a Squeeze dropped its axis
            yield np.stack(rows)
