"""Capturing graphs, exporting them again, and rewriting them."""

import copy
import dataclasses
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st

import tfops
from tests import keras_models as models, support
from tests.shapes.cases import NUMPY_CASES
from tests.support import first_output
from tfops import ir, ops
from tfops.ir import GraphIr, NodeIr
from tfops.runtime import registry
from tfops.runtime.tf.gradients import has_gradient
from tfops.verify import tensorflow_builder as reference, verdicts
from tfops.verify.running import Target
from tfops.verify.trial import GraphTrial

pytestmark = pytest.mark.slow

DATA = np.float32([[1, -2, 3], [4, 5, -6]])


def imported(graph_def, prefix=""):
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(graph_def, name=prefix)
    return graph


def run(graph_ir, feeds=None):
    with tfops.Session(imported(graph_ir.to_graph_def())) as session:
        return session.run([output.name for output in graph_ir.outputs], feeds)


def stored(graph_ir):
    loaded = GraphIr.from_json(graph_ir.to_json())
    assert loaded == graph_ir and hash(loaded) == hash(graph_ir)
    return loaded


def op_types(graph_ir):
    return [node.op_type for node in graph_ir.nodes]


def meaning(graph):
    """All that the nodes say, in a form that does not depend on how it was written."""

    def attr(value):
        return ir.ConstantIr.of(value.tensor) if value.HasField("tensor") else str(value)

    graph_def = graph.as_graph_def()
    nodes = {
        n.name: (n.op, n.device, sorted(n.input), [i for i in n.input if i[0] != "^"],
                 {key: attr(value) for key, value in n.attr.items() if key != "_output_shapes"})
        for n in graph_def.node
    }  # fmt: skip
    return nodes, sorted(function.signature.name for function in graph_def.library.function)


@pytest.mark.parametrize("part", range(4))
def test_every_graph_of_verify_survives(part):
    survivors = set()
    for op_type in sorted(set(registry.spellings().values()))[part::4]:
        if registry.describe(op_type).must_lower or verdicts.reason_to_skip(op_type, Target()):
            continue
        for case in verdicts.stock_cases(op_type, seed=0):
            graph = _trial_graph(case, has_gradient(op_type))
            if graph is not None:
                captured = stored(GraphIr.from_graph(graph))
                assert meaning(imported(captured.to_graph_def())) == meaning(
                    imported(graph.as_graph_def())
                ), op_type
                survivors.update(node.op_type for node in captured.nodes if node.op_type == op_type)
    assert len(survivors) > 280


def _trial_graph(case, gradients):
    try:
        with tempfile.TemporaryDirectory() as folder:
            return GraphTrial(case, reference.build, Path(folder), gradients).graph
    except Exception:  # TensorFlow refuses the case, so verify has no such graph either
        return _trial_graph(case, False) if gradients else None


@pytest.mark.parametrize("case", NUMPY_CASES, ids=str)
def test_a_lowered_op_is_one_record_even_under_a_prefix(case, graph):
    floats = [x.dtype.kind in "fc" for x in case.arrays]
    inputs = [
        tfops.placeholder(x.dtype, x.shape) if is_float else tfops.constant(x)
        for x, is_float in zip(case.arrays, floats, strict=True)
    ]
    out = first_output(case)(*inputs)
    feeds = {f"in/{t.name}": x for t, x, f in zip(inputs, case.arrays, floats, strict=True) if f}
    saved = imported(graph.as_graph_def(), "in")
    for outputs in (None, [f"in/{out.name}"]):
        captured = stored(GraphIr.from_graph(saved, outputs))
        assert [t for t in op_types(captured) if t not in ("Const", "Placeholder")] == [
            case.op_type
        ]
    np.testing.assert_allclose(run(captured, feeds)[0], case.expected()[0], atol=1e-6)
    assert op_types(GraphIr.from_graph(captured.to_graph_def(), outputs)) == op_types(captured)


def test_gradients_may_read_a_lowerings_parts(graph):
    x = tfops.placeholder(tf.float32, [None, 3], name="x")
    y = ops.risc_mul(ops.risc_sort(x, 1, direction="DESCENDING"), x).z()
    [slope] = tf.gradients(y, x)
    captured = stored(GraphIr.from_graph(graph, [y, slope]))
    assert {"RiscSort", "RiscMul"} <= set(op_types(captured))
    np.testing.assert_array_equal(run(captured, {"x:0": DATA}), tfops.run([y, slope], {x: DATA}))


def test_a_branch_that_captures_stays_stock(graph):
    x = tfops.placeholder(tf.float32, [], name="x")
    ops.risc_condition(
        x > 0, 1.0, 2.0, func_true=lambda a: a * x, func_false=tf.abs, DstT=tf.float32
    )
    captured = GraphIr.from_graph(graph, ["RiscCondition"])
    assert "StatelessIf" in op_types(captured) and run(captured, {"x:0": 3.0}) == [3]


