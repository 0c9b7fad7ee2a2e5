"""Datasets and iterators. A dataset shows what it is by its first elements."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.verify.recipes.files import TEXT, records
from tfops.verify.recipes.language import (
    function,
    given,
    made,
    on_input,
    on_output,
    path,
    then,
    variable,
)
from tfops.verify.recipes.text import EXAMPLE

NUMBERS = made("RangeDataset")
BATCHES = made("BatchDatasetV2")
INT = tf.int64
EXAMPLES = np.array([[EXAMPLE]] * 2, object)
ZERO = np.int64(0)
SPEC = {"output_types": [INT], "output_shapes": [[]]}
DATASET = tf.data.DatasetSpec(tf.TensorSpec([], INT))
SHARDS = tf.data.DatasetSpec(DATASET)


def elements(count: int = 2, types: list[tf.DType] | None = None) -> list[Any]:
    def read(trial: Any, dataset: tf.Tensor) -> Any:
        dtypes = types or [INT]
        spec: dict[str, Any] = {"output_types": dtypes, "output_shapes": [None] * len(dtypes)}
        [iterator] = trial.step("AnonymousIteratorV3", **spec)
        trial.step("MakeIterator", dataset=dataset, iterator=iterator)
        spec |= {"iterator": iterator, "before": []}
        return [trial.step("IteratorGetNext", **spec) for _ in range(count)]

    return [read]


def yields(patterns: str, types: list[tf.DType], shapes: list[Any], count: int = 2) -> None:
    given(patterns, output_types=types, output_shapes=shapes, then=elements(count, types))


def elements_of(op_type: str, argument: str = "") -> list[Any]:
    """For `then`: the first elements of a dataset, which may take the op's output as `argument`."""

    def read(trial: Any, *outputs: tf.Tensor) -> Any:
        values = {argument: outputs[0]} if argument else {}
        return elements()[0](trial, *trial.step(op_type, before=[], **values))

    return [read]


def range_of(*bounds: int) -> Any:
    return lambda trial: trial.step("RangeDataset", start=bounds[0], stop=bounds[1], step=1)[0]


FUNCTIONS = [
    "key", "init", "next", "reduce", "finalize", "window_size", "map", "index_map", "reader",
    "shard",
]
OTHER_ARGUMENTS = [
    "other_arguments", "captured_inputs",
    *(f"{name}_func_other_{word}" for name in FUNCTIONS for word in ("args", "arguments")),
]
TWOS = [
    "batch_size", "buffer_size", "cycle_length", "block_length", "buffer_output_elements", "count",
    "prefetch_input_elements", "num_shards", "num_workers", "num_replicas", "size", "shift",
    "window_size", "window_shift", "max_buffer_size", "num_threads",
]
ONES = [
    "num_parallel_calls", "index", "stride", "window_stride", "max_intra_op_parallelism",
    "sleep_microseconds",
]
given(
    "@dataset @experimental_dataset", **SPEC, **{name: [] for name in OTHER_ARGUMENTS},
    **dict.fromkeys(TWOS, 2), **dict.fromkeys(ONES, 1), input_dataset=NUMBERS, dataset=NUMBERS,
    another_dataset=NUMBERS, input_handle=NUMBERS, input_datasets=[NUMBERS] * 2, start=3, stop=19,
    step=2, drop_remainder=False, sloppy=False, reshuffle=False, rate=0.9, cardinality=8, tag="tag",
    compression_type="", filename="", f=function(lambda x: x * 3, INT), initial_state=[ZERO],
    predicate=function(lambda x: x < 9, INT), seed_generator=made("AnonymousSeedGenerator"),
    cache=made("AnonymousMemoryCache"), serialized_options="", optimizations=[],
    optimizations_enabled=[], optimizations_disabled=[], optimizations_default=[],
    rewrite_name="noop_elimination", tries=[tf.float32], fixed=["sloppy"],
)
given("*Dataset *DatasetV[234] DatasetFromGraph UnwrapDatasetVariant", then=elements())
yields(
    "BatchDataset* ParallelBatchDataset PaddedBatch* *MapAndBatchDataset "
    "*SlidingWindowDataset *RebatchDataset*",
    [INT], [[None]],
)
yields("ZipDataset", [INT] * 2, [[]] * 2)
yields("*DenseToSparseBatchDataset WindowDataset", [tf.variant], [None])
given("*DenseToSparseBatchDataset", input_dataset=BATCHES, row_shape=[2])
given(
    "*DenseToSparseBatchDataset WindowDataset",
    then=[on_output("DatasetCardinality", "input_dataset")],
)
given("*RebatchDataset* *UnbatchDataset ComputeBatchSize", input_dataset=BATCHES, batch_sizes=[1])
given(
    "PaddedBatch*", input_dataset=BATCHES, padded_shapes=[[3]], padding_values=[ZERO],
    output_shapes=[[None, 3]],
)
given("TensorDataset", components=[np.int64(4)], then=elements(1))
given("TensorSliceDataset", components=[np.array([4, 5], np.int64)])
given("ListDataset", tensors=[np.int64(4), np.int64(5)])
given("WindowOp", inputs=[np.int64(4), np.int64(5)], then=elements())
given("SparseTensorSliceDataset", then=elements(2, [INT, tf.float32, INT]))
given("UnwrapDatasetVariant", input_handle=made("WrapDatasetVariant"))
given("WrapDatasetVariant", then=elements_of("UnwrapDatasetVariant", "input_handle"))
given("DatasetFromGraph", graph_def=made("DatasetToGraphV2"))
# These results hold unique names.
given("DatasetFingerprint IteratorGetModelProto", compare="shapes")
given("DatasetToGraph*", unset=["graph"], then=elements_of("DatasetFromGraph", "graph_def"))
given("AnonymousMemoryCache DummyMemoryCache", then=elements_of("CacheDatasetV2", "cache"))
given(
    "AnonymousSeedGenerator DummySeedGenerator",
    then=elements_of("ShuffleDatasetV3", "seed_generator"),
)
given(
    "AnonymousRandomSeedGenerator",
    why_not="broken in TensorFlow: its kernel reads an input that it lacks",
)
given("*ThreadPoolHandle", then=elements_of("ThreadPoolDataset", "thread_pool"))
given("*LMDB*", why_not="removed from TensorFlow: its kernel only says so")
given("DatasetToSingleElement", dataset=made("TensorDataset"))
given(
    "*DirectedInterleaveDataset", selector_input_dataset=range_of(0, 2),
    data_input_datasets=[NUMBERS, range_of(5, 9)],
)
given("WeightedFlatMapDataset", weights=[1, 1])
given("*AssertNextDataset AssertPrevDataset", transformations=[])
given("*ThreadPoolDataset", thread_pool=made("ThreadPoolHandle"))
given(
    "CompressElement UncompressElement", components=[np.int64(4)],
    compressed=made("CompressElement"),
)
given("CompressElement", then=["UncompressElement"])
given(
    "*StatsAggregatorSummary *SetStatsAggregatorDataset", iterator=made("StatsAggregatorHandle"),
    stats_aggregator=made("StatsAggregatorHandle"), counter_prefix="",
)
given("*StatsAggregatorHandle", then=[on_output("StatsAggregatorSummary", "iterator")])
given("StatsAggregatorSetSummaryWriter", stats_aggregator=made("StatsAggregatorHandleV2"))
given(
    "InitializeTableFromDataset", table_handle=made("HashTableV2", value_dtype=INT),
    dataset=made("ZipDataset"), then=[on_input("LookupTableSizeV2", "table_handle")],
)

