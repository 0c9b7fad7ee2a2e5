"""The public names and signatures, one to a line. `python -m tests.public_api` adds new ones."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import re
from pathlib import Path

from tfops import cli, ir, ops
from tfops.models.data import ModelData
from tfops.runtime import registry

RECORD = Path(__file__).parent / "released/api/public_api.txt"
MODULES = ["tfops", "tfops.ir", "tfops.ir.passes", "tfops.ir.v1", "tfops.layers",
           "tfops.runtime.v1", "tfops.shapes", "tfops.testing"]  # fmt: skip
HIDDEN = ("_", "ag_")  # the second starts the names that only AutoGraph reads
# What a Model holds for the packages of tfops. The manual shows none of these.
INTERNAL = {f"tfops.Model.{field.name}" for field in dataclasses.fields(ModelData)[2:]} | {
    "tfops.Model.__init__"
}
# Recorded signatures that the changelog has ended.
BROKEN = {
    "tfops.compare(first, second=None, feeds=None, *, device=None, jit=False, tflite=False, "
    "signature=None, shapes=None, tolerance=None, seed=0, ranges=None, trials=None, "
    "gradients=False, expect=None, allow_io=True)",
    "tfops.Model.__init__(self, contents)",
}


def parameters(function):
    """Without annotations, which no call depends on."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def describe(name, value):
    if not getattr(value, "__module__", "").startswith("tfops") or not callable(value):
        yield name
    elif not inspect.isclass(value):
        is_called = inspect.isfunction(value) or isinstance(value, ir.Pass | ir.Pipeline)
        yield name + (parameters(value) if is_called else "")
    else:
        ours = [base for base in value.__mro__ if base.__module__.startswith("tfops")]
        caught_as = [b.__name__ for b in value.__mro__[1:-3] if issubclass(value, Exception)]
        yield f"{name}: {', '.join(caught_as) or 'class'}"
        members = {key: item for base in reversed(ours) for key, item in vars(base).items()}
        for key in sorted({*members, *getattr(value, "__dataclass_fields__", ())}):
            member = getattr(members.get(key), "__func__", members.get(key))
            if f"{name}.{key}" in INTERNAL:
                continue
            if not key.startswith(HIDDEN) or (key == "__init__" and inspect.isfunction(member)):
                yield f"{name}.{key}" + (parameters(member) if inspect.isfunction(member) else "")


def lines():
    for module in map(importlib.import_module, MODULES):
        if module is ir:  # its records come with their ops, below
            names = [name for name, value in vars(ir).items() if inspect.isclass(value)] + [
                "value_of"
            ]
        else:
            names = module.__all__
        for name in sorted(names):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for command in cli._COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            cli.main([command, "--help"])
        flags = set(re.findall(r"\[(--[\w-]+)", text.getvalue()))
        yield from (f"tfops {command} {flag}" for flag in sorted(flags))
    for op_type in sorted(set(registry.spellings().values())):
        function, inst = registry.binding_of(op_type), registry.describe(op_type).inst
        record = registry.describe(op_type).record
        assert getattr(ops, function.__name__) is function
        accessors = " ".join(name for name in vars(inst) if name[0] != "_")
        yield f"{function.__name__}{parameters(function)} -> {inst.__name__}: {accessors}".strip()
        own = vars(record)
        fields = (
            f"{name}={own[name]!r}" if name in own else name for name in record.__match_args__
        )
        yield f"{record.__name__}({', '.join(fields)})"


def recorded():
    return [line for line in RECORD.read_text("utf-8").splitlines() if ".ag_" not in line]


def _parts(line):
    """Its name, its positional and its keyword parameters, its Inst, and that one's accessors."""
    name, listed, inst, accessors = re.fullmatch(
        r"([^(]*)(?:\((.*)\))?( -> \w+:)?(.*)", line
    ).groups()
    parameters = re.split(r", (?=\*|\w+(?:=|, |$))", listed) if listed else []
    stars = [i for i, each in enumerate(parameters) if each[0] == "*"] or [len(parameters)]
    return (
        name,
        parameters[: stars[0]],
        {*parameters[stars[0] :]} - {"*"},
        inst,
        {*accessors.split()},
    )


def extends(new, old):
    """Whether `new` is the signature `old`, with further parameters that have defaults.

    A parameter that was required may also have gained one.
    """
    if "(" not in old or not new.startswith(old[: old.index("(") + 1]):
        return False
    (_, first, named, inst, members), (_, old_first, old_named, old_inst, old_members) = map(
        _parts, (new, old)
    )
    required = {each for each in (*old_first, *old_named) if "=" not in each}
    as_before = lambda each: name if (name := each.partition("=")[0]) in required else each  # noqa: E731
    first, named = [*map(as_before, first)], {*map(as_before, named)}
    is_kept = first[: len(old_first)] == old_first and named >= old_named and members >= old_members
    added = [*first[len(old_first) :], *(named - old_named)]
    return is_kept and inst == old_inst and all("=" in each for each in added)


if __name__ == "__main__":
    known = set(recorded())
    with RECORD.open("a", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines() if line not in known)
