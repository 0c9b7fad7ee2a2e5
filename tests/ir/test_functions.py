"""Functions as graphs: reading them, replacing them, inlining them, and building what has them."""

import dataclasses
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests import support
from tests.shapes.test_loops import control_flow
from tests.support import MODES, ROOT, python
from tfops import ir, ops
from tfops.ir import GraphIr, passes
from tfops.schema.protos import GraphDef

SPEC = tf.TensorSpec([None], name="x")


def traced(function):
    return GraphIr.from_graph(tf.function(function).get_concrete_function(SPEC))


def op_types(graph):
    return {node.op_type for node in graph.nodes}


def result(graph, x=(1.0, 2.0), mode="eager"):
    return MODES[mode](lambda x: [*graph.build({"x": x}).values()], np.float32(x))[0].tolist()


def looping(x):
    inner = tf.function(lambda y: tf.tanh(y) * 2)
    return tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, inner(y)), [0, x])[1]


def with_negation(graph):
    """In whichever function has the Tanh."""
    [function] = [f for f in graph.functions if "Tanh" in op_types(f.graph)]
    body = function.graph
    [node] = [node for node in body.nodes if node.op_type == "Tanh"]
    negation = ir.NegOpIr.create(node.operation.x, new_id=body.new_ids())
    return graph.replace_functions({function.name: body.replace({node.name: negation})})


@pytest.mark.parametrize("mode", MODES)
def test_an_edited_function_runs_where_the_old_one_has(mode):
    before = traced(looping)

    def both(x):
        return [
            *before.build({"x": x}).values(),
            *with_negation(before).build({"x": x}).values(),
        ]

    old, new = MODES[mode](both, np.float32([1, 2]))
    assert new.tolist() == [4, 8] and old == pytest.approx(2 * np.tanh(2 * np.tanh([1, 2])))


def test_a_body_has_its_arguments_its_results_and_the_functions_that_it_calls():
    graph = traced(looping)
    [loop] = [node.operation for node in graph.nodes if node.op_type == "StatelessWhile"]
    function = graph.function(loop.body.name)
    signature, body = function.definition().signature, function.graph
    assert list(body.inputs) == [f"{arg.name}:0" for arg in signature.input_arg]
    assert [name for name, _ in body.outputs] == [f"{arg.name}:0" for arg in signature.output_arg]
    assert body.outputs[-1].tensor.shape == [*body.inputs.values()][-1].shape
    assert pickle.loads(pickle.dumps(graph)).function(function.name).graph == body
    assert result(graph.replace_functions({function.name: with_negation(body)})) == [4, 8]
    assert result(graph.replace_functions({f.name: f.graph for f in graph.functions})) == result(
        graph
    )


