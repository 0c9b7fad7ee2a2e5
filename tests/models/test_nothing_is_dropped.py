"""What goes into a model comes out: tables, optional inputs, and what other tools look for."""

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.cli.test_models import check_sources, imported
from tests.models.small import X, biased, graph_file, module_folder, session_folder, v1
from tfops import Model
from tfops.schema.protos import SavedModel

KEYS = np.int64([5, 6])


def static(**options):
    initialiser = tf.lookup.KeyValueTensorInitializer(np.int64([5]), np.int64([50]))
    return tf.lookup.StaticHashTable(initialiser, -1, **options)


def filled(table):
    table.insert(np.int64([5]), np.int64([50]))
    return table


def mutable(**options):
    return filled(tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1, **options))


def dense(**options):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, -2, -3, 16, **options)
    return filled(table)


def meta_graph(folder):
    return SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


@pytest.mark.slow
def test_every_kind_of_table_keeps_its_entries(tmp_path, command, tensorflow_alone):
    jobs, spec = {}, tf.TensorSpec([None], tf.int64, "x")
    for make in (static, mutable, dense):
        for is_anonymous in (False, True):
            first = tmp_path / f"{make.__name__}{is_anonymous}"
            table = make(experimental_is_anonymous=is_anonymous)
            module_folder(first, lambda m, x: m.table.lookup(x), spec, table=table)
            again = tf.saved_model.load(first)
            tf.saved_model.save(again, f"{first}_again", again.signatures)
            for path in (first, first.with_name(f"{first.name}_again")):
                assert Model.load(path).run({"x": KEYS})["y"].tolist() == [50, -1], path
                status, text = command("optimize", path, "--out", f"{path}_out")
                assert status == 0, text
                assert Model.load(f"{path}_out").run({"x": KEYS})["y"].tolist() == [50, -1]
                for loader in ("session", "objects"):
                    jobs[path.name, loader] = (
                        loader,
                        f"{path}_out",
                        [("serving_default", {"x": KEYS})],
                    )
    for key, found in tensorflow_alone(jobs).items():
        assert not isinstance(found, str) and found[0]["y"].tolist() == [50, -1], (key, found)
    assert command("source", tmp_path / "denseTrue", "--out", tmp_path / "package")[0] == 0
    assert imported(tmp_path / "package").build(x=KEYS)["y"].numpy().tolist() == [50, -1]


def test_an_anonymous_resource_that_cannot_be_named_is_refused(tmp_path):
    def build():
        table = static(experimental_is_anonymous=True)
        x = v1.placeholder(tf.int64, [None])
        return {"x": x}, {"y": table.lookup(x)}, v1.tables_initializer()

    with pytest.raises(tfops.ModelError, match="'hash_table' is an anonymous resource"):
        Model.load(session_folder(tmp_path / "m", build))


@pytest.mark.parametrize("has_main_op", [True, False])
def test_the_collection_of_table_initialisers_is_kept(tmp_path, has_main_op):
    def build():
        x = v1.placeholder(tf.int64, [None])
        y = static().lookup(x)
        return {"x": x}, {"y": y}, v1.tables_initializer() if has_main_op else None

    Model.load(session_folder(tmp_path / "m", build)).save(tmp_path / "out")
    stored = meta_graph(tmp_path / "out")
    signature = stored.signature_def["serving_default"]
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(stored.graph_def, name="")
        session.run(list(stored.collection_def["table_initializer"].node_list.value))
        found = session.run(signature.outputs["y"].name, {signature.inputs["x"].name: KEYS})
    assert found.tolist() == [50, -1]


def test_a_table_that_no_signature_uses_is_left_out(tmp_path):
    (words := tmp_path / "words.txt").write_text("a\n")
    initialiser = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    tables = {"a": static(), "b": tf.lookup.StaticHashTable(initialiser, -1), "c": mutable()}
    Model.load(module_folder(tmp_path / "m", lambda _, x: x * 2, **tables)).freeze().save(
        tmp_path / "net.pb"
    )
    assert not any("Table" in node.op for node in tfops.load_graph_def(tmp_path / "net.pb").node)


def test_tensorflows_own_freezer_takes_what_is_saved(tmp_path):
    Model.load(biased(tmp_path / "m", 3.0)).save(tmp_path / "out")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], str(tmp_path / "out")).signature_def
        x, y = (
            side[key].name
            for side, key in [
                (signature["serving_default"].inputs, "x"),
                (signature["serving_default"].outputs, "y"),
            ]
        )
        freeze = v1.graph_util.convert_variables_to_constants
        frozen = freeze(session, graph.as_graph_def(), [y.partition(":")[0]])
    with tfops.Session(frozen) as session:
        assert np.array_equal(session.run(y, {x: X}), X + 3)


