"""Cuts a model down to one signature, and gives its inputs narrower shapes."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Collection, Mapping, Sequence

import tensorflow as tf

from tfops.errors import Error, FeedError
from tfops.graphs import graph_defs
from tfops.ir import ConstantIr, ConstOpIr, GraphIr, IdentityOpIr, TensorIr, attr_values, records
from tfops.models import signatures, transforming
from tfops.models.comparing.analysis import Analysis
from tfops.models.contents import Contents
from tfops.models.running import needs_a_feed
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.runtime.registry import describe
from tfops.schema import text
from tfops.schema.protos import AttrValue, SignatureDef
from tfops.schema.traits import Trait
from tfops.shapes.errors import InferShapesError
from tfops.shapes.expr import SymExpr
from tfops.shapes.graph import infer


def to_signature(contents: Contents, name: str | None, outputs: Sequence[str] | None) -> Contents:
    """`outputs` are keys of the signature, or else names of tensors."""
    name = signatures.choose(contents.signatures, name, "the model")
    whole, signature = contents.signatures[name], SignatureDef()
    signature.CopyFrom(whole)
    if outputs:
        named = signatures.of_names(
            {},
            {
                key: "{}:{}".format(*graph_defs.edge(key))
                for key in outputs
                if key not in whole.outputs
            },
        )
        signature.ClearField("outputs")
        signature.outputs.MergeFrom(signatures.described(named, contents.graph, None).outputs)
        for key in whole.outputs.keys() & set(outputs):
            signature.outputs[key].CopyFrom(whole.outputs[key])
    inputs, fetches = (signatures.names_of(side) for side in (signature.inputs, signature.outputs))
    # An input with a default of its own keeps it.
    fed = [tensor for tensor in inputs if needs_a_feed(contents.graph, tensor, inputs)]
    graph = contents.graph.extract(
        dict.fromkeys(fed), dict.fromkeys(fetches + [t for t in inputs if t not in fed])
    )
    return transforming.with_graph(
        dataclasses.replace(contents, signatures={name: signature}), graph
    )


def with_shapes(contents: Contents, shapes: Mapping[str, Sequence[int | str | None]]) -> Contents:
    """By the inputs' keys, in every signature. A string names a size, and None leaves it."""
    graph = contents.graph
    wanted: dict[str, TensorIr] = {}
    for key, shape in shapes.items():
        offered = (s.inputs.get(k) for s in contents.signatures.values() for k in (key, f"{key}:0"))
        if not (found := [info.name for info in offered if info and info.name in graph.inputs]):
            keys = sorted({k for each in contents.signatures.values() for k in each.inputs})
            raise FeedError(f"{key!r} is no input; the inputs are {keys}")
        wanted |= {
            graph_defs.edge(name)[0]: _narrowed(graph.tensor(name), key, shape) for name in found
        }
    if not wanted:
        return contents
    changes = {}
    for name, tensor in wanted.items():
        node = graph.node(name)
        operation = dataclasses.replace(node.operation, shape=tensor.symbolic.static_shape)  # type: ignore[call-arg]
        changes[name] = records.rewired(operation, node.inputs, [tensor])
    graph = _with_names(graph.replace(changes), shapes, wanted)
    _require_open(graph, {s for shape in shapes.values() for s in shape if isinstance(s, str)})
    return transforming.with_graph(contents, graph)


def _require_open(graph: GraphIr, names: set[str]) -> None:
    """Refuses a name for a size that a node fixes, as a Reshape to a constant shape does."""
    try:
        conditions = infer(graph).conditions if names else ()
    except InferShapesError:  # the node fails when it is run, if it ever is
        return
    for condition in conditions:
        gap = condition.left - condition.right
        if condition.relation != "equals" or not isinstance(gap, SymExpr):
            continue
        for name in names & gap.symbols if len(gap.symbols) == 1 else ():
            if isinstance(gap.substitute({name: SymExpr(name) + 1}) - gap, int):
                raise FeedError(
                    f"the size {name!r} cannot be open, since for {condition.node!r} {condition}"
                )


def parsed(contents: Contents, texts: Mapping[str, str]) -> dict[str, object]:
    """Reads the value of each input, by its key: a string as it is, and any other as a literal."""
    values: dict[str, object] = dict(texts)
    for key, given in texts.items():
        offered = (s.inputs.get(k) for s in contents.signatures.values() for k in (key, f"{key}:0"))
        if info := next((each for each in offered if each and each.name), None):
            tensor = contents.graph.tensor(info.name)
            if tensor.dtype != tf.string or (tensor.shape and given.startswith("[")):
                literal = given if tensor.dtype == tf.string else given.title()  # as in "false"
                try:
                    values[key] = ast.literal_eval(literal)
                except (SyntaxError, ValueError):
                    raise FeedError(f"{given!r} is no value for the input {key!r}") from None
    return values