def test_a_new_body_must_fit_and_changes_its_callers_shapes():
    graph = traced(lambda x: tf.function(lambda y: tf.negative(y, "inner"))(x))
    [function] = graph.functions
    body, [y] = function.graph, function.graph.inputs.values()
    unfolded = ir.UnfoldOpIr.create(y, dim=0, size=1, step=1, new_id=body.new_ids())
    changed = graph.replace_functions({function.name: body.replace({"inner": unfolded})})
    assert str(changed.outputs[0].tensor.symbolic) == "[x[0], 1]" and result(changed) == [[1], [2]]
    shuffled = body.replace({"inner": ir.RandomShuffleOpIr.create(y, new_id=body.new_ids())})
    for name, other, words in [
        ("nothing", body, "no function 'nothing'"),
        (function.name, traced(tf.sin), "no float32 argument 'x:0'"),
        (function.name, dataclasses.replace(body, outputs=()), r"must return \(float32\)"),
        (function.name, shuffled, "side effects"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            graph.replace_functions({name: other})


def test_inlining_reaches_into_loops():
    graph = passes.inline(traced(lambda x: tf.function(looping)(x)))
    everywhere = op_types(graph).union(*(op_types(f.graph) for f in graph.functions))
    assert "Tanh" in everywhere and "PartitionedCall" not in everywhere
    assert result(graph) == result(traced(looping)) and result(with_negation(graph)) == [4, 8]


def test_inlining_keeps_the_order_of_side_effects(graph):
    """Each step is slow to start, so that the next would overtake it if it could."""
    total = tf.Variable(0.0)

    @tf.function
    def step(digit):
        slow = tf.reduce_sum(tf.linalg.inv(tf.eye(300) + tf.random.uniform([]) * 0)) / 300
        total.assign(total * 10 + digit * slow)
        return tf.constant(0)  # it does not wait for the assignment

    last = [total.initializer]
    for digit in (1.0, 2.0, 3.0):
        with tf.control_dependencies(last):
            last = [step(digit)]
    with tf.control_dependencies(last):
        end = total.read_value()
    inlined = passes.inline(GraphIr.from_graph(graph, [end]))
    assert not inlined.functions
    with tfops.Session(inlined) as session:
        assert [session.run(end.name) for _ in range(5)] == [123] * 5


def test_inlining_keeps_the_effects_behind_an_argument_that_is_ignored(graph):
    count = tf.Variable(0)
    y = tf.function(lambda ignored: tf.constant(5))(count.assign_add(1).read_value())
    names = [y.name, count.read_value().name, count.initializer.name]
    with tfops.Session(passes.inline(GraphIr.from_graph(graph, names)).prune()) as session:
        assert [session.run(name) for name in (names[2], *names[:2])] == [None, 5, 1]


def test_a_call_in_an_old_branch_has_no_effect_unless_it_is_taken(graph):
    count, flag = tf.Variable(0), tfops.placeholder(tf.bool, [], name="flag")
    bump = tf.function(lambda: count.assign_add(1) * 0 + 5)
    bump.get_concrete_function()
    with control_flow(is_old=True):
        chosen = tf.cond(flag, bump, lambda: tf.constant(7))
    names = [chosen.name, count.read_value().name, count.initializer.name]
    with tfops.Session(passes.inline(GraphIr.from_graph(graph, names))) as session:
        session.run(names[2])
        found = [(session.run(names[0], {"flag": f}), session.run(names[1])) for f in (False, True)]
    assert found == [(7, 0), (5, 1)]


def test_calls_that_are_marked_stay():
    compiled = tf.function(lambda y: y * 2, jit_compile=True)
    fused = tf.function(lambda y: y + 2, experimental_implements="lab.cosine")
    assert len(passes.inline(traced(lambda x: compiled(x) + fused(x))).functions) == 2


@pytest.mark.slow
def test_a_stored_graph_with_functions_builds_in_a_new_process(tmp_path):
    graph = traced(looping)
    graph.save(tmp_path / "loop.json")
    script = f"""
import tensorflow as tf, tfops
graph = tfops.ir.GraphIr.load({str(tmp_path / "loop.json")!r})
run = lambda x: graph.build({{"x": x}})["Identity:0"]
x = tf.constant([1.0, 2.0])
print(tf.function(run)(x).numpy().tolist())
with tf.GradientTape() as tape:
    tape.watch(x)
    y = run(x)
print(y.numpy().tolist(), tape.gradient(y, x).shape)
with tf.Graph().as_default():
    print(tfops.run(tf.function(run)(tf.constant([1.0, 2.0]))).tolist())
"""
    process, y = python("-c", script), result(graph)
    assert process.stdout == f"{y}\n{y} (2,)\n{y}\n", process.stderr[-2000:]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["import", ""])
def test_an_old_loop_and_branch_are_built_twice(mode, name):
    with tf.Graph().as_default() as graph, control_flow(is_old=True):
        x, handle = (
            tfops.placeholder(tf.float32, [None], name="x"),
            tfops.placeholder(tf.resource, [], name="w"),
        )
        read = lambda: tf.reshape(ops.read_variable_op(handle, dtype=tf.float32), [])  # noqa: E731
        body = lambda i, y: (i + 1, y * tf.cond(i < 1, read, lambda: 2.0))  # noqa: E731
        y = tf.while_loop(lambda i, y: i < 2, body, [0, x])[1]
    stored, weights = GraphIr.from_graph(graph, [y]), []

    def twice(x):
        with tf.init_scope():
            weights[:] = weights or [tf.Variable(3.0)]
        with tf.control_dependencies([weights[0].initializer] if mode == "graph" else []):
            x = tf.identity(x)
            for _ in range(2):
                x = stored.build({"x": x, "w": weights[0]}, name=name)[y.name]
        return x

    assert MODES[mode](twice, np.float32([1, 2])).tolist() == [36, 72]


def with_custom_gradient():
    graph_def = tf.function(looping).get_concrete_function(SPEC).graph.as_graph_def()
    graph_def.versions.bad_consumers.append(17)
    gradient = graph_def.library.function.add()
    gradient.CopyFrom(tf.function(tf.cos).get_concrete_function(SPEC).function_def)
    graph_def.library.registered_gradients.add(
        registered_op_type="CustomGradient-1", gradient_func=gradient.signature.name
    )
    graph_def.node[-1].attr["_gradient_op_type"].s = b"CustomGradient-1"
    return graph_def


def test_versions_and_custom_gradients_are_kept():
    graph_def = with_custom_gradient()
    graph = GraphIr.from_json(GraphIr.from_graph(graph_def).prune().to_json())
    again = pickle.loads(pickle.dumps(graph)).to_graph_def()
    assert again.versions == graph_def.versions and again.versions.min_consumer == 12
    assert again.library.registered_gradients == graph_def.library.registered_gradients


def test_version_2_opens_whole():
    graph = GraphIr.load(ROOT / "tests/released/ir_v2.json")
    assert (graph.min_consumer, graph.bad_consumers) == (12, (17,))
    assert [f.gradient_of for f in graph.functions if f.gradient_of] == [("CustomGradient-1",)]
    kinds = {type(t.inside).__name__ for node in graph.nodes for t in node.outputs if t.inside}
    assert kinds == {"Items", "Floats"}
    assert result(graph, [1, 2, 3]) == [-1, -2, -3, -1, -2, -3]


def test_old_and_unusual_nodes():
    graph_def = GraphDef(versions={"producer": 21})
    graph_def.node.add(
        name="x",
        op="Placeholder",
        attr=support.attrs(**{"dtype": {"type": 1}, "shape": {"shape": {}}}),
    )
    graph_def.node.add(
        name="y", op="RiscDot", input=["x", "x"], attr=support.attrs(**{"T": {"type": 1}})
    )
    packed = {"dtype": 7, "tensor_shape": {"dim": [{"size": 2}]}, "tensor_content": b"\1\2abc"}
    graph_def.node.add(
        name="s",
        op="Const",
        attr=support.attrs(**{"dtype": {"type": 7}, "value": {"tensor": packed}}),
    )
    with tfops.Session(tfops.lower(graph_def)) as session:
        assert session.run("y", {"x": [[3]]}).tolist() == [[9]]
    graph = GraphIr.from_graph(graph_def)
    assert graph.constant(graph.tensor("s")).tolist() == [b"a", b"bc"]


def test_a_graph_ir_goes_where_a_graph_does():
    graph = traced(lambda x: tf.strings.length(tf.as_string(tf.concat([x, x], 0))))
    assert str(tfops.shapes.infer(graph, {"x": ["n"]})["Identity"]) == "[2*n]"
    assert tfops.nodes_without_kernel(graph, "cpu") == []
    for source in (graph, graph.to_graph_def()):
        with tfops.Session(source) as session:
            assert session.run("Identity", {"x": [1]}).tolist() == [8, 8]
