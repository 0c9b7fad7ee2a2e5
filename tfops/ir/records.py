"""The base of the generated records, and the record of an op that has none.

Any public name on a record may clash with some op's argument. So the rest of tfops reads a record
through the functions at the end of this module.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar

from tfops.errors import DTypeError, Error
from tfops.graphs.library import Library
from tfops.ir import attr_values
from tfops.ir.attr_values import RawAttrs
from tfops.ir.constants import ConstantIr
from tfops.ir.fields import FieldMap
from tfops.ir.frozen import Frozen, Options
from tfops.ir.serde import operations, values as serde_values
from tfops.ir.serde.document import Place
from tfops.ir.tensors import TensorIr
from tfops.runtime import packages
from tfops.runtime.registry import describe
from tfops.schema import kinds
from tfops.schema.dtypes import names
from tfops.schema.protos import AttrValue, NodeDef
from tfops.shapes.conditions import SymbolGen
from tfops.shapes.tensor import SymTensor
from tfops.shapes.walker import Walker

Tensors = Sequence[TensorIr]
NewId = Callable[[], int]
RecordT = TypeVar("RecordT", bound="Record")


class OpIr(Frozen):
    """One op as data. Any name may be some op's argument, so `NodeIr` has the generic accessors."""

    # These belong to each instance. ClassVar only keeps them from being dataclass fields.
    _op_type: ClassVar[str]
    _inputs: ClassVar[tuple[TensorIr, ...]]
    _outputs: ClassVar[tuple[TensorIr, ...]]

    def to_json(self) -> str:
        """Returns this record, with its tensors, as a JSON document."""
        return operations.to_json((*self._inputs, *self._outputs), operation_data(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads what `to_json` wrote. Raises a ModelError that says where the text is wrong."""
        place, tensors = operations.from_json(text)
        if not isinstance(operation := read_operation(place, tensors), cls):
            place.fail(f"expected {cls.__name__}, got {type(operation).__name__}")
        return operation


class OpaqueOpIr(OpIr):
    """An op with no generated record, or a node that does not fit its op's, kept whole."""

    op_type: str
    inputs: tuple[TensorIr, ...]
    outputs: tuple[TensorIr, ...]
    attrs: RawAttrs

    def _settle(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = super()._settle(fields)
        return fields | {f"_{name}": fields[name] for name in ("op_type", "inputs", "outputs")}


class Record(OpIr):
    """The base of the generated records. Making one checks its dtypes and attrs, not its shapes."""

    _package: ClassVar[str]
    _field_map: ClassVar[FieldMap | None] = None
    _optional: ClassVar[Sequence[str]]
    _groups: ClassVar[Mapping[str, type[Options]]]
    _attrs: ClassVar[Mapping[str, Any]]  # of each instance: all of them, by the definition's names

    def __init_subclass__(
        cls,
        op_type: str = "",
        optional: Sequence[str] = (),
        groups: Mapping[str, type[Options]] | None = None,
        **kwargs: object,
    ) -> None:
        super().__init_subclass__(**kwargs)
        if op_type:
            cls._op_type, cls._optional, cls._groups = op_type, optional, groups or {}
            cls._package, cls._field_map = cls.__module__.rsplit(".", 2)[0], None

    @classmethod
    def _create(cls, fields: dict[str, Any], new_id: NewId) -> Self:
        """What `create` calls, with every field but the outputs."""
        field_map = field_map_of(cls)
        try:
            if not callable(new_id):
                raise kinds.wrong_type(new_id, "a function").within("argument 'new_id'")
            # A literal takes the op's dtype.
            if field_map.is_constant and not hasattr(fields["value"], "dtype"):
                fields["value"] = ConstantIr.of(fields["value"], fields["dtype"])
            inputs = [
                field_map.tensors(field, arg, fields[field]) for field, arg in field_map.inputs
            ]
            values = {**field_map.attrs_from_fields(fields), **field_map.inferred_attrs(inputs)}
            dtypes = field_map.signature.outputs.flat_dtypes(values.__getitem__)
            protos = NodeDef().attr
            field_map.write_attrs(values, protos, large_data=False)
            ids = [new_id() for _ in dtypes]
            flat = [tensor for tensors in inputs for tensor in tensors]
            found = infer_outputs(Library(), cls._op_type, protos, flat, ids)
        except Error as error:
            raise error.within(cls.__name__) from None
        return assemble(cls, flat, list(map(TensorIr.of, ids, found, dtypes)), values)

    def _settle(self, fields: dict[str, Any]) -> dict[str, Any]:
        field_map = field_map_of(type(self))
        inputs, outputs = (
            [field_map.tensors(field, arg, fields[field]) for field, arg in side]
            for side in (field_map.inputs, field_map.outputs)
        )
        values = {**field_map.attrs_from_fields(fields), **field_map.inferred_attrs(inputs)}
        for (field, arg), tensors in zip(field_map.outputs, outputs, strict=True):
            got, wanted = [tensor.dtype for tensor in tensors], arg.dtypes(values.__getitem__)
            if got != wanted:
                raise DTypeError(f"output {field!r}: must be ({names(wanted)}), got ({names(got)})")
        sides = zip(field_map.inputs + field_map.outputs, inputs + outputs, strict=True)
        return {
            **{field: field_map.field_value(arg, tensors) for (field, arg), tensors in sides},
            **field_map.fields_from_attrs(values),
            "_inputs": tuple(itertools.chain(*inputs)),
            "_outputs": tuple(itertools.chain(*outputs)),
            "_attrs": values,
        }


def infer_outputs(
    library: Library,
    op_type: str,
    protos: Mapping[str, AttrValue],
    inputs: Tensors,
    ids: Sequence[int],
) -> list[SymTensor]:
    """Fresh symbols are named after the first output's id, so that no other op has them."""
    walker = Walker(library, SymbolGen(f"?t{ids[0] if ids else ''}_"))
    return walker.infer_op(op_type, protos, [tensor.symbolic for tensor in inputs], len(ids))


def op_type_of(operation: OpIr) -> str:
    return operation._op_type


def inputs_of(operation: OpIr) -> tuple[TensorIr, ...]:
    return operation._inputs


def outputs_of(operation: OpIr) -> tuple[TensorIr, ...]:
    return operation._outputs


def attrs_of(record: Record) -> Mapping[str, Any]:
    """All of them, by the definition's names."""
    return record._attrs


def field_map_of(cls: type[Record]) -> FieldMap:
    if cls._field_map is None:
        signature = packages.signature(cls._package, cls._op_type)
        cls._field_map = FieldMap(signature, cls.__match_args__, cls._optional, cls._groups)
    return cls._field_map


def assemble(
    cls: type[RecordT], inputs: Tensors, outputs: Tensors, attrs: Mapping[str, object]
) -> RecordT:
    """From flat tensors, and all attrs by the definition's names."""
    field_map = field_map_of(cls)
    fields = field_map.fields_from_attrs(attrs)
    fields |= field_map.fields_from_tensors(field_map.inputs, inputs, attrs)
    return cls(**fields, **field_map.fields_from_tensors(field_map.outputs, outputs, attrs))


def varied(record: Record, inputs: Tensors, attrs: Mapping[str, object], new_id: NewId) -> Record:
    """A record of the same op and the same count of inputs, with new outputs."""
    field_map = field_map_of(type(record))
    fields = field_map.fields_from_attrs({**record._attrs, **attrs})
    fields |= field_map.fields_from_tensors(field_map.inputs, inputs, record._attrs)
    return type(record)._create(fields, new_id)


def write_attrs(operation: OpIr, protos: Mapping[str, AttrValue], large_data: bool = True) -> None:
    """Into a NodeDef's map. Without `large_data`, a large tensor gets only its dtype and shape."""
    if isinstance(operation, Record):
        field_map_of(type(operation)).write_attrs(operation._attrs, protos, large_data)
    elif isinstance(operation, OpaqueOpIr):
        attr_values.write_raw(operation.attrs, protos)


def rewired(operation: OpIr, inputs: Tensors, outputs: Tensors) -> OpIr:
    """With other tensors of the same dtypes, so that nothing needs to be checked again."""
    if isinstance(operation, OpaqueOpIr):
        return type(operation)(operation.op_type, tuple(inputs), tuple(outputs), operation.attrs)
    assert isinstance(operation, Record)
    field_map, record = field_map_of(type(operation)), object.__new__(type(operation))
    vars(record).update(
        vars(operation),
        **field_map.fields_from_tensors(field_map.inputs, inputs, operation._attrs),
        **field_map.fields_from_tensors(field_map.outputs, outputs, operation._attrs),
        _inputs=tuple(inputs),
        _outputs=tuple(outputs),
    )
    return record


def operation_data(operation: OpIr) -> dict[str, object]:
    """Returns it as JSON data."""
    if isinstance(operation, Record):
        return operations.record_data(operation, field_map_of(type(operation)), operation._attrs)
    assert isinstance(operation, OpaqueOpIr)
    return operations.opaque_data(
        operation.op_type, operation.inputs, operation.outputs, operation.attrs
    )


def read_operation(place: Place, tensors: dict[int, TensorIr]) -> OpIr:
    fields = place.fields(["op", "inputs", "outputs", "attrs"])
    op_type = fields["op"].name()
    if type(fields["inputs"].value) is list:
        inputs, outputs = (operations.read_ids(fields[k], tensors) for k in ("inputs", "outputs"))
        return OpaqueOpIr(op_type, inputs, outputs, serde_values.read_raw_attrs(fields["attrs"]))
    if (cls := describe(op_type).record) is None:
        fields["op"].fail(f"there is no record for {op_type!r}; import the package that has it")
    with place.locating_errors():
        return cls(**operations.read_members(fields, field_map_of(cls), tensors))