def with_constants(contents: Contents, values: Mapping[str, object]) -> Contents:
    """These inputs, by their keys, become constants and leave every signature."""
    if not values:
        return contents
    graph, changes, new_id = contents.graph, {}, contents.graph.new_ids()
    offered = _copies(contents)
    for key, value in values.items():
        places = [(s, k) for s in offered.values() for k in (key, f"{key}:0") if k in s.inputs]
        if not places or not all(s.inputs[k].name in graph.inputs for s, k in places):
            keys = sorted({k for each in contents.signatures.values() for k in each.inputs})
            raise FeedError(f"{key!r} is no plain input; the inputs are {keys}")
        for signature, own in places:
            tensor = graph.tensor(signature.inputs.pop(own).name)
            signature.defaults.pop(own, None)
            try:
                constant = ConstantIr.of(value, tensor.dtype)
            except Error as error:
                raise error.within(f"the constant for {key!r}") from None
            _narrowed(tensor, key, constant.shape)
            record = ConstOpIr.create(value=constant, dtype=tensor.dtype, new_id=new_id)
            changes[graph.producer(tensor).name] = record
    changed = dataclasses.replace(contents, signatures=offered)
    return transforming.with_graph(changed, graph.replace(changes))


def without_defaults(contents: Contents, kept: Collection[str]) -> tuple[Contents, list[str]]:
    """Fixes the optional inputs at their defaults, but for those with the `kept` keys.

    It is for TensorFlow Lite, which has no optional inputs. It also returns notes.
    """
    graph, values = contents.graph, dict[str, object]()
    optional: dict[str, str] = {}  # from tensors to keys
    required = set()
    for signature in contents.signatures.values():
        for key, info in sorted(signature.inputs.items()):
            if key in signature.defaults:
                values[key] = signature.defaults[key]
            if info.name in graph.inputs and (key in values or _has_default(graph, key, signature)):
                optional[info.name] = key
            else:
                required.add(info.name)
    optional = {name: key for name, key in optional.items() if name not in required}
    gone = {n: k for n, k in optional.items() if {k, k.removesuffix(":0")}.isdisjoint(kept)}
    notes = [
        f"The input {key.removesuffix(':0')!r} is fixed at its default, since TensorFlow Lite has "
        "no optional inputs; give its shape (--input) to keep it an input."
        if name in gone
        else f"The input {key.removesuffix(':0')!r} has no default in TensorFlow Lite; set it."
        for name, key in optional.items()
    ]
    if not gone:
        return contents, notes
    if not required and len(gone) == len(optional):
        keys = ", ".join(repr(key.removesuffix(":0")) for key in gone.values())
        raise FeedError(
            f"every input has a default ({keys}), and TensorFlow Lite has no optional inputs; give "
            "the shapes (--input) of those that are to stay inputs"
        )
    contents = with_constants(contents, {k: values[k] for k in gone.values() if k in values})
    graph, new_id, offered = contents.graph, contents.graph.new_ids(), _copies(contents)
    for signature in offered.values():
        for key in [key for key, info in signature.inputs.items() if info.name in gone]:
            del signature.inputs[key]
    sources = (graph.producer(graph.tensor(n)) for n, key in gone.items() if key not in values)
    changes = {n.name: IdentityOpIr.create(n.inputs[0], new_id=new_id) for n in sources}
    changed = dataclasses.replace(contents, signatures=offered)
    return transforming.with_graph(changed, graph.replace(changes)), notes


def _has_default(graph: GraphIr, key: str, signature: SignatureDef) -> bool:
    """One that comes from a training pipeline does not count."""
    name = signature.inputs[key].name
    if needs_a_feed(graph, name, signatures.names_of(signature.inputs)):
        return False
    sources = Analysis(graph).ancestors([name])
    return not any(describe(node.op_type).has(Trait.YIELDS_DATA) for node in sources)


def _copies(contents: Contents) -> dict[str, SignatureDef]:
    offered = contents.signatures.items()
    return {name: SignatureDef.FromString(each.SerializeToString()) for name, each in offered}


def _narrowed(tensor: TensorIr, key: str, shape: Sequence[int | str | None]) -> TensorIr:
    own = [None] * len(shape) if tensor.shape is None else tensor.shape
    pairs = list(zip(own, shape, strict=False))
    if len(own) != len(shape) or any(type(a) is type(b) is int and a != b for a, b in pairs):
        raise FeedError(f"the input {key!r} is {tensor.symbolic}, not {list(shape)}")
    if fixed := [(a, b) for a, b in pairs if isinstance(a, int) and isinstance(b, str)]:
        raise FeedError(
            f"the input {key!r} is {tensor.symbolic}, and its size {fixed[0][0]} cannot be opened "
            f"as {fixed[0][1]!r}; give that number, or export the model with the size open"
        )
    sizes = [old if new is None or isinstance(old, int) else new for old, new in pairs]
    return TensorIr(tensor.id, sizes, tensor.dtype)


def _with_names(
    graph: GraphIr, shapes: Mapping[str, Sequence[object]], inputs: Mapping[str, TensorIr]
) -> GraphIr:
    """Notes on the placeholders the names that were given, so that they are saved."""
    given = {SymExpr(size) for shape in shapes.values() for size in shape if isinstance(size, str)}
    nodes = []
    for node in graph.nodes:
        sizes = inputs[node.name].shape or () if node.name in inputs else ()
        if not given.isdisjoint(sizes):
            labels = [text.to_bytes(str(size)) if size in given else b"" for size in sizes]
            noted = attr_values.raw_attrs([(DIM_NAMES_ATTR, AttrValue(list={"s": labels}))])
            extra = tuple(sorted((dict(node.extra_attrs) | dict(noted)).items()))
            node = dataclasses.replace(node, extra_attrs=extra)
        nodes.append(node)
    return dataclasses.replace(graph, nodes=tuple(nodes))