def test_attrs_at_their_defaults_are_stripped(tmp_path):
    def build(_, x):
        return tf.cond(tf.size(x) > 0, lambda: x @ tf.eye(3), lambda: x) @ tf.eye(3)

    model = Model.load(module_folder(tmp_path / "m", build))
    model.save(tmp_path / "out")
    model.save(tmp_path / "out.pb")
    stored = meta_graph(tmp_path / "out")
    for graph_def in (stored.graph_def, tfops.load_graph_def(tmp_path / "out.pb")):
        nodes = [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]
        attrs = [{key for key in n.attr if key[0] != "_"} for n in nodes if n.op == "MatMul"]
        assert attrs == [{"T"}] * 2
    info = stored.meta_info_def
    assert info.stripped_default_attrs and "MatMul" in {op.name for op in info.stripped_op_list.op}


def test_the_fingerprint_follows_the_weights(tmp_path):
    prints = set()
    for bias in (1.0, 2.0):
        Model.load(biased(tmp_path / "m", bias)).save(tmp_path / "out")
        prints.add(
            tf.saved_model.experimental.read_fingerprint(str(tmp_path / "out")).singleprint()
        )
    assert len(prints) == 2


def test_assets_are_listed_for_older_runtimes_too(zoo, tmp_path):
    Model.load(zoo / "tables").save(tmp_path)
    stored = meta_graph(tmp_path)
    listed = stored.collection_def["saved_model_assets"].any_list.value
    assert listed and [a.value for a in listed] == [
        a.SerializeToString() for a in stored.asset_file_def
    ]


def weighted():
    x = v1.placeholder(tf.float32, [None, 3], "x")
    weights = v1.placeholder_with_default(tf.ones_like(x) * 2, [None, 3], "weights")
    return {"x": x, "weights": weights}, {"y": x * weights}, None


@pytest.mark.slow
def test_a_default_may_be_computed_from_other_inputs(tmp_path, command, tensorflow_alone):
    path, out = session_folder(tmp_path / "m", weighted), tmp_path / "out"
    assert command("optimize", path, "--out", out, "--signature", "serving_default")[0] == 0
    assert command("source", path, "--out", tmp_path / "package")[0] == 0
    build = imported(tmp_path / "package").build
    for run in (Model.load(path).run, Model.load(out).run, lambda feeds: build(**feeds)):
        assert np.array_equal(run({"x": X})["y"], X * 2)
        assert np.array_equal(run({"x": X, "weights": X})["y"], X * X)
    with pytest.raises(tfops.FeedError, match="'x' needs a value"):
        Model.load(path).run({"weights": X})
    [found] = tensorflow_alone({0: ("session", out, [("serving_default", {"x": X})])})[0]
    assert np.array_equal(found["y"], X * 2)


def test_a_constant_default_of_a_bare_graph_joins_its_signature(tmp_path, command):
    model = graph_file(
        tmp_path / "m.pb", lambda x: x * v1.placeholder_with_default(0.9, [], "rate")
    )
    assert command("optimize", model, "--out", tmp_path / "out")[0] == 0
    defaults = meta_graph(tmp_path / "out").signature_def["serving_default"].defaults
    assert tf.make_ndarray(defaults["rate:0"]) == np.float32(0.9)


@pytest.mark.slow
def test_source_takes_any_name_for_a_weight(tmp_path, command):
    def build(x):
        first, second = (
            tf.constant(np.eye(3, dtype="f") * n, name=name)
            for n, name in [(2, "allow_pickle"), (3, "file")]
        )
        return x @ first @ second

    cases = [
        (graph_file(tmp_path / "m.pb", build), None),
        (session_folder(tmp_path / "w", weighted), None),
    ]
    check_sources(cases, tmp_path, command)


def test_source_gives_seeded_nodes_streams_of_their_own(tmp_path, command):
    def build(x):
        return x + tf.random.uniform([3], seed=4) * 10 + tf.random.uniform([3], seed=4)

    path = graph_file(tmp_path / "m.pb", build)
    assert command("source", path, "--out", tmp_path / "model0")[0] == 0
    model, package = Model.load(path), imported(tmp_path / "model0")
    for x in (X, X[:1], X.tolist()):
        np.testing.assert_allclose(
            package.build(**{"x:0": x})["y:0"], model.run({"x": x})["y:0"], 1e-6
        )
    check_sources([], tmp_path, command)


def test_source_of_reference_variables(outside, tmp_path, command):
    assert command("source", outside / "half_plus_two_gpu", "--out", tmp_path / "p")[0] == 0
    assert imported(tmp_path / "p").build(x=[[1.0]])["y"].numpy().tolist() == [[2.5]]
