"""A small input never asks for much work or memory."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import ir, ops, shapes
from tfops.schema.protos import GraphDef
from tfops.shapes.calls import MAX_WALKS
from tfops.shapes.walker import MAX_PROVISOS, Walker

pytestmark = pytest.mark.slow

HUGE = [10**5, 10**5]


def constant(dtype, values):
    graph_def = GraphDef()
    node = graph_def.node.add(name="c", op="Const")
    node.attr["dtype"].type = dtype.as_datatype_enum
    proto = node.attr["value"].tensor
    if len(values) == 1:
        proto.CopyFrom(tf.make_tensor_proto(values[0], dtype))
    else:
        proto.dtype, proto.float_val[:] = dtype.as_datatype_enum, values
    proto.tensor_shape.CopyFrom(tf.TensorShape(HUGE).as_proto())
    return graph_def


@pytest.mark.parametrize(
    ("dtype", "values"),
    [(tf.float32, [np.nan]), (tf.bfloat16, [1.5]), (tf.float32, [1, 2]), (tf.string, ["a"])],
)
def test_a_huge_constant_in_a_few_bytes_stays_small(dtype, values):
    graph_def = constant(dtype, values)
    assert shapes.infer(graph_def)["c"].shape == tuple(HUGE)
    text = ir.GraphIr.from_graph(graph_def).to_json()
    [node] = ir.GraphIr.from_json(text).to_graph_def().node
    assert len(text) < 1000
    assert (
        node.attr["value"].SerializeToString()
        == graph_def.node[0].attr["value"].SerializeToString()
    )


def test_its_accessor_refuses_to_spell_it_out(graph):
    [op] = tf.graph_util.import_graph_def(constant(tf.float32, [1.0]), return_elements=["c"])
    with pytest.raises(tfops.ArgumentValueError, match="2 GB"):
        tfops.wrap(op).value()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_constant_over_2_gb_is_refused(graph, dtype):
    with pytest.raises(tfops.ArgumentValueError, match=r"argument 'x': .*2 GB"):
        ops.neg(np.broadcast_to(dtype(1), HUGE))


def test_a_list_has_a_limit(mode):
    words = "at most 100,000 tensors, not 2,147,483,647"
    with pytest.raises(tfops.ArgumentValueError, match=f"attr 'num': .*{words}"):
        mode(lambda x: ops.unpack(x, num=2**31 - 1), np.zeros(2))
    with tf.Graph().as_default() as graph:
        ops.unpack(tfops.placeholder(tfops.float32), num=2, name="parts")
    graph_def = graph.as_graph_def()
    graph_def.node[1].attr["num"].i = 2**31 - 1
    for read in (shapes.infer, ir.GraphIr.from_graph):
        with pytest.raises(tfops.ArgumentValueError, match=f"node 'parts': .*{words}"):
            read(graph_def)


@pytest.fixture
def walks(monkeypatch):
    """Has an item for each time that `infer` goes through a function's body."""
    found, walk = [], Walker.walk
    monkeypatch.setattr(Walker, "walk", lambda *a, **k: found.append(1) or walk(*a, **k))
    return found


def nested(depth, wrap, innermost):
    function = tf.function(innermost, input_signature=[tf.TensorSpec([None])], autograph=False)
    for _ in range(depth):
        function = tf.function(
            wrap(function), input_signature=[tf.TensorSpec([None])], autograph=False
        )
    return function.get_concrete_function()


def looped(inner):
    return lambda x: tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, inner(y)), [0, x])[1]


@pytest.mark.parametrize("wrap", [looped, lambda inner: lambda x: inner(inner(x))])
def test_each_function_is_walked_a_few_times(walks, wrap):
    function = nested(13, wrap, tf.sin)
    assert str(shapes.infer(function, {"x": ["n"]})[function.outputs[0]]) == "[n]"
    assert len(walks) < 13 * 8


def test_ever_other_shapes_do_not_double_the_work_at_each_level(walks):
    function = nested(20, lambda inner: lambda x: inner(inner(x)), lambda x: tf.unique(x).y)
    assert shapes.infer(function)[function.outputs[0]].rank == 1
    assert len(walks) < 2 * 21 * MAX_WALKS


def test_two_calls_do_not_share_a_size_that_the_data_sets():
    unique = tf.function(lambda x: tf.unique(x).y, input_signature=[tf.TensorSpec([None])])
    twice = tf.function(lambda x: (unique(x), unique(x + 1))).get_concrete_function(
        tf.TensorSpec([None])
    )
    first, second = map(shapes.infer(twice).__getitem__, twice.outputs)
    assert first.rank == second.rank == 1 and first.shape != second.shape


def test_a_tensor_carries_few_provisos(graph):
    x = tfops.placeholder(tfops.float32, ["n"])
    for _ in range(400):
        x = tf.slice(x, [0], [tf.size(x) - 1])
    counts = [len(tensor.provisos) for tensor in shapes.infer(graph).values()]
    assert max(counts) == MAX_PROVISOS
