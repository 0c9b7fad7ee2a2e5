"""What the functions of the dataset ops take and give, which their definitions do not say."""

from __future__ import annotations

from typing import NamedTuple

DERIVED_ATTRS = ("output_types", "output_shapes")  # a call of these ops may leave them out


class DatasetFunction(NamedTuple):
    """A function attr. `takes` and `gives` are words, each for some tensors.

    element: the components of one element of the input dataset.
    window: a dataset of such elements.
    key: an int64.
    flag: a bool.
    state: what the op carries from one element to the next.
    output: the components of one element of the result.
    batched: the same, before they are stacked into a batch.
    dataset: a dataset whose elements are those of the result.
    """

    attr: str
    arguments: str  # the list input whose tensors it takes last, and to which its captures go
    takes: str
    gives: str


def _one(attr: str, takes: str, gives: str) -> list[DatasetFunction]:
    return [DatasetFunction(attr, "other_arguments", takes, gives)]


def _several(suffix: str, *rows: tuple[str, str, str]) -> list[DatasetFunction]:
    return [DatasetFunction(attr, attr + suffix, takes, gives) for attr, takes, gives in rows]


_TABLE = {
    "MapDataset ExperimentalMapDataset ParallelMapDataset ParallelMapDatasetV2": _one(
        "f", "element", "output"
    ),
    "MapAndBatchDataset ExperimentalMapAndBatchDataset": _one("f", "element", "batched"),
    "FilterDataset ParallelFilterDataset TakeWhileDataset ExperimentalTakeWhileDataset": _one(
        "predicate", "element", "flag"
    ),
    """FlatMapDataset InterleaveDataset ParallelInterleaveDataset ParallelInterleaveDatasetV2
    ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4 LegacyParallelInterleaveDatasetV2
    ExperimentalParallelInterleaveDataset""": _one("f", "element", "dataset"),
    "ScanDataset ExperimentalScanDataset": _one("f", "state element", "state output"),
    "ReduceDataset": _one("f", "state element", "state"),
    "GroupByWindowDataset ExperimentalGroupByWindowDataset": _several(
        "_other_arguments",
        ("key_func", "element", "key"),
        ("reduce_func", "key window", "dataset"),
        ("window_size_func", "key", "key"),
    ),
    "GroupByReducerDataset ExperimentalGroupByReducerDataset": _several(
        "_other_arguments",
        ("key_func", "element", "key"),
        ("init_func", "key", "state"),
        ("reduce_func", "state element", "state"),
        ("finalize_func", "state", "output"),
    ),
    "GeneratorDataset": _several(
        "_other_args",
        ("init_func", "", "state"),
        ("next_func", "state", "output"),
        ("finalize_func", "state", ""),
    ),
}
BY_OP = {op_type: functions for names, functions in _TABLE.items() for op_type in names.split()}
