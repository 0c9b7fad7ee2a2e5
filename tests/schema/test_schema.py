"""The one model of an OpDef."""

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework import types_pb2

import tfops
from tests.released import lab_v1
from tests.support import ROOT
from tfops.runtime import v1
from tfops.runtime.insts.wrapping import class_from
from tfops.runtime.tf import op_registry
from tfops.schema import dtypes, names
from tfops.schema.protos import OpDef, OpList
from tfops.schema.signature import Signature
from tfops.schema.traits import _STOCK_OPS, Trait, stock_traits

LAB = text_format.Parse((ROOT / "tests/released/lab.pbtxt").read_bytes(), OpList()).op


@pytest.mark.parametrize(
    ("op_name", "function"),
    [("Conv2DBackpropInput", "conv2d_backprop_input"), ("BatchToSpaceND", "batch_to_space_nd"),
     ("TopKV2", "top_k_v2"), ("Lab>Lists", "lab_lists"), ("While", "while_"), ("Sum", "sum"),
     ("FFT2D", "fft2d"), ("TFRecordReaderV2", "tf_record_reader_v2"), ("L2Loss", "l2_loss")],
)  # fmt: skip
def test_function_names(op_name, function):
    assert names.function_name(op_name) == function


@pytest.mark.parametrize("op_def", LAB, ids=lambda op_def: op_def.name)
def test_a_class_made_at_run_time_has_the_names_of_the_released_generator(op_def):
    made = class_from(op_def)
    public = [
        [name for name in vars(cls) if name[0] != "_"]
        for cls in (made, getattr(lab_v1, made.__name__))
    ]
    assert public[0] == public[1]


def test_lists_are_flattened_and_grouped():
    signature = Signature(text_format.Parse("""
        name: "Mixed"
        input_arg { name: "first" type: DT_BOOL }
        input_arg { name: "many" type_attr: "T" number_attr: "N" }
        input_arg { name: "in" type_list_attr: "Ts" }
        input_arg { name: "last" type: DT_INT64 }
        attr { name: "T" type: "type" }
        attr { name: "N" type: "int" }
        attr { name: "Ts" type: "list(type)" }
        attr { name: "name" type: "float" }
    """, OpDef()))  # fmt: skip
    read = {"T": tf.int8, "N": 2, "Ts": (tf.string,)}.get
    assert signature.inputs.group("abcde", read) == ["a", ["b", "c"], ["d"], "e"]
    assert signature.inputs.flat_dtypes(read) == [tf.bool, tf.int8, tf.int8, tf.string, tf.int64]
    assert signature.inputs.fixed_positions == {"first": 0}
    assert list(signature.passed_attrs) == ["name"]
    assert [m.python_name for m in signature.members()][2::5] == ["in_", "name_"]


@pytest.mark.parametrize("enum", [n for n in types_pb2.DataType.values() if dtypes.from_enum(n)])
def test_every_dtype_of_tensorflow_has_a_value_and_a_tag(enum):
    dtype = tf.as_dtype(enum)
    assert getattr(tfops, dtype.name) is dtype
    assert getattr(v1, dtypes.tag_name(dtype)) is getattr(tfops, dtypes.tag_name(dtype))


def test_traits_name_ops_that_exist():
    named = {name for listed in _STOCK_OPS.values() for name in listed.split() if "*" not in name}
    assert {name for name in named if op_registry.op_def(name) is None} == set()
    assert stock_traits("RefSwitch") == {Trait.SWITCH, Trait.OLD_CONTROL_FLOW}
    assert stock_traits("SwitchN") == stock_traits("MatrixDiag") == set()