def test_names_devices_control_edges_and_strangers(graph):
    x = tfops.placeholder(tf.float32, ["n"], name="x")
    with tf.device("/cpu:1"), tf.control_dependencies([ops.no_op(name="first")]):
        ops.risc_add(x, x, name="sum")
    graph_def = graph.as_graph_def()
    graph_def.node.add(
        name="odd", op="Lab>Odd", input=["sum"], attr=support.attrs(**{"k": {"f": np.nan}})
    )
    graph_def.node.add(
        name="y",
        op="Neg",
        input=["odd:1"],
        attr=support.attrs(**{"T": {"type": 3}, "new": {"i": 1}}),
    )
    captured = stored(GraphIr.from_graph(graph_def))
    total, odd = captured.node("sum"), captured.node("odd").operation
    assert (total.device, total.control_inputs) == ("/device:CPU:1", ("first",))
    assert (odd.op_type, odd.attrs, odd.outputs[1].dtype) == (
        "Lab>Odd",
        (("k", "f: nan"),),
        tf.int32,
    )
    assert str(captured.to_graph_def().node[-2:]) == str(graph_def.node[-2:])
    assert copy.deepcopy(captured) == pickle.loads(pickle.dumps(captured)) == captured


def test_the_first_generation_of_loops(graph):
    tf.compat.v1.disable_control_flow_v2()
    try:
        start = tfops.placeholder(tf.int32, [], name="x")
        [end] = tf.while_loop(lambda i: i < 10, lambda i: [ops.mul(i, 3, name="f").z()], [start])
    finally:
        tf.compat.v1.enable_control_flow_v2()
    captured = stored(GraphIr.from_graph(graph, [end]))
    step = captured.node("while/f").operation
    added = ir.AddV2OpIr.create(step.x, step.y, new_id=captured.new_ids())
    changed = captured.replace({"while/f": added}).merge_equal().prune()
    assert (run(captured, {"x:0": 2}), run(changed, {"x:0": 2})) == ([18], [11])


def test_a_concrete_function_with_its_captures_and_effects():
    weight, table, calls = tf.Variable(2.0), tf.range(300.0), tf.Variable(0)

    @tf.function
    def function(x):
        calls.assign_add(1)
        return tf.cond(x > 0, lambda: x * weight, lambda: x) + table[7]

    captured = stored(
        GraphIr.from_graph(function.get_concrete_function(tf.TensorSpec([], name="x")))
    )
    inputs = dict(zip(captured.inputs, [3.0, calls, weight], strict=True))
    with tf.GradientTape() as tape:
        [result] = captured.build(inputs).values()
    assert (float(result), int(calls), float(tape.gradient(result, weight))) == (13, 1, 3)