# Datasets of functions.
given(
    "FlatMapDataset *InterleaveDataset*",
    f=function(lambda x: tf.data.Dataset.range(x, x + 3), INT),
)
given("ReduceDataset", f=function(tf.add, INT, INT), then=[])
given("*ScanDataset", f=function(lambda total, x: (total + x, total * x), INT, INT))
given(
    "IndexFlatMapDataset", map_func=function(lambda x: tf.stack([x, x * 2]), INT),
    index_map_func=function(lambda i: (i // 2, i % 2), INT), output_cardinality=16,
)
given("MapDefun", arguments=[np.array([1, 2], np.int64)])
given(
    "GeneratorDataset *GroupByReducerDataset", init_func=function(tf.identity, INT),
    next_func=function(tf.square, INT), finalize_func=function(tf.negative, INT),
    reduce_func=function(tf.add, INT, INT), init_func_other_args=[np.int64(3)],
)
given("*GroupByReducerDataset *GroupByWindowDataset", key_func=function(lambda x: x % 4, INT))
given(
    "*GroupByWindowDataset", reduce_func=function(lambda key, window: window, INT, DATASET),
    window_size_func=function(lambda key: key + 1, INT),
)
given(
    "ChooseFastestBranchDataset", ratio_numerator=1, ratio_denominator=1,
    other_arguments_lengths=[0, 0], branches=[function(lambda numbers: numbers, DATASET)] * 2,
)

# Datasets of files.
given(
    "FixedLengthRecordDataset* TextLineDataset *CSVDataset* *MatchingFilesDataset", filenames=TEXT,
    patterns=TEXT, header_bytes=0, record_bytes=4, footer_bytes=0, buffer_size=64, header=False,
    field_delim=",", use_quote_delim=True, na_value="", select_cols=[1], exclude_cols=[],
    record_defaults=[np.array([0], np.int64)],
)
given("TFRecordDataset*", filenames=records, byte_offsets=0)
given(
    "FixedLengthRecordDataset* TextLineDataset TFRecordDataset* *MatchingFilesDataset",
    then=elements(1, [tf.string]),
)
given(
    "*DatasetToTFRecord", input_dataset=made("TextLineDataset"), filename=path("copy"),
    then=[lambda trial: tf.io.read_file(trial.path("copy"))],
)
given(
    "*ParseExampleDataset*", sparse_keys=[], sparse_types=[], ragged_keys=[], dense_keys=["d"],
    dense_shapes=[[1]], dense_defaults=[np.array([0], np.float32)],
    input_dataset=made("TensorSliceDataset", components=[EXAMPLES], output_shapes=[[1]]),
)
yields("*ParseExampleDataset*", [tf.float32], [[None, 1]])
given(
    "SaveDataset* Snapshot* LoadDataset",
    reader_func=function(lambda shards: shards.flat_map(lambda shard: shard), SHARDS),
    path=path("saved"), shard_func=function(lambda x: x * 0, INT), fixed=["use_shard_func"],
)
given("SaveDataset", then=elements_of("LoadDataset"))
given("LoadDataset SnapshotDatasetReader", before=["SaveDataset"])


def saved_shard(trial: Any) -> Any:
    return trial.step("MatchingFiles", pattern=trial.path("saved/*/*.shard"))[0][0]


def chunk(trial: Any) -> str:
    return records(trial, [tf.make_tensor_proto(n, INT).SerializeToString() for n in (4, 5)])


def finished_snapshot(trial: Any) -> str:
    """A distributed one, with a chunk of two elements."""
    Path(trial.path("snapshot/chunks")).mkdir(parents=True, exist_ok=True)
    for name in ("chunks/chunk_0_0_2", "DONE"):
        trial.path(f"snapshot/{name}", b"")
    return str(trial.path("snapshot"))


given("SnapshotDatasetReader", shard_dir=saved_shard, start_index=0, version=2)
given("SnapshotNestedDatasetReader", inputs=[NUMBERS])
given("SnapshotChunkDataset", chunk_file=chunk)
given("ListSnapshotChunksDataset", snapshot_path=finished_snapshot)
yields("ListSnapshotChunksDataset", [tf.string], [[]], 1)
given(
    "*SqlDataset", driver_name="sqlite", data_source_name=path("empty.db"),
    query="SELECT 4 UNION SELECT 5",
)

# Iterators.
ITERATOR = made("IteratorV2")
given(
    "*Iterator*", iterator=ITERATOR, resource_handle=ITERATOR, resource=ITERATOR,
    string_handle=made("IteratorToStringHandle"), serialized=made("SerializeIterator"),
    devices=["/device:CPU:0"], multi_device_iterator=made("MultiDeviceIterator"), shard_num=0,
    incarnation_id=made("MultiDeviceIteratorInit"), iterators=[],
    dataset_factory=function(lambda: tf.data.Dataset.range(3)),
)
given(
    "IteratorGet* ExperimentalIteratorGetDevice *erializeIterator IteratorFromStringHandle*",
    before=["MakeIterator"],
)
given(
    "Iterator IteratorV2 AnonymousIterator*",
    then=[on_output("MakeIterator", "iterator"), on_output("IteratorGetNext", "iterator")],
)
given("OneShotIterator IteratorFromStringHandle*", then=[on_output("IteratorGetNext", "iterator")])
given("OneShotIterator", shared_name="")
given("MakeIterator DeserializeIterator", then=["IteratorGetNext"])
given("SerializeIterator", then=["IteratorGetNext", "DeserializeIterator", "IteratorGetNext"])
# A string handle holds the resource's name, which is another in each trial.
given(
    "IteratorToStringHandle", before=["MakeIterator"], unset=["string_handle"],
    then=[then("IteratorGetNext", iterator=made("IteratorFromStringHandleV2"))],
)


def first_of_shard(trial: Any, iterator: tf.Tensor, *_: tf.Tensor) -> Any:
    [incarnation] = trial.step("MultiDeviceIteratorInit", multi_device_iterator=iterator)
    return trial.step(
        "MultiDeviceIteratorGetNextFromShard", multi_device_iterator=iterator,
        incarnation_id=incarnation,
    )


given(
    "MultiDeviceIterator AnonymousMultiDeviceIterator* MultiDeviceIteratorFromStringHandle",
    then=[first_of_shard],
)
given(
    "MultiDeviceIteratorToStringHandle", unset=["string_handle"],
    then=[
        lambda trial, _: first_of_shard(trial, *trial.step("MultiDeviceIteratorFromStringHandle"))
    ],
)
given("IteratorGetNextAsOptional", then=[on_output("OptionalGetValue", "optional", **SPEC)])
given(
    "MultiDeviceIteratorFromStringHandle", string_handle=made("MultiDeviceIteratorToStringHandle"),
)
for deleter, maker in [
    ("DeleteIterator", "AnonymousIteratorV2"),
    ("DeleteMultiDeviceIterator", "AnonymousMultiDeviceIterator"),
]:
    given(deleter, handle=made(maker), multi_device_iterator=made(maker), deleter=made(maker, 1))

# These delete a resource by its name, which an anonymous one no longer has.
given(
    "DeleteMemoryCache Delete*SeedGenerator", handle=variable(), compare="nothing",
    deleter=made("AnonymousMemoryCache", 1), then=[on_input("VarIsInitializedOp", "resource")],
)

# An iterator first serialises its dataset, which TensorFlow no longer can for these.
given(
    "BatchDataset PaddedBatchDataset ExperimentalRandomDataset ParallelFilterDataset "
    "FixedLengthRecordDataset TFRecordDatasetV2 Snapshot*Reader SnapshotChunkDataset",
    then=[on_output("DatasetCardinality", "input_dataset")],
)
