"""Models from a cluster, and convolutions that need oneDNN or a GPU."""

import itertools
import pickle
import runpy

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import python
from tfops import Model, ir
from tfops.ir import passes

raw = tf.raw_ops


@pytest.fixture
def from_a_cluster(tmp_path):
    with tf.Graph().as_default() as graph:
        with tf.device("/job:ps/task:0"):
            gain = tf.compat.v1.Variable([2.0, 3.0], name="gain")
        with tf.device("/job:worker/replica:0/task:1/device:CPU:5"):
            x = tf.compat.v1.placeholder(tf.float32, [2], "x")
            y = tf.function(lambda x: x + 1)(x * gain)
        with tf.device("/job:worker/device:GPU:3"):
            tf.identity(y, "y")
        saver = tf.compat.v1.train.Saver()
        meta = saver.export_meta_graph()
        for node in (bare := graph.as_graph_def()).node:
            node.device = ""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.graph_util.import_graph_def(bare, name="")
        session.run("gain/Assign")
        session.run(saver.saver_def.save_tensor_name, {"save/Const:0": str(tmp_path / "m")})
    (tmp_path / "m.meta").write_bytes(meta.SerializeToString())
    return tmp_path / "m.meta"


def test_a_model_from_a_cluster_runs_here(from_a_cluster, command, tmp_path):
    model = Model.load(from_a_cluster, outputs=["y"])
    assert model.run({"x": [1, 1]})["y"].tolist() == [3, 4]
    assert "gain" in tfops.nodes_without_kernel(model.graph, "cpu")
    for arguments in [["run"], ["optimize", "--out", tmp_path / "o"], ["compare", "--jit"]]:
        status, text = command(arguments[0], from_a_cluster, *arguments[1:], "--output", "y")
        assert status == 0 and "on the CPU" in text and "as tfops reads it" not in text, text
    assert command("source", from_a_cluster, "--output", "y", "--out", tmp_path / "p")[0] == 0
    build = runpy.run_path(tmp_path / "p/__init__.py")["build"]
    assert build(**{"x:0": tf.ones(2)})["y"].numpy().tolist() == [3, 4]


