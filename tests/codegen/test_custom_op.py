"""A real custom op: compiled, bound, moved, type-checked and run."""

import json
import re
import shutil

import numpy as np
import pytest

from tests.support import ROOT, build_wheel, python
from tfops import cli

EXAMPLE = ROOT / "examples/custom_op"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++ to compile with"),
]

PROGRAM = """
import numpy as np
import tensorflow as tf

import example_ops
import tfops
from example_ops.ir import ExampleRunningMaxOpIr
from tfops import ir, testing

print(example_ops.example_running_max([1, 3, 2]).peaks().numpy())
with tf.Graph().as_default() as graph:
    x = tfops.placeholder(tfops.float32, [None, 3])
    inst = example_ops.example_running_max(x, reverse=True)
peaks: tfops.Output[tfops.Float32] = inst.peaks()
print(tfops.run(peaks, {x: [[1, 3, 2]]}), inst.reverse(), tfops.wrap(inst.op) == inst)
record = ir.GraphIr.from_graph(graph).operations[-1]
assert isinstance(record, ExampleRunningMaxOpIr)
print(record.reverse, record.peaks.dtype.name)

data = np.array([[1, 5, 2], [0, -1, 4]], np.float32)
testing.assert_op_matches("example_running_max")
testing.assert_call_matches(example_ops.example_running_max, data, attrs={"reverse": True})
testing.assert_call_matches(
    example_ops.example_running_max,
    data,
    reference=lambda values: np.maximum.accumulate(values, -1),
    gradients=False,
)
print((example_ops.example_running_max.__doc__ or "").splitlines()[0])
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The example as a project, and as a package that refers to a library beside it."""
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("built"), dirs_exist_ok=True)
    generate = ["generate", str(folder / "running_max.cc"), "--out", str(folder / "project")]
    assert cli.main([*generate, "--project", "example-ops"]) == 0
    shutil.copy(folder / "project/example_ops/_tfops_kernels.so", folder / "running_max.so")
    out = str(folder / "example_ops")
    assert cli.main(["generate", str(folder / "running_max.so"), "--out", out]) == 0
    return folder


def test_from_the_file_to_an_installed_package_that_trains(built, tmp_path):
    site = tmp_path / "site"
    wheel = build_wheel(shutil.copytree(built / "project", tmp_path / "project"))
    assert not wheel.name.endswith("-any.whl")
    shutil.unpack_archive(wheel, site, "zip")
    shutil.copytree(EXAMPLE, site, dirs_exist_ok=True)
    trained = python("fit.py", cwd=site)
    first, last = map(float, re.findall(r"\d+\.\d+", trained.stdout))
    assert last < first / 20, trained.stderr

    text = (site / "gradients.py").read_text()
    (site / "wrong.py").write_text(text.replace("inst.reverse()", "inst.reversed()"))
    errors = python("-m", "mypy", site / "gradients.py", site / "fit.py", site / "wrong.py").stdout
    [error] = errors.splitlines()[:-1]
    assert "wrong.py" in error and 'has no attribute "reversed"' in error


def test_the_example(built, tmp_path):
    moved = shutil.copytree(built, tmp_path / "moved é")
    assert not any(
        bytes(built) in path.read_bytes() for path in (moved / "example_ops").rglob("*.*")
    )

    (moved / "program.py").write_text(PROGRAM)
    process = python("program.py", cwd=moved)
    assert process.stdout.splitlines() == [
        "[1 3 3]",
        "[[3. 3. 2.]] True True",
        "True float32",
        "The largest value so far, along the last axis.",
    ], process.stderr

    wrong = "example_ops.example_running_max(tfops.constant(1, tfops.int64))\n"
    (moved / "program.py").write_text(PROGRAM + wrong)
    errors = python("-m", "mypy", moved / "program.py").stdout.splitlines()[:-1]
    assert errors and all(f":{PROGRAM.count(chr(10)) + 1}:" in line for line in errors), errors

    (moved / "running_max.so").unlink()
    assert "needs the library" in python("program.py", cwd=moved).stderr


