"""`tfops verify` passes on the real bindings, and fails on faulty ones."""

import json
import os
import time

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import ROOT, complaints, python
from tfops import cli, ops, shapes, testing
from tfops.runtime import registry
from tfops.runtime.calls import build as building, shortcut
from tfops.runtime.calls.build import build
from tfops.verify import compare, tensorflow_builder, verdicts, workers
from tfops.verify.proof import Mode
from tfops.verify.recipes.files import records
from tfops.verify.running import Target
from tfops.verify.trial import Case, Trial

pytestmark = pytest.mark.slow


def test_full_run(tmp_path):
    report_file = tmp_path / "report.json"
    process = python("-m", "tfops", "verify", "--json", report_file, TF_CPP_MIN_LOG_LEVEL=None)
    others = [line for line in complaints(process) if not line.startswith("Verifying: ")]
    assert (process.returncode, others) == (0, []), process.stdout
    report = json.loads(report_file.read_text())
    assert (report["versions"]["tensorflow"], report["device"]) == (tf.__version__, "cpu")
    verdicts = report["ops"]
    assert verdicts.keys() == set(registry.spellings().values())
    passed = {name for name, verdict in verdicts.items() if verdict["status"] == "pass"}
    assert f"{len(passed)}  in " in process.stdout
    # One row for each op that passes: its name, what is compared, and whether it runs eagerly.
    pinned = (ROOT / "tests/verify/passing_ops.txt").read_text().splitlines()
    found = {
        f"{name} {verdicts[name]['compared']}" + " eager" * ("eager" in verdicts[name]["modes"])
        for name in passed
    }
    assert found == set(pinned)
    by_value = sum(verdicts[name]["compared"] == "values" for name in passed)
    assert f"{by_value}  compared by values" in process.stdout
    assert {name for name in verdicts if registry.describe(name).lowering} <= passed
    assert all(verdicts[name]["status"] == "skip" for name in verdicts.keys() - passed)
    assert verdicts["Conv2D"]["gradients"] and verdicts["Conv2D"]["cases"] > 2
    assert {"float32", "int32"} <= set(verdicts["Conv2D"]["dtypes"])
    assert set(verdicts["DeformConv2d"]["modes"]) == set(Mode)
    reasons = {"RpcServer": "uses the network", "TPUCompile": "needs a TPU",
               "NcclReduce": "no kernel here"}  # fmt: skip
    assert {name: verdicts[name]["reason"].partition(":")[0] for name in reasons} == reasons
    assert [name for name in verdicts if verdicts[name]["reason"].startswith("no case yet")] == []


@pytest.mark.parametrize(
    "op", ["Softmax", "Cumsum", "RandomUniform", "ResourceApplyAdam", "RiscSort"]
)
def test_under_xla(op):
    testing.assert_op_matches(op, jit=True, seed=3)


def assert_caught(op, message):
    with pytest.raises(testing.MismatchError, match=f"{op} failed: .*{message}"):
        testing.assert_op_matches(op)


def test_a_swapped_input_is_caught(monkeypatch):
    def sub(x, y, *, name=None):
        return build(ops.SubInst, [y, x], {}, name)

    monkeypatch.setattr(ops, "sub", sub)
    assert_caught("Sub", r"sub\(float32\[3,3\], float32\[3,3\]\): x\(\) is input 0")


def test_a_wrong_default_is_caught(monkeypatch):
    monkeypatch.setitem(ops.leaky_relu.__kwdefaults__, "alpha", 0.3)
    assert_caught("LeakyRelu", r"attr 'alpha' is .*0\.3.*expected .*0\.2")


def test_a_wrong_list_offset_is_caught(monkeypatch):
    # As if the list before it were one tensor.
    monkeypatch.setattr(ops.ConcatV2Inst, "axis", lambda self: tfops.Input(self._view, 1))
    assert_caught("ConcatV2", r"axis\(\) is input 1")


