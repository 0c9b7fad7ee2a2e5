"""Both type checkers refuse exactly the marked lines of `typing/usage.py`."""

import ast
import json
import re
import sys

import pytest

import tfops
from tests.support import ROOT, python

pytestmark = pytest.mark.slow

USAGE = ROOT / "tests" / "typing" / "usage.py"
REFUSED = {
    number
    for number, line in enumerate(USAGE.read_text().splitlines(), 1)
    if line.endswith("# refused")
}


def test_mypy():
    report = python("-m", "mypy", "--strict", USAGE).stdout
    errors = re.findall(r"^(.*):(\d+): error", report, re.MULTILINE)
    assert set(errors) == {("tests/typing/usage.py", str(line)) for line in REFUSED}, report


def test_pyright():
    process = python("-m", "pyright", "--outputjson", "--pythonpath", sys.executable, USAGE)
    found = json.loads(process.stdout)["generalDiagnostics"]
    errors = {item["range"]["start"]["line"] + 1 for item in found if item["severity"] == "error"}
    assert errors == REFUSED, found


def test_checkers_see_the_names_that_exist():
    stub = ast.parse((ROOT / "tfops" / "__init__.pyi").read_text())
    declared = {alias.asname for node in stub.body for alias in getattr(node, "names", ())}
    declared = declared - {None} | set(tfops.dtypes.__all__)  # which come by `import *`
    assert declared == set(tfops.__all__)
    assert all(hasattr(tfops, name) for name in declared)


def test_annotations_can_be_evaluated():
    assert tfops.Output[tfops.Float32].__args__ == (tfops.Float32,)
    assert tfops.ops.AddV2Inst[tfops.Int32].__origin__ is tfops.ops.AddV2Inst
    assert tfops.Operand[tfops.Float32] != tfops.Operand[tfops.Int32]
