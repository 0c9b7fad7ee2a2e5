"""Docstrings, composed from the facts of a definition and its author's own descriptions."""

import textwrap
from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfops.schema import dtypes, kinds
from tfops.schema.attrs import Attr
from tfops.schema.signature import Arg
from tfops.schema.text import printable

from ..definition import Definition
from .imports import Imports
from .values import default_source, text_source

_WIDTH = 90  # leaves room for the indent and the quotes
_MOST_NAMES = 3
_LIMIT = (
    "maximum_iterations: Stops the loop after so many turns, whatever cond says. "
    "XLA needs it for the loop's gradient."
)


def function_doc(definition: Definition) -> list[str]:
    """The lines of a function's docstring."""
    op_def, signature = definition.op_def, definition.signature

    def entry(arg: Arg) -> str:
        facts = (
            f"An optional tensor of dtype {_dtype(arg)}."
            if arg.name in definition.optional
            else _describe_arg(arg, signature.attrs)
        )
        return f"{arg.python_name}: {arg.definition.description} {facts}"

    notes = [
        definition.hint,
        f"Same op as `tf.raw_ops.{op_def.name}`." if definition.in_raw_ops else "",
        f"TensorFlow wraps it in `{definition.wrapper}`."
        if definition.wrapper and not op_def.summary
        else "",
        _known_as(definition),
        definition.differs,
        "It has state or side effects." if op_def.is_stateful else "",
        f"Deprecated: TensorFlow refuses it from GraphDef version {op_def.deprecation.version} on."
        if op_def.HasField("deprecation")
        else "",
        op_def.deprecation.explanation,
    ]
    arguments = [
        *map(entry, signature.inputs),
        *(
            f"{attr.python_name}: {attr.definition.description} {_describe_attr(attr, definition)}"
            for attr in signature.passed_attrs.values()
        ),
        "name: The node's name.",
        *[_LIMIT] * definition.takes_limit,
    ]
    choices = [
        f"{name}: {_choices(attr, definition) or 'any'}."
        for name, attr in signature.attrs.items()
        if attr.kind is kinds.TYPE and name in signature.inferred_attrs
    ]
    paragraphs = [
        _wrap(op_def.summary.strip() or f"Builds the op {op_def.name}."),
        _keeping_lines(op_def.description),
        _wrap(" ".join(filter(None, notes))),
        _section("Args", arguments),
        _section("Outputs", map(entry, signature.outputs)),
        _section("Dtypes", choices),
        _example(definition.example),
    ]
    return [line for lines in paragraphs if lines for line in ["", *lines]][1:]


def class_doc(function: str) -> list[str]:
    return _wrap(f"The inputs, outputs and attrs of one `{function}` op.")


def record_doc(op_name: str) -> list[str]:
    return _wrap(f"One {op_name} op, as data.")


def options_doc(op_name: str) -> list[str]:
    return _wrap(f"Attrs of one {op_name} op.")


def _dtype(arg: Arg) -> str:
    return str(arg.dtype.name) if arg.dtype else arg.type_attr


def _describe_arg(arg: Arg, attrs: Mapping[str, Attr]) -> str:
    tensor = "mutable (ref) tensor" if arg.is_ref else "tensor"
    if not arg.is_list:
        return f"A {tensor} of dtype {_dtype(arg)}."
    least = _least(attrs[arg.length_attr])
    if arg.type_list_attr:
        return f"A list of {tensor}s with dtypes {arg.type_list_attr}{least}"
    return f"A list of {arg.number_attr} {tensor}s of dtype {_dtype(arg)}{least}"


def _describe_attr(attr: Attr, definition: Definition) -> str:
    noun = attr.kind.noun
    text = f"A list of {noun}s" if attr.is_list else f"{'An' if noun == 'int' else 'A'} {noun}"
    text = "A number, or a list of them" if attr.kind is kinds.NUMBER else text
    if choices := _choices(attr, definition):
        text += f" among {choices}"
    text += _least(attr)
    default = default_source(attr, Imports(frozenset()))
    if default and attr.kind is kinds.TENSOR and not attr.is_list:
        array = tf.make_ndarray(attr.default)
        default = str(array.tolist()) if array.size <= 16 else f"a tensor of shape {array.shape}"
    return f"{text} Default: {default}." if default else text


def _least(attr: Attr) -> str:
    bounded = attr.minimum is not None and (attr.minimum != 0 or not attr.is_list)
    return f", at least {attr.minimum}." if bounded else "."


def _choices(attr: Attr, definition: Definition) -> str:
    """Of dtypes, only those that have a kernel."""
    if attr.kind is not kinds.TYPE:
        return ", ".join(map(text_source, attr.allowed))
    runnable = definition.runnable.get(attr.name)
    allowed = attr.allowed or filter(None, map(dtypes.from_enum, sorted(runnable or ())))
    return ", ".join(x.name for x in allowed if not runnable or x.as_datatype_enum in runnable)


def _known_as(definition: Definition) -> str:
    """Of the `tf.*` functions, the shortest few that are this op alone."""
    named = [name for name, place in definition.names.items() if not place and ".v1." not in name]
    own = sorted((n for n in named if n.startswith("tf.")), key=lambda n: (len(n), n))
    shown = [*own[:_MOST_NAMES], *(name for name in named if name not in own)]
    return f"Look here for {', '.join(f'`{name}`' for name in shown)}." if shown else ""


def _section(title: str, entries: Iterable[str]) -> list[str]:
    lines = [line for entry in entries for line in _wrap(entry, " " * 4, " " * 8)]
    return [f"{title}:", *lines] if lines else []


def _example(doctest: str) -> list[str]:
    lines = [f"    {_escape(line)}" for line in doctest.strip().splitlines()]
    return ["Example:", *lines] if lines else []


def _keeping_lines(text: str) -> list[str]:
    """An author's description may hold lists and code."""
    lines = textwrap.dedent(text.expandtabs()).strip("\n").rstrip().splitlines()
    indents = [" " * min(len(line) - len(line.lstrip()), _WIDTH // 2) for line in lines]
    return [
        part
        for line, pad in zip(lines, indents, strict=True)
        for part in _wrap(line, pad, pad) or [""]
    ]


def _escape(text: str) -> str:
    """So that no name or default can end the docstring, and `help` prints only text."""
    return printable(text).replace("\\", "\\\\").replace('""', '\\"\\"')


def _wrap(text: str, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        _escape(" ".join(text.split())),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
