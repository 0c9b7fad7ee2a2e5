"""The code in the manual and in examples/ runs, and does what is said of it."""

import re

import pytest

from tests.support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_in(page)], ids=lambda page: page.name
)
def test_code_prints_what_its_comments_say(page, capsys):
    """A page is one program, in which `print(...)  # text` promises that text."""
    program = "\n".join(code_in(page))
    exec(compile(program, page.name, "exec"), {"__name__": "manual"})
    promised = re.findall(r"^\s*print\(.*\)  # (.*)$", program, re.MULTILINE)
    assert promised and capsys.readouterr().out.splitlines() == promised


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("example", "printed"),
    [("transpose.py", "[[0. 3.]"), ("resnet50.py", "Largest difference from Keras")],
)
def test_example(example, printed):
    process = python(ROOT / "examples" / example)
    assert process.returncode == 0 and printed in process.stdout, process.stdout + process.stderr
