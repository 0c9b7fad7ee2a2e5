"""Ops on strings, and parsers."""

import zlib
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import ParseDict

from tfops.verify.recipes.language import (
    given,
    made,
)

LINES = [" Ab cé", "d,e  f"]

given(
    "@string", input=LINES, string_tensor=LINES, pattern=".b.*", rewrite="-", delimiter=" ,",
    sep=" ", reduction_indices=[0], key=[1, 2], pos=1, len=3, input_encoding="UTF-8",
)
given("AsString", input=[[1, 2]], fixed=["shortest"])
given("DecodeBase64", input=made("EncodeBase64"))
given("StringFormat", template="%s and %s")
given("StringNGrams", data=["a", "b", "c"], data_splits=[0, 3], ngram_widths=[2])
given("UnicodeEncode UnicodeScript", input=[97, 1080], input_values=[97, 233], input_splits=[0, 2])

given("DecodeCSV", records=["1,2", "3,"], record_defaults=[[0], [5]])
given("DecodeCompressed", bytes=[zlib.compress(b"text")], compression_type="ZLIB")
given(
    "DecodeJSONExample",
    json_examples='{"features": {"feature": {"a": {"int64List": {"value": [1]}}}}}',
)
given("DecodeRaw DecodePaddedRaw", bytes=["abcdefgh"], input_bytes=["abcdef"], fixed_length=8)
given("ParseTensor", serialized=made("SerializeTensor"))
given("StringToNumber", string_tensor=["1", "-20"])

FLOAT = {"float_list": {"value": [0.5]}}
FEATURES = {"feature": {"s": {"int64_list": {"value": [1, 2]}}, "d": FLOAT}}
STEPS = {"feature_list": {"steps": {"feature": [FLOAT] * 2}}}
EXAMPLE = ParseDict({"features": FEATURES}, tf.train.Example()).SerializeToString()
SEQUENCE = ParseDict(
    {"context": FEATURES, "feature_lists": STEPS}, tf.train.SequenceExample()
).SerializeToString()
NONE: Any = np.array([], object)

given(
    "Parse*Example*", serialized=[EXAMPLE], names=NONE, sparse_keys=["s"], dense_keys=["d"],
    ragged_keys=NONE, dense_defaults=[np.array([0], np.float32)], num_sparse=1,
    sparse_types=[tf.int64], dense_shapes=[[1]], ragged_value_types=[], ragged_split_types=[],
)
given("ParseSingleExample", serialized=EXAMPLE)
given(
    "ParseExampleV2", ragged_keys=["r"], ragged_value_types=[tf.string],
    ragged_split_types=[tf.int32],
)
given(
    "Parse*SequenceExample*", serialized=[SEQUENCE], debug_name=NONE, context_sparse_keys=["s"],
    context_dense_keys=["d"], context_ragged_keys=NONE, feature_list_sparse_keys=[],
    feature_list_dense_keys=["steps"], feature_list_ragged_keys=NONE,
    feature_list_dense_missing_assumed_empty=[], context_dense_defaults=[np.array([0], np.float32)],
    Ncontext_sparse=1, Ncontext_dense=1, Nfeature_list_dense=1, context_sparse_types=[tf.int64],
    context_dense_shapes=[[1]], feature_list_dense_types=[tf.float32],
    feature_list_dense_shapes=[[1]],
)
given("ParseSequenceExampleV2", feature_list_dense_missing_assumed_empty=[False])
given("ParseSingleSequenceExample", serialized=SEQUENCE, debug_name="")

given(
    "DecodeProtoV2 EncodeProto", message_type="tensorflow.VersionDef", field_names=["producer"],
    output_types=[tf.int32], sizes=[[1]], values=[np.array([[7]], np.int32)], bytes=[b"\x08\x07"],
)
