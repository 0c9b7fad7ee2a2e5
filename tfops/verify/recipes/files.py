"""Ops that read and write files, all inside the trial's scratch folder."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfops.verify.recipes.language import (
    given,
    made,
    main_dtype,
    main_dtypes,
    on_output,
    path,
    rand,
)

TEXT = path("lines.txt", b"4,1\n7,2\n9,3\n")


def records(trial: Any) -> str:
    name: str = trial.path("records")
    with tf.io.TFRecordWriter(name) as writer:
        for record in (b"first", b"second", b"third"):
            writer.write(record)
    return name


given("ReadFile MatchingFiles", filename=TEXT, pattern=TEXT)
given(
    "WriteFile", filename=path("written"), contents="text",
    then=[lambda trial: tf.io.read_file(trial.path("written"))],
)
given("ShardedFile*", basename="base", shard=1, num_shards=3)
given(
    "RecordInput", file_pattern=records, batch_size=1, file_buffer_size=1, file_parallelism=1,
    compare="shapes",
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

given("*Reader *ReaderV2", record_bytes=4, shared_name="reader")
for suffix in ("", "V2"):
    queue, fill = f"FIFOQueue{suffix}", f"QueueEnqueue{suffix}"

    def filenames(trial: Any, queue: str = queue, fill: str = fill) -> Any:
        [handle] = trial.step(queue, component_types=[tf.string], shapes=[[]])
        trial.step(fill, handle=handle, components=[np.array(TEXT(trial), object)])
        return handle

    actions = [
        "NumRecordsProduced", "NumWorkUnitsCompleted", "Read", "ReadUpTo", "Reset", "RestoreState",
        "SerializeState",
    ]
    given(
        " ".join(f"Reader{action}{suffix}" for action in actions), queue_handle=filenames,
        num_records=1, reader_handle=made(f"WholeFileReader{suffix}"),
        state=made(f"ReaderSerializeState{suffix}"), before=[f"ReaderRead{suffix}"],
    )
    given(f"ReaderRead{suffix} ReaderReadUpTo{suffix}", before=[])
given("WholeFileReader", then=["ReaderRead"])
given(
    "FixedLengthRecordReaderV2 IdentityReaderV2 TextLineReaderV2 WholeFileReaderV2",
    then=[on_output("ReaderReadV2", "reader_handle")],
)
given("DumpTensor", log_dir_path=path("dump"), enabled=False)
given("CalibrationStatisticsSaver", why_not="no case yet: it saves when its kernel is destroyed")
