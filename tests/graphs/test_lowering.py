"""Tags outlive what is done to graphs, and `tfops.lower` replaces literal Risc nodes."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tfops
from tests.support import RISC_CASES as CASES, first_output, python
from tfops import ops
from tfops.runtime.lowering import applying

DATA = np.float32([[3, 1, 2], [6, 5, 4]])
SPEC = tf.TensorSpec([None, 3], name="x")


def model(x):
    ordered = ops.risc_sort(ops.risc_add(x, x + 1), 1, direction="DESCENDING", name="sort")
    return ops.risc_transpose(ordered, [1, 0], name="flip").y()


EXPECTED = -np.sort(-(2 * DATA + 1)).T


def assert_tagged(graph):
    insts = {type(inst): inst for inst in map(tfops.wrap, graph.get_operations())}
    sort, flip = insts[ops.RiscSortInst], insts[ops.RiscTransposeInst]
    assert sort.direction() == "DESCENDING" and tf.get_static_value(sort.axis().tensor) == 1
    assert flip.x().tensor is sort.output() and flip.Tperm() is tf.int32
    assert sort.input().tensor is insts[ops.RiscAddInst].z()


def imported(graph_def, prefix=""):
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(graph_def, name=prefix)
    return graph


def test_the_inst_shows_the_logical_op(graph):
    x = tfops.placeholder(tfops.float32, ["batch", 3])
    inst = ops.risc_transpose(x, [1, 0], name="flip")
    assert (inst.op.name, inst.op.type, inst.y().shape) == ("flip", "Transpose", (3, None))
    assert inst.x().tensor is x and inst.op.inputs[inst.perm().index] is inst.perm().tensor
    assert tfops.wrap(inst.op) == inst and isinstance(tfops.wrap(inst.op), ops.RiscTransposeInst)


def test_shape_values_show_through(graph):
    x = tfops.placeholder(tfops.float32, [2, 3])
    assert ops.risc_reshape(tf.ones(6), ops.risc_shape(x)).output().shape == (2, 3)


def test_tags_survive_gradients_and_a_prefixed_import(graph):
    x = tfops.placeholder(tfops.float32, [None, 3], name="x")
    tf.gradients(model(x), x)
    copy = imported(graph.as_graph_def(), "copy")
    assert_tagged(copy)
    x, y = copy.get_tensor_by_name("copy/x:0"), copy.get_tensor_by_name("copy/flip:0")
    with copy.as_default():
        value, [slope] = tfops.run([y, tf.gradients(y, x)], {x: DATA})
    np.testing.assert_array_equal(value, EXPECTED)
    assert (slope == 2).all()


def test_tags_survive_freezing():
    scale = tf.Variable(1.0)
    function = tf.function(lambda x: model(x * scale)).get_concrete_function(SPEC)
    assert_tagged(convert_variables_to_constants_v2(function).graph)


@pytest.mark.slow
def test_saved_model_runs_without_tfops(tmp_path):
    module = tf.Module()
    module.run = tf.function(model, [SPEC])
    tf.saved_model.save(module, tmp_path)
    assert_tagged(tf.saved_model.load(tmp_path).run.concrete_functions[0].graph)
    script = f"""
import sys, tensorflow as tf
x = tf.Variable({DATA.tolist()})
with tf.GradientTape() as tape:
    y = tf.saved_model.load(sys.argv[1]).run(x)
