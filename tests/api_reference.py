"""The API reference, made from the docstrings. `python -m tests.api_reference` writes it."""

import functools
import importlib
import inspect
import re

import tfops
from tests import public_api
from tests.support import ROOT
from tfops import ir

PAGE = ROOT / "docs/api.md"
MODULES = ["tfops", "tfops.ir", "tfops.ir.passes", "tfops.shapes", "tfops.testing", "tfops.layers"]
HEAD = """\
# API reference

This page lists every public name but the ops, which `tfops show OP` describes. It is made from the
docstrings by `python -m tests.api_reference`. The examples assume these imports:

"""
IMPORTS = """\
import numpy as np
import tensorflow as tf

import tfops
from tfops import Model, ir, ops, shapes, testing
from tfops.ir import passes
"""


def entries(module_name):
    """Yields the full name and the value of each function, class, method and property."""
    module = importlib.import_module(module_name)
    names = vars(ir) if module is ir else module.__all__
    for name in sorted(name for name in names if name[0] != "_"):
        value = getattr(module, name)
        if not callable(value) or not _is_ours(value):
            continue
        yield f"{module_name}.{name}", value
        bases = reversed(value.__mro__) if inspect.isclass(value) else ()
        members = {
            key: item for base in filter(_is_ours, bases) for key, item in vars(base).items()
        }
        for key, item in sorted(members.items()):
            member = getattr(item, "__func__", item)
            is_property = isinstance(member, property | functools.cached_property)
            if not key.startswith(("_", "ag_")) and (inspect.isfunction(member) or is_property):
                yield f"{module_name}.{name}.{key}", member


def docstring(value):
    return inspect.cleandoc(value.__doc__ or "")


def text():
    parts = [HEAD + re.sub(r"^(?=.)", "    ", IMPORTS, flags=re.MULTILINE).rstrip()]
    for module in MODULES:
        parts.append(f"## {module}")
        for name, value in entries(module):
            short = name.removeprefix(f"{module}.")
            level = "####" if "." in short else "###"
            parts += [f"{level} `{short}{_parameters(value)}`", _markdown(docstring(value))]
    return "\n\n".join(parts) + "\n"


def _is_ours(value):
    return getattr(value, "__module__", "").startswith(tfops.__name__)


def _parameters(value):
    if inspect.isclass(value):
        is_made_by_users = _is_ours(value.__init__) and value is not tfops.Model
        value = value.__init__ if is_made_by_users else None
    if not callable(value):
        return ""
    listed = re.sub(r"^\((self|cls)(, /)?(, )?", "(", public_api.parameters(value))
    return re.sub(r"=<[^>]*>", "=...", listed)


def _markdown(docstring):
    """Turns sections such as `Args:` into lists, and examples into blocks of code."""
    blocks = []
    for block in docstring.split("\n\n"):
        title, _, body = block.partition("\n")
        if block.startswith(">>>"):
            block = f"```pycon\n{block}\n```"
        elif title in ("Args:", "Attributes:", "Raises:"):
            items = re.sub(r"^    ([\w*.]+):", r"- `\1`:", body, flags=re.MULTILINE)
            block = f"**{title}**\n" + re.sub(r"^ +", "  ", items, flags=re.MULTILINE)
        elif title == "Returns:":
            block = f"**{title}** {inspect.cleandoc(body)}"
        blocks.append(block)
    return "\n\n".join(blocks)


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
