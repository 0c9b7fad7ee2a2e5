"""The annotations of one op's parameters and accessors."""

from tensorflow.core.framework.op_def_pb2 import OpDef

from .imports import TYPE_VARS, Imports
from .type_vars import TypeVarPool, tag_name
from .values import element_kind, is_list, text_source

# For each attr kind: what a parameter accepts, and what the accessor returns.
_ATTR_TYPES = {
    "string": (["str", "bytes"], "str"),
    "int": (["int"], "int"),
    "float": (["float"], "float"),
    "bool": (["bool"], "bool"),
    "type": (["DTypeLike"], "DType"),
    "shape": (["ShapeLike"], "Shape"),
    "tensor": (["TensorLike"], "Array"),
    "func": (["FunctionLike"], "FunctionRef"),
}


def is_list_arg(arg: OpDef.ArgDef) -> bool:
    return bool(arg.number_attr or arg.type_list_attr)


class Annotations:
    """Each `type` attr of the op is a type parameter of its Inst, in the definition's order."""

    def __init__(self, op_def: OpDef, pool: TypeVarPool, use: Imports) -> None:
        self._use = use
        names: dict[str, str] = {}
        for attr in op_def.attr:
            if attr.type == "type":
                names[attr.name] = pool.take(attr.allowed_values.list.type, names.values())
        self.type_vars = {attr: use(name, TYPE_VARS) for attr, name in names.items()}

    def tag(self, arg: OpDef.ArgDef) -> str:
        """What goes between the brackets of `Output[...]` for this argument."""
        if arg.type_attr:
            return self.type_vars[arg.type_attr]
        return self._use(tag_name(arg.type) if arg.type else "Any")

    def operand(self, arg: OpDef.ArgDef) -> str:
        return self._accepts(f"{self._use('Operand')}[{self.tag(arg)}]", is_list_arg(arg))

    def arg_accessor(self, arg: OpDef.ArgDef, generic: str) -> str:
        return self._returns(f"{self._use(generic)}[{self.tag(arg)}]", is_list_arg(arg))

    def attr_parameter(self, attr: OpDef.AttrDef, loose: bool = False) -> str:
        """With `loose`, a dtype parameter is not tied to its type variable."""
        accepted, _ = _ATTR_TYPES[element_kind(attr)]
        return self._accepts(self._element(attr, accepted, loose), is_list(attr))

    def attr_accessor(self, attr: OpDef.AttrDef) -> str:
        _, returned = _ATTR_TYPES[element_kind(attr)]
        return self._returns(self._element(attr, [returned], False), is_list(attr))

    def _element(self, attr: OpDef.AttrDef, names: list[str], loose: bool) -> str:
        if choices := attr.allowed_values.list.s:
            return f"{self._use('Literal')}[{', '.join(map(text_source, dict.fromkeys(choices)))}]"
        source = " | ".join(map(self._use, names))
        if element_kind(attr) != "type":
            return source
        tied = attr.name in self.type_vars and not loose
        return f"{source}[{self.type_vars[attr.name] if tied else self._use('Any')}]"

    def _accepts(self, element: str, many: bool) -> str:
        return f"{self._use('Sequence')}[{element}]" if many else element

    def _returns(self, element: str, many: bool) -> str:
        return f"{self._use('tuple')}[{element}, ...]" if many else element