def convolutions():
    """Yields a name, a function of two tensors, and their shapes."""
    kinds = [("Conv2D", 2, ""), ("Conv3D", 3, "V2"), ("DepthwiseConv2dNative", 2, "")]
    settings = [(1, 2, 1, "SAME"), (2, 1, 2, "SAME"), (2, 2, 1, "VALID"), (1, 3, 2, "EXPLICIT")]
    for (op, rank, version), (groups, rate, stride, padding) in itertools.product(kinds, settings):
        if (rank == 3 and padding == "EXPLICIT") or (op[0] == "D" and rate == 1):
            continue
        x, w = [2, *[7, 8, 6][:rank], 4], [*[3, 2, 2][:rank], 4 if op[0] == "D" else 4 // groups, 2]
        attrs = {"strides": [1, *[stride] * rank, 1], "dilations": [1, *[rate] * rank, 1]}
        attrs["padding"] = padding
        if padding == "EXPLICIT":
            attrs["explicit_paddings"] = [0, 0, 1, 2, 0, 3, 0, 0]
        name = f"groups {groups}, rate {rate}, stride {stride}, {padding}"

        def forward(x, w, op=op, attrs=attrs):
            return getattr(raw, op)(input=x, filter=w, **attrs)

        def to_input(y, w, op=op + "BackpropInput" + version, attrs=attrs, x=x):
            sizes = tf.concat([tf.shape(y)[:1], x[1:]], 0)
            return getattr(raw, op)(input_sizes=sizes, filter=w, out_backprop=y, **attrs)

        def to_filter(x, y, op=op + "BackpropFilter" + version, attrs=attrs, w=w):
            return getattr(raw, op)(input=x, filter_sizes=w, out_backprop=y, **attrs)

        y = tf.function(forward).get_concrete_function(*map(tf.TensorSpec, (x, w))).output_shapes
        if op != "Conv2D":
            yield f"{op}: {name}", forward, x, w
        yield f"{op}, to its input: {name}", to_input, list(y), w
        yield f"{op}, to its filter: {name}", to_filter, x, list(y)


RUN = """
import pickle, sys, warnings, tfops
warnings.simplefilter("ignore")
jobs = pickle.load(open(sys.argv[1], "rb"))
pickle.dump([model.run(feeds)["output_0"] for model, feeds in jobs], open(sys.argv[1], "wb"))
"""


@pytest.mark.slow
def test_convolutions_without_onednn_are_listed_and_translated(tmp_path, monkeypatch):
    random, jobs, expected = np.random.default_rng(0), [], {}
    for name, function, *shapes in convolutions():
        a, b = (random.normal(size=shape).astype("f") for shape in shapes)
        open_batch = tf.TensorSpec([None, *a.shape[1:]])
        model = Model.from_function(lambda a, b, f=function: f(a, b), a=open_batch, b=b)
        assert len(tfops.nodes_without_kernel(model.graph, "cpu")) == 1, name
        assert tfops.nodes_without_kernel(passes.for_cpu(model.graph), "cpu") == [], name
        expected[name] = tf.function(function, jit_compile=True)(a, b).numpy()
        jobs.append((model, {"a": a, "b": b}))
    (file := tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    process = python("-c", RUN, file)
    assert process.returncode == 0, process.stderr[-3000:]
    for (name, wanted), found in zip(
        expected.items(), pickle.loads(file.read_bytes()), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-3, err_msg=name)


@pytest.mark.filterwarnings("ignore:It runs here as for_cpu")
def test_a_channels_first_convolution_inside_a_loop():
    w = np.random.default_rng(0).normal(size=[2, 2, 2, 2, 4]).astype("f")

    def twice(x):
        def step(i, y):
            return i + 1, tf.nn.conv3d(y, w, [1] * 5, "SAME", "NCDHW")

        return tf.while_loop(lambda i, _: i < 2, step, [0, x])[1]

    model = Model.from_function(twice, x=(x := np.ones([1, 4, 3, 3, 3], "f")))
    expected = tf.function(twice, jit_compile=True)(x)
    np.testing.assert_allclose(model.run({"x": x})["output_0"], expected, atol=1e-3)
    assert tfops.nodes_without_kernel(passes.for_cpu(model.graph), "cpu") == []


@pytest.mark.parametrize("layers", [1, 2])
def test_cudnns_weights_are_joined_or_the_node_is_named(graph, layers):
    weights = [tf.fill([2, 2], float(i)) for i in range(8 * layers)]
    biases = [tf.fill([2], -float(i)) for i in range(8 * layers)]
    sizes = {"num_layers": layers, "num_units": 2, "input_size": 2}
    joined = raw.CudnnRNNCanonicalToParams(**sizes, weights=weights, biases=biases, name="join")
    before = ir.GraphIr.from_graph(graph, [joined])
    if layers == 2:
        with pytest.warns(UserWarning, match="'join' .* several layers"):
            passes.for_cpu(before)
        return
    found = tfops.Session(passes.for_cpu(before)).run("join:0")
    assert found.tolist() == [*np.arange(8).repeat(4), *-np.arange(8).repeat(2)]


def test_optimize_for_a_gpu_keeps_layouts_and_says_where_it_was_checked():
    def between_transposes(x):
        pooled = tf.nn.max_pool2d(tf.transpose(x, [0, 3, 1, 2]), 2, 2, "VALID", "NCHW", "pool")
        return tf.transpose(pooled, [0, 2, 3, 1])

    model = Model.from_function(between_transposes, x=tf.TensorSpec([1, 4, 4, 3]))
    result = tfops.optimize(model, device="gpu", timed=False)
    assert result.ok and result.model.graph.node("pool").operation.data_format == "NCHW"
    has_gpu = bool(tf.config.get_visible_devices("GPU"))
    assert ("There is no GPU here" in str(result)) != has_gpu
