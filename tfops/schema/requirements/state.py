"""Variables, queues, lists, loops, and the trainers that keep state."""

from __future__ import annotations

import math
from collections.abc import Iterator

import tensorflow as tf

from tfops.errors import Error, ShapeError
from tfops.schema.requirements.language import (
    Facts,
    Requirement,
    Table,
    at_least,
    must,
    not_empty,
    one_element,
    rank,
    rank_at_least,
    shaped,
    typed,
)


def _batch_faults(facts: Facts) -> Iterator[Error]:
    count, [indices] = facts.attrs["batch_dims"], facts.shapes["indices"]
    if count > 0 and indices is not None and (variable := facts.variable_shape("resource")):
        batch = tf.TensorShape(variable[:count])
        if not batch.is_compatible_with(indices[:count]):
            yield ShapeError(
                f"argument 'indices': with 'batch_dims' {count}, its shape must begin as the "
                f"variable's does, with {batch.as_list()}; got the shape {list(indices)}"
            )


def _as_large(name: str, other: str) -> Requirement:
    return must(
        name,
        f"have an element for each of {other!r}",
        lambda shape, other_shape: math.prod(shape) >= math.prod(other_shape),
        f"shape_of_{name} shape_of_{other}",
    )


TABLE: Table = {
    "ResourceGather": [
        Requirement(_batch_faults, ["indices"], ["batch_dims"], reads_variable=True)
    ],
    "ResourceApplyAddSign ResourceApplyPowerSign": [one_element("sign_decay")],
    "ResourceAccumulatorApplyGradient": [one_element("local_step")],
    "ResourceAccumulatorSetGlobalStep": [one_element("new_global_step")],
    "ResourceAccumulatorTakeGradient": [one_element("num_required")],
    "QueueDequeueManyV2": [rank("n", 0)],
    "BarrierInsertMany": [at_least("component_index", 0)],
    "BarrierTakeMany": [at_least("num_elements", 0)],
    "TensorListGetItem": [one_element("index")],
    "Enter RefEnter": [at_least("parallel_iterations", 0)],
    "StatefulRandomBinomial": [typed("shape", "int32")],
    "RemoteCall": [one_element("target")],
    "CollectiveGather CollectiveGatherV2": [not_empty("input")],
    "Unbatch UnbatchGrad": [
        shaped({"batch_index": "entries 3"}),
        must(
            "batch_index",
            "hold no slice that ends before it starts",
            lambda batch_index: (batch_index[:, 1] <= batch_index[:, 2]).all(),
        ),
    ],
    "UnbatchGrad": [rank_at_least("grad", 1)],
    "BoostedTreesAggregateStats": [rank("node_ids", 1), rank("gradients hessians feature", 2)],
    "BoostedTreesExampleDebugOutputs BoostedTreesPredict BoostedTreesTrainingPredict": [
        rank("bucketized_features", 1, 2)
    ],
    "SdcaOptimizer SdcaOptimizerV2": [
        _as_large("sparse_feature_values", "sparse_feature_indices"),
        _as_large("sparse_weights", "sparse_indices"),
        must(
            "dense_features",
            "have a row for each example",
            lambda shape_of_dense_features, shape_of_example_weights: (
                shape_of_dense_features[:1] == (math.prod(shape_of_example_weights),)
            ),
        ),
    ],
}
