"""Recovers the functions of a lowered op that has function attrs, such as RiscWhile.

Tracing gave the stock If or While functions with further arguments. Here they are cut down to
those that the op passes, as its extension's `function_cuts` say.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tfops.graphs import graph_defs, tensor_names
from tfops.graphs.graph_defs import Node
from tfops.graphs.library import Library
from tfops.graphs.tagged import Tag
from tfops.runtime.registry import describe
from tfops.schema.protos import AttrValue, FunctionDef, OpDef
from tfops.schema.traits import Trait


def with_own_functions(
    tag: Tag, node: Node, nodes: Mapping[str, Node], library: Library
) -> Tag | None:
    """The tag with functions that it adds to the library; None if they capture other tensors."""
    op, signature = describe(tag.op_type), library.signature(tag.op_type)
    if signature is None or not signature.function_attrs:
        return tag
    if op.has_user_lowering or op.extension is None or op.extension.function_cuts is None:
        return None
    host = node
    while describe(host.proto.op).has(Trait.IDENTITY):
        host = nodes[host.inputs[0][0]]
    functions: dict[str, FunctionDef] = {}
    for name, cut in op.extension.function_cuts(tag.inputs, host.inputs).items():
        traced = host.proto.attr.get(tag.attrs[name].s.decode(), AttrValue()).func.name
        dtype = tag.attrs.get(cut.dtype_attr, AttrValue()).type
        whole = library.functions.get(traced)
        functions[name] = whole and _cut(whole, cut.arguments, cut.results, dtype)
        if functions[name] is None:
            return None
    library.functions.update({f.signature.name: f for f in functions.values()})
    references = {name: AttrValue(func={"name": f.signature.name}) for name, f in functions.items()}
    return tag._replace(attrs=tag.attrs | references)


def _cut(
    function: FunctionDef, arguments: Sequence[int | None], results: Sequence[int], dtype: int
) -> FunctionDef | None:
    """An argument given as None is a new one of `dtype`, which the function does not use."""
    old, cut = function.signature, FunctionDef(control_ret=function.control_ret)
    new = cut.signature
    new.name, new.is_stateful = f"{old.name}_own", old.is_stateful
    new.control_output.extend(old.control_output)
    for place in arguments:
        unused = OpDef.ArgDef(name="unused_input", type=dtype)
        new.input_arg.append(unused if place is None else old.input_arg[place])
    new.output_arg.extend(old.output_arg[place] for place in results)
    cut.ret.update({arg.name: function.ret[arg.name] for arg in new.output_arg})

    inputs = {node.name: node.input for node in function.node_def}
    roots = map(tensor_names.source_of, [*cut.ret.values(), *cut.control_ret.values()])
    needed = graph_defs.reachable(
        roots, lambda name: map(tensor_names.source_of, inputs.get(name, ()))
    )
    if not needed - inputs.keys() <= {arg.name for arg in new.input_arg}:
        return None
    cut.node_def.extend(node for node in function.node_def if node.name in needed)
    return cut
