"""TensorFlow's log stays off the terminal, unless something really fails."""

import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.slow

NOISY = {"TF_CPP_MIN_LOG_LEVEL": None, "TF_ENABLE_ONEDNN_OPTS": "1"}
RELEASED = ROOT / "tests/released"


@pytest.mark.parametrize(
    "command",
    [
        ["show", "Add"],
        ["inspect", RELEASED / "tagged_v1.pb"],
        ["verify", "Add", "XlaSort", "Variable"],
        ["generate", RELEASED / "lab.pbtxt", "--out", "lab"],
    ],
    ids=lambda command: command[0],
)
def test_a_command_that_succeeds_is_silent(command, tmp_path):
    process = python("-m", "tfops", *command, cwd=tmp_path, **NOISY)
    assert (process.returncode, process.stderr) == (0, "") and process.stdout


def test_an_error_is_its_only_line_and_stderr_works_afterwards():
    script = "import os, tfops.cli; tfops.cli.main(['show', 'zzzz']); os.write(2, b'after')"
    assert python("-c", script, **NOISY).stderr.splitlines() == [
        "tfops show: error: there is no op called 'zzzz'.",
        "after",
    ]


def test_the_log_can_be_asked_for():
    assert (
        "oneDNN"
        in python("-m", "tfops", "show", "Add", **NOISY | {"TF_CPP_MIN_LOG_LEVEL": "0"}).stderr
    )


@pytest.mark.parametrize("ending", ["raise ImportError('no library')", "os._exit(134)"])
def test_a_failure_to_import_tensorflow_shows(ending, tmp_path):
    (tmp_path / "tensorflow.py").write_text(f"import os\nos.write(2, b'needs AVX')\n{ending}")
    process = python("-m", "tfops", "show", "Add", cwd=tmp_path, **NOISY)
    assert process.returncode and "needs AVX" in process.stderr
    assert ("no library" in process.stderr) == ending.startswith("raise")