assert "tfops" not in sys.modules
print(y.numpy().tolist(), tape.gradient(y, x).numpy().sum())
"""
    process = python("-c", script, tmp_path)
    assert process.stdout.strip() == f"{EXPECTED.tolist()} 12.0", process.stderr


@pytest.mark.filterwarnings("ignore:.*Interpreter is deprecated")
def test_tensorflow_lite_takes_lowered_ops():
    def layers(x):
        remainder = ops.risc_rem(ops.risc_add(x, x + 1), tf.fill(tf.shape(x), 4.0))
        return ops.risc_transpose(remainder, [1, 0]).y()

    function = tf.function(layers).get_concrete_function(tf.TensorSpec([2, 3], name="x"))
    content = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    [result] = tf.lite.Interpreter(model_content=content).get_signature_runner()(x=DATA).values()
    np.testing.assert_array_equal(result, np.fmod(2 * DATA + 1, 4).T)


def test_a_tag_on_a_node_that_became_another_op_is_ignored(graph):
    ops.risc_neg(1.0, name="changed")
    graph_def = graph.as_graph_def()
    graph_def.node[-1].op = "Identity"
    inst = tfops.wrap(imported(graph_def).get_operation_by_name("changed"))
    assert isinstance(inst, ops.IdentityInst)


@pytest.fixture
def literally(monkeypatch):
    """Calls a function with lowering off, so that it writes Risc nodes as other bindings do."""

    def call(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(applying, "apply", lambda *_, **__: None)
            return function(*arguments)

    return call


def op_types(graph_def):
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    return {node.op for body in bodies for node in body}


def lowered(graph):
    original = graph.as_graph_def()
    assert any(op.startswith("Risc") for op in op_types(original))
    result = tfops.lower(original)
    assert original == graph.as_graph_def()
    assert not any(op.startswith("Risc") for op in op_types(result))
    assert {node.name for node in original.node} <= {node.name for node in result.node}
    assert tfops.lower(result) == result
    return imported(result)


@pytest.mark.parametrize(
    "case", [case for case in CASES if not any(map(callable, case.attrs.values()))], ids=str
)
def test_lower_each_op(graph, literally, case):
    name = tf.convert_to_tensor(literally(first_output(case), *case.arrays)).name
    output = lowered(graph).get_tensor_by_name(name)
    expected = case.expected()[0]
    np.testing.assert_allclose(tfops.run(output), expected, 1e-6, 1e-9)
    assert output.shape == np.shape(expected)
    assert type(tfops.wrap(output.op)) is type(tfops.wrap(graph.get_tensor_by_name(name).op))


def test_lower_inside_functions(graph, literally):
    function = literally(tf.function(model).get_concrete_function, SPEC)
    ops.partitioned_call([DATA], Tout=[tf.float32], f=function, name="call")
    result = tfops.run(lowered(graph).get_tensor_by_name("call:0"))
    np.testing.assert_array_equal(result, EXPECTED)


def test_lower_control_flow_whose_functions_hold_risc_nodes(graph, literally):
    def build():
        def traced(function, *dtypes):
            specs = [tf.TensorSpec([], dtype) for dtype in dtypes]
            return tf.function(function).get_concrete_function(*specs)

        x = tfops.placeholder(tfops.float32, [], name="x")
        state = [tf.int32, tf.float32]
        loop = ops.risc_while(
            [10, x],
            cond=traced(lambda i, y: i < 12, *state),
            body=traced(lambda i, y: (i + 1, ops.risc_mul(y, y).z()), *state),
            name="loop",
        )
        ops.risc_condition(
            x > 0, loop.output()[1], x, DstT=tf.float32, name="choice",
            func_true=traced(lambda y: y, tf.float32),
            func_false=traced(lambda y: ops.risc_neg(y).y(), tf.float32),
        )  # fmt: skip

    literally(build)
    with lowered(graph).as_default() as result:
        slope = tf.gradients(*map(result.get_tensor_by_name, ["choice:0", "x:0"]))
        assert tfops.run(["loop:0", "loop:1", "choice:0", slope], {"x": 2}) == [12, 16, 16, [32]]
        assert tfops.run("choice:0", {"x": -2}) == 2
    assert tfops.wrap(result.get_operation_by_name("loop")).body().name


def test_lower_inside_a_version_1_loop(graph, literally):
    def body(i, x):
        return i + 1, tf.reshape(ops.risc_sort(x * 2, 0, direction="ASCENDING"), [2])

    tf.compat.v1.disable_control_flow_v2()
    try:
        _, y = literally(tf.while_loop, lambda i, x: i < 3, body, (0, tf.constant([2.0, 1.0])))
    finally:
        tf.compat.v1.enable_control_flow_v2()
    assert tfops.run(lowered(graph).get_tensor_by_name(y.name)).tolist() == [8, 16]


def test_lower_keeps_devices_control_edges_and_neighbours_names(graph, literally):
    check = ops.assert_(False, ["control edge"])
    neighbour = tfops.constant(7.0, name="rem/Abs")
    with tf.device("/cpu:1"), tf.control_dependencies([check]):
        literally(lambda: ops.risc_rem(neighbour, neighbour, name="rem"))
    result = lowered(graph)
    assert result.get_operation_by_name("rem").device == "/device:CPU:1"
    assert tfops.run(result.get_tensor_by_name("rem/Abs:0")) == 7
    with pytest.raises(tfops.RunError, match="control edge"):
        tfops.run(result.get_tensor_by_name("rem:0"))


def test_lower_names_a_bad_node(graph, literally):
    literally(lambda: ops.risc_unary(1.0, op_type="ABL", name="bad"))
    graph_def = graph.as_graph_def()
    del graph_def.node[-1].attr["op_type"]
    with pytest.raises(tfops.Error, match=r"node 'bad'.*'op_type'"):
        tfops.lower(graph_def)
    with pytest.raises(tfops.ArgumentTypeError, match="GraphDef"):
        tfops.lower(graph)
