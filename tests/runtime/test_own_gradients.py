"""`tfops.gradient` and `assert_op_matches` on ops that have only a lowering."""

import importlib
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import build_wheel, python
from tfops import cli, ops, testing
from tfops.runtime import registry

DEFINITIONS = """
op {
  name: "RoundAndScale"
  input_arg { name: "xs" type: DT_FLOAT number_attr: "N" }
  input_arg { name: "gain" type: DT_FLOAT }
  output_arg { name: "y" type: DT_FLOAT }
  output_arg { name: "z" type: DT_FLOAT }
  attr { name: "N" type: "int" has_minimum: true minimum: 1 }
}
op {
  name: "LeakyGate"
  input_arg { name: "x" type_attr: "T" }
  input_arg { name: "slopes" type_attr: "T" }
  output_arg { name: "y" type_attr: "T" }
  attr { name: "T" type: "type" allowed_values { list { type: [DT_FLOAT, DT_DOUBLE] } } }
}
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gates")
    (folder / "ops.pbtxt").write_text(DEFINITIONS)
    assert cli.main(["generate", str(folder / "ops.pbtxt"), "--out", str(folder / "gate_ops")]) == 0
    sys.path.append(str(folder))
    yield importlib.import_module("gate_ops")
    sys.path.remove(str(folder))


@pytest.fixture(autouse=True)
def _lowerings(monkeypatch):
    monkeypatch.setattr(registry, "user_gradients", {})
    tfops.lowers("RoundAndScale")(lambda xs, gain: (ops.round(ops.add_n(xs)) * gain, gain + 1))

    @tfops.lowers("LeakyGate")
    def _(x, slopes):
        return ops.select_v2(x > 0, x, x * ops.ensure_shape(slopes, shape=[None]))


def slopes_of(own, x, gain):
    with tf.GradientTape() as tape:
        tape.watch([x, gain])
        y = own.round_and_scale([x, 2 * x], gain).y()
    return tf.stack(tape.gradient(y, [x, gain]))


def test_the_gradient_of_a_lowered_op_with_lists_and_two_outputs(own, mode):
    @tfops.gradient(own.RoundAndScaleInst)
    def _(inst, dy, dz):
        gain = inst.gain().tensor
        return [ops.mul(dy, gain)] * inst.N(), dy * inst.y() / gain + dz

    found = mode(lambda x, gain: slopes_of(own, x, gain), np.float32(0.6), np.float32(5))
    np.testing.assert_allclose(found, [15, 2])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda dy: dy, "returns 1 values for 3 inputs"),
        (lambda dy: [dy, dy, 1.0], "returns a float for input 2"),
        (lambda dy: [dy, dy, tf.cast(dy, tf.float64)], "is float64 for input 2"),
        (lambda dy: [dy, dy[None], None], r"has shape \(1,\) for input 1"),
    ],
)
def test_a_gradient_with_a_wrong_result(own, result, message):
    tfops.gradient(own.RoundAndScaleInst)(lambda inst, dy, dz: result(dy))
    with pytest.raises(tfops.Error, match=f"the gradient of RoundAndScale {message}"):
        slopes_of(own, tf.constant(1.0), tf.constant(1.0))


def test_what_gradient_refuses():
    with pytest.raises(tfops.ArgumentValueError, match="Relu is in TensorFlow's registry"):
        tfops.gradient(ops.ReluInst)(lambda inst, grad: grad)
    for wrong in (ops.relu, "Relu", tfops.Inst):
        with pytest.raises(tfops.ArgumentTypeError, match="expected an op's Inst class"):
            tfops.gradient(wrong)


def test_an_inst_may_be_the_result_of_any_gradient_function(graph):
    tf.RegisterGradient("TripledByAnInst")(lambda op, grad: ops.mul(grad, 3))
    x = tfops.constant(2.0)
    with graph.gradient_override_map({"Square": "TripledByAnInst"}):
        y = tf.square(tf.square(x))
    assert tfops.run(tf.gradients(y, x)[0]) == 9


def test_an_op_with_only_a_lowering_is_verified_at_ranks_that_it_takes(own):
    testing.assert_op_matches("LeakyGate")
    tfops.gradient(own.LeakyGateInst)(lambda inst, grad: (grad, None))
    with pytest.raises(testing.MismatchError, match="its lowering: the gradient of 'x' differs"):
        testing.assert_op_matches("LeakyGate")


@pytest.mark.slow
def test_a_package_in_a_users_project_survives_a_wheel_build(tmp_path):
    (tmp_path / "ops.pbtxt").write_text(DEFINITIONS)
    project = tmp_path / "project"
    assert (
        cli.main(["generate", str(tmp_path / "ops.pbtxt"), "--out", str(project / "app/own")]) == 0
    )
    (project / "app/__init__.py").touch()
    (project / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\n')
    program = (
        "import sys; sys.path += sys.argv[1:]; import app.own.ir as ir; print(ir.LeakyGateOpIr)"
    )
    done = python("-c", program, build_wheel(project), cwd=tmp_path)
    assert "LeakyGateOpIr" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("binding", "x", "reference"),
    [
        (ops.relu, [0.0, 1.0, -1.0], lambda x: np.maximum(x, 0)),
        (ops.abs, [0.0] * 600, np.abs),
        (ops.square, [1e12, 1.0, -3e12], np.square),
        (ops.sqrt, [-1.0, 4.0], np.sqrt),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_differences_raise_no_false_alarm(binding, x, reference):
    for dtype in (np.float32, np.float64):
        testing.assert_call_matches(binding, np.array(x, dtype), reference=reference)


def test_a_reference_gets_the_attrs_that_it_declares():
    x, leaky = np.float32([-2, 3]), lambda x, alpha: np.where(x > 0, x, alpha * x)
    testing.assert_call_matches(ops.leaky_relu, x, attrs={"alpha": 0.5}, reference=leaky)
    testing.assert_call_matches(ops.leaky_relu, x, reference=leaky)
    with pytest.raises(testing.MismatchError):
        testing.assert_call_matches(ops.leaky_relu, x, reference=lambda x: leaky(x, 0.5))


def test_code_that_does_not_use_tfops_exports_its_gradients_as_without_it(tmp_path):
    ops.neg(1.0)

    @tf.RegisterGradient("Amplified")
    def amplified(op, grad, *, gain=2.0):
        return grad * gain

    @tf.function(input_signature=[tf.TensorSpec([])])
    def same(x):
        with tf.compat.v1.get_default_graph().gradient_override_map({"Identity": "Amplified"}):
            return tf.identity(x)

    (module := tf.Module()).same = same
    tf.saved_model.save(module, str(tmp_path))
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(1.0))
        y = tf.saved_model.load(str(tmp_path)).same(x)
    assert tape.gradient(y, x) == 2
