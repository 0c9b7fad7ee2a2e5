"""`tfops show` as a manual, and as a search."""

import re

import pytest

from tests.support import ROOT
from tfops import cli


def show(capsys, query):
    assert cli.main(["show", query]) == 0
    return capsys.readouterr().out


def test_it_prints_our_documentation_or_else_tensorflows(capsys):
    assert "one or two operands" in show(capsys, "Einsum")
    assert "From the documentation of TensorFlow" in show(capsys, "betainc")


@pytest.mark.parametrize(
    ("query", "listed", "absent"),
    [
        ("resize*", "resize_bilinear", "crop_and_resize"),
        ("Resize?ilinear", "resize_bilinear", "resize_area"),
        ("resize", "crop_and_resize", "conv2d"),
        ("Fourier real", "rfft", "fft"),
    ],
)
def test_search(capsys, query, listed, absent):
    lines = dict(line.partition("  ")[::2] for line in show(capsys, query).splitlines())
    assert len(lines[listed].split()) > 3 and absent not in lines


@pytest.mark.parametrize("query", ["zzz*", "zzzz", "", "[", "\x1b[2J"])
def test_nothing_found(capsys, query):
    assert cli.main(["show", query]) == 2
    error = capsys.readouterr().err
    assert "there is no op called" in error and "\x1b" not in error


def test_the_version_is_the_newest_of_the_changelog(command):
    newest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1]
    assert command("--version") == (0, f"tfops {newest}")
