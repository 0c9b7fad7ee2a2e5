"""Points from an op to the one probably meant: from Concat to ConcatV2, or Stack to Pack."""

import dataclasses
import re
from collections.abc import Sequence

from tfops.schema import names

from ..definition import Definition

_VERSIONED = re.compile(r"(.+?)(?:V(\d{1,3}))?")


def with_hints(definitions: Sequence[Definition]) -> list[Definition]:
    ordered = sorted((_split(d.op_def.name), d.op_def.name) for d in definitions)
    newest = {stem: op_type for (stem, _), op_type in ordered}
    meant = {name: d.op_def.name for d in definitions for name, at in d.names.items() if not at}

    def hinted(definition: Definition) -> Definition:
        stem, name = (
            _split(definition.op_def.name)[0],
            f"tf.{names.function_name(definition.op_def.name)}",
        )
        op_type, other = newest[stem], meant.get(name)
        if other and _split(other)[0] != stem and not (definition.hint or name in definition.names):
            hint = f"For {name}, use {names.function_name(other)}."
            return dataclasses.replace(definition, hint=hint)
        if definition.hint or op_type == definition.op_def.name:
            return definition
        hint = f"This op has a newer form, {names.function_name(op_type)}."
        return dataclasses.replace(definition, hint=hint)

    return [*map(hinted, definitions)]


def _split(op_type: str) -> tuple[str, int]:
    match = _VERSIONED.fullmatch(op_type)
    assert match
    return match[1], int(match[2] or 1)
