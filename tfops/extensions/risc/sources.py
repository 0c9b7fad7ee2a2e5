"""RiscRandomUniform and RiscShape, which make a tensor from sizes and sizes from a tensor."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, RandomCase, Sampler
from tfops.runtime.insts.inst import OperandInst
from tfops.schema.traits import Trait
from tfops.shapes.rule import stock_rule


def _uniform(shape: tf.Tensor, *, seed: int, name: str | None) -> OperandInst:
    return ops.random_uniform(shape, dtype=tf.float32, seed=seed, name=name)


def _uniform_cases(sample: Sampler) -> Iterator[RandomCase]:
    shape, attrs = (200, 100), {"seed": sample.seed + 1}  # 0 is no seed
    yield RandomCase([shape], attrs, tf.float32, shape, quantiles=lambda levels: levels)


extend(
    "RiscRandomUniform",
    _uniform,
    stock_rule("RandomUniform"),
    _uniform_cases,
    traits=[Trait.RANDOM, Trait.ONLY_READS],
)


def _shape_cases(sample: Sampler) -> Iterator[NumpyCase]:
    inputs, attrs = [sample.distinct(2, 3)], {"out_type": tf.int64}
    yield NumpyCase(lambda x: np.array(x.shape), inputs, attrs, differentiable=False)


extend("RiscShape", ops.shape, stock_rule("Shape"), _shape_cases, traits=[Trait.READS_SHAPE])
