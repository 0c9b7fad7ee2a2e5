"""A library call is as careful as its command, and tells what the command tells."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.cli.test_strangers import after
from tests.ir.test_rewrite import op_types
from tests.models.small import X, biased, digest, graph_file, module_folder, v1
from tfops import Model, ops
from tfops.schema.protos import SavedModel


def test_compare_writes_no_file_unless_it_is_allowed(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    model = Model.from_function(
        lambda name: after(tf.io.write_file(name, "hi", name="logger"), name),
        name=tf.TensorSpec([], tf.string),
    )
    for call in (lambda: tfops.compare(model, model), model.optimize):
        with pytest.warns(UserWarning, match="without 'logger'.*allow_io=True"):
            assert call()
    assert tfops.nodes_without_kernel(model.graph, "tflite") == ["logger"]
    assert list(folder.iterdir()) == []
    assert tfops.compare(model, model, {"name": "out.txt"}, allow_io=True)
    assert (folder / "out.txt").read_text() == "hi"


def test_compare_reads_no_address():
    """TensorFlow's file system in memory stands for a remote one."""
    tf.io.write_file(address := "ram://careful/number", "2")
    model = Model.from_function(lambda x: x + tf.strings.to_number(tf.io.read_file(address)), x=0.0)
    with pytest.warns(UserWarning), pytest.raises(tfops.RunError, match="allow_io=True"):
        tfops.compare(model, model)
    with pytest.warns(UserWarning):
        assert tfops.compare(model, model, allow_io=True)


def test_saving_in_place_keeps_what_loading_left_out(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        y, _ = x * tf.Variable(2.0, name="weight"), tf.Variable(7.0, name="momentum")
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(net := tmp_path / "net"))
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": y})
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
        builder.add_meta_graph(["train"])
        builder.save()
    before, model = digest(net), Model.load(net).freeze()
    with pytest.warns(UserWarning, match=r"kept as .*net\.orig"):
        model.save(net)
    assert digest(tmp_path / "net.orig") == before != digest(net)
    model.save(net)  # what is there now is its own
    assert sorted(each.name for each in tmp_path.iterdir()) == ["net", "net.orig"]


def test_no_model_is_saved_into_the_parts_of_another(tmp_path):
    before = digest(net := biased(tmp_path / "net"))
    with pytest.raises(tfops.ModelError, match="part of the SavedModel"):
        Model.load(net).save(net / "variables")
    assert digest(net) == before


def test_optimize_warns_of_the_limits_of_its_search():
    model = Model.from_function(lambda x: x @ np.ones((3, 200), "f"), x=tf.TensorSpec([None, 3]))
    with pytest.warns(UserWarning, match="inputs with no range stayed small"):
        model.optimize(dtype=tf.float16)


def test_a_new_output_is_exposed_as_the_warning_says(tmp_path):
    def with_inner(graph):
        return graph.extract(inputs=["x"], outputs=[*(n for n, _ in graph.outputs), "inner:0"])

    model = Model.from_function(lambda x: tf.square(x, "inner") + 1, x=tf.TensorSpec([None, 3]))
    with pytest.warns(UserWarning, match="'inner:0' is in no signature.*with_signature"):
        model = model.transform(with_inner)
    model.with_signature("early", inputs={"x": "x:0"}, outputs={"h": "inner:0"}).save(
        tmp_path / "m"
    )
    served = tf.saved_model.load(str(tmp_path / "m")).signatures
    assert np.array_equal(served["early"](x=tf.constant(X))["h"], X * X) and len(served) == 2
    for inputs, outputs, cause in [
        ({}, {"h": "inner:0"}, "need 'x:0'"),
        ({"x": "x:0"}, {"h": "nothing:0"}, "nothing"),
    ]:
        with pytest.raises(tfops.Error, match=f"with_signature.*{cause}"):
            model.with_signature("early", inputs=inputs, outputs=outputs)


@pytest.mark.parametrize("declared", [[1, 3, 4], [None, 3, 4]])
def test_a_batch_that_is_baked_in_is_really_opened(tmp_path, command, declared):
    model = graph_file(tmp_path / "m.pb", lambda x: tf.reshape(x, [1, 12]), declared)
    status, text = command("optimize", model, "--input", "x=n,3,4", "--out", tmp_path / "out.pb")
    assert status == 0, text
    x = np.arange(60, dtype="f").reshape(5, 3, 4)
    [y] = Model.load(tmp_path / "out.pb").run({"x": x}).values()
    np.testing.assert_array_equal(y, x.reshape(5, 12), strict=True)


def in_a_loop(x):
    return tf.while_loop(lambda i, y: i < 1, lambda i, y: (i + 1, tf.sinh(y)), [0, x])[1]


@pytest.mark.parametrize("op_type", ["Sinh", "NotDefinedHere"])
@pytest.mark.parametrize("build", [tf.sinh, in_a_loop])
def test_a_lowering_reaches_the_functions_of_a_saved_model(tmp_path, build, op_type):
    file = module_folder(tmp_path / "m", lambda _, x: build(x)) / "saved_model.pb"
    [meta] = (saved := SavedModel.FromString(file.read_bytes())).meta_graphs
    for node in (node for each in meta.graph_def.library.function for node in each.node_def):
        node.op = op_type if node.op == "Sinh" else node.op
    for definition in meta.meta_info_def.stripped_op_list.op:
        definition.name = op_type if definition.name == "Sinh" else definition.name
    file.write_bytes(saved.SerializeToString())
    tfops.lowers(op_type)(lambda x: (ops.exp(x) - ops.exp(-x)) / 2)
    result = Model.load(file).optimize(ranges={"x": (-3, 3)})
    assert op_type not in op_types(result.graph)
    np.testing.assert_allclose(result.run({"x": X})["y"], np.sinh(X), 1e-5)


def test_run_says_that_it_translates():
    def on_gpu(x):
        with tf.device("/gpu:0"):
            return tf.nn.max_pool2d(x, 2, 2, "VALID", "NCHW")

    model = Model.from_function(on_gpu, x=(x := np.ones((1, 3, 4, 4), "f")))
    with pytest.warns(UserWarning, match="as for_cpu translates"):
        assert next(iter(model.run({"x": x}).values())).shape == (1, 3, 2, 2)
