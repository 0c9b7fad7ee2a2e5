"""The model of an op's function and Inst class: everything that their templates print."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfops.schema import dataset_functions, kinds, names
from tfops.schema.attrs import Attr
from tfops.schema.dtypes import tag_name
from tfops.schema.signature import Arg
from tfops.schema.traits import Trait, stock_traits

from ..definition import Definition
from . import docs
from .annotations import Annotations
from .imports import Import, Imports
from .type_vars import TypeVarPool
from .values import text_source


@dataclass(frozen=True)
class Accessor:
    name: str
    returns: str
    reader: str  # the Inst method that does the work
    key: str  # the member's name in the definition, as a literal


@dataclass(frozen=True)
class Header:
    """The `def` line of a function or of one of its overloads."""

    parameters: list[str]
    returns: str


@dataclass(frozen=True)
class Op:
    op_type: str  # as a literal
    class_name: str
    class_doc: list[str]
    bases: list[str]
    accessors: list[Accessor]
    function: str
    decorator: str
    function_doc: list[str]
    overloads: list[Header]
    header: Header
    operands: list[str]
    attrs: list[str]  # dict entries, from the definition's name to the parameter


@dataclass(frozen=True)
class Family:
    name: str
    ops: list[Op]
    imports: list[list[Import]]
    spelling: dict[str, str]  # of the imported names that the template prints itself
    ambiguous_names: bool  # an argument is called `l`, `I` or `O`, which linters flag
    hides_methods: bool  # an accessor has the name of a base's method, which checkers flag


def family(name: str, definitions: Sequence[Definition], pool: TypeVarPool) -> Family:
    """Models one module."""
    members = {member.python_name for d in definitions for member in d.signature.members()}
    own = {
        name(d.op_def.name) for d in definitions for name in (names.function_name, names.class_name)
    }
    use = Imports(members | own)
    ops = [_OpModeller(definition, pool, use).op() for definition in definitions]
    printed = ["build", *(["overload"] if any(op.overloads for op in ops) else [])]
    spelling = {name: use(name) for name in printed}
    outputs = [(d.signature.outputs, m) for d in definitions for m in d.signature.members()]
    hides = any(_hides_a_method(member, of_op) for of_op, member in outputs)
    return Family(name, ops, use.sections(), spelling, bool(members & {"l", "I", "O"}), hides)


def _hides_a_method(member: Arg | Attr, outputs: Sequence[Arg]) -> bool:
    if len(outputs) == 1:
        is_output = member.python_name == "output" and member is not outputs[0]
        return is_output or member.python_name == "numpy"
    return bool(outputs) and member.python_name in ("count", "index")  # a tuple's, to checkers


class _OpModeller:
    def __init__(self, definition: Definition, pool: TypeVarPool, use: Imports) -> None:
        self._definition = definition
        self._signature = signature = definition.signature
        self._use = use
        self._optional = definition.optional
        self._functions = dataset_functions.BY_OP.get(signature.op_type, [])
        self._types = Annotations(signature, pool, use)
        self._class_name = names.class_name(signature.op_type)
        self._passed = list(signature.passed_attrs.values())
        # A default cannot bind a type variable, so these dtypes need overloads.
        self._default_tags = {
            attr.name: use(tag_name(attr.default))
            for attr in self._passed
            if attr.kind is kinds.TYPE and attr.has_default and not attr.is_list
        }

    def op(self) -> Op:
        function = names.function_name(self._signature.op_type)
        return Op(
            op_type=text_source(self._signature.op_type),
            class_name=self._class_name,
            class_doc=docs.class_doc(function),
            bases=self._bases(),
            accessors=self._accessors(),
            function=function,
            decorator=self._decorator(),
            function_doc=docs.function_doc(self._definition),
            overloads=self._overloads(),
            header=self._header(
                [self._parameter(a, loose=a.name in self._default_tags) for a in self._passed],
                {attr: self._use("Any") for attr in self._default_tags},
            ),
            operands=[
                f"{self._use('optional')}({arg.python_name})"
                if arg.name in self._optional
                else arg.python_name
                for arg in self._signature.inputs
            ],
            attrs=[f"{text_source(attr.name)}: {self._value(attr)}" for attr in self._passed],
        )

    def _decorator(self) -> str:
        if hint := self._definition.hint:
            return f"{self._use('binding_with_hint')}({text_source(hint)})"
        return self._use("binding")

    def _value(self, attr: Attr) -> str:
        if self._definition.takes_limit and attr.name == "cond":
            return f"{self._use('limited')}(cond, maximum_iterations)"
        return attr.python_name

    def _bases(self) -> list[str]:
        outputs = self._signature.outputs
        type_vars = list(self._types.type_vars.values())
        if len(outputs) == 1:
            tag = self._types.tag(outputs[0])
            base = f"{self._use('ListInst' if outputs.has_list else 'OperandInst')}[{tag}]"
            if type_vars == [tag]:
                return [base]
        elif outputs:
            items = ", ".join(self._types.arg_accessor(arg, "Output") for arg in outputs)
            base = f"{self._use('TupleInst')}[{items}]"
        else:
            base = self._use("Inst")
        return [base, f"{self._use('Generic')}[{', '.join(type_vars)}]"] if type_vars else [base]

    def _accessors(self) -> list[Accessor]:
        def of_arg(arg: Arg, generic: str) -> Accessor:
            if generic == "Input" and arg.name in self._optional:
                reader = "_optional_input"
                returns = f"{self._use(generic)}[{self._types.tag(arg)}] | None"
            else:
                reader = f"_{generic.lower()}{'s' if arg.is_list else ''}"
                returns = self._types.arg_accessor(arg, generic)
            return Accessor(arg.python_name, returns, reader, text_source(arg.name))

        return [
            *(of_arg(arg, "Input") for arg in self._signature.inputs),
            *(of_arg(arg, "Output") for arg in self._signature.outputs),
            *(
                Accessor(attr.python_name, self._types.accessor(attr), "_attr", text_source(name))
                for name, attr in self._signature.attrs.items()
            ),
        ]

    def _overloads(self) -> list[Header]:
        tags = self._default_tags
        if not tags:
            return []
        omitted = [self._parameter(attr) for attr in self._passed if attr.name not in tags]
        # With several such dtypes, a call may give some and leave others, which are then Any.
        default = " = ..." if len(tags) > 1 else ""
        given = [
            f"{attr.python_name}: {self._types.parameter(attr)}{default}"
            if attr.name in tags
            else self._parameter(attr)
            for attr in self._passed
        ]
        return [self._header(omitted, tags), self._header(given, {})]

    def _parameter(self, attr: Attr, loose: bool = False) -> str:
        signature = self._signature
        derived = Trait.DERIVES_OUTPUT_DTYPES in stock_traits(signature.op_type) and any(
            arg.type_list_attr == attr.name for arg in signature.outputs
        )
        derived |= bool(self._functions) and attr.name in dataset_functions.DERIVED_ATTRS
        return self._types.keyword(attr.python_name, attr, loose, derived)

    def _header(self, keywords: list[str], fixed_tags: dict[str, str]) -> Header:
        operands = [
            f"{arg.python_name}: {self._use('Operand')}[{self._types.tag(arg)}] | None = None"
            if arg.name in self._optional
            else f"{arg.python_name}: {self._types.operand(arg)}"
            for arg in self._signature.inputs
        ]
        # The further arguments of a dataset's functions may be left out where they come last.
        further = {function.arguments for function in self._functions}
        for position, arg in reversed(list(enumerate(self._signature.inputs))):
            if arg.name not in further:
                break
            operands[position] += " = ()"
        tags = ", ".join((self._types.type_vars | fixed_tags).values())
        keywords = [*keywords, f"name: {self._use('str')} | None = None"]
        if self._definition.takes_limit:
            limit = f"{self._use('Operand')}[{self._use('Int32')}]"
            keywords.append(f"maximum_iterations: {limit} | None = None")
        return Header(
            [*operands, "*", *keywords],
            f"{self._class_name}[{tags}]" if tags else self._class_name,
        )
