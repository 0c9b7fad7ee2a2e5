"""What holds on the test device and on real hardware alike."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.devices.models import X, channels_first, model, through_text
from tfops import Model, ops, testing


def test_a_session_places_work_there(graph):
    x = tfops.placeholder(tfops.float32, [2, 3])
    y = ops.square(x, name="work")
    with tfops.Session(graph, device="gpu") as session:
        assert session.placements(y, {x: X})["work"].endswith("GPU:0")
        np.testing.assert_array_equal(session.run(y, {x: X}), X * X)


def test_an_eager_call_runs_there():
    assert ops.square(X).y().device.endswith("GPU:0")


def test_verify_passes_ops_whose_kernels_ran_there(command, tmp_path):
    arguments = "Square", "Relu", "RiscNeg", "StringUpper", "--device", "gpu"
    status, text = command("verify", *arguments, "--json", tmp_path / "r.json")
    found = json.loads((tmp_path / "r.json").read_text())["ops"]
    assert status == 0 and "on GPU:0" in text
    assert [each["status"] for each in found.values()] == ["pass", "pass", "pass", "skip"]
    # A GPU's kernel for int32 works in host memory, if there is one.
    assert "float32" in found["Square"]["dtypes"] and "int32" not in found["Square"]["dtypes"]


def test_compare_says_where_each_model_ran_and_what_fell_back():
    found = tfops.compare(model(lambda x: tf.square(through_text(x))), device="gpu")
    assert found.passes(strict=True) and found.places == ("on the CPU", "on GPU:0")
    assert found.fell_back == ("print (AsString)", "parse (StringToNumber)")
    assert "fell back to the CPU: print (AsString), parse" in str(found)


def test_an_output_that_only_the_cpu_worked_on_is_unproved():
    both = model(lambda x: {"gpu": tf.square(x), "cpu": tf.identity(through_text(x))})
    assert tfops.compare(both, device="gpu").unproved == {"cpu": "none of its nodes ran on the GPU"}
    found = tfops.compare(model(tf.square, "/cpu:0"), device="gpu")
    assert found.unproved and found.places[1] == "on the CPU"


def test_work_inside_a_loop_counts():
    def loop(x):
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.square(y)), [0, x])[1]

    assert tfops.compare(model(loop), device="gpu", ranges={"x": (-2, 2)}).passes(strict=True)


@pytest.mark.parametrize("device", ["/gpu:0", "/gpu:77", "/job:worker/task:3/device:GPU:0"])
def test_a_model_runs_on_what_is_here(device, command, tmp_path):
    model(lambda x: tf.square(through_text(x)), device).save(tmp_path / "m")
    found = Model.load(tmp_path / "m").run({"x": X})["output_0"]
    np.testing.assert_array_equal(found, X * X)
    status, text = command("run", tmp_path / "m", "--profile")
    assert status == 0 and "It ran on GPU:0." in text and "print (AsString)" in text
    assert "ms on GPU:0" in text
    assert "It ran on the CPU." in command("run", tmp_path / "m", "--device", "cpu")[1]


def test_a_gpu_that_is_absent_is_an_error():
    with pytest.raises(tfops.DeviceError, match="no device /device:GPU:77"):
        tfops.compare(model(tf.square), device="/gpu:77")
    with pytest.raises(tfops.DeviceError, match="Square: there is no device /device:GPU:77"):
        testing.assert_op_matches("Square", device="/gpu:77")


def test_optimize_keeps_layouts_and_is_checked_there():
    result = tfops.optimize(model(channels_first), device="gpu")
    layouts = [getattr(node.operation, "data_format", None) for node in result.model.graph.nodes]
    assert [*filter(None, layouts)] == ["NCHW", "NCHW"]
    assert result.comparison.passes(strict=True) and result.comparison.places[1] == "on GPU:0"
