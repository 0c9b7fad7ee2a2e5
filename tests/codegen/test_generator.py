"""The generator's names, text and files, and packages that it has generated."""

import importlib
import inspect
import math
import random
import shutil

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
from tensorflow.python.client import pywrap_tf_session

import tfops
from codegen import command
from codegen.definition import Definition
from codegen.errors import GeneratorError
from codegen.reading import registry
from codegen.writing import output, render
from tests.support import ROOT, python
from tfops import ops

RELEASED = ROOT / "tests" / "released"
LAB = text_format.Parse((RELEASED / "lab.pbtxt").read_bytes(), OpList()).op
DEFINITIONS = [Definition(op_def, "lab") for op_def in LAB]
same_release = pytest.mark.skipif(
    not tf.__version__.startswith("2.22."), reason="the bindings come from TensorFlow 2.22"
)


def test_defaults_are_readable():
    def default(function, name):
        return inspect.signature(function).parameters[name].default

    assert default(ops.fused_batch_norm_v3, "epsilon") == 0.0001
    assert default(ops.debug_numeric_summary, "lower_bound") == -math.inf
    assert default(ops.print_v2, "end") == "\n"
    assert default(ops.placeholder, "shape") is None
    assert default(ops.conv2d, "dilations") == (1, 1, 1, 1)
    assert default(ops.shape, "out_type") is tf.int32


def test_docstrings_state_the_definitions_facts():
    doc = " ".join(ops.conv2d.__doc__.split())
    for fact in [
        "`tf.raw_ops.Conv2D`",
        '"SAME", "VALID", "EXPLICIT"',
        'Default: "NHWC"',
        "T: float16",
    ]:
        assert fact in doc
    assert "raw_ops" not in ops.risc_transpose.__doc__


@same_release
@pytest.mark.slow
def test_registry_gives_reasons_and_no_prose():
    definitions, left_out = registry.read()
    reasons = {name: reason for reason, group in left_out.items() for name in group}
    assert (
        "tests" in reasons["None"]
        and "removed" in reasons["TopK"]
        and "internal" in reasons["_Arg"]
    )
    assert sorted(map(len, left_out.values()))[:2] == [62, 108]
    assert not any(d.op_def.summary or d.op_def.description for d in definitions)