OURS = "import example_ops; print(example_ops.example_running_max([1, 3, 2]).peaks().numpy())"
VENDORS = (
    "import tensorflow as tf; vendor = tf.load_op_library('../running_max.so');"
    "print(vendor.example_running_max([1, 3, 2]).numpy())"
)


@pytest.mark.parametrize(
    "steps", [(OURS, VENDORS, OURS), (VENDORS, OURS, VENDORS)], ids=["ours", "theirs"]
)
def test_a_project_beside_its_vendors_own_package(built, steps):
    process = python("-c", ";".join(steps), cwd=built / "project")
    assert process.stdout.splitlines() == ["[1 3 3]"] * 3, process.stderr


SCRIPT = """
import numpy as np
import tensorflow as tf

import example_ops
from tfops import cli

print("started")
with tf.Graph().as_default() as graph:
    example_ops.example_running_max(np.ones((2, 3), np.float32), name="peaks")
open("model.pb", "wb").write(graph.as_graph_def().SerializeToString())
for name in ("COPY.SO", "copy.dylib", "copy.dll"):
    cli.main(["generate", name, "--out", "again"])
print("status", cli.main(["verify", "--ops", "example_ops"]))
"""


def test_commands_from_a_script_that_has_loaded_the_library_and_has_no_main_guard(built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "work")
    for name in ("COPY.SO", "copy.dylib", "copy.dll"):
        shutil.copy(folder / "running_max.so", folder / name)
    (folder / "script.py").write_text(SCRIPT)
    printed = python("script.py", cwd=folder).stdout
    assert (printed.count("started"), printed.count("Wrote 1 ops")) == (1, 3)
    assert printed.endswith("status 0\n")

    process = python("-m", "tfops", "inspect", "model.pb", "--ops", "running_max.so", cwd=folder)
    assert "peaks  float32[2, 3]" in process.stdout and not process.stderr


@pytest.mark.parametrize("path", ["project", "running_max.so"])
def test_show_and_verify_know_the_op(built, path, tmp_path):
    shown = python("-m", "tfops", "show", "Example>RunningMax", "--ops", built / path)
    assert "The largest value so far" in shown.stdout and "kernels:  CPU" in shown.stdout
    report = tmp_path / "report.json"
    options = ["--import", built / "gradients.py"] if path == "project" else []
    process = python("-m", "tfops", "verify", "--ops", built / path, "--json", report, *options)
    assert (process.returncode, process.stderr) == (0, "")
    [(name, verdict)] = json.loads(report.read_text())["ops"].items()
    assert (name, verdict["compared"]) == ("Example>RunningMax", "values")
    assert (verdict["dtypes"], verdict["gradients"]) == (["float32", "int32"], bool(options))


def test_verify_takes_the_users_inputs(built, tmp_path):
    def verify(**arrays):
        np.savez(tmp_path / "case.npz", **arrays)
        options = ["--ops", built / "example_ops", "--feeds", "case.npz", "--json", "report.json"]
        return python("-m", "tfops", "verify", *options, cwd=tmp_path)

    assert verify(values=np.int32([3, 1, 4]), reverse=True).returncode == 0
    [verdict] = json.loads((tmp_path / "report.json").read_text())["ops"].values()
    assert (verdict["status"], verdict["cases"], verdict["dtypes"]) == ("pass", 1, ["int32"])
    refused = verify(values=np.float32(1))
    assert refused.returncode == 2 and "values has no axis" in refused.stderr
    misnamed = verify(value=[1])
    assert (
        misnamed.returncode == 2 and "takes no 'value'; it takes values, reverse" in misnamed.stderr
    )


@pytest.mark.parametrize(
    ("path", "cause"),
    [("missing", "does not exist"), (".", "is not a generated package"), ("bad.so", "cannot load")],
)
def test_a_path_with_no_ops(path, cause, tmp_path):
    (tmp_path / "bad.so").write_text("text")
    process = python("-m", "tfops", "show", "Add", "--ops", path, cwd=tmp_path)
    assert process.returncode == 2 and cause in process.stderr, process.stderr
