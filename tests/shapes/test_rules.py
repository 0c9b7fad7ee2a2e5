"""Each rule against what TensorFlow really produces."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st

import tfops
from tests.shapes.cases import check, compare
from tests.support import python
from tfops import ops, shapes
from tfops.runtime import registry
from tfops.shapes import (
    BinaryOp,
    ErrorKind,
    InferShapesError,
    ReductionOp,
    SymbolGen,
    SymExpr,
    SymTensor,
    UnaryOp,
    VariadicOp,
)

pytestmark = pytest.mark.slow

n, m = SymExpr("n"), SymExpr("m")
# These need more than one node to run; `test_ops_that_need_company` has them.
IN_COMPANY = {
    "Enter", "Exit", "Merge", "NextIteration", "Switch", "Placeholder", "PlaceholderWithDefault",
    "ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VarHandleOp", "VariableShape",
    "VariableV2", "RiscRandomUniform", "StringToNumber", "AvgPoolGrad", "AvgPool3DGrad",
    "RefEnter", "RefExit", "RefIdentity", "RefMerge", "RefNextIteration", "RefSwitch", "Assign",
    "AssignAdd", "AssignSub", "CTCLoss", "SparseDenseCwiseDiv",
}  # fmt: skip
# `test_loops.py` has these.
IN_COMPANY |= {op for op in shapes.ops_with_rules() if re.search("Tensor(List|Array)|Table", op)}
SIZED_BY_DATA = ("Segment", "SparseSegment", "Unique", "Where", "ListDiff", "DynamicPartition",
                 "Fractional", "RaggedCount", "AudioMicrofrontend", "CTC", "DecodeRaw", "DenseTo",
                 "Parse", "RaggedFill", "SparseAdd", "SparseCross", "SparseFill", "SparseSlice",
                 "SparseReduceMaxS", "SparseReduceSumS", "SparseSparse", "SparseSplit",
                 "SparseToSparse", "StringNGrams", "StringSplit")  # fmt: skip


def test_enough_ops_have_rules():
    ours = {
        op
        for op in registry.spellings().values()
        if registry.describe(op).family in ("risc", "vision")
    }
    assert ours <= shapes.ops_with_rules() <= set(registry.spellings().values())
    assert len(shapes.ops_with_rules()) >= 600


def test_every_rule_at_random_sizes():
    names = sorted(shapes.ops_with_rules() - IN_COMPANY)
    # oneDNN gives an empty convolution its input's shape, against TensorFlow's own static shape.
    process = python("-m", "tests.shapes.cases", *names, TF_ENABLE_ONEDNN_OPTS="0")
    results = {row.pop("op"): row for row in map(json.loads, process.stdout.splitlines())}
    assert list(results) == names, process.stderr[-2000:]
    assert {op: row for op, row in results.items() if not row.get("accepted")} == {}
    vague = {op for op, row in results.items() if not row["foretold"]}
    assert {op for op in vague if not op.startswith(SIZED_BY_DATA)} == {"GatherNd"}  # by its depth


def holds(function, *sizes, exact=True):
    arrays = [np.ones(shape, np.float32) for shape in sizes]
    accepted, foretold = compare(
        lambda flat: tf.nest.flatten(function(*flat)), arrays, [True] * len(arrays), 1, 20
    )
    assert accepted and (foretold == accepted or not exact)


def test_ops_that_need_company():
    def variables(x):
        handle = ops.var_handle_op(dtype=tf.float32, shape=[4, 2])
        reference = ops.variable_v2(dtype=tf.float32, shape=[2]).ref()
        writes = [ops.assign_variable_op(handle, tf.ones([4, 2])), ops.assign(reference, [1, 2])]
        picks = tf.zeros(tf.shape(x), tf.int32)
        with tf.control_dependencies(writes):
            found = [
                ops.resource_gather(handle, picks, dtype=tf.float32),
                ops.resource_gather_nd(handle, picks[..., None], dtype=tf.float32),
                ops.read_variable_op(handle, dtype=tf.float32),
                ops.variable_shape(handle),
                ops.identity(reference),
                ops.risc_random_uniform(tf.shape(x)),
                ops.placeholder_with_default(x, shape=[None, None]),
                ops.string_to_number(ops.as_string(x)),
            ]
        return [tf.convert_to_tensor(inst) for inst in found]

    def first_generation(x):
        tf.compat.v1.disable_control_flow_v2()
        try:
            chosen = tf.cond(tf.size(x) > 6, lambda: x + 1, lambda: x * 2)
            return [chosen, *tf.while_loop(lambda y: tf.size(y) < 50, double, [x], [anything])]
        finally:
            tf.compat.v1.enable_control_flow_v2()

    def functions(x):
        flag, call = tf.size(x) > 6, tf.function(lambda y: tf.transpose(y))
        chosen = tf.cond(flag, lambda: call(x), lambda: -call(x))
        case = tf.switch_case(tf.size(x), [lambda: x, lambda: x + 1])
        return [chosen, case, *tf.while_loop(lambda y: tf.size(y) < 50, double, [x], [anything])]

    double, anything = lambda y: [tf.concat([y, y], 0)], tf.TensorShape([None, None])
    holds(functions, (2, 3))
    holds(variables, (2, 3))
    for shape in [(2, 4, 4, 3), (2, 4, 4, 4, 3)]:  # these kernels abort on a gradient that misfits
        holds(lambda x: tf.gradients(tf.nn.avg_pool(x, 2, 2, "SAME"), x), shape)
    holds(first_generation, (2, 3))


def test_references_text_and_sparse_tensors():
    def references(x):
        variable = ops.variable_v2(dtype=tf.float32, shape=[2]).ref()
        for write in (ops.assign, ops.assign_add, ops.assign_sub):
            variable = write(variable, [1, 2]).output_ref()
        raw, flag = tf.raw_ops, tf.size(x) > 6
        either = raw.RefMerge(inputs=raw.RefSwitch(data=raw.RefIdentity(input=variable), pred=flag))
        inside = raw.RefEnter(data=either.output, frame_name="once")
        raw.RefNextIteration(data=inside)
        return [tf.identity(raw.RefExit(data=inside))]

    def text(x):
        lines = tf.strings.reduce_join(tf.as_string(x), 1, separator=" ")
        words = tf.strings.split(lines)
        features = {"a": tf.io.FixedLenFeature([2], tf.int64, [1, 2])}
        empty = tf.fill(tf.shape(lines), "")
        parsed = tf.io.parse_example(empty, features | {"b": tf.io.RaggedFeature(tf.int64)})
        found = [words.to_tensor(shape=[None, 3]), words.row_splits]
        return [*found, parsed["a"], parsed["b"].row_splits]

    def sparse(x):
        entries = tf.sparse.reshape(tf.sparse.from_dense(x), [-1, 1])
        filled, empty = tf.sparse.fill_empty_rows(tf.sparse.from_dense(x) / 2.0, 0)
        return [tf.sparse.to_dense(entries), tf.sparse.reduce_sum(filled, 1), empty]

    def speech(x):
        batch = tf.shape(x)[1]
        labels = tf.sparse.from_dense(tf.ones([batch, 1], tf.int32))
        logits, lengths = tf.tile(x[..., None], [1, 1, 3]), tf.fill([batch], tf.shape(x)[0])
        return ops.ctc_loss(logits, labels.indices, labels.values, lengths).op.outputs

    for function in (references, text, sparse, speech):
        holds(function, (2, 3))


def test_gather_nd_with_a_known_depth():
    holds(lambda x, y: tf.gather_nd(x, tf.zeros([tf.shape(y)[0], 2], tf.int32)), (2, 3, 4), (5,))


def inferred_and_real(function, *sizes):
    """The function runs eagerly on zeros, and is inferred with a symbol for each size."""
    names = [[f"s{i}_{axis}" for axis in range(len(shape))] for i, shape in enumerate(sizes)]
    values = dict(zip(tf.nest.flatten(names), tf.nest.flatten(sizes), strict=True))
    try:
        real = function(*map(tf.zeros, sizes))
        with tf.Graph().as_default() as graph:
            result = function(*(tfops.placeholder(tf.float32, shape) for shape in names))
    except (tf.errors.InvalidArgumentError, ValueError):
        return True
    found = shapes.infer(graph)
    assert all(condition.holds(values) is not False for condition in found.conditions)
    return check(found[result], values, real)


SMALL = st.integers(0, 5)
SHAPES = st.lists(SMALL, min_size=1, max_size=3)


@settings(max_examples=600)
@given(SHAPES, st.data(), st.booleans())
def test_strided_slice_with_any_masks(shape, data, symbolic):
    count = data.draw(st.integers(1, 3))
    bounds = st.lists(st.integers(-6, 6), min_size=count, max_size=count)
    begin, end = data.draw(bounds), data.draw(bounds)
    strides = [data.draw(st.sampled_from([1, 1, 2, 3, -1, -2])) for _ in begin]
    masks = {
        f"{kind}_mask": data.draw(st.sampled_from([0, 0, 1, 2, 3, 4, 5]))
        for kind in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    }

    def cut(x):
        shift = tf.shape(x)[0] - 2 if symbolic else 0
        return tf.strided_slice(x, tf.add(begin, shift), tf.subtract(end, shift), strides, **masks)

    assert inferred_and_real(cut, shape) or symbolic  # bounds of either sign can outgrow the limit


@settings(max_examples=600)
@given(
    SHAPES,
    st.lists(st.sampled_from([0, 1, 2, 3, "a", "b", "a*b", "a-1"]), max_size=2),
    st.booleans(),
)
def test_reshape_where_tensorflow_leaves_out_zeros(shape, given_sizes, open_end):
    def reshape(x):
        known = {"a": tf.shape(x)[0], "b": tf.shape(x)[-1]}
        target = [eval(str(size), known) for size in given_sizes] + [-1] * open_end
        return tf.reshape(x, tf.stack(target) if target else tf.zeros([0], tf.int32))

    exact = inferred_and_real(reshape, shape)
    assert exact or 0 in shape


@settings(max_examples=200)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=2),
    st.tuples(*[st.integers(1, 3)] * 3),
    st.sampled_from(["SAME", "VALID", [[0, 0], [1, 2], [0, 1], [0, 0]]]),
)
def test_convolution_with_any_geometry(size, geometry, padding):
    taps, stride, gap = geometry
    options = {"strides": stride, "padding": padding, "dilations": gap}
    if padding != "SAME" and min(size) <= (taps - 1) * gap:
        options["padding"] = "SAME"  # the result could be empty, which oneDNN gets wrong
    convolve = lambda x: tf.nn.conv2d(x, tf.zeros([taps, taps, 2, 5]), **options)  # noqa: E731
    assert inferred_and_real(convolve, [1, *size, 2])


def test_channels_first(graph):
    x = tfops.placeholder(tf.float32, ["n", 8, "h", "w"])
    options = {"strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
    y = ops.conv2d(x, tf.zeros([3, 3, 8, 4]), **options)
    y = ops.max_pool(
        ops.bias_add(y, tf.zeros([4]), data_format="NCHW"), ksize=[1, 1, 2, 2], **options
    )
    y = ops.depth_to_space(y, block_size=2, data_format="NCHW")
    assert str(shapes.infer(graph)[y]) == "[n, 1, 2*((h + 3) // 4), 2*w]"


@pytest.mark.parametrize(
    "equation, sizes",
    [
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ii->i", [(3, 3)]),
        ("a...b->b...", [(2, 3, 4)]),
    ],
)
def test_einsum(equation, sizes):
    holds(lambda *xs: ops.einsum(xs, equation=equation).output(), *sizes)


def test_values_flow_through_shape_arithmetic():
    def arithmetic(x):
        shape = tf.cast(tf.shape(x, tf.int64), tf.int32)
        rows, columns = tf.unstack(tf.gather(shape, [0, 2]))
        count = tf.reduce_prod(shape[:-1])
        larger = tf.where(rows > columns, rows, columns % 3 + tf.size(x) // 2)
        tail = tf.concat([tf.fill([1], count), tf.tile(shape[::-1][:1], [2])], 0)
        steps = tf.range(rows + 2, 0, -2) + tf.range(3)[1]
        paddings = tf.transpose(tf.stack([tail[:1], [larger]]))
        return tf.pad(steps, paddings), tf.zeros(tail), tail, tf.reshape(x, [-1, columns])

    holds(arithmetic, (2, 3, 4))


def shape_of(rule, *inputs, gen=None):
    [out] = rule.infer_shapes([SymTensor.from_shape(x) for x in inputs], gen or SymbolGen())
    return out


def test_broadcasting_is_not_the_maximum():
    assert shape_of(BinaryOp(), ["n", 1, 3], [4, "m"]).shape == (n, 4, 3)
    assert shape_of(BinaryOp(), [0, 3], [1, 3]).shape == (0, 3)
    assert shape_of(BinaryOp(), ["n"], ["m"]).evaluate({"n": 0, "m": 1}) == (0,)
    assert shape_of(BinaryOp(), ["n"], [4], gen=(gen := SymbolGen())).shape == (4,)
    assert list(map(str, gen.conditions)) == ["n must be 1 or 4"]


def test_shared_rules():
    assert shape_of(UnaryOp(), ["n", 2]).shape == (n, 2)
    assert shape_of(VariadicOp(), ["n", 1], [1], ["m"]).shape == (n, m)
    assert shape_of(ReductionOp([-1], keep_dims=True), ["n", "m"]).shape == (n, 1)
    assert shape_of(ReductionOp(), ["n", "m"]).shape == ()
    [out] = BinaryOp().infer_shapes([SymTensor.unknown("why"), SymTensor(())], SymbolGen())
    assert (out.shape, out.reason) == (None, "why")


@pytest.mark.parametrize(
    "rule, inputs, kind, words",
    [
        (BinaryOp(), [[1]], ErrorKind.INPUT_COUNT, "takes 2 inputs, got 1"),
        (BinaryOp(), [["n", 3], [4]], ErrorKind.INCOMPATIBLE_SHAPES, r"\[n, 3\], \[4\]"),
        (BinaryOp(), [[2 * n], [3]], ErrorKind.INCOMPATIBLE_SHAPES, r"2\*n must equal 3"),
        (shapes.rule_for("MatMul", {}), [[1], [1, 1]], ErrorKind.RANK, "must have rank 2"),
        (ReductionOp([2]), [["n"]], ErrorKind.INVALID_VALUE, "no axis 2"),
        (UnaryOp(), [[-1]], ErrorKind.INVALID_VALUE, "negative"),
    ],
)
def test_errors_have_a_kind(rule, inputs, kind, words):
    with pytest.raises(InferShapesError, match=words) as caught:
        shape_of(rule, *inputs)
    assert caught.value.kind == kind


@settings(max_examples=6000)
@given(st.sampled_from(sorted(shapes.ops_with_rules())), st.randoms(use_true_random=True))
def test_a_rule_meets_nonsense_with_its_own_error(op_type, random):
    def some(choices, most=5):
        return tuple(random.choices(choices, k=random.randrange(most)))

    def tensor():
        values = some([-2, -1, 0, 1, 2, n, n - 1, None])
        return random.choice(
            [
                SymTensor.unknown("?"),
                SymTensor(some([0, 1, 2, 3, n, m], 6)),
                SymTensor.from_values(values),
                SymTensor.from_values(random.choice([-1, 0, 1, n])),
                SymTensor.from_values([[1, 0]] * len(values)),
            ]
        )

    def attr(spec):
        if spec.allowed and spec.kind.name == "string":
            return random.choice(spec.allowed).decode()
        one = {
            "int": max(random.randint(-2, 3), -2 if spec.minimum is None else spec.minimum),
            "number": random.choice([-1, 2, 1.5, 0.7]),
            "bool": random.random() < 0.5,
            "type": tf.int32,
            "shape": some([None, 2]),
            "tensor": tensor(),
            "func": UnaryOp(),
            "string": "ab,b...->a...",
        }.get(spec.kind.name)
        return some([one, one, 1] if spec.kind.name == "int" else [one], 6) if spec.is_list else one

    signature = registry.describe(op_type).signature
    rule = shapes.rule_for(op_type, {name: attr(spec) for name, spec in signature.attrs.items()})
    count = sum(random.randrange(3) if arg.is_list else 1 for arg in signature.inputs)
    try:
        outputs = rule.infer_shapes([tensor() for _ in range(count)], SymbolGen())
    except InferShapesError:
        return
    for output in outputs:
        assert all(isinstance(size, SymExpr) or size >= 0 for size in output.shape or ())
        assert output.values is None or len(output.values) == np.prod(output.shape)
