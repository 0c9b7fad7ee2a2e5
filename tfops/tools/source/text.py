"""Python text. Whatever comes from a model passes through `identifier` or `literal`."""

from __future__ import annotations

import ast
import builtins
import keyword
import math
import re
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfops import dtypes

WIDTH = 88  # as ruff formats by default
INDENT = "    "
_LONGEST = 30  # of a name
_NOISE = {"readvariableop", "redundant", "resource"}  # in the names that tracing makes up
_RESERVED = {*keyword.kwlist, *dir(builtins), "l", "ops", "np", "tf", "tfops", "functools"}
_RESERVED |= {"build", "inputs", "prepare", "setup", "weight", "weights", "packed_weight"}
_RESERVED |= {"after", "asset", "traced", "typed", "traced_build", "with_own_streams"}


class Names:
    def __init__(self, outer: Names | None = None) -> None:
        self._taken: set[str] = set(outer._taken if outer else _RESERVED)
        self._counts: dict[str, int] = {}

    def identifier(self, hint: str) -> str:
        """A new one, of ASCII letters, digits and underscores."""
        words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", hint).lower())
        words = [word for word in words if word not in _NOISE] or words
        while words and (words[0][0].isdigit() or (words[1:] and len("_".join(words)) > _LONGEST)):
            del words[0]
        name = stem = "_".join(words)[:_LONGEST] or "x"
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def claim(self, name: str) -> bool:
        """Takes the name as it is, if it is a plain one that is free."""
        is_free = bool(re.fullmatch(r"[a-z][a-z0-9_]*", name)) and name not in self._taken
        self._taken.update([name] * is_free)
        return is_free


def literal(value: object) -> str:
    if isinstance(value, tf.DType):
        return f"{'tfops' if hasattr(dtypes, value.name) else 'tf'}.{value.name}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str | bytes):
        return _quoted(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            return f'float("{value}")'
        with np.errstate(over="ignore"):  # the fewest digits that give the same float32
            narrow = np.float32(value)
        return repr(float(str(narrow)) if narrow == value else value).replace("e+", "e")
    if value is None or isinstance(value, int):
        return repr(value)
    raise TypeError(f"no literal for a {type(value).__name__}")


def _quoted(value: str | bytes) -> str:
    """In double quotes, unless that takes more escapes."""
    prefix, text = ("b", value.decode("latin-1")) if isinstance(value, bytes) else ("", value)
    quote = "'" if text.count('"') > text.count("'") else '"'
    escaped = text.encode("unicode_escape").decode().replace(quote, f"\\{quote}")
    return f"{prefix}{quote}{escaped}{quote}"


def bracketed(head: str, items: Sequence[str], tail: str, depth: int) -> list[str]:
    """On one line if it fits, and else with an item to a line."""
    margin = INDENT * depth
    if len(line := f"{margin}{head}{', '.join(items)}{tail}") <= WIDTH or not items:
        return [line]
    inner = (line for item in items for line in _item(item, depth + 1))
    return [margin + head, *inner, margin + tail]


def _item(text: str, depth: int) -> list[str]:
    """A list or a call that is too long is taken apart in turn."""
    start = re.match(r"(\w+=)?(?=\[|[\w.]+\()", text)
    if len(line := f"{INDENT * depth}{text},") <= WIDTH or not start:
        return [line]
    code = text[start.end() :]
    whole = ast.parse(code, mode="eval").body
    parts = whole.elts if isinstance(whole, ast.List) else getattr(whole, "args", [])
    if not parts:
        return [line]
    head = text[: start.end() + parts[0].col_offset]
    return bracketed(
        head, [code[p.col_offset : p.end_col_offset] for p in parts], code[-1] + ",", depth
    )
