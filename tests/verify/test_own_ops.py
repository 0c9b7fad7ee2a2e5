"""Users' ops: compiled, given gradients, and verified, with a planted fault of each kind."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import python
from tfops import cli, ops, testing

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++ to compile with"),
]

GRADIENTS = """
import tensorflow as tf

import faulty_ops as own
import tfops
from tfops import ops

right = lambda inst, grad: ops.mul(grad, 2 * inst.scale() * inst.x().tensor)
tfops.gradient(own.SoundSquareInst)(right)
tfops.gradient(own.SoundLoweringInst)(right)
tfops.gradient(own.LargeGradientInst)(lambda inst, grad: 1000 * right(inst, grad))
tfops.gradient(own.GradientWithoutSignInst)(lambda inst, grad: abs(right(inst, grad)))
tfops.gradient(own.GradientWithoutAttrInst)(lambda inst, grad: 3 * grad * inst.x().tensor)
tfops.gradient(own.GradientThatRaisesInst)(lambda inst, grad: inst.factor())
tfops.gradient(own.TimesKInst)(lambda inst, grad: grad)
tfops.gradient(own.FlatInst)(lambda inst, grad: tf.reshape(grad, inst.x().tensor.shape))
tfops.gradient(own.WeightedInst)(lambda inst, grad: (grad * inst.w().tensor, None))
tf.RegisterGradient("PlainRegistration")(lambda op, grad: right(tfops.wrap(op), grad))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    source = Path(__file__).with_name("faulty_ops.cc")
    assert cli.main(["generate", str(source), "--out", str(folder / "faulty_ops")]) == 0
    (folder / "faulty_gradients.py").write_text(GRADIENTS)
    return folder


@pytest.fixture(scope="module")
def own(folder):
    sys.path.append(str(folder))
    yield importlib.import_module("faulty_gradients").own
    sys.path.remove(str(folder))


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("LargeGradient", "the gradient of 'x' differs in 9 of 9"),
        ("GradientWithoutSign", "the gradient of 'x' differs in 4 of 9"),
        ("GradientWithoutAttr", r"scale=1.125\), its kernel: the gradient of 'x' differs"),
        ("GradientThatRaises", "AttributeError.*factor"),
        ("SwappedShape", r"the shape function gives output 0 the shape \(2, 5\)"),
        ("MakesNan", "output 0 is NaN at .*all inputs are finite"),
        ("ChangesInput", "it changes its input 'x'"),
        ("TwoAnswers", "it gives two answers"),
        ("TimesK", r"k=2\), its kernel: the gradient of 'x' differs"),
        ("Red", r"the shape function gives output 0 the shape \(5, 4\)"),
        ("Flat", "with unknown sizes"),
    ],
)
def test_each_planted_fault_is_found(own, op, message):
    with pytest.raises(testing.MismatchError, match=message):
        testing.assert_op_matches(op)


@pytest.mark.parametrize("seed", range(3))
def test_sound_ops_pass(own, seed):
    testing.assert_op_matches("SoundSquare", seed=seed)
    testing.assert_op_matches("plain_registration", seed=seed)


def test_a_kernel_and_a_lowering_are_held_to_each_other(own):
    tfops.lowers("SoundLowering")(lambda x, *, scale: scale * ops.square(x))
    tfops.lowers("OtherLowering")(lambda x, *, scale: scale * x * abs(x))
    testing.assert_op_matches("SoundLowering")
    with pytest.raises(testing.MismatchError, match="its lowering disagrees with its kernel"):
        testing.assert_op_matches("OtherLowering")


def test_the_command_takes_a_file_of_gradients(folder):
    options = ["--ops", "faulty_ops", "--import", "faulty_gradients.py"]
    done = python("-m", "tfops", "verify", "SoundSquare", "LargeGradient", *options, cwd=folder)
    assert done.returncode == 1 and done.stdout.count("FAIL") == 1, done.stderr
    assert "FAIL LargeGradient" in done.stdout and "1 with gradients" in done.stdout
    assert " ".join(options) in done.stdout


@pytest.mark.parametrize("name", ["sound_square", "plain_registration"])
def test_a_gradient_works_everywhere_and_twice(own, name, mode):
    def slopes(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.gather(getattr(own, name)(x, scale=2.0).y(), [0, 1])
            first = inner.gradient(y, x)
        return tf.stack([first, outer.gradient(first, x)])

    np.testing.assert_allclose(mode(slopes, np.float32([1, -3])), [[4, -12], [4, 4]])
    with tf.Graph().as_default():
        x = tfops.constant([1.0, -3.0])
        [first] = tf.gradients(getattr(own, name)(x).y(), x)
        assert tfops.run(tf.stack([first, *tf.gradients(first, x)])).tolist() == [[3, -9], [3, 3]]


def test_source_imports_the_package(own, tmp_path, command):
    with tf.Graph().as_default() as graph:
        own.sound_square(tfops.placeholder(tfops.float32, [2], name="x"), scale=2.0, name="y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    status, text = command("source", tmp_path / "m.pb", "--out", tmp_path / "written")
    assert status == 0 and "It imports faulty_ops" in text
    scope = {"__file__": __file__}
    exec((tmp_path / "written/__init__.py").read_text(), scope)
    assert scope["build"](**{"x:0": [1, 3]})["y:0"].numpy().tolist() == [2, 18]


def test_source_needs_only_the_import_of_the_package(own, folder, tmp_path):
    tfops.Model.from_function(lambda x: own.sound_square(x), x=[1.0]).save(tmp_path / "m.pb")
    arguments = tmp_path / "m.pb", "--import", "faulty_ops", "--out", tmp_path / "written"
    done = python("-m", "tfops", "source", *arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    done = python("-m", "tfops", "run", tmp_path / "m.pb")
    assert done.returncode == 2 and "--ops" in done.stderr and "load_op_lib" not in done.stderr


def test_a_case_is_found_from_what_the_op_refuses(own):
    with pytest.warns(UserWarning, match="not checked: its gradient, since none is registered"):
        testing.assert_op_matches("Picky")


def test_what_is_crashed_left_out_or_never_run_is_said(folder):
    options = ["--ops", "faulty_ops", "--import", "faulty_gradients.py"]
    done = python("-m", "tfops", "verify", "LessFirst", "Weighted", *options, cwd=folder)
    assert "FAIL LessFirst: less_first(float32[3, 0]): the process died (SIGSEGV)" in done.stdout
    assert "Weighted: not checked: the gradient of 'w', which is None" in done.stdout
    done = python("-m", "tfops", "verify", "Locked", *options, cwd=folder)
    assert done.returncode == 1 and "NOT RUN Locked" in done.stdout, done.stderr
    (folder / "cases.py").write_text(
        "import faulty_ops, tfops\ntfops.testing.add_case(faulty_ops.locked, 101.0)\n"
    )
    done = python("-m", "tfops", "verify", "Locked", *options, "--import", "cases", cwd=folder)
    assert done.returncode == 0 and "any case but the added ones" in done.stdout, done.stdout
    np.savez(folder / "case.npz", x=100.5)
    done = python("-m", "tfops", "verify", "Locked", *options, "--feeds", "case.npz", cwd=folder)
    assert done.returncode == 0, done.stderr


def test_an_added_case_that_the_op_refuses_is_a_failure(own):
    testing.add_case(own.locked, 5.0)
    with pytest.raises(testing.MismatchError, match=r"the added case locked\(float32\[\]\) fails"):
        testing.assert_op_matches("Locked")
