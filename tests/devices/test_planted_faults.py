"""On the test device, whose Abs is wrong, whose Floor fails, and which has no Tanh."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.devices.models import X, model
from tests.support import python
from tfops import ops, testing


def test_verify(log, command, tmp_path):
    names = "Abs", "Floor", "RiscAbs", "RiscCos", "Square", "Tanh"
    status, text = command("verify", *names, "--device", "gpu", "--json", tmp_path / "r.json")
    found = json.loads((tmp_path / "r.json").read_text())["ops"]
    statuses = [found[name]["status"] for name in names]
    assert status == 1 and statuses == ["fail", "fail", "fail", "skip", "pass", "skip"], text
    assert found["Square"]["dtypes"] == ["float32"]
    assert "GPU:0 disagrees" in found["Abs"]["reason"]
    assert "Floor 'Floor' failed on GPU:0: the launch failed" in found["Floor"]["reason"]
    assert {"kernel Abs", "kernel Floor", "kernel Square"} <= set(log())


def test_an_op_is_not_folded_away_on_its_way_there(log):
    with pytest.raises(testing.MismatchError, match="GPU:0 disagrees"):
        testing.assert_call_matches(ops.abs, -2.0, device="gpu")  # a scalar is a constant
    with pytest.raises(testing.MismatchError, match="none of its dtypes"):
        testing.assert_call_matches(ops.abs, X.astype("d"), device="gpu")


@pytest.mark.parametrize("device", [None, "/gpu:0"])
def test_compare_finds_the_wrong_kernel(log, device):
    found = tfops.compare(model(tf.abs, device), device="gpu")
    assert not found.ok and found.first_op == "Abs"


def test_compare_names_the_kernel_that_fails(log):
    found = tfops.compare(model(tf.floor), device="gpu")
    assert not found.ok and "Floor 'Floor' failed on GPU:0" in str(found)


def test_compare_proves_nothing_where_all_fell_back(log, command, tmp_path):
    model(tf.tanh).save(tmp_path / "m.pb")
    status, text = command("compare", tmp_path / "m.pb", "--device", "gpu", "--strict")
    assert status == 1 and "UNPROVED" in text and "fell back to the CPU: Tanh" in text


def test_optimize_blames_the_gpu_and_no_pass(log, tmp_path):
    result = tfops.optimize(model(tf.abs), tmp_path / "out", device="gpu")
    assert not (result.ok or result.culprit or (tmp_path / "out").exists())
    assert "comes from the GPU's kernels" in str(result)


def test_a_failing_kernel_is_named_with_its_device(log):
    with pytest.raises(tfops.RunError, match="Floor 'Floor' failed on GPU:0"):
        model(tf.floor).run({"x": X})
    with pytest.raises(tfops.RunError, match="Floor: on GPU:0: the launch failed"):
        ops.floor(X)


ON_THE_CPU = """
import sys, numpy as np, tfops
from tfops import cli
folder, m = sys.argv[1], sys.argv[1] + "/m"
def step(name):
    print(name, *open(folder + "/device.log").read().split(), file=sys.stderr)
for arguments in [
    ["inspect", m], ["compare", m, m], ["compare", m, "--jit"], ["compare", m, "--gradients", m],
    ["optimize", m, "--out", m + "2"], ["optimize", m, "--out", m + ".tflite", "--tflite"],
    ["source", m, "--out", m + "3"], ["run", m, "--device", "cpu", "--profile", "--check-finite"],
    ["verify", "Abs", "RiscAbs"], ["show", "Abs"],
]:
    assert cli.main(arguments) == 0, arguments
    step(arguments)
model = tfops.Model.load(m)
model.freeze().save(m + "4")
model.save(m + "5")
assert model.run({"x": -np.ones((1, 3))}, device="cpu")["output_0"].tolist() == [[2, 2, 2]]
step("Model")
tfops.testing.assert_op_matches("Abs")
step("an op")
tfops.testing.assert_call_matches(tfops.ops.abs, [1.0], all_modes=True)
step("a call")
tfops.testing.assert_function_matches(tfops.ops.abs, np.ones(2, "f"), reference=abs)
step("testing")
"""


def test_work_on_the_cpu_leaves_the_gpu_alone(log, tmp_path):
    with tf.device("/cpu:0"):
        module = tf.Module()
        module.gain = tf.Variable(2.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def serve(x):
        with tf.device("/gpu:0"):
            return tf.abs(x * module.gain)

    tf.saved_model.save(module, tmp_path / "m", serve)
    log()
    process = python("-c", ON_THE_CPU, tmp_path)
    assert (process.returncode, log()) == (0, []), process.stderr[-3000:]
    assert np.all(tfops.Model.load(tmp_path / "m").run({"x": X})["output_0"] == 2 * abs(X) + 0.25)
    assert "kernel Abs" in log()


def test_a_worker_takes_only_the_memory_that_it_needs(log):
    assert (
        python("-m", "tfops", "verify", "Square", "Neg", "Relu", "--device", "gpu").returncode == 0
    )
    sizes = [int(line.split()[1]) for line in log() if line.startswith("allocate")]
    assert sizes and sum(sizes) < 2**25  # of the device's 2**30
