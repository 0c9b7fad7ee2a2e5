"""Shows which results of a model hang on a close choice, by running it with noise before each."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.errors import Error
from tfops.execution.backend import Backend, Feeds, Results
from tfops.execution.origins import Origin, origins
from tfops.ir import Editor, NodeIr, Pass, Trait
from tfops.runtime.registry import describe
from tfops.types import Array

RUNS = 24
_ROUNDING = 1e-6  # the noise where the second model is not lossy
_OF_THE_TOLERANCE = 0.6  # and where it is
_MASK_SIZE = 5e3
_WIDEST_ROW, _FEWEST_ROWS, _MOST_ROWS = 16, 8, 64


class NoisyTwin:
    """It is made when it is first needed."""

    def __init__(self, model: Backend, signature: str, lossiness: float) -> None:
        """`lossiness` is the tolerance of the second model's precision, or 0 if it loses none."""
        self._model, self._signature, self._lossiness = model, signature, lossiness

    def results(self, feeds: Feeds) -> Iterator[Results]:
        with contextlib.suppress(Error):
            for _ in range(RUNS) if self._twin else ():
                assert self._twin is not None
                yield self._twin.run(self._signature, feeds).results

    @functools.cached_property
    def _twin(self) -> Backend | None:
        return self._model.variant(Pass(self._add_noise, "noise"))

    def _add_noise(self, editor: Editor) -> None:
        """Without loss, only what a product has rounded may move. Other ties are meant to hold."""
        known = origins(editor.nodes(), editor.is_body)
        for node in filter(_chooses, list(editor.nodes())):
            is_free = self._lossiness or "Suppression" in node.op_type
            needed = Origin.DATA if is_free else Origin.DATA | Origin.PRODUCTS
            moved = [x.dtype.is_floating and needed in known[x.id] for x in node.inputs]
            if any(moved):
                editor.replace(node, functools.partial(self._noisy, editor.node(node.name), moved))

    def _noisy(self, node: NodeIr, moved: Sequence[bool]) -> object:
        level = self._lossiness * _OF_THE_TOLERANCE or _ROUNDING
        inputs = [
            _with_noise(x, level, "Suppression" in node.op_type) if is_moved else x
            for x, is_moved in zip(map(tf.convert_to_tensor, node.inputs), moved, strict=True)
        ]
        return Editor.build_like(node, inputs)


def _chooses(node: NodeIr) -> bool:
    is_cut = getattr(node.operation, "DstT", tf.float32).is_integer
    return bool(is_cut or describe(node.op_type).has(Trait.CHOOSES))


def _with_noise(x: tf.Tensor, level: float, moves_zeros: bool) -> tf.Tensor:
    """It is in the judge's terms: a share of an element's magnitude and the typical one."""
    wide = tf.cast(x, tf.float64)
    sizes = tf.where(tf.abs(wide) < _MASK_SIZE, tf.abs(wide), tf.zeros_like(wide))
    typical = (
        2 * tf.reduce_sum(sizes) / tf.cast(tf.maximum(tf.math.count_nonzero(sizes), 1), tf.float64)
    )
    scale = sizes + (typical + 1e-30 if moves_zeros else typical * tf.sign(sizes))
    return tf.cast(
        wide + scale * tf.random.uniform(tf.shape(x), -level, level, tf.float64), x.dtype
    )


def unsteady(expected: Array, noisy: Array, limit: float, shares: Array | float) -> Array:
    """Tells which elements a noisy run changed. Those that it lacks count as changed."""
    changed = np.ones(expected.shape, bool)
    if noisy.ndim == expected.ndim:
        both: Any = (..., *map(slice, np.minimum(expected.shape, noisy.shape)))
        own = np.broadcast_to(shares, expected.shape)[both]
        changed[both] = judge.errors(expected[both], noisy[both], shares=own) > limit / 2
    return changed


def are_reordered(
    found: Array, is_off: Array, pool: Sequence[Array], limit: float, shares: Array | float
) -> bool:
    """Whether most rows that are off occur somewhere in the first model's results, noisy or not.

    Where every place of a ranking is close, this still tells other boxes from another order.
    """
    width = found.shape[-1] if found.ndim > 1 and found.shape[-1] <= _WIDEST_ROW else 1
    if not judge.tolerance(found.dtype) or np.ndim(shares) > 1:
        width, shares = 1, 1.0
    rows = found.reshape(-1, width)[is_off.reshape(-1, width).any(axis=1)][:_MOST_ROWS]
    known = [each.reshape(-1, width) for each in pool if width == 1 or each.shape[-1] == width]
    if len(rows) < _FEWEST_ROWS:
        return True
    if not judge.tolerance(found.dtype):
        return bool(np.isin(rows, np.concatenate(known)).mean() >= 0.5)
    others = np.concatenate(known).astype(float)
    scale = np.abs(others) + judge.typical(pool[0]) * (shares if width > 1 else 1)
    seen = [(np.abs(others - row) <= limit * scale).all(axis=1).any() for row in rows.astype(float)]
    return bool(np.mean(seen) >= 0.5)
