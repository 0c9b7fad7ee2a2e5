"""Reads our documentation of ops, from `definitions/docs/`.

Each file has a table for each op. Its keys are `about`, whose first paragraph is the summary;
`example`, a doctest; `hint`, which points to a better op; `takes_limit`, for a loop; and the names
of the op's inputs, outputs and attrs. The table `shared` describes those that an op leaves out.

`definitions/other_names.toml` has each op's names in NumPy and torch, and how the meaning differs.
"""

import dataclasses
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..definition import Definition


def documented(definitions: Sequence[Definition]) -> list[Definition]:
    """Writes the descriptions into the OpDefs."""
    entries: dict[str, dict[str, Any]] = {}
    folder = Path(__file__).parent.with_name("definitions")
    for path in sorted(folder.glob("docs/*.toml")):
        tables = tomllib.loads(path.read_text("utf-8"))
        shared = tables.pop("shared", {})
        entries |= {op_type: shared | entry for op_type, entry in tables.items()}
    others = tomllib.loads((folder / "other_names.toml").read_text("utf-8"))
    return [_named(_document(d, entries.get(d.op_def.name, {})), others) for d in definitions]


def _named(definition: Definition, others: dict[str, dict[str, str]]) -> Definition:
    op_type = definition.op_def.name
    names = {**definition.names, **dict.fromkeys(others["names"].get(op_type, "").split(), 0)}
    differs = others["differs"].get(op_type, definition.differs)
    return dataclasses.replace(definition, names=names, differs=differs)


def _document(definition: Definition, entry: dict[str, Any]) -> Definition:
    op_def = definition.op_def
    if "about" in entry:
        op_def.summary, _, rest = entry["about"].partition("\n\n")
        op_def.description = "\n\n".join(" ".join(part.split()) for part in rest.split("\n\n"))
    for member in (*op_def.input_arg, *op_def.output_arg, *op_def.attr):
        member.description = entry.get(member.name, member.description)
    extras = {key: entry[key] for key in ("example", "hint", "takes_limit") if key in entry}
    return dataclasses.replace(definition, **extras)
