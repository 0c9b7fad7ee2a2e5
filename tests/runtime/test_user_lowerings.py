"""Users' lowerings: whenever they are registered, and whichever node they give the name to."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tfops
from tests.support import python
from tfops import ir, ops
from tfops.schema.protos import AttrValue, GraphDef

X = np.float32([1, -2])


@pytest.mark.slow
def test_a_lowering_from_before_the_first_call_replaces_ours():
    script = """
import tfops
tfops.lowers("RiscNeg")(lambda x: x * 10)
print(tfops.ops.risc_neg(2.0).y().numpy(), tfops.ops.risc_abs(-2.0).y().numpy())
"""
    process = python("-c", script)
    assert process.stdout.split() == ["20.0", "2.0"], process.stderr


@pytest.mark.parametrize(("op_type", "binding"), [("RiscNeg", ops.risc_neg), ("Neg", ops.neg)])
def test_a_lowering_from_after_the_first_call_is_used(mode, op_type, binding):
    for _ in range(2):  # the second eager call takes the shortcut
        assert mode(binding, X).tolist() == [-1, 2]
    for factor in (10, 20):
        tfops.lowers(op_type)(lambda x, factor=factor: ops.mul(x, factor))
        for _ in range(2):
            assert mode(binding, X).tolist() == [factor, -2 * factor]


def test_a_replaced_lowering_is_held_to_the_definition(mode):
    tfops.lowers("RiscNeg")(lambda x: ops.shape(x))
    with pytest.raises(tfops.DTypeError, match=r"must return tensors of \['float32'\]"):
        mode(ops.risc_neg, X)


def test_what_can_never_be_used_is_refused():
    with pytest.raises(tfops.ArgumentValueError, match="'risc_neg' is no op's name"):
        tfops.lowers("risc_neg")
    with pytest.raises(tfops.ArgumentTypeError, match="expected a function"):
        tfops.lowers("RiscNeg")(3)


def _with_own_gradient(x, name):
    def forward():
        return tf.multiply(-x, 2.0, name=name)

    return tfops.with_gradient(forward, [x], lambda xs, ys, grads: [grads[0] * -2], name)


def _second_output(x, name):
    return ops.identity_n([x, x * -2], name=name).output()[1]


# Each computes -2x.
NAMINGS = {
    "a node without the input": lambda x, name: ops.mul(ops.neg(x), 2.0, name=name),
    "a node that is not last": lambda x, name: ops.mul(ops.neg(x, name=name), 2.0),
    "TensorFlow's function": lambda x, name: tf.multiply(-x, 2.0, name=name),
    "a node that is not used": lambda x, name: [ops.abs(x, name=name), x * -2][1],
    "a lowered op": lambda x, name: ops.risc_add(-x, -x, name=name),
    "a lowered op that is not last": lambda x, name: ops.neg(ops.risc_add(x, x, name=name)),
    "a node's second output": _second_output,
    "with_gradient": _with_own_gradient,
    "the result": lambda x, name: ops.mul(x, -2.0, name=name),
}


@pytest.fixture(params=NAMINGS)
def doubling(request):
    tfops.lowers("RiscNeg")(NAMINGS[request.param])


def test_any_use_of_the_name_gives_the_eager_answer(doubling, mode):
    assert mode(ops.risc_neg, X).tolist() == [-2, 4]
    assert mode.gradients(ops.risc_neg, X)[0].tolist() == [-2, -2]


def test_any_use_of_the_name_gives_one_op(doubling, graph):
    x = tfops.placeholder(tfops.float32, ["n"], "x")
    inst = ops.risc_neg(x, name="twice")
    assert inst.x().tensor is x and tfops.wrap(inst.op) == inst
    assert inst.op.name.startswith("twice")
    ops.abs(inst, name="out")
    captured = ir.GraphIr.from_graph(graph, ["out"])
    assert [node.op_type for node in captured.nodes] == ["Placeholder", "RiscNeg", "Abs"]
    assert tfops.run(captured.build({"x": X}))["out:0"].tolist() == [2, 4]
    assert str(tfops.shapes.infer(graph)["out"]) == "[n]"


def test_a_binding_that_cannot_be_the_result_leaves_the_name_to_it(graph):
    tfops.lowers("RiscNeg")(NAMINGS["a node without the input"])
    assert ops.risc_neg(X, name="twice").op.name == "twice"


def _graph_def(*nodes):
    head = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }"""
    return text_format.Parse(head + "".join(f"node {{ {node} }}" for node in nodes), GraphDef())


def _run(graph_def, fetch):
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(graph_def, name="")
    with tfops.Session(graph) as session:
        return session.run(fetch, {"x": X}).tolist()


FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


@pytest.mark.parametrize("op_type", ["RiscNeg", "NotDefinedAnywhere"])
@pytest.mark.parametrize("naming", NAMINGS)
def test_lower_keeps_the_nodes_name_for_its_result(naming, op_type):
    tfops.lowers(op_type)(NAMINGS[naming])
    graph_def = _graph_def(f'name: "y" op: "{op_type}" input: "x" {FLOAT}')
    assert _run(tfops.lower(graph_def), "y:0") == [-2, 4]


def test_lower_takes_a_registered_op_with_no_class():
    tfops.lowers("FloatOutput")(lambda: tf.constant(7.0))  # one of TensorFlow's test ops
    import tensorflow.python.framework.test_ops  # noqa: F401

    lowered = tfops.lower(_graph_def('name: "y" op: "FloatOutput"'))
    assert _run(lowered, "y:0") == 7


def test_lower_reads_an_undefined_op_from_its_node():
    @tfops.lowers("Affine")
    def affine(x, *, scale, shifts, mode):
        assert (scale, shifts, mode) == (0.1, (1, 2), "both")
        return x * scale + shifts, ops.shape(x)

    attrs = (
        FLOAT + 'attr { key: "scale" value { f: 0.1 } } attr { key: "mode" value { s: "both" } } '
        'attr { key: "shifts" value { list { i: [1, 2] } } }'
    )
    graph_def = _graph_def(  # the reader comes first
        f'name: "z" op: "Affine" input: "y" {attrs}', f'name: "y" op: "Affine" input: "x" {attrs}'
    )
    lowered = tfops.lower(graph_def)
    assert _run(lowered, "z:0") == pytest.approx([1.11, 2.18]) and _run(lowered, "z:1") == [2]
    del graph_def.node[1].attr["mode"]
    with pytest.raises(tfops.ArgumentTypeError, match=r"node 'z'.* does not fit its .*'mode'"):
        tfops.lower(graph_def)


def test_lower_takes_an_undefined_op_inside_a_function(graph):
    tfops.lowers("Triple")(lambda x: x * 3)
    x = tfops.placeholder(tfops.float32, name="x")
    ops.identity(tf.function(lambda x: tf.sin(tf.sin(x)))(x), name="y")
    graph_def = graph.as_graph_def()
    for node in graph_def.library.function[0].node_def:
        node.op = node.op.replace("Sin", "Triple")
        node.attr["_note"].CopyFrom(AttrValue(b=True))
    assert _run(tfops.lower(graph_def), "y:0") == [9, -18]


def test_lower_says_when_it_cannot_know_a_dtype():
    tfops.lowers("Triple")(lambda x: x * 3)
    graph_def = _graph_def('name: "a" op: "Foreign"', 'name: "y" op: "Triple" input: "a"')
    with pytest.raises(tfops.GraphError, match="node 'y': the dtype of its input 'a' is not known"):
        tfops.lower(graph_def)
