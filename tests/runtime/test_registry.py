"""One description of each op."""

import tfops
from tfops import ir, ops, shapes
from tfops.runtime import packages
from tfops.runtime.registry import describe, extended_ops
from tfops.schema.traits import Trait


def test_a_description_has_all_the_parts():
    op = describe("RiscRandomUniform")
    assert (op.function, op.inst) == (ops.risc_random_uniform, ops.RiscRandomUniformInst)
    assert op.record is ir.RiscRandomUniformOpIr and op.family == "risc"
    assert [arg.name for arg in op.signature.inputs] == ["shape"]
    assert op.must_lower and op.lowering.takes_name and Trait.RANDOM in op.traits
    sizes = shapes.SymTensor.from_values(["n", 2])
    [out] = op.shape_rule({}).infer_shapes([sizes], shapes.SymbolGen())
    assert str(out) == "[n, 2]"


def test_an_unknown_op_has_an_empty_description():
    op = describe("NoSuchOp")
    parts = [
        op.signature,
        op.installed,
        op.function,
        op.inst,
        op.record,
        op.lowering,
        op.shape_rule,
    ]
    assert parts == [None] * 7 and not (op.traits or op.family or op.must_lower)


def test_a_description_follows_what_users_register():
    op, rule = describe("Unique"), shapes.UnaryOp()
    assert op.lowering is None
    tfops.lowers("Unique")(abs)
    shapes.register_rule("Unique", rule)
    assert op.lowering.function is abs and op.shape_rule({}) is rule
    assert not op.must_lower  # it has a kernel


def test_each_op_that_we_add_has_a_lowering_a_shape_rule_and_a_reference():
    added = {op for op in packages.op_types() if describe(op).family in ("risc", "vision")}
    complete = {
        op.op_type
        for op in extended_ops()
        if op.must_lower and op.extension.shape_rule and op.extension.cases(0)
    }
    assert added == complete and len(added) == 56
    assert added <= shapes.ops_with_rules()
