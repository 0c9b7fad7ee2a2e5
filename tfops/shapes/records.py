"""The shapes that TensorFlow recorded when it wrote a graph, and when those can be believed.

No kernel is held to a record. It is stale where a placeholder was opened after the export, and a
claim of `set_shape` may be false. So a record never narrows a size that follows from an input's,
and one that tries casts doubt on the sizes in all the others.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tfops.graphs.library import Library
from tfops.runtime.registry import describe
from tfops.schema.protos import AttrValue, FunctionDef, NodeDef, TensorShapeProto
from tfops.schema.traits import Trait
from tfops.shapes.expr import Size, SymExpr
from tfops.shapes.tensor import StaticShape, SymTensor

ATTR = "_output_shapes"


def recorded_shapes(attrs: Mapping[str, AttrValue]) -> list[StaticShape]:
    """What TensorFlow knew when it wrote the node, `set_shape` included."""
    return [*map(_static, attrs[ATTR].list.shape)] if ATTR in attrs else []


def argument_shape(function: FunctionDef, slot: int) -> StaticShape:
    """As it was recorded. That of a handle is its variable's."""
    return next(map(_static, _argument_records(function, slot)), None)


def narrows(record: StaticShape, found: SymTensor) -> bool:
    """Whether the record fixes a size that follows from those of the graph's inputs."""
    pairs = zip(record or (), found.shape or (), strict=False)
    return any(number is not None and _follows_inputs(size) for number, size in pairs)


def is_doubtful(record: StaticShape, inputs: Iterable[SymTensor]) -> bool:
    """Whether it has no open size, although the node's inputs have."""
    sizes = (size for x in inputs for size in (*(x.shape or ()), *(x.values or ())))
    return bool(record) and None not in (record or ()) and any(map(_follows_inputs, sizes))


def reads_variable(op_type: str) -> bool:
    """Such a node's record cannot be stale, since no input changes the shape of a variable."""
    op = describe(op_type)
    return op.has(Trait.TYPED_LIKE_VARIABLE) and not op.has(Trait.GATHERS)


def ranks_only(record: StaticShape) -> StaticShape:
    return record and (None,) * len(record)


def opened_node(node: NodeDef) -> NodeDef:
    """Returns the node with only ranks in its records, and in what it says of its functions."""
    is_caller = describe(node.op).has(Trait.BRANCH, Trait.LOOP)
    keys = [key for key in (ATTR, *["output_shapes"] * is_caller) if key in node.attr]
    if not keys or reads_variable(node.op) or describe(node.op).has(Trait.CONSTANT):
        return node
    opened = NodeDef()
    opened.CopyFrom(node)
    for dim in (dim for key in keys for shape in opened.attr[key].list.shape for dim in shape.dim):
        dim.size = -1
    return opened


def open_functions(library: Library, calls: Mapping[str, Sequence[Sequence[SymTensor]]]) -> None:
    """Leaves in the functions' records only the sizes that all their `calls` bear out."""
    for name, old in list(library.functions.items()):
        function = library.functions[name] = FunctionDef()
        function.CopyFrom(old)
        for node in function.node_def:
            if (opened := opened_node(node)) is not node:
                node.CopyFrom(opened)
        for slot in range(len(function.signature.input_arg)):
            given = [x[slot].variable_shape or x[slot].static_shape for x in calls.get(name, ())]
            for shape in _argument_records(function, slot):
                for axis, dim in enumerate(shape.dim):
                    sizes = {each[axis] if axis < len(each or ()) else None for each in given}  # type: ignore[index]
                    dim.size = dim.size if sizes == {dim.size} else -1
    library.body.cache_clear()


def _argument_records(function: FunctionDef, slot: int) -> list[TensorShapeProto]:
    own = function.arg_attr[slot].attr if slot in function.arg_attr else {}
    return [
        *own.get(ATTR, AttrValue()).list.shape,
        *function.attr.get("_input_shapes", AttrValue()).list.shape[slot : slot + 1],
    ]


def _static(shape: TensorShapeProto) -> StaticShape:
    return None if shape.unknown_rank else tuple(d.size if d.size >= 0 else None for d in shape.dim)


def _follows_inputs(size: Size | None) -> bool:
    return isinstance(size, SymExpr) and not any(name[0] == "?" for name in size.symbols)