def test_swapped_output_lists_are_caught(monkeypatch):
    monkeypatch.setattr(
        ops.ParseExampleV2Inst, "sparse_values", ops.ParseExampleV2Inst.sparse_shapes
    )
    assert_caught("ParseExampleV2", "the outputs are")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [(ops.sin, "output 0 differs"), (lambda x: tf.stop_gradient(tf.cos(x)), "gradient 0 differs")],
)
def test_a_wrong_lowering_is_caught(wrong, message):
    tfops.lowers("RiscCos")(lambda x: wrong(x))
    assert_caught("RiscCos", message)


@pytest.mark.parametrize(
    ("mode", "is_wrong"),
    [
        ("eager", lambda x, name: tf.executing_eagerly() and tf.is_tensor(x) and name is None),
        ("numpy", lambda x, name: isinstance(x, np.ndarray)),
        ("literals", lambda x, name: isinstance(x, list)),
        ("function", lambda x, name: tf.is_tensor(x) and None in x.shape.as_list()),
    ],
)
def test_a_fault_in_one_mode_is_caught(monkeypatch, mode, is_wrong):
    def cumsum(x, axis, *, exclusive=False, reverse=False, name=None):
        attrs = {"exclusive": exclusive, "reverse": reverse != is_wrong(x, name)}
        return build(ops.CumsumInst, [x, axis], attrs, name)

    monkeypatch.setattr(ops, "cumsum", cumsum)
    assert_caught("Cumsum", rf"\({mode}\): out differs")


def test_a_wrong_shape_rule_is_caught():
    class OneMore:
        def infer_shapes(self, inputs, sym_gen):
            return [shapes.SymTensor.from_shape([size + 1 for size in inputs[0].shape])]

    shapes.register_rule("Softmax", OneMore())
    assert_caught("Softmax", r"\(shapes\): ")


def test_both_sides_raising_is_no_pass():
    with pytest.raises(testing.MismatchError, match=r"does not run this call: .*5"):
        testing.assert_call_matches(ops.gather_v2, [1.0], 5, 0)
    with pytest.raises(testing.MismatchError, match="was not run: no kernel here"):
        testing.assert_op_matches("NcclReduce")


def test_ops_that_open_sockets_are_not_even_built(monkeypatch):
    monkeypatch.setattr(verdicts, "stock_cases", None)
    for op in ["RpcClient", "RpcServerStart", "DataServiceDatasetV4", "RegisterDatasetV2"]:
        assert verdicts.check_op(op, Target(), 0).reason == "uses the network"


def test_helper_takes_a_call_and_a_reference():
    x = np.arange(6.0).reshape(2, 3) + 1
    testing.assert_call_matches(ops.concat_v2, [x, x[:1]], 0, jit=True)
    testing.assert_call_matches(ops.cumsum, x, 1, attrs={"reverse": True})
    testing.assert_call_matches(ops.risc_log, x, reference=np.log)
    with pytest.raises(AssertionError, match=r"risc_log\(.*output 0 differs in 5 of 6"):
        testing.assert_call_matches(ops.risc_log, x, reference=np.log2)
    with pytest.raises(tfops.Error, match="needs a `reference`"):
        testing.assert_call_matches(ops.risc_log, x)


@pytest.mark.parametrize(
    ("got", "message"),
    [(np.float32([1, np.nan]), "differs in 1 of 2"), (np.float32([1, 2.01]), r"\[1\] it is 2.01"),
     (np.float64([1, 2]), "dtype"), (np.float32([[1, 2]]), "shape")],
)  # fmt: skip
def test_comparison_is_strict(got, message):
    expected = {"y": np.float32([1, 2])}
    compare.same_results({"y": np.float32([1, 2.00001])}, expected, values=True, slack=1)
    with pytest.raises(compare.MismatchError, match=message):
        compare.same_results({"y": got}, expected, values=True, slack=1)


def test_nan_equals_only_nan_in_exact_comparisons():
    compare.same_array("y", np.float32([np.nan]), np.float32([np.nan]), 0)
    with pytest.raises(compare.MismatchError, match=r"it is 1\.0, expected nan"):
        compare.same_array("y", np.float32([1]), np.float32([np.nan]), 0)


