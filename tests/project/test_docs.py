"""The code in the manual runs, and does what is said of it."""

import re

import pytest

from tests import command_reference
from tests.support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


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
    printed = capsys.readouterr().out.splitlines()
    assert promised and [line for line in printed if not line.startswith("Wrote ")] == promised


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_page_of_the_commands_is_up_to_date():
    assert command_reference.PAGE.read_text("utf-8") == command_reference.text()
    assert "|  |" not in command_reference.text()  # each flag has its help
