"""Ops that read and write files, all inside the trial's scratch folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.verify.recipes.language import (
    Value,
    given,
    made,
    main_dtype,
    main_dtypes,
    on_output,
    path,
    rand,
    then,
)

TEXT = path("lines.txt", b"4,1\n7,2\n9,3\n")


def records(trial: Any, contents: Sequence[bytes] = (b"first", b"second", b"third")) -> str:
    """The path of a TFRecord file, which is not written again if it holds these records.

    RecordInput's kernel goes on reading between calls, and hangs if it ever finds its file empty.
    """
    draft = trial.path("records.draft")
    with tf.io.TFRecordWriter(draft) as writer:
        for record in contents:
            writer.write(record)
    name: str = trial.path("records", Path(draft).read_bytes())
    return name


given("ReadFile MatchingFiles", filename=TEXT, pattern=TEXT)
given(
    "WriteFile", filename=path("written"), contents="text",
    then=[lambda trial: tf.io.read_file(trial.path("written"))],
)
given("ShardedFile*", basename="base", shard=1, num_shards=3)
given(  # it shuffles, so the file has one record
    "RecordInput", file_pattern=lambda trial: records(trial, [b"only"]), batch_size=1,
    file_buffer_size=1, file_parallelism=1,
)
given("InitializeTableFromTextFile*", filename=TEXT, key_index=0, value_index=1, delimiter=",")
given(
    "GenerateVocabRemapping", new_vocab_file=TEXT, old_vocab_file=path("old", b"9,3\n4,1\n"),
    new_vocab_offset=0,
)

CHECKPOINT = path("checkpoint")
given(
    "Save SaveSlices SaveV2 Restore* MergeV2Checkpoints LoadAndRemapMatrix", filename=CHECKPOINT,
    prefix=CHECKPOINT, file_pattern=CHECKPOINT, ckpt_path=CHECKPOINT, tensor_names=["w"],
    tensor_name="w", old_tensor_name="w", shapes_and_slices=[""], shape_and_slices=[""],
    shape_and_slice="", data=[rand(2, 2)], tensors=[rand(2, 2)], dt=main_dtype, dtypes=main_dtypes,
    row_remapping=[1, -1], col_remapping=[], initializing_values=[5, 6],
    destination_prefix=path("merged"), checkpoint_prefixes=lambda trial: [CHECKPOINT(trial)],
)
given("Restore RestoreSlice", before=["Save"])
given("RestoreV2 MergeV2Checkpoints LoadAndRemapMatrix", before=["SaveV2"])
given("Save SaveSlices", then=["Restore"])
given("SaveV2", then=["RestoreV2"])
given("MergeV2Checkpoints", then=[then("RestoreV2", prefix=path("merged"))])

given("*Reader *ReaderV2", record_bytes=4, shared_name="reader")


def filenames(suffix: str, file: Value = TEXT) -> Value:
    """A queue that holds the file's name."""

    def make(trial: Any) -> Any:
        [handle] = trial.step(f"FIFOQueue{suffix}", component_types=[tf.string], shapes=[[]])
        name = np.array(file(trial), object)
        trial.step(f"QueueEnqueue{suffix}", handle=handle, components=[name])
        return handle

    return make


for suffix in ("", "V2"):
    actions = [
        "NumRecordsProduced", "NumWorkUnitsCompleted", "Read", "ReadUpTo", "Reset", "RestoreState",
        "SerializeState",
    ]
    given(
        " ".join(f"Reader{action}{suffix}" for action in actions), queue_handle=filenames(suffix),
        num_records=1, reader_handle=made(f"WholeFileReader{suffix}"),
        state=made(f"ReaderSerializeState{suffix}"), before=[f"ReaderRead{suffix}"],
    )
    given(f"ReaderRead{suffix} ReaderReadUpTo{suffix}", before=[])
    given(
        f"ReaderReset{suffix} ReaderRestoreState{suffix}",
        then=[f"ReaderNumRecordsProduced{suffix}"],
    )
given("WholeFileReader", then=["ReaderRead"])
given(
    "FixedLengthRecordReaderV2 IdentityReaderV2 TextLineReaderV2 WholeFileReaderV2",
    then=[on_output("ReaderReadV2", "reader_handle")],
)
given(
    "TFRecordReaderV2",
    then=[on_output("ReaderReadV2", "reader_handle", queue_handle=filenames("V2", records))],
)
given("FileSystemSetConfiguration", why_not="needs a plugin: no built-in file system has options")
given(
    "DumpTensor", log_dir_path=path("dump"), file_name="tensor", enabled=True,
    then=[lambda trial: tf.io.read_file(trial.path("dump/tensor"))],
)
given(
    "CustomAggregator CalibrationStatisticsSaver", calibration_method=1, calibration_methods=[1],
    ids=["a"], output_file_path=path("statistics"),
    args=[np.float32(0), np.float32(1), np.zeros(0, np.int64)],
)
