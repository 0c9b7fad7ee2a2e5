"""A command that cannot go on says so in one line."""

import os
import subprocess
import sys

import pytest

import tfops
from tests.support import ROOT, complaints
from tfops import cli

pytestmark = pytest.mark.slow

MODEL = ROOT / "tests/released/tagged_v1.pb"


def test_ctrl_c(monkeypatch, capsys):
    def interrupted(op_type):
        raise KeyboardInterrupt

    monkeypatch.setattr(tfops, "describe_op", interrupted)
    assert cli.main(["show", "Add"]) == 130
    assert capsys.readouterr().err == "tfops show: interrupted\n"


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return writer


def full_disk():
    return os.open("/dev/full", os.O_WRONLY)


@pytest.mark.parametrize("stdout", [closed_pipe, full_disk])
@pytest.mark.parametrize(
    "command", [["inspect", MODEL], ["show", "Add"], ["verify", "Add"]], ids=lambda c: c[0]
)
def test_output_that_cannot_be_written(stdout, command):
    descriptor = stdout()
    process = subprocess.run(
        [sys.executable, "-m", "tfops", *command],
        stdout=descriptor,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
    )
    os.close(descriptor)
    assert process.returncode and len(complaints(process)) <= 1, process.stderr
    assert stdout is closed_pipe or "No space left on device" in process.stderr
