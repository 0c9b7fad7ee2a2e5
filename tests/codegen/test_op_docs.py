"""The documentation of ops: ours, TensorFlow's, and the pointers to newer forms."""

import doctest
import inspect
import pickle
import pydoc
import tomllib

import jedi
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import ROOT
from tfops import ops
from tfops.runtime import prose, registry
from tfops.runtime.registry import describe

FILES = [tomllib.loads(p.read_text()) for p in sorted(ROOT.glob("codegen/definitions/docs/*.toml"))]
ENTRIES = {op: entry for file in FILES for op, entry in file.items() if op != "shared"}


def test_the_most_used_ops_and_all_of_ours_are_documented():
    assert len(ENTRIES) == sum(len(file.keys() - {"shared"}) for file in FILES)  # each once
    ours = {op.op_type for op in registry.extended_ops() if op.family != "functional"}
    assert ours <= ENTRIES.keys() and len(ENTRIES) >= 650


@pytest.mark.parametrize("op_type", ENTRIES)
def test_each_argument_is_described_and_the_example_runs(op_type):
    function, signature = describe(op_type).function, describe(op_type).signature
    members = [*signature.inputs, *signature.outputs, *signature.passed_attrs.values()]
    known = {"about", "example", "hint", "takes_limit", *(member.name for member in members)}
    assert ENTRIES[op_type].keys() <= known
    text = " ".join(function.__doc__.split())
    facts = ("A tensor of dtype", "A list of", "An optional", "An int", "A bool", "A float",
             "A string", "A dtype", "A shape", "A function", "A tensor.")  # fmt: skip
    bare = [m.name for m in members if any(f" {m.python_name}: {fact}" in text for fact in facts)]
    assert bare == [] and not text.startswith("Builds the op") and prose.HEADING not in text

    names = {"np": np, "tf": tf, "tfops": tfops, "ops": ops}
    test = doctest.DocTestParser().get_doctest(function.__doc__, names, op_type, None, 0)
    assert any(f"ops.{function.__name__}(" in example.source for example in test.examples)
    report = []
    doctest.DocTestRunner(_Rounding()).run(test, out=report.append)
    assert report == []


class _Rounding(doctest.OutputChecker):
    """The last digit of a float depends on the processor."""

    def check_output(self, want, got, optionflags):
        if want == got or "float32" not in want:
            return want == got
        names = {"array": np.array, "np": np, "nan": np.nan, "inf": np.inf, "float32": np.float32}
        first, second = eval(want, names), eval(got, names)
        return first.shape == second.shape and np.allclose(first, second, 1e-6, 1e-6, True)


def test_an_op_without_our_prose_names_the_function_that_wraps_it():
    for function, wrapper in [
        (ops.betainc, "tf.math.betainc"),
        (ops.tridiagonal_solve, "tf.linalg.tridiagonal_solve"),
        (ops.queue_enqueue_v2, "tf.queue.QueueBase.enqueue"),
    ]:
        assert f"wraps it in `{wrapper}`" in " ".join(function.__doc__.split())
    assert "wraps it" not in ops.sparse_apply_ftrl.__doc__


def test_help_adds_tensorflows_prose_which_is_not_stored():
    summary = inspect.getdoc(tf.raw_ops.Betainc).splitlines()[0]
    assert summary in pydoc.plain(pydoc.render_doc(ops.betainc))
    assert summary not in (ROOT / "tfops/ops/math_ops.py").read_text()
    assert prose.HEADING in ops.xla_sort.__doc__  # which is not in tf.raw_ops
    assert doctest.DocTestParser().get_examples(ops.tridiagonal_solve.__doc__) == []


@pytest.mark.parametrize(
    ("call", "newer"),
    [
        (lambda x: ops.concat([x, x], 0), "concat_v2"),
        (lambda x: ops.where(x > 0, x, x), "select_v2"),
        (lambda x: ops.gather(x, 0, 1), "gather_v2"),
        (lambda x: ops.gather(x, 0, axis=0), "gather_v2"),
        (lambda x: ops.batch_mat_mul(x, x), "batch_mat_mul_v3"),
    ],
)
def test_an_error_names_the_newer_form(call, newer, mode):
    with pytest.raises(tfops.Error, match=rf"\. .*\b{newer}\.$"):
        mode(call, np.float32([1, 2]))


def test_an_op_with_a_newer_form_is_an_ordinary_function():
    assert "newer form, concat_v2" in ops.concat.__doc__ and "newer" not in ops.concat_v2.__doc__
    assert list(inspect.signature(ops.concat).parameters) == ["concat_dim", "values", "name"]
    assert pickle.loads(pickle.dumps(ops.concat)) is ops.concat


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ops.conv2", "conv2d"),
        ("ops.conv2d(x, w, str", "strides="),
        ("ops.mat_mul(x, x).pro", "product"),
        ("ops.mat_mul(x, x).out", "output"),
        ("ops.top_k_v2(x, 1).ind", "indices"),
        ("ops.ir.Conv2DO", "Conv2DOpIr"),
        ("tfops.placeh", "placeholder"),
    ],
)
@pytest.mark.slow
def test_jedi_completes(typed, offered, tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    script = jedi.Script(
        f"import tfops\nfrom tfops import ops\n{typed}", project=jedi.Project(ROOT)
    )
    assert offered in [completion.name for completion in script.complete()]


def test_an_editor_shows_our_documentation():
    script = jedi.Script("from tfops import ops\nops.einsum", project=jedi.Project(ROOT))
    assert "one or two operands" in script.help()[0].docstring()