def test_building_on_given_inputs(mode):
    with tf.Graph().as_default() as graph:
        x = tfops.placeholder(tf.float32, [None, 3], name="x")
        ops.unfold(x * x, dim=1, size=2, step=1, name="y")
    captured = GraphIr.from_graph(graph)

    def twice(x):
        return captured.build({"x": x})["y:0"] + captured.build({"x:0": x})["y:0"]

    np.testing.assert_array_equal(mode(twice, DATA)[0], [[2, 8], [8, 18]])
    np.testing.assert_array_equal(mode.gradients(twice, DATA)[0], DATA * [4, 8, 4])
    for inputs, words in [
        ({}, "'x' needs a value"),
        ({"x": [1.0]}, "must be"),
        ({"a": 1}, "no input"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            captured.build(inputs)


def test_an_export_without_default_attrs():
    captured = GraphIr.from_graph(models.frozen(models.residual))
    graph_def = captured.to_graph_def(strip_default_attrs=True)
    conv = next(node for node in graph_def.node if node.op == "Conv2D")
    assert sorted(conv.attr) == ["T", "padding", "strides"]
    assert GraphIr.from_graph(graph_def).operations == captured.operations


@pytest.fixture
def small(graph):
    x = tfops.placeholder(tf.float32, ["n", 3], name="x")
    perm = ops.identity(ops.identity(tfops.constant([1, 0], name="perm")), name="read")
    with tf.control_dependencies([ops.identity(tfops.constant(0, name="dead"))]):
        turned = ops.transpose(x, perm, name="turned")
    ops.tanh(turned, name="y")
    return GraphIr.from_graph(graph)


def test_questions(small):
    turned = small.node("turned").operation
    assert small.producer(turned.x).name == "x"
    assert [node.name for node in small.consumers(turned.y)] == ["y"]
    assert small.constant(turned.perm).tolist() == [1, 0] and small.constant(turned.x) is None
    with pytest.raises(tfops.GraphError, match="no node of this graph yields"):
        small.producer(dataclasses.replace(turned.x, id=99))


def test_replacing_infers_shapes_again(small):
    same = ir.ConstOpIr.create(value=[0, 1], dtype=tf.int32, new_id=small.new_ids())
    changed = small.replace({"perm": same})
    assert (str(small.tensor("y").symbolic), str(changed.tensor("y").symbolic)) == (
        "[3, n]",
        "[n, 3]",
    )
    np.testing.assert_allclose(run(changed, {"x:0": DATA})[0], np.tanh(DATA), rtol=1e-6)


def test_an_output_keeps_its_name_when_its_uses_move(small):
    old = small.tensor("y:0")
    negated = ir.NegOpIr.create(old, new_id=small.new_ids())
    longer = small.add([NodeIr("after", "", (), negated)]).redirect({old: negated.y})
    shorter = small.redirect(
        {old: small.tensor("turned"), small.tensor("turned"): small.tensor("x")}
    )
    np.testing.assert_allclose(run(stored(longer), {"x:0": DATA})[0], -np.tanh(DATA.T), rtol=1e-6)
    np.testing.assert_array_equal(run(shorter, {"x:0": DATA})[0], DATA)
    assert op_types(shorter.prune()) == ["Placeholder"]


def test_pruning_drops_constants_held_by_control_edges(small):
    assert {n.name for n in small.prune().nodes} == {"x", "perm", "Identity", "read", "turned", "y"}


def test_merging_leaves_state_and_chance_alone(graph):
    x = tfops.placeholder(tf.float32, [2], name="x")
    for _ in range(2):
        ops.add_n([ops.mul(x, 2.0), ops.risc_random_uniform([2]), tf.random.normal([2])[::1]])
        tfops.placeholder(tf.float32, [2])
    merged = op_types(GraphIr.from_graph(graph).merge_equal())
    counted = ["Placeholder", "RiscRandomUniform", "RandomStandardNormal", "AddN", "Mul"]
    assert list(map(merged.count, counted)) == [3, 2, 2, 2, 3]


def test_bad_rewrites(small):
    x, y, new_id = small.tensor("x"), small.tensor("y"), small.new_ids()
    twice = ir.ConstOpIr.create(value=[0, 0], dtype=tf.int32, new_id=new_id)
    for step, words in [
        (lambda: small.replace({"nobody": twice}), "no node 'nobody'"),
        (lambda: small.replace({"y": twice}), "cannot take the place"),
        (lambda: small.replace({"perm": twice}), r"'turned' \(Transpose\).*no permutation"),
        (lambda: small.replace({"turned": ir.NegOpIr.create(y, new_id=new_id)}), "on itself"),
        (lambda: small.redirect({x: y, y: x}), "in a circle"),
        (lambda: small.add([small.node("y")]), "two nodes are called 'y'"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            step()


STEPS = [
    lambda a, b: a + b,
    lambda a, b: ops.risc_max(a, b).max(),
    lambda a, b: tf.tanh(a) * 0.5,
    lambda a, b: tf.concat([a, b], 1)[:, 1:4],
    lambda a, b: tf.cond(a[0, 0] > 0, lambda: a, lambda: -b),
    lambda a, b: ops.unfold(a, dim=1, size=1, step=1).out()[..., 0],
]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9)), max_size=8)
)
def test_any_graph_computes_the_same_after_storing_and_tidying(steps):
    with tf.Graph().as_default() as graph:
        made = [tfops.placeholder(tf.float32, ["n", 3], name="x")]
        for step, a, b in steps:
            made.append(step(made[a % len(made)], made[b % len(made)]))
    tidy = stored(stored(GraphIr.from_graph(graph, made[-2:])).merge_equal().prune())
    expected = tfops.run(made[-2:], {"x:0": DATA})
    np.testing.assert_allclose(run(tidy, {"x:0": DATA}), expected, rtol=1e-6)


def test_an_op_with_several_outputs_stands_for_all_of_them(graph):
    best = ops.top_k_v2(DATA, 1, name="best")
    for output in (best, best.op):
        assert [name for name, _ in GraphIr.from_graph(graph, [output]).outputs] == [
            "best:0",
            "best:1",
        ]
    with pytest.raises(tfops.Error, match="has 2 outputs"):
        tfops.shapes.infer(graph)[best]
    with tf.Graph().as_default():
        namesake = tfops.constant(1, name="best")
    with pytest.raises(tfops.GraphError, match="another graph"):
        GraphIr.from_graph(graph, [namesake])
