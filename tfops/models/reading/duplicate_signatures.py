"""Finds signatures that compute the same, as Keras's `serve` and `serving_default` do."""

from __future__ import annotations

from collections.abc import Mapping

from tfops.graphs import tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.models import signatures
from tfops.runtime.registry import describe
from tfops.schema.protos import FunctionDef, NodeDef, SignatureDef
from tfops.schema.traits import Trait


def share_tensors(offered: Mapping[str, SignatureDef], nodes: Nodes, library: Library) -> None:
    """Points equal signatures at the same tensors, so that the graph holds their nodes once."""
    first: dict[object, SignatureDef] = {}
    for name in signatures.in_order(offered):
        own = offered[name]
        if (form := _form(own, nodes, library)) and (
            twin := first.setdefault(form, own)
        ) is not own:
            for side, others in ((own.inputs, twin.inputs), (own.outputs, twin.outputs)):
                for key, info in side.items():
                    info.name = others[key].name


def _form(signature: SignatureDef, nodes: Nodes, library: Library) -> object:
    """All that a signature of one call computes, without the names of its own nodes. Else None."""
    inputs, outputs = (
        {key: tensor_names.edge(info.name) for key, info in sorted(side.items())}
        for side in (signature.inputs, signature.outputs)
    )
    fetches = {name for name, _ in outputs.values()}
    if len(fetches) != 1 or any(
        name not in nodes for name, _ in (*inputs.values(), *outputs.values())
    ):
        return None
    call = nodes[fetches.pop()]
    if not describe(call.proto.op).has(Trait.CALL) or not {*inputs.values()} <= {*call.inputs}:
        return None
    keys = {edge: key for key, edge in inputs.items()}
    function = FunctionDef()
    function.CopyFrom(library.functions.get(call.proto.attr["f"].func.name, function))
    function.signature.name = ""
    for argument in function.arg_attr.values():
        argument.attr.pop("_user_specified_name", None)  # for a variable, a serial number
    return (
        function.SerializeToString(deterministic=True),
        _settings(call.proto),
        tuple((keys[e], _settings(nodes[e[0]].proto)) if e in keys else e for e in call.inputs),
        tuple(call.controls),
        tuple(inputs),
        tuple((key, index) for key, (_, index) in outputs.items()),
    )


def _settings(node: NodeDef) -> bytes:
    attrs = {key: value for key, value in node.attr.items() if key != "f"}
    sources = () if describe(node.op).has(Trait.CALL) else node.input  # those of a default
    bare = NodeDef(op=node.op, device=node.device, input=sources, attr=attrs)
    return bytes(bare.SerializeToString(deterministic=True))
