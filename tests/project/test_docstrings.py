"""Every public name has a docstring, its examples run, and the API reference shows them."""

import doctest
import re

import pytest

from tests import api_reference

ENTRIES = {n: v for module in api_reference.MODULES for n, v in api_reference.entries(module)}
WITH_EXAMPLES = [name for name, value in ENTRIES.items() if ">>>" in (value.__doc__ or "")]


def opens_with_a_sentence(docstring):
    return bool(re.fullmatch(r"[A-Z`].*[.:]", docstring.split("\n\n")[0], re.DOTALL))


def failures_of(docstring):
    names = {}
    exec(api_reference.IMPORTS, names)
    test = doctest.DocTestParser().get_doctest(docstring, names, "example", None, 0)
    return doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed


def test_each_public_name_opens_with_a_whole_sentence():
    docstrings = {name: api_reference.docstring(value) for name, value in ENTRIES.items()}
    assert [name for name, text in docstrings.items() if not opens_with_a_sentence(text)] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert failures_of(api_reference.docstring(ENTRIES[name])) == 0


def test_these_checks_can_fail():
    assert not opens_with_a_sentence("") and not opens_with_a_sentence("a float of 16 bits")
    assert failures_of(">>> int(ops.neg(1).y().tensor)\n1") == 1


def test_the_reference_is_made_from_the_docstrings_as_they_are():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.text()
