"""Accessors, and Insts as values."""

import copy

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tfops
from tfops import ops


def test_accessors_in_a_graph(graph):
    x = tfops.placeholder(tfops.float32, ["batch", 3], name="x")
    product = ops.mat_mul(x, x, transpose_b=True, name="gram")
    assert product.op is graph.get_operation_by_name("gram")
    assert product.product() is product.op.outputs[0]
    assert (product.b().op, product.b().index) == (product.op, 1)
    assert product.b().tensor is x
    assert (product.transpose_a(), product.transpose_b(), product.T()) == (False, True, tf.float32)
    assert x.shape.as_list() == [None, 3]
    assert x.op.get_attr("_tfops_dims") == [b"batch", b""]


def test_lists_among_arguments(mode):
    def check(a, b, c):
        late_axis = ops.concat_v2([a, b, c], 0)
        assert late_axis.axis().index == 3 and late_axis.N() == 3
        early_axis = ops.concat(0, (a, b, c))
        assert [value.index for value in early_axis.values()] == [1, 2, 3]
        assert all(v.tensor is t for v, t in zip(early_axis.values(), (a, b, c), strict=True))
        assert len(ops.split(0, a, num_split=1).output()) == 1
        assert ops.unpack(a[:0], num=0).output() == ()
        assert ops.identity_n([a, 1, "s"]).T() == (tf.float32, tf.int32, tf.string)
        return late_axis.axis().tensor

    assert mode(check, *np.float32([[1], [2], [3]])) == 0


def test_several_output_lists(mode):
    example = text_format.Parse(
        """features {
            feature { key: "a" value { int64_list { value: [1, 2] } } }
            feature { key: "d" value { float_list { value: [7] } } } }""",
        tf.train.Example(),
    )

    def parse():
        parsed = ops.parse_example_v2(
            [example.SerializeToString()], [], ["a", "b"], ["d"], [], [[0.0]],
            num_sparse=2, sparse_types=[tf.int64, tf.string], dense_shapes=[[1]],
            ragged_value_types=[], ragged_split_types=[],
        )  # fmt: skip
        lists = [
            parsed.sparse_indices(), parsed.sparse_values(), parsed.sparse_shapes(),
            parsed.dense_values(), parsed.ragged_values(), parsed.ragged_row_splits(),
        ]  # fmt: skip
        assert list(map(len, lists)) == [2, 2, 2, 1, 0, 0]
        return parsed.sparse_values()[0], parsed.dense_values()[0]

    assert [value.tolist() for value in mode(parse)] == [[1, 2], [[7]]]


def test_attrs_read_the_same_everywhere(mode):
    def check(x):
        pool = ops.max_pool(x, ksize=np.array([1, 1, 1, 1]), strides=[1] * 4, padding=b"SAME")
        assert (pool.ksize(), pool.padding(), pool.explicit_paddings()) == (
            (1, 1, 1, 1),
            "SAME",
            (),
        )
        assert ops.leaky_relu(x, alpha=1e-4).alpha() == 1e-4
        assert ops.leaky_relu(x, alpha=None).alpha() == 0.2
        assert ops.cast(x, DstT=np.int16).DstT() is tf.int16
        assert ops.bucketize(x, boundaries=[1, 2.5]).boundaries() == (1.0, 2.5)
        assert ops.string_join(["a"], separator=b"\xff").separator() == "\udcff"
        return ops.string_join(["a", "b"], separator="\udcff")

    assert mode(check, np.ones((1, 1, 1, 1), np.float32)) == b"a\xffb"


@pytest.mark.parametrize(
    ("given", "read"),
    [([], ()), (None, None), ([-1, 3], (None, 3)), ([None, 3], (None, 3)),
     (tf.TensorShape([None, 3]), (None, 3)), (tf.TensorShape(None), None)],
)  # fmt: skip
def test_shape_attrs(graph, given, read):
    inst = ops.placeholder(dtype=tfops.float32, shape=given)
    assert inst.shape() == read
    assert inst.output().shape == tf.TensorShape(read)


def test_shape_attrs_eagerly():
    for shape in ([-1, 3], [None, 3], None):
        x = tf.ones((2, 3))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = ops.ensure_shape(x, shape=shape).output()
        assert tape.gradient(y, x).shape == y.shape == (2, 3)
    with pytest.raises(tfops.Error):
        ops.ensure_shape(np.ones((2, 3)), shape=[])