def test_thorough_tries_every_dtype_with_a_kernel():
    usual, thorough = (verdicts.check_op("Invert", Target(), 0, flag) for flag in (False, True))
    assert len(usual.dtypes) == 3
    assert set(thorough.dtypes) == {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


def test_tf32_is_off_only_while_the_target_runs(monkeypatch):
    is_on, seen = tf.config.experimental.tensor_float_32_execution_enabled, []
    run = tfops.Session.run
    monkeypatch.setattr(tfops.Session, "run", lambda *args: seen.append(is_on()) or run(*args))
    testing.assert_op_matches("MatMul", jit=True)
    assert seen and not any(seen) and is_on()


def misbehave(task):
    if task == "abort":
        os.abort()
    if task == "hang":
        time.sleep(600)
    return 1 / len(task)


def test_a_task_that_aborts_or_hangs_fails_alone():
    results = dict(workers.run_all(misbehave, ["abort", "a", "hang", "", "abcd"], 2, timeout=5))
    assert (results["a"], results["abcd"]) == (1, 0.25)
    assert "SIGABRT" in results["abort"] and "did not finish in 5 s" in results["hang"]
    assert "ZeroDivisionError" in results[""]


def test_a_failure_gives_exit_status_1_and_the_call_to_repeat_it(monkeypatch, capsys):
    def one_crash(work, tasks, *_):
        return [(op, workers.Failure("died [/x]") if op == "Add" else work(op)) for op in tasks]

    monkeypatch.setattr(workers, "run_all", one_crash)
    assert cli.main(["verify", "Add", "--seed", "4", "add_[nv]*", "RpcCall"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["FAIL Add: died [/x]", "  tfops verify Add --device cpu --seed 4"]
    counts = [line.split()[:2] for line in lines[3:-1] if not line.startswith((" ", "result"))]
    assert counts == [["pass", "2"], ["fail", "1"], ["skip", "1"]]


@pytest.mark.parametrize("command", ["verify", "show"])
def test_a_wrong_name_gets_suggestions(command, capsys):
    assert cli.main([command, "matmull"]) == 2
    assert "no op called 'matmull'. Did you mean MatMul" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["TopKV2", "top_k_v2"])
def test_show(name, capsys):
    assert cli.main(["show", name]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert (
        "top_k_v2(input, k, *, sorted=True, index_type=tf.int32, name=None) -> TopKV2Inst" in text
    )
    assert "indices() output index_type" in text and "Tk() attr type: int16, int32, int64" in text
    assert "kernels: CPU" in text and "XLA" in text and "gradient: yes" in text


def test_show_a_lowered_op_without_tensorflows_log():
    process = python("-m", "tfops", "show", "risc_sort", TF_CPP_MIN_LOG_LEVEL=None)
    assert "lowered to stock nodes" in process.stdout and "'ASCENDING'" in process.stdout
    assert (process.returncode, complaints(process)) == (0, [])


def test_a_second_kernel_for_the_shortcut_is_caught(monkeypatch):
    """Each route alone is right, but a seeded op would repeat its first numbers."""
    needs_default = shortcut._needs_default
    monkeypatch.setattr(
        shortcut,
        "_needs_default",
        lambda op, attr: needs_default(op, attr) and attr.name != "seed2",
    )
    monkeypatch.setattr(building, "shortcuts", {})
    assert_caught("RandomStandardNormal", r"\(eager\): in call 2 of a sequence")


def test_a_file_that_a_kernel_may_still_be_reading_is_not_written_again(tmp_path):
    """RecordInput hangs if its thread meets the file between being emptied and being filled."""
    with tf.Graph().as_default():
        trial = Trial(Case("RecordInput"), tensorflow_builder.build, tmp_path, gradients=False)
    os.utime(name := records(trial, [b"one"]), (1, 1))
    assert records(trial, [b"one"]) == name and os.stat(name).st_mtime == 1
    other = tf.data.TFRecordDataset(records(trial, [b"two"]))
    assert list(other.as_numpy_iterator()) == [b"two"]
