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
    for key in ("names", "differs"):
        for op_type, text in others[key].items():
            entries.setdefault(op_type, {})[key] = text
    return [_document(d, entries.get(d.op_def.name, {})) for d in definitions]


def _document(definition: Definition, entry: dict[str, Any]) -> Definition:
    op_def = definition.op_def
    if "about" in entry:
        op_def.summary, _, rest = entry["about"].partition("\n\n")
        op_def.description = "\n\n".join(" ".join(part.split()) for part in rest.split("\n\n"))
    for member in (*op_def.input_arg, *op_def.output_arg, *op_def.attr):
        member.description = entry.get(member.name, member.description)
    extras = {
        key: entry[key] for key in ("example", "hint", "takes_limit", "differs") if key in entry
    }
    names = {**definition.names, **dict.fromkeys(entry.get("names", "").split(), 0)}
    return dataclasses.replace(definition, names=names, **extras)
