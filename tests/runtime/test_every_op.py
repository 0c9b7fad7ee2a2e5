"""Every binding gives the node that TensorFlow's own builder gives."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

import tfops
from tfops import ops
from tfops.runtime import packages, registry
from tfops.runtime.calls import guards
from tfops.schema import names
from tfops.schema.signature import Signature

OP_TYPES = packages.op_types()
SAMPLES = {"int": 1, "float": 0.5, "bool": True, "string": "a", "shape": [2], "func": "f",
           "tensor": tf.make_tensor_proto(np.float32(1))}  # fmt: skip


def sample_attrs(op_def, list_length):
    """Lists get different lengths, so that a wrong offset shows."""
    args = [*op_def.input_arg, *op_def.output_arg]
    sizing = sorted({arg.number_attr or arg.type_list_attr for arg in args} - {""})
    attrs, installed = {}, [attr.name for attr in op_def_registry.get(op_def.name).attr]
    for attr in op_def.attr:
        kind, allowed = attr.type.removeprefix("list(").rstrip(")"), attr.allowed_values.list
        length = max(attr.minimum, 2 + sizing.index(attr.name) % 3) if attr.name in sizing else 0
        if attr.type == "type" and attr.name not in installed:  # in an older TensorFlow
            value = tf.as_dtype(attr.default_value.type)
        elif kind == "type":
            value = tf.as_dtype(allowed.type[0]) if allowed.type else tf.float32
        elif attr.HasField("default_value") and not length and attr.name != "table_id":
            continue
        else:
            value = allowed.s[0].decode() if allowed.s else SAMPLES[kind]
        if attr.type.startswith("list("):
            value = [value] * (length or max(attr.minimum, list_length))
        elif kind == "int":
            value = length or max(attr.minimum, value)
        attrs[attr.name] = value
    return attrs


def sample_inputs(op_def, attrs):
    def tensor(arg, dtype):
        if arg.is_ref:
            return tf.raw_ops.VariableV2(shape=None, dtype=dtype)
        return tf.compat.v1.placeholder(dtype)

    for arg in op_def.input_arg:
        if arg.type_list_attr:
            yield [tensor(arg, dtype) for dtype in attrs[arg.type_list_attr]]
            continue
        dtype = attrs[arg.type_attr] if arg.type_attr else tf.as_dtype(arg.type)
        count = attrs.get(arg.number_attr)
        yield tensor(arg, dtype) if count is None else [tensor(arg, dtype) for _ in range(count)]


def listed(value):
    return list(value) if isinstance(value, list | tuple) else [value]


def check(op_def, list_length):
    """Returns False if TensorFlow itself, or a guard, refuses these arguments."""
    attrs = sample_attrs(op_def, list_length)
    inputs = list(sample_inputs(op_def, attrs))
    inferred = {n for a in op_def.input_arg for n in (a.type_attr, a.number_attr, a.type_list_attr)}
    passed = {name: value for name, value in attrs.items() if name not in inferred}
    if "shared_name" in [attr.name for attr in op_def.attr]:
        passed["shared_name"] = "given"
    signature = Signature(op_def)
    input_names, output_names, attr_names = (
        [member.python_name for member in members]
        for members in (signature.inputs, signature.outputs, signature.attrs.values())
    )
    keywords = dict(zip((attr.name for attr in op_def.attr), attr_names, strict=True))
    function = getattr(ops, names.function_name(op_def.name))
    parameters = inspect.signature(function).parameters
    assert [name for name in parameters if name != "maximum_iterations"] == [
        *input_names, *(keywords[name] for name in keywords if name not in inferred), "name"
    ]  # fmt: skip

    def ours():
        return function(*inputs, **{keywords[name]: value for name, value in passed.items()})

    by_name = {arg.name: value for arg, value in zip(op_def.input_arg, inputs, strict=True)}
    installed = op_def_registry.get(op_def.name).attr
    by_name |= {attr.name: passed.get(attr.name) for attr in installed if attr.name not in inferred}
    try:
        structure, _, theirs, _ = op_def_library._apply_op_helper(op_def.name, **by_name)
    except (ValueError, tf.errors.OpError):
        with pytest.raises(tfops.Error, match=op_def.name):
            ours()
        return False
    try:
        inst = ours()
    except (tfops.ArgumentValueError, tfops.DTypeError):  # the node would abort when it ran
        assert guards.for_op(registry.describe(op_def.name), signature)
        return False
    expected = theirs.node_def
    expected.name = inst.op.name
    assert inst.op.node_def == expected
    assert tfops.wrap(inst.op) == inst and type(tfops.wrap(theirs)) is type(inst)

    slots = [listed(getattr(inst, name)()) for name in input_names]
    assert [[id(s.tensor) for s in group] for group in slots] == [
        [id(tensor) for tensor in listed(value)] for value in inputs
    ]
    assert [slot.index for group in slots for slot in group] == list(range(len(theirs.inputs)))
    outputs = [getattr(inst, name)() for name in output_names]
    assert [len(value) if isinstance(value, tuple) else None for value in outputs] == structure
    assert [id(t) for value in outputs for t in listed(value)] == list(map(id, inst.op.outputs))
    for attr in op_def.attr:
        value = getattr(inst, keywords[attr.name])()
        if attr.name in attrs and not any(k in attr.type for k in ("func", "tensor", "shape")):
            assert listed(value) == listed((attrs | passed)[attr.name])
    return True


def test_all_usable_ops_are_bound():
    assert len({name for name in OP_TYPES if registry.describe(name).family != "vision"}) == 1565
    assert not {"A", "None", "Foo1", "ConstructionFails", "TopK", "_Arg"} & set(OP_TYPES)


@pytest.mark.slow
def test_each_binding_builds_tensorflows_node():
    refused = []
    stock = [n for n in OP_TYPES if not n.startswith("Risc") and op_def_registry.get(n)]
    for op_type in stock:
        op_def = registry.describe(op_type).signature.definition
        with tf.Graph().as_default():
            try:
                built = any(check(op_def, length) for length in (2, 4, 5, 3, 1))
            except Exception as error:
                error.add_note(f"in {op_type}")
                raise
        if not built:
            refused.append(op_type)
    # A few need attrs that no definition describes, such as an equation or a serialised proto.
    assert len(refused) < 0.04 * len(stock), refused
