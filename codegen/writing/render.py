"""Turns definitions into the text of a package's files."""

import functools
import itertools
import json
import sysconfig
from collections import defaultdict
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import jinja2
import tensorflow as tf
from google.protobuf import text_format

from tfops.schema import names
from tfops.schema.protos import OpDef

from ..definition import Definition, drop_prose
from ..errors import GeneratorError
from ..modelling import bindings, newer_forms, records
from ..modelling.imports import RUNTIME, sort_names
from ..modelling.type_vars import TypeVarPool
from . import line_breaks
from .output import LIBRARY_PREFIX, MARK

# Beside this package, both in a checkout and in the wheel.
_TEMPLATES = Path(__file__).resolve().parents[2] / "templates"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        fit=line_breaks.fit, from_import=line_breaks.from_import, union=line_breaks.union
    )
    return environment


def fill(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values, mark=MARK, runtime=RUNTIME)


def project(name: str, package: str, has_library: bool) -> str:
    """Returns the pyproject.toml of a project that holds one generated package."""
    return fill(
        "pyproject.toml.jinja",
        name=name,
        package=package,
        has_library=has_library,
        prefix=LIBRARY_PREFIX,
        distribution=_tensorflow_distribution(),
        release=".".join(tf.__version__.split(".")[:2]),
        platform=sysconfig.get_platform(),
    )


def _tensorflow_distribution() -> str:
    """Such as tensorflow-cpu, over whose files pip would otherwise install `tensorflow`."""
    return min(metadata.packages_distributions().get("tensorflow", ["tensorflow"]))


def package(definitions: Sequence[Definition]) -> dict[str, str]:
    """Returns the text of each file by its name. The order of `definitions` does not matter."""
    definitions = sorted(
        newer_forms.with_hints(definitions), key=lambda definition: definition.op_def.name
    )
    _refuse_collisions(definitions)
    grouped = defaultdict(list)
    for definition in definitions:
        grouped[_module(definition)].append(definition)
    pool = TypeVarPool()
    families = {
        module: bindings.family(members[0].family, members, pool)
        for module, members in sorted(grouped.items())
    }
    exports = {
        module: sort_names(name for op in family.ops for name in (op.class_name, op.function))
        for module, family in families.items()
    }
    record_families = {
        f"{members[0].family}_ir": records.family(members[0].family, members)
        for _, members in sorted(grouped.items())
    }
    record_exports = {
        module: sort_names(c.name for c in family.classes)
        for module, family in record_families.items()
    }

    # Each library under one of its ops, by which the runtime tells whether it is loaded.
    libraries = {d.library: d.op_def.name for d in definitions if d.library}

    def stub(names_by_module: dict[str, list[str]], subpackages: list[str]) -> str:
        everything = sort_names(
            (n for group in names_by_module.values() for n in group), fold=False
        )
        return fill(
            "init.pyi.jinja",
            # Jedi sees only the names that a stub exports with `as`.
            exports={m: [f"{n} as {n}" for n in group] for m, group in names_by_module.items()},
            everything=everything,
            has_long_names=any(len(f"    {n} as {n},") > line_breaks.WIDTH for n in everything),
            subpackages=subpackages,
        )

    return {
        "__init__.py": fill("init.py.jinja"),
        "__init__.pyi": stub(exports, ["ir"]),
        "py.typed": fill("py.typed.jinja"),
        "_type_vars.py": fill(
            "type_vars.py.jinja",
            type_vars=pool.all(),
            imports=sort_names({"TypeVar", *(tag for var in pool.all() for tag in var.bound)}),
        ),
        "_index.py": fill(
            "index.py.jinja",
            entries=map(_index_entry, definitions),
            libraries=libraries,
            names=_other_names(definitions),
        ),
        **{f"{m}.py": fill("family.py.jinja", family=family) for m, family in families.items()},
        "ir/__init__.py": fill("records_init.py.jinja"),
        "ir/__init__.pyi": stub(record_exports, []),
        "ir/_index.py": fill(
            "index.py.jinja", entries=map(_record_entry, definitions), libraries={}, names=[]
        ),
        **{f"ir/{m}.py": fill("records.py.jinja", family=f) for m, f in record_families.items()},
    }


def _module(definition: Definition) -> str:
    return f"{definition.family}_ops"


def _other_names(definitions: Sequence[Definition]) -> list[str]:
    """A line for each name in `tf`, NumPy or torch, with its ops."""
    rows = sorted((n, at, d.op_def.name) for d in definitions for n, at in d.names.items())
    groups = itertools.groupby(rows, lambda row: row[0])
    return [" ".join([name, *(row[2] for row in group)]) for name, group in groups]


def _index_entry(definition: Definition) -> str:
    """What the runtime needs to find an op's code, and the definition that it was made from."""
    op_def = OpDef()
    op_def.CopyFrom(definition.op_def)
    for arg in (*op_def.input_arg, *op_def.output_arg):
        arg.ClearField("experimental_full_type")
    drop_prose(op_def)
    entry = [
        _module(definition),
        names.function_name(op_def.name),
        names.class_name(op_def.name),
        text_format.MessageToString(op_def, as_one_line=True, as_utf8=False),
    ]
    return f"{json.dumps(op_def.name)}: {json.dumps(entry)}"


def _record_entry(definition: Definition) -> str:
    """The module, the record, and the classes of its groups of attrs."""
    name, groups = definition.op_def.name, [group.class_name for group in definition.groups]
    entry = [f"{definition.family}_ir", names.record_name(name), *groups]
    return f"{json.dumps(name)}: {json.dumps(entry)}"


def _refuse_collisions(definitions: Sequence[Definition]) -> None:
    owners = {
        _module(definition): f"the module of {definition.family} ops" for definition in definitions
    }
    for definition in definitions:
        op_name = definition.op_def.name
        for name in (names.function_name(op_name), names.class_name(op_name)):
            if name in owners:
                raise GeneratorError(f"{owners[name]} and {op_name} would both be called {name}")
            owners[name] = op_name
        hidden = names.class_name(op_name)
        if any(member.python_name == hidden for member in definition.signature.members()):
            raise GeneratorError(
                f"{op_name}: an argument and its class would both be called {hidden}"
            )