@pytest.mark.parametrize("as_given", [np.asarray, tf.make_tensor_proto])
def test_tensor_attrs(mode, as_given):
    color = np.uint8([1, 2, 3, 4])

    def summarise(image):
        assert ops.image_summary("t", image).bad_color().tolist() == [255, 0, 0, 255]
        summary = ops.image_summary("t", image, bad_color=as_given(color))
        assert summary.bad_color().tolist() == [1, 2, 3, 4]
        return summary

    summary = tf.compat.v1.Summary.FromString(mode(summarise, np.float32([[[[np.nan] * 4]]])))
    assert tf.io.decode_png(summary.value[0].image.encoded_image_string).numpy().tolist() == [
        [[1, 2, 3, 4]]
    ]


def test_function_attr(mode):
    double = tf.function(lambda x: 2 * x).get_concrete_function(tf.TensorSpec([], tf.float32))

    def call(x):
        inst = ops.partitioned_call([x], Tout=[tf.float32], f=double)
        assert inst.f().name == double.name.decode()
        return inst.output()[0]

    assert mode(call, np.float32(4)) == 8
    assert mode.gradients(call, np.float32(4)) == [2]
    with pytest.raises(tfops.DTypeError, match=r"PartitionedCall: attr 'f': takes \(float32\)"):
        mode(call, np.int32(4))


def test_wrap_fills_in_defaults_that_were_stripped():
    with tf.Graph().as_default() as graph:
        x = tfops.placeholder(tfops.float32, [1, 4, 4, 1])
        y = ops.conv2d(x, np.ones((1, 1, 1, 1), np.float32), strides=[1] * 4, padding="SAME")
        ops.fused_batch_norm_v3(y, [1.0], [0.0], [0.0], [1.0])
        saved = tf.compat.v1.train.export_meta_graph(strip_default_attrs=True).graph_def
    assert "data_format" in y.op.node_def.attr
    assert not any({"data_format", "epsilon"} & set(node.attr) for node in saved.node)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(saved, name="")
    conv = tfops.wrap(graph.get_operation_by_name("Conv2D"))
    assert isinstance(conv, ops.Conv2DInst)
    assert (conv.padding(), conv.data_format()) == ("SAME", "NHWC")
    assert tfops.wrap(graph.get_operation_by_name("FusedBatchNormV3")).epsilon() == 1e-4


def test_wrap_of_an_op_with_no_generated_class(graph):
    x = tfops.constant([1.0, 2.0])
    value = tf.compat.v1.AttrValue
    attrs = {"T": value(type=tf.float32.as_datatype_enum), "num_outs": value(i=2)}
    op = graph.create_op("_SwitchN", [x, tfops.constant(0)], name="switch", attrs=attrs)
    inst = tfops.wrap(op)
    assert inst.data().tensor is x and inst.output_index().index == 1
    assert inst.outputs() == tuple(op.outputs)
    assert (inst.num_outs(), inst.T()) == (2, tf.float32)
    assert inst == tfops.wrap(op)


def test_accessors_follow_a_node_that_gradients_extend(graph):
    x = tfops.placeholder(tfops.float32, [])
    tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * y), (0, x), name="loop")
    inst = tfops.wrap(graph.get_operation_by_name("loop"))
    before = len(inst.input())
    tf.gradients(inst.output()[3], x)
    assert len(inst.input()) == len(inst.output()) == len(inst.T()) == len(inst.op.inputs) > before


def test_insts_are_values(graph):
    first, second = ops.neg(1, name="first"), ops.neg(1)
    assert first == tfops.wrap(first.op) != second
    assert len({first, tfops.wrap(first.op), second}) == 2
    assert copy.copy(first) == copy.deepcopy([first])[0] == first
    assert len({first.x(), tfops.wrap(first.op).x(), second.x()}) == 2
    assert repr(first) == "<NegInst 'first' y=int32[]>"
    assert repr(first.x()) == "<Input 0 of 'first': int32[]>"
    public = {name for name in dir(first) if name[0] != "_"}
    assert public == {"op", "output", "numpy", "x", "y", "T"}


def test_eager_insts_are_values():
    first = ops.split(0, [1, 2], num_split=2)
    assert first == copy.copy(first) != ops.split(0, [1, 2], num_split=2)
    assert repr(first) == "<SplitInst eager output=[int32[1] [1], int32[1] [2]]>"


def test_tensorflow_takes_an_inst_for_its_output(mode):
    assert mode(lambda x: tf.reduce_sum(ops.neg(x)) + ops.sum(x, 0), np.float32([1, 2])) == 0