@same_release
@pytest.mark.slow
def test_command_writes_the_committed_package_with_none_at_hand(tmp_path):
    # A copy with only the schema of tfops, in a new process, whose registry has another order.
    for folder in ("codegen", "templates", "tfops/schema"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for module in ("__init__", "autograph", "dtypes", "errors"):
        shutil.copy(ROOT / "tfops" / f"{module}.py", tmp_path / "tfops")
    process = python("-m", "codegen", "--out", "made", cwd=tmp_path, PYTHONPATH=str(tmp_path))
    assert len(process.stdout.splitlines()) == 4
    assert process.returncode == 0, process.stderr
    assert "Left out 62, removed" in process.stdout and "Wrote 1572 ops" in process.stdout
    files = [path for path in (tmp_path / "made").rglob("*") if path.is_file()]
    made = {p.relative_to(tmp_path / "made").as_posix(): p.read_text("utf-8") for p in files}
    assert output.drift(ROOT / "tfops" / "ops", made) == {}


def test_verbose_names_the_ops_that_are_left_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(registry, "read", lambda: (DEFINITIONS, {"removed": ["Old", "Older"]}))
    command.main(["--out", str(tmp_path)], "generate")
    assert capsys.readouterr().out.splitlines()[:-1] == ["Left out 2, removed."]
    command.main(["--out", str(tmp_path), "--verbose"], "generate")
    assert capsys.readouterr().out.splitlines()[:-1] == ["Left out 2, removed:", "  Old Older"]


def test_a_missing_private_name_stops_only_the_reading_of_the_registry(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.delattr(pywrap_tf_session, "TF_GetAllOpList")
    assert command.main(["--out", str(tmp_path)], "generate") == 2
    assert "TF_GetAllOpList, which TensorFlow" in capsys.readouterr().err
    assert command.main([str(RELEASED / "lab.pbtxt"), "--out", str(tmp_path)], "generate") == 0


def test_check_reports_drift_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(registry, "read", lambda: (DEFINITIONS, {}))

    def run(*flags):
        return command.main(["--out", str(tmp_path), *flags], "generate")

    assert (run("--check"), run(), run("--check")) == (1, 0, 0)
    edited = tmp_path / "lab_ops.py"
    edited.write_text(edited.read_text("utf-8") + "# edited\n", "utf-8")
    shutil.copy(edited, tmp_path / "old_ops.py")
    (tmp_path / "notes.py").write_text("mine")
    capsys.readouterr()
    assert run("--check") == 1
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()[:-1]] == [
        "changed", "stale",
    ]  # fmt: skip
    assert "# edited" in edited.read_text("utf-8")
    assert (run(), run("--check")) == (0, 0)
    assert not (tmp_path / "old_ops.py").exists() and (tmp_path / "notes.py").exists()


def test_files_of_others_are_never_replaced(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(registry, "read", lambda: (DEFINITIONS, {}))
    (tmp_path / "__init__.py").write_text("mine")
    assert command.main(["--out", str(tmp_path)], "generate") == 2
    assert "__init__.py" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_order_of_definitions_does_not_matter():
    shuffled = random.Random(0).sample(DEFINITIONS, len(DEFINITIONS))
    assert render.package(shuffled) == render.package(DEFINITIONS[::-1])


def test_colliding_names_are_refused():
    with pytest.raises(GeneratorError, match="Lab>Lists and LabLists"):
        render.package([Definition(OpDef(name=name), "lab") for name in ("LabLists", "Lab>Lists")])


def test_help_does_not_load_tensorflow():
    for arguments in (
        ["--help"],
        ["generate", "--help"],
        ["inspect", "-h"],
        ["show", "-h"],
        ["verify", "-h"],
    ):
        process = python("-X", "importtime", "-m", "tfops", *arguments)
        assert process.returncode == 0 and "usage: tfops" in process.stdout
        assert " tensorflow" not in process.stderr


@pytest.fixture(scope="module")
def fresh_package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated") / "lab_fresh"
    output.write(folder, render.package(DEFINITIONS))
    return folder


@pytest.fixture(params=["fresh", "lab_v1", "lab_v3", "project_v3/lab_project"])
def lab(request, fresh_package, monkeypatch):
    """The sample ops as generated now, and as each release generated them."""
    folder = fresh_package if request.param == "fresh" else RELEASED / request.param
    monkeypatch.syspath_prepend(folder.parent)
    return importlib.import_module(folder.name)


@tfops.lowers("Lab>Lists")
def lab_lists(values, scale, others, index, **attrs):
    return ops.mul(ops.add_n(values), scale), others


def test_awkward_names_and_defaults_work(lab, mode):
    def call(x):
        inst = lab.lab_lists([x, 2], lambda_=3, op_=["a", x], a_b=5, mode='"]')
        assert [slot.tensor.dtype for slot in inst.in_()] == [tf.float32] * 2
        assert inst.a_b().tensor.dtype == tf.int64 and len(inst.tuple()) == len(inst.op_()) == 2
        assert (inst.list(), inst.int(), inst.mode()) == ((tf.string, tf.float32), -3, '"]')
        assert inst.str() == 'say """ \\ {{ x }} \'é\'\n'
        assert inst.build().encode(errors="surrogateescape") == b"\xff\x00"
        assert inst.Output() == (-math.inf, 0.0001, 1e30)
        assert tf.executing_eagerly() or type(tfops.wrap(inst.op)).__name__ == "LabListsInst"
        return inst.name_()

    assert mode(call, 1.0) == 9
    assert "GraphDef version 99999" in " ".join(lab.int.__doc__.split())


def test_an_attr_that_tensorflow_lacks_is_not_sent(lab, mode):
    def call(x):
        inst = lab.neg(x)
        assert inst.from_the_future() is False
        assert tf.executing_eagerly() or isinstance(tfops.wrap(inst.op), ops.NegInst)
        with pytest.raises(tfops.UnavailableOpError, match="Neg: attr 'from_the_future'"):
            lab.neg(x, from_the_future=True)
        return inst

    assert mode(call, 1.0) == -1


def test_an_op_that_tensorflow_lacks_says_so(lab):
    with pytest.raises(tfops.UnavailableOpError, match=r"LabAbsent: TensorFlow .* has no such op"):
        lab.lab_absent()


@pytest.mark.slow
def test_generated_text_is_lint_clean_and_type_checks(fresh_package):
    lint = python(
        "-m", "ruff", "check", "--config", ROOT / "pyproject.toml", "--ignore", "I", fresh_package
    )
    assert lint.returncode == 0, lint.stdout
    types = python("-m", "mypy", fresh_package)
    assert types.returncode == 0, types.stdout
