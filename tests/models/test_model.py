"""What a Model says and refuses, and the files that it reads and writes."""

import dataclasses
import os
import pickle
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests import support
from tests.shapes.test_loops import control_flow
from tests.support import python
from tfops import Model, cli, ir
from tfops.models.writing import folders
from tfops.runtime.tf.execution import eager_mode
from tfops.schema import limits
from tfops.schema.protos import GraphDef, SavedModel

v1 = tf.compat.v1


def snapshot(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def y_of(model):
    return model.run({"x": [1.0]})["y"].tolist()


def scaled_by(factor):
    def change(graph):
        new_id = graph.new_ids()
        value = ir.ConstOpIr.create(value=factor, dtype=tf.float32, new_id=new_id)
        product = ir.MulOpIr.create(graph.node("y").inputs[0], value.output, new_id=new_id)
        read = graph.node("y").inputs[1]
        return graph.replace(
            {"y": [value, product, ir.MulOpIr.create(product.z, read, new_id=new_id)]}
        )

    return change


def test_a_keras_export_is_one_flat_graph_with_named_weights(zoo):
    model = Model.load(zoo / "convolutional")
    types = [node.op_type for node in model.graph.nodes]
    assert types.count("Conv2D") == 7 and not {"StatefulPartitionedCall", "SaveV2"} & set(types)
    assert model.signatures["serve"] == model.signatures["serving_default"]
    assert list(model.graph.inputs) == list(model.signatures["serve"].inputs.values())
    kernel = model.variables["conv2d/kernel"]
    assert kernel.shape == (7, 7, 3, 4) and not kernel.flags.writeable
    assert model.graph.node("conv2d/kernel").op_type == "VarHandleOp"
    assert "VarHandleOp" not in {node.op_type for node in model.freeze().graph.nodes}


def test_runs_share_state_but_leave_the_model_as_it_was(zoo):
    model = Model.load(zoo / "shared_state")
    model.run({"x": 1}, "add")
    assert model.run({}, "get") == {"count": 5} and model.variables["count"] == 1
    for other in (model.transform(lambda graph: graph), pickle.loads(pickle.dumps(model))):
        assert other.run({}, "get") == {"count": 1}


def test_other_ways_to_run(zoo):
    model, feeds = Model.load(zoo / "nested_control"), {"x": [[1, 2]]}
    for options in ({"device": "cpu:1"}, {"jit": True}):
        assert model.run(feeds, **options)["y"] == pytest.approx(model.run(feeds)["y"])


def test_bad_runs(zoo):
    model = Model.load(zoo / "shared_state")
    for feeds, signature, words in [
        ({}, None, "no signature 'serving_default'; it has 'add', 'get'"),
        ({}, "add", "the input 'x' needs a value"),
        ({"x": 1, "z": 1}, "add", r"'z' is no input; the inputs are \['x'\]"),
        ({"x": [1, 2]}, "add", r"input 'x': .* got shape \[2\]"),
        ([1], "add", "expected a dict"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            model.run(feeds, signature)


def test_sparse_and_ragged_feeds(zoo):
    model = Model.load(zoo / "composites")
    feeds = {"sparse": tf.sparse.from_dense([[0.0, 1, 0]]), "ragged": [[1, 2], [], [3]]}
    found = model.run(feeds)
    assert (found["ragged"].to_list(), found["sparse"].values) == ([[2, 4], [], [6]], [2])
    assert len(model.signatures["serving_default"].output_parts["ragged"]) == 2
    with pytest.raises(tfops.FeedError, match="'sparse': expected a SparseTensor, got list"):
        model.run(feeds | {"sparse": [[0, 1, 0]]})
    graph_def = tfops.load_graph_def(zoo / "composites")
    with tfops.Session(graph_def) as session:
        for name in model.signatures["serving_default"].output_parts["ragged"]:
            assert session.graph.get_tensor_by_name(name) is not None


def test_tags(zoo, tmp_path):
    path = zoo / "tag_sets"
    assert [y_of(Model.load(path, t)) for t in (None, "train", ["gpu", "serve"])] == [[1], [2], [3]]
    graph = ir.GraphIr.from_graph(tfops.load_graph_def(path))
    assert graph.constant(graph.tensor("mul/y")) == 1
    Model.load(path, "train").save(tmp_path)
    assert y_of(Model.load(tmp_path, ["train"])) == [2]
    with pytest.raises(
        tfops.ModelError, match=r"no MetaGraph with the tags \['eval'\].*\['train'\]"
    ):
        Model.load(path, "eval")


def test_a_checkpoint_by_any_of_its_names(zoo, tmp_path):
    folder = shutil.copytree(zoo / "checkpoint", tmp_path / "run [1] é")
    for path in (folder, folder / "model-7", folder / "model-7.meta"):
        model = Model.load(path, outputs=["y"])
        assert dict(model.variables) == {"w": 3} and model.run({"x": [2]}) == {"y": [6]}
    assert "Sum:0" in Model.load(folder).signatures["serving_default"].outputs
    inner = Model.load(folder, inputs=["y:0", "labels:0"], outputs=["Sum:0"])
    assert not inner.variables and inner.run({"y:0": [3], "labels:0": [1]}) == {"Sum:0": 4}
    for options, words in [
        ({"outputs": ["nothing"]}, "no tensor 'nothing:0'"),
        ({"outputs": ["y:1"]}, "no tensor 'y:1'"),
        ({"outputs": "y"}, "expected a list of tensor names"),
        ({"inputs": ["x"], "outputs": ["Sum"]}, "need 'labels:0' among the inputs"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            Model.load(folder, **options)


def test_one_output_of_several_as_an_input(graph, tmp_path):
    _, second = tf.split(tfops.placeholder(tf.float32, [4]), 2)
    tf.negative(second, "y")
    tf.io.write_graph(graph, str(tmp_path), "graph")
    model = Model.load(tmp_path / "graph", inputs=["split:1"], outputs=["y"])
    assert len(model.graph.nodes) == 2 and model.run({"split:1": [1, 2]})["y"].tolist() == [-1, -2]


def test_content_decides_and_not_the_name(zoo, tmp_path):
    frozen = Model.load(zoo / "old_control").freeze()
    signature, x = frozen.signatures["serving_default"], [[1, 2]]
    expected = frozen.run({"x": x})["y"]
    for suffix in ("pb", "PBTXT", "json"):
        frozen.save(path := tmp_path / "new" / f"model.{suffix}")
        forms = [path.read_bytes()]
        if suffix != "pb":
            text = path.read_text().replace("\n", "\r\n")
            forms.append(text.encode("utf-16" if suffix == "json" else "utf-8-sig"))
        for data in forms:
            (other := tmp_path / "model.meta").write_bytes(data)
            found = Model.load(other).run({signature.inputs["x"]: x})
            assert found[signature.outputs["y"]] == pytest.approx(expected)
    folder = shutil.copytree(zoo / "tag_sets", tmp_path / "text")
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    (folder / "saved_model.pb").unlink()
    (folder / "saved_model.pbtxt").write_text(f"# modèle\n{saved}", "utf-8")
    assert y_of(Model.load(folder)) == [1]


def test_a_table_in_a_bare_graph_is_filled(graph, tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), -1)
    tf.identity(table.lookup(tfops.placeholder(tf.string, [None], name="x")), "y")
    tf.io.write_graph(graph, str(tmp_path), "graph.pb", as_text=False)
    ir.GraphIr.from_graph(graph).save(tmp_path / "graph.json")
    for name in ("graph.pb", "graph.json"):
        Model.load(tmp_path / name).save(tmp_path / "saved")
        assert Model.load(tmp_path / "saved").run({"x": ["a", "b"]})["y:0"].tolist() == [7, -1]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("saved_model.pb", slice(900), "is no SavedModel, .* truncated"),
        ("saved_model.pb", b"", "no nodes"),
        ("saved_model.pb", b"\x89PNG\r\n\x1a\n\xff", "other kind of binary file"),
        ("saved_model.pb", b'{"class_name": "Sequential"}', "no tfops IR"),
        ("saved_model.pb", None, "holds no saved_model.pb"),
        ("variables", None, "variables are missing"),
        ("variables/variables.index", slice(30), "checkpoint .* is damaged"),
        ("variables/variables.data-00000-of-00001", slice(3), "checkpoint .* is damaged"),
        ("variables/variables.data-00000-of-00001", None, "checkpoint .* is damaged"),
        ("assets", None, "asset 'tables.txt' is missing"),
    ],
)
def test_a_damaged_model_says_what_is_wrong(zoo, tmp_path, name, data, words):
    path = shutil.copytree(zoo / "tables", tmp_path / "copy") / name
    if data is None:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    else:
        path.write_bytes(path.read_bytes()[data] if isinstance(data, slice) else data)
    with pytest.raises(tfops.ModelError, match=words):
        Model.load(tmp_path / "copy")


def test_a_model_outlives_its_folder_and_may_replace_it(zoo, tmp_path):
    folder = shutil.copytree(zoo / "tables", tmp_path / "copy")
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra/warm up").write_text("kept")
    Model.load(folder).freeze().save(folder)
    model = Model.load(folder)
    shutil.rmtree(folder)
    assert model.run({"x": ["é"]})["ids"] == [2]
    model.save(folder)
    assert (folder / "assets.extra/warm up").read_text() == "kept"


def test_trainable_variables_stay_so(zoo, tmp_path):
    for name in ("convolutional", "tables"):
        Model.load(zoo / name).save(tmp_path / name)
        Model.load(tmp_path / name).save(tmp_path / name)
        trainable = {v.name for v in tf.saved_model.load(tmp_path / name).variables if v.trainable}
        assert len(trainable) == {"convolutional": 24, "tables": 0}[name]


def test_an_unknown_op_is_kept_whole(tmp_path, capsys):
    graph_def = GraphDef()
    graph_def.node.add(name="x", op="Placeholder", attr=support.attrs(**{"dtype": {"type": 1}}))
    attrs = {"_output_types": {"list": {"type": [1, 1, 1, 3]}}, "most": {"i": 10}}
    graph_def.node.add(name="post", op="LabDetections", input=["x"], attr=support.attrs(**attrs))
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    with pytest.warns(UserWarning, match="lacks LabDetections") as caught:
        model = Model.load(tmp_path / "m.pb")
        model.freeze().save(tmp_path / "saved")
        again = Model.load(tmp_path / "saved")
    assert caught[0].filename == __file__
    assert again.graph.tensor("post:3").dtype == tf.int32
    assert again.graph.node("post").operation == model.graph.node("post").operation
    with pytest.raises(tfops.UnavailableOpError, match="LabDetections"):
        again.run({"x:0": 1})
    assert cli.main(["inspect", str(tmp_path / "m.pb")]) == 0
    out, err = capsys.readouterr()
    assert "post:3" in out and "warning: this TensorFlow lacks LabDetections" in err


def test_a_saved_model_with_an_op_that_only_its_file_defines(zoo, tmp_path):
    folder = shutil.copytree(zoo / "nested_control", tmp_path / "copy")
    data = (folder / "saved_model.pb").read_bytes()
    (folder / "saved_model.pb").write_bytes(data.replace(b"RealDiv", b"LabsDiv"))
    with pytest.warns(UserWarning, match="LabsDiv"):
        Model.load(folder).save(folder)
        model = Model.load(folder)
    with pytest.raises(tfops.GraphError, match="LabsDiv, which is not known here"):
        model.freeze()
    data = (folder / "saved_model.pb").read_bytes()
    (folder / "saved_model.pb").write_bytes(data.replace(b"LabsDiv", b"RealDiv"))
    expected = Model.load(zoo / "nested_control").run({"x": [[1, 2]]})["y"]
    assert Model.load(folder).run({"x": [[1, 2]]})["y"] == pytest.approx(expected)


def test_transform_carries_the_state_over(zoo, tmp_path):
    Model.load(zoo / "tag_sets").transform(scaled_by(5.0)).save(tmp_path / "five")
    assert y_of(Model.load(tmp_path / "five")) == [5]
    tables = Model.load(zoo / "tables").transform(lambda graph: graph.merge_equal().prune())
    assert tables.run({"x": ["é"]})["filled"] == [2.5]

    def renamed(graph):
        nodes = [dataclasses.replace(n, name="v") if n.name == "w" else n for n in graph.nodes]
        return dataclasses.replace(graph, nodes=nodes)

    assert dict(Model.load(zoo / "tag_sets").transform(renamed).variables) == {"v": 1}


def test_transform_refuses_what_would_lose_something(zoo):
    model = Model.load(zoo / "tag_sets")
    new_id = model.graph.new_ids()
    extra = ir.PlaceholderOpIr.create(dtype=tf.float32, new_id=new_id)
    variable = ir.VarHandleOpOpIr.create(dtype=tf.float32, shape=[], shared_name="v", new_id=new_id)
    wider = ir.VarHandleOpOpIr.create(dtype=tf.float32, shape=[2], shared_name="w", new_id=new_id)
    for change, words in [
        (lambda g: None, "must return a GraphIr"),
        (lambda g: dataclasses.replace(g, outputs=()).prune(), "lost its output 'y:0'"),
        (
            lambda g: g.replace(
                {"x": ir.ConstOpIr.create(value=1.0, dtype=tf.float32, new_id=new_id)}
            ),
            "lost its input",
        ),
        (lambda g: g.add([ir.NodeIr("more", "", (), extra)]), "feeds the new input 'more:0'"),
        (lambda g: g.add([ir.NodeIr("v", "", (), variable)]), "no value for the new variable 'v'"),
        (lambda g: g.replace({"w": wider}), "'w' is now float32"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            model.transform(change)


def test_what_a_file_cannot_hold_is_refused(zoo, tmp_path, monkeypatch):
    model, tables = Model.load(zoo / "tag_sets"), Model.load(zoo / "tables").freeze()
    (tmp_path / "notes.txt").write_text("mine")
    for each, path, words in [
        (model, "m.pb", "cannot hold the variable 'w'"),
        (tables, "m.json", "cannot hold 'assets/tables.txt'"),
        (model.freeze(), "saved_model.pb", "give the folder"),
        (model, "", "holds 'notes.txt' and no model"),
        (model, "notes.txt", "not a directory"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            each.save(tmp_path / path)
    assert os.listdir(tmp_path) == ["notes.txt"]
    monkeypatch.setattr(limits, "GRAPH_BYTES", 3)
    with pytest.raises(tfops.GraphError, match="they take 4 bytes"):
        model.freeze()


@pytest.mark.parametrize("can_swap", [True, False])
def test_a_save_replaces_only_the_model(zoo, tmp_path, monkeypatch, can_swap):
    folder = shutil.copytree(zoo / "tables", tmp_path / "copy")
    (folder / "notes").mkdir()
    (folder / "notes/mine.txt").write_text("mine")
    if not can_swap:
        monkeypatch.chdir(folder)
    Model.load(zoo / "tag_sets").save(folder)
    assert sorted(os.listdir(folder)) == ["fingerprint.pb", "notes", "saved_model.pb", "variables"]
    assert y_of(Model.load(folder)) == [1] and (folder / "notes/mine.txt").read_text() == "mine"
    assert os.listdir(tmp_path) == ["copy"]


def test_a_move_that_fails_is_undone(zoo, tmp_path, monkeypatch):
    folder = shutil.copytree(zoo / "tables", tmp_path / "copy")
    before, replace = snapshot(folder), os.replace

    def failing(source, place):
        if str(source).endswith("new/saved_model.pb"):
            raise OSError("the disk is gone")
        replace(source, place)

    monkeypatch.setattr(folders, "_swap", lambda draft, target: False)
    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(OSError, match="the disk is gone"):
        Model.load(zoo / "tag_sets").save(folder)
    assert snapshot(tmp_path) == {"copy" / name: data for name, data in before.items()}


@pytest.mark.parametrize("ending", ["SIG_IGN", "SIG_DFL"], ids=["the disk is full", "it is killed"])
@pytest.mark.slow
def test_a_save_that_cannot_finish_leaves_the_old_model(zoo, tmp_path, ending):
    """The weights fit in the limit on a file's size, and the graph does not."""
    folder = shutil.copytree(zoo / "tag_sets", tmp_path / "copy")
    before = snapshot(folder)
    script = f"""
import resource, signal, numpy as np, tensorflow as tf, tfops
with tf.Graph().as_default() as graph:
    weight = tf.Variable(9.0)
    y = weight * np.arange(50_000, dtype="f")
with tfops.Session(graph) as session:
    session.run(weight.initializer)
    tfops.export_saved_model(session, {str(tmp_path / "first")!r}, inputs={{}}, outputs={{"y": y}})
    signal.signal(signal.SIGXFSZ, signal.{ending})
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    tfops.export_saved_model(session, {str(folder)!r}, inputs={{}}, outputs={{"y": y}})
"""
    process = python("-c", script)
    assert process.returncode == (1 if ending == "SIG_IGN" else -25), process.stderr[-2000:]
    assert ending == "SIG_DFL" or "RunError: export_saved_model: cannot write" in process.stderr
    assert snapshot(folder) == before


# export_saved_model and freeze.


def exported(graph, path, inputs, outputs):
    with tfops.Session(graph) as session:
        session.run(v1.global_variables_initializer())
        tfops.export_saved_model(session, path, inputs=inputs, outputs=outputs)
    [meta_graph] = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs
    return meta_graph.signature_def["serving_default"]


def test_an_export_keeps_named_sizes_and_set_shapes(graph, tmp_path):
    x = tfops.placeholder(tf.float32, ["n", None], name="x")
    inner = tf.io.parse_tensor(tf.io.serialize_tensor(x), tf.float32)
    inner.set_shape([None, 3])
    (tmp_path / "notes.txt").write_text("mine")
    signature = exported(graph, tmp_path, {"x": x}, {"y": -inner, "twice": tf.concat([x, x], 0)})
    dims = [info.tensor_shape.dim for info in (signature.inputs["x"], signature.outputs["twice"])]
    assert [[dim.name for dim in each] for each in dims] == [["n", ""], ["2*n", ""]]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    again = Model.load(tmp_path).graph
    assert (
        again.tensor(inner.name).shape[1] == 3 and str(again.inputs["x:0"].symbolic) == "[n, x[1]]"
    )
    with eager_mode():
        serve = tf.saved_model.load(tmp_path).signatures["serving_default"]
    assert serve.structured_outputs["y"].shape.as_list() == [None, 3]


@pytest.mark.slow
def test_an_export_of_an_old_loop_and_branch(graph, tmp_path, tensorflow_alone):
    x, weight = tfops.placeholder(tf.float32, [None]), tf.Variable(3.0)
    with control_flow(is_old=True):
        body = lambda i, y: (i + 1, y * tf.cond(i < 1, lambda: weight + 0, lambda: 2.0))  # noqa: E731
        y = tf.while_loop(lambda i, y: i < 2, body, [0, x])[1]
    exported(graph, tmp_path / "m", {"x": x}, {"y": y})
    calls = [("serving_default", {"x": np.float32([1])})]
    found = tensorflow_alone({way: (way, tmp_path / "m", calls) for way in ("session", "objects")})
    assert found == {"session": [{"y": [6]}], "objects": [{"y": [6]}]}


def test_a_python_callback_is_refused(graph, tmp_path):
    x = tfops.placeholder(tf.float32, [])
    y = tf.cond(x > 0, lambda: tf.numpy_function(abs, [x], tf.float32, name="mine"), lambda: x)
    with pytest.raises(tfops.GraphError, match="mine_0' is a PyFunc: it calls Python"):
        exported(graph, tmp_path, {"x": x}, {"y": y})
    assert os.listdir(tmp_path) == []


def frozen_results(function, feeds, count=1):
    with tfops.Session(tfops.freeze(function)) as session:
        return session.run(["Identity", "Identity_1", "Identity_2"][:count], feeds)


def test_a_frozen_function_has_its_outputs_under_the_promised_names(zoo):
    offset = tf.constant(10.0)
    function = tf.function(lambda x: (tf.identity(x) * 3, x, tf.identity(x) + offset))
    traced = function.get_concrete_function(tf.TensorSpec([], name="x"))
    assert frozen_results(traced, {"x": 2}, 3) == [6, 2, 12]
    for name in ("old_control", "nested_control"):
        loaded = tf.saved_model.load(zoo / name)
        serve = loaded.signatures["serving_default"]
        expected = tf.nest.flatten(Model.load(zoo / name).run({"x": [[1, 1]]}))
        found = frozen_results(serve, {"x": [[1, 1]]}, len(expected))
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, 1e-6)


def test_what_a_frozen_function_cannot_hold(zoo):
    for name, words in [("tables", "use tfops.Model"), ("stateful", "rnn_state.* is written by")]:
        loaded = tf.saved_model.load(zoo / name)
        with pytest.raises(tfops.GraphError, match=words):
            tfops.freeze(loaded.signatures["serving_default"])


def test_a_handle_that_is_an_output_is_not_frozen():
    weight = tf.Variable(1.0, name="w")
    with pytest.raises(tfops.GraphError, match="handle of the variable 'w' is an output"):
        tfops.freeze(tf.function(lambda: [weight + 1, weight.handle]).get_concrete_function())
