"""The vision ops. `tfops verify` holds their gradients to NumPy's."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st

import tfops
from tests.support import MODES, UNKNOWN_RANK, UNKNOWN_SIZES, XLA, first_output, numpy_cases
from tfops import ir, ops
from tfops.extensions import eager_calls, fusion
from tfops.extensions.vision import deform, grid_sample, unfold, upsample
from tfops.runtime.tf.execution import eager_mode
from tfops.verify import differences

pytestmark = pytest.mark.slow

EAGER = MODES["eager"]
SQUARE = np.float32([[[[1, 2], [3, 4]]]])
ONE = np.ones((1, 1, 1, 1), np.float32)
RANDOM = np.random.default_rng(0)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def shifted(dy, dx):
    return zeros(1, 2, 2, 2) + np.float32([dy, dx])[:, None, None]


def sample_square(x, offset):
    return ops.deform_conv2d(x, offset, ONE)


def deform_3x3(x, offset, mask=None, bias=None, **attrs):
    return ops.deform_conv2d(x, offset, zeros(2, 2, 3, 3), mask, bias, **attrs)


def all_slopes(case, monkeypatch):
    """Gradients by differences, for every element and not a sample of them."""
    monkeypatch.setattr(differences, "_MOST_ELEMENTS", max(x.size for x in case.arrays))
    return [slope.middle for slope in differences.of_case(case, [1])]


def with_known_weight(case):
    def build(*inputs):
        if case.op_type == "DeformConv2d":
            inputs[2].set_shape(case.arrays[2].shape)
        return first_output(case)(*inputs)

    return build


@pytest.mark.parametrize("case", numpy_cases("vision", 1), ids=str)
def test_every_mode_agrees_with_numpy(case, monkeypatch):
    [expected] = case.expected()
    slopes = all_slopes(case, monkeypatch)
    build = with_known_weight(case)

    def check(mode, function, arrays):
        np.testing.assert_allclose(mode(function, *arrays), expected, atol=1e-9)
        for found, slope in zip(mode.gradients(function, *arrays), slopes, strict=True):
            np.testing.assert_allclose(found, slope, atol=1e-6)

    for mode in (*MODES.values(), UNKNOWN_SIZES):
        check(mode, build, case.arrays)
    floats = [x for x in case.arrays if x.dtype.kind == "f"]  # XLA needs sizes as constants
    check(XLA, lambda *xs: build(*xs, *case.arrays[len(xs) :]), floats)
    monkeypatch.setattr(eager_calls, "_CALLS_BEFORE_A_PLAN", 0)
    check(EAGER, build, case.arrays)
    monkeypatch.setattr(fusion, "_WORTHWHILE", 0)  # the path of large eager calls
    check(EAGER, build, case.arrays)


@pytest.mark.parametrize("case", numpy_cases("vision", 2), ids=str)
def test_an_exported_graph_keeps_tag_shape_and_gradient(case, graph, monkeypatch):
    monkeypatch.setattr(fusion, "_WORTHWHILE", 0)
    inputs = [tfops.constant(x) for x in case.arrays]
    name = first_output(case)(*inputs).name
    with tf.Graph().as_default() as copy:
        tf.graph_util.import_graph_def(graph.as_graph_def(), name="copy")
        out, x = (copy.get_tensor_by_name(f"copy/{n}") for n in (name, inputs[0].name))
        slope = tfops.run(tf.convert_to_tensor(tf.gradients(out, x)[0]))
    assert type(tfops.wrap(out.op)).__name__ == f"{case.op_type}Inst"
    assert out.shape == case.expected()[0].shape
    np.testing.assert_allclose(slope, all_slopes(case, monkeypatch)[0], atol=1e-6)


def test_deform_between_pixels_and_on_them(mode):
    assert mode(sample_square, SQUARE, shifted(0.5, 0)).ravel().tolist() == [2, 3, 1.5, 2]
    _, slopes = mode.gradients(sample_square, SQUARE, shifted(0, 0))
    assert slopes.reshape(2, 4).tolist() == [[2, 2, -3, -4], [1, -2, 1, -4]]
    assert mode(sample_square, SQUARE, shifted(-1, 0))[0, 0, 0].tolist() == [0, 0]
    assert mode.gradients(sample_square, SQUARE, shifted(-1, 0))[1][0, 0, 0].tolist() == [1, 2]


@pytest.mark.parametrize("mode", [EAGER, UNKNOWN_SIZES, XLA], ids=["eager", "fused", "xla"])
def test_deform_with_wild_offsets(mode):
    offset = shifted(0, 0)
    offset[0, 0] = [[1e30, -np.inf], [np.nan, 0]]
    np.testing.assert_array_equal(mode(sample_square, SQUARE, offset).ravel(), [0, 0, np.nan, 4])


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=["float16", "bfloat16"])
def test_deform_places_16_bit_samples_in_float32(dtype):
    stripes = np.tile([0, 1], (1, 1, 1, 1500))
    offset = np.zeros((1, 2, 1, 3000)) + np.array([0, 0.25])[:, None, None]
    out = ops.deform_conv2d(*(x.astype(dtype.as_numpy_dtype) for x in (stripes, offset, ONE))).out()
    assert out.dtype == dtype and out.numpy()[0, 0, 0, -4:-2].tolist() == [0.25, 0.75]


PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))


@settings(max_examples=30)
@given(st.sampled_from([0, 1, 33]), PAIRS, PAIRS, PAIRS, PAIRS, PAIRS, st.booleans(), st.booleans())
def test_deform_on_any_geometry(batch, kernel, size, stride, dilation, groups, masked, biased):
    channels, taps = groups[0] * groups[1], groups[1] * kernel[0] * kernel[1]
    reach = np.subtract(size, 1) * stride + np.subtract(kernel, 1) * dilation + 1
    padding = tuple(((reach - 1) // 3).tolist())
    inputs = [
        RANDOM.normal(size=(batch, channels, *(reach - 2 * np.array(padding)))),
        RANDOM.normal(0, 2, (batch, 2 * taps, *size)),
        RANDOM.normal(size=(2 * groups[0], groups[1], *kernel)),
        RANDOM.normal(size=(batch, taps, *size)) if masked else None,
        RANDOM.normal(size=2 * groups[0]) if biased else None,
    ]
    attrs = {"stride": stride, "padding": padding, "dilation": dilation}
    attrs |= {"weight_groups": groups[0], "offset_groups": groups[1]}
    inst = ops.deform_conv2d(*inputs, **attrs)
    assert (inst.mask() is not None, inst.bias() is not None) == (masked, biased)
    np.testing.assert_allclose(inst.out(), deform.reference(*inputs, **attrs), atol=1e-9)


def test_unfold_examples(mode):
    grid = np.arange(6).reshape(3, 2)
    windows = mode(lambda x: ops.unfold(x, dim=0, size=2, step=1), grid)
    assert windows.tolist() == [[[0, 2], [1, 3]], [[2, 4], [3, 5]]]
    [slope] = mode.gradients(lambda x: ops.unfold(x, dim=0, size=3, step=2), zeros(8))
    assert slope.tolist() == [1, 1, 2, 1, 2, 1, 1, 0]


@given(
    st.lists(st.integers(0, 7), min_size=1, max_size=4),
    st.integers(0, 8),
    st.sampled_from([1, 2, 3, 4, 9, 2**40]),
    st.sampled_from(["float64", "float16", "uint8", "uint64", "int16", "bool"]),
    st.data(),
)
def test_unfold_on_any_shape(shape, size, step, dtype, data):
    x = RANDOM.integers(0, 100, shape).astype(dtype)
    attrs = {"dim": data.draw(st.integers(-x.ndim, x.ndim - 1)), "size": size, "step": step}
    np.testing.assert_array_equal(
        ops.unfold(x, **attrs).out(), unfold.reference(x, **attrs), strict=True
    )
    if x.dtype.kind == "f":
        uses = np.bincount(
            unfold.reference(np.arange(x.size).reshape(shape), **attrs).ravel(), None, x.size
        )
        [slope] = EAGER.gradients(lambda x: ops.unfold(x, **attrs), x)
        np.testing.assert_array_equal(slope, uses.reshape(shape))


def test_upsample_picks_pixels_as_torch_does(mode):
    def sources(before, after):
        row = np.arange(before).reshape(1, 1, 1, -1) + 2**60  # which no float could carry
        return (mode(ops.upsample_nearest2d, row, np.array([1, after])).ravel() - 2**60).tolist()

    assert sources(3, 5) == [0, 0, 1, 1, 2]
    assert sources(26, 22)[11] == 12


@given(PAIRS, st.tuples(st.integers(1, 9), st.integers(1, 9)), st.booleans(), st.integers(0, 2))
def test_backward_is_the_adjoint_of_forward(before, target, by_scale, batch):
    up = tfops.UpsampleNearest2dOp(**{"scale" if by_scale else "size": target})
    x = RANDOM.integers(-9, 9, (batch, 2, *before))
    out = up.forward(x).out().numpy()
    np.testing.assert_array_equal(out, upsample.reference(x, up.size, scale=up.scale or ()))
    grad = RANDOM.integers(-9, 9, out.shape)
    assert (out * grad).sum() == (x * up.backward(grad, input_size=before).x_grad().numpy()).sum()


@pytest.mark.parametrize("mode", [*MODES.values(), XLA], ids=[*MODES, "xla"])
def test_upsample_has_a_second_derivative(mode):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(ops.upsample_nearest2d(x, [3, 3]).out() ** 2)
        return tape.gradient(loss, x)

    assert mode.gradients(slope, SQUARE)[0].squeeze().tolist() == [[8, 4], [4, 2]]


def test_unfold_of_a_scalar(mode):
    assert mode(lambda x: ops.unfold(x, dim=0, size=1, step=1), 5).tolist() == [5]
    assert mode(lambda x: ops.unfold(x, dim=-1, size=0, step=1), 5).shape == (0,)
    assert mode.gradients(lambda x: ops.unfold(x, dim=0, size=1, step=1), 5.0) == [1]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("scale", [0.7, 1.3, 1.5, 1.999999, (3, 2.3), (0.29, 4.1)])
def test_any_scale_and_its_gradient_at_every_length(scale, exact):
    up, pair = (
        tfops.UpsampleNearest2dOp(scale=scale, exact=exact),
        np.broadcast_to(scale, 2).tolist(),
    )
    with tf.Graph().as_default() as graph:
        x = tfops.placeholder(tf.float64, [1, 1, None, None])
        out = up.forward(x).out()
        [slope] = tf.gradients(out * out / 2, x)
    with tfops.Session(graph) as session:
        for length in [*range(4, 40), 100]:
            ids = np.arange(length * 10.0).reshape(1, 1, length, 10)
            expected = upsample.reference(ids, scale=pair, exact=exact)
            found = session.run([out, slope], {x: ids})
            copies = np.bincount(expected.ravel().astype(int), minlength=ids.size)
            np.testing.assert_array_equal(found[0], expected)
            np.testing.assert_array_equal(found[1].ravel(), ids.ravel() * copies)
            with eager_mode():  # where the sizes are known, the gradient is gathered
                slopes = up.backward(expected, [length, 10]).x_grad().numpy()
            np.testing.assert_array_equal(slopes, found[1])


def test_a_scale_is_kept_in_double_precision(graph):
    x = tfops.placeholder(tf.float32, [1, 1, 10, "w"])
    inst = ops.upsample_nearest2d(x, scale=(0.7, 1.5), exact=True, name="up")
    assert (inst.scale(), inst.exact(), ops.upsample_nearest2d(x, scale=2.0).scale()) == (
        (0.7, 1.5),
        True,
        (2, 2),
    )
    stored = ir.GraphIr.from_json(ir.GraphIr.from_graph(graph, [inst]).to_json())
    assert stored.node("up").operation.scale == (0.7, 1.5)
    assert str(tfops.shapes.infer(stored)["up"]) == "[1, 1, 7, w + w // 2]"
    source, out = stored.node("up").inputs[0], stored.tensor("up")
    assert ir.UpsampleNearest2dOpIr(source, None, out, (2, 2)).exact is False


@pytest.mark.parametrize("mode", [EAGER, UNKNOWN_SIZES, XLA], ids=["eager", "fused", "xla"])
def test_grid_sample_with_wild_positions(mode):
    grid = np.float32([[[[1e30, 0], [0, -np.inf], [np.nan, 0], [1, 1]]]])
    for padding, expected in [("zeros", [0, 0, np.nan, 1]), ("border", [3, 1.5, np.nan, 4])]:
        found = mode(functools.partial(ops.grid_sample, padding_mode=padding), SQUARE, grid)
        np.testing.assert_array_equal(found.ravel(), expected)


@pytest.mark.parametrize("shapes", [[(2, 0, 4, 4), (2, 3, 1, 2)], [(2, 3, 4, 4), (2, 0, 1, 2)]])
def test_grid_sample_with_no_channels_or_no_samples(mode, shapes):
    x, grid = (np.ones(shape, np.float32) for shape in shapes)
    assert mode(ops.grid_sample, x, grid).shape == (*x.shape[:2], *grid.shape[1:3])
    for slope, array in zip(mode.gradients(ops.grid_sample, x, grid), (x, grid), strict=True):
        np.testing.assert_array_equal(slope, array * 0, strict=True)


@pytest.mark.parametrize("sampling", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_samples_gradients_are_the_same_on_planes_and_on_rows(sampling, padding, monkeypatch):
    x, seed = RANDOM.normal(size=(2, 3, 4, 5)), RANDOM.normal(size=(2, 3, 6, 7))
    grid = RANDOM.uniform(-2, 2, (2, 6, 7, 2))

    def weighted(x, grid):
        return ops.grid_sample(x, grid, mode=sampling, padding_mode=padding) * seed

    on_planes = MODES["graph"].gradients(weighted, x, grid)
    monkeypatch.setattr(grid_sample, "_FEW_CHANNELS", 0)
    on_rows = MODES["graph"].gradients(weighted, x, grid)
    assert on_rows[0].any()
    for first, second in zip(on_planes, on_rows, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-12)


@pytest.mark.parametrize("mode", [UNKNOWN_SIZES, XLA], ids=["fused", "xla"])
def test_empty_batches(mode):
    for function, arrays, shape in [
        (deform_3x3, [zeros(0, 2, 4, 4), zeros(0, 18, 2, 2)], (0, 2, 2, 2)),
        (ops.grid_sample, [zeros(0, 3, 4, 4), zeros(0, 3, 1, 2)], (0, 3, 3, 1)),
        (ops.grid_sample, [zeros(0, 17, 4, 4), zeros(0, 3, 1, 2)], (0, 17, 3, 1)),
        (lambda x: ops.upsample_nearest2d(x, scale=1.5), [zeros(0, 1, 2, 2)], (0, 1, 3, 3)),
        (lambda x: ops.unfold(x, dim=1, size=2, step=2), [zeros(0, 5)], (0, 2, 2)),
        (lambda x: ops.upsample_nearest2d(x, scale=(2, 1)), [zeros(0, 1, 2, 2)], (0, 1, 4, 2)),
        (lambda x: ops.upsample_nearest2d(x, [3, 1]), [zeros(0, 1, 2, 2)], (0, 1, 3, 1)),
    ]:
        assert mode(function, *arrays).shape == shape
        assert mode.gradients(function, *arrays)[0].shape == arrays[0].shape


def test_static_shapes_are_kept(graph):
    x = tfops.placeholder(tfops.float32, ["n", 2, 9, None])
    offset = tfops.placeholder(tfops.float32, [None, None, None, 5])
    assert deform_3x3(x, offset, stride=(2, 1)).out().shape == (None, 2, 4, 5)
    assert ops.unfold(x, dim=2, size=3, step=2).out().shape == (None, 2, 4, None, 3)
    assert ops.upsample_nearest2d(x, scale=(2, 3)).out().shape == (None, 2, 18, None)
    assert ops.upsample_nearest2d(x, [ops.size(x), 7]).out().shape == (None, 2, None, 7)


def test_a_large_batch_is_taken_in_parts_with_the_same_results(monkeypatch):
    random = np.random.default_rng(0)
    arrays = [
        random.normal(size=s) for s in [(5, 2, 4, 4), (5, 18, 2, 2), (3, 2, 3, 3), (5, 9, 2, 2)]
    ]
    modes = [MODES["eager"], MODES["eager"].gradients]
    whole = [mode(ops.deform_conv2d, *arrays) for mode in modes]
    monkeypatch.setattr(deform, "_COLUMN_BYTES", 2 * 4 * 9 * 2 * 8)  # two images
    parts = [mode(ops.deform_conv2d, *arrays) for mode in modes]
    tf.nest.map_structure(np.testing.assert_allclose, parts, whole)


def test_a_compiled_function_is_differentiated_from_outside(monkeypatch):
    monkeypatch.setattr(fusion, "_WORTHWHILE", 0)
    random = np.random.default_rng(0)
    arrays = [random.normal(size=s) for s in [(1, 2, 4, 4), (1, 18, 2, 2), (3, 2, 3, 3)]]
    compiled = tf.function(lambda *xs: ops.deform_conv2d(*xs).out(), jit_compile=True)
    found, expected = (MODES["eager"].gradients(f, *arrays) for f in (compiled, ops.deform_conv2d))
    tf.nest.map_structure(np.testing.assert_allclose, found, expected)


@pytest.mark.parametrize("run", [EAGER, MODES["graph"], UNKNOWN_SIZES, XLA])
@pytest.mark.parametrize(
    ("size", "step", "uses"),
    [
        (2, 3, [1, 1, 0, 1, 1, 0, 0]),
        (5, 2, [1, 1, 2, 2, 2, 1, 1]),
        (3, 2**40, [1, 1, 1, 0, 0, 0, 0]),
        (2**31 - 2, 2**30 + 1, [0] * 7),
        (2**31 - 2, 1, [0] * 7),
        (2**30, 2**31 - 1, [0] * 7),
        (8, 1, [0] * 7),
    ],
)
def test_unfolds_gradient_with_gaps_and_with_no_windows(run, size, step, uses):
    [slope] = run.gradients(lambda x: ops.unfold(x, dim=1, size=size, step=step), zeros(2, 7, 3))
    np.testing.assert_array_equal(slope, np.broadcast_to(np.reshape(uses, (7, 1)), (2, 7, 3)))


def test_the_graph_does_not_grow_with_size_scale_or_batch():
    def nodes(n):
        with tf.Graph().as_default() as graph:
            x = tfops.placeholder(tfops.float32, [n, 2, 40, 40])
            outs = [
                deform_3x3(x, tfops.placeholder(tfops.float32, [n, 18, 38, 38])).out(),
                ops.unfold(x, dim=2, size=n, step=1).out(),
                ops.upsample_nearest2d(x, scale=(n, n)).out(),
                ops.upsample_nearest2d(x, [n, n]).out(),
            ]
            tf.gradients(outs, x)
        return len(graph.get_operations())

    assert nodes(2) == nodes(7) >= nodes(37) == nodes(39)


IMAGES, OFFSET = zeros(1, 2, 4, 4), zeros(1, 18, 2, 2)
# What only the shapes give away: the call, its arrays, and words of the error at build time.
BAD_SHAPES = [
    (deform_3x3, [IMAGES, zeros(1, 2, 2, 2)], "offset.*18"),
    (deform_3x3, [IMAGES, zeros(1, 18, 1, 4)], "offset.*18.2.2"),
    (deform_3x3, [IMAGES, OFFSET, zeros(1, 9, 1, 1)], "mask.*9.2.2"),
    (deform_3x3, [IMAGES, OFFSET, zeros(1, 9, 2, 2), zeros(1)], "bias.*2"),
    (deform_3x3, [zeros(1, 4, 4, 4), OFFSET], r"\bx.*1.2.4.4"),
    (deform_3x3, [zeros(1, 2, 2, 4), zeros(1, 18, 0, 2)], r"\bx.*too.small"),
    (ops.grid_sample, [IMAGES, zeros(1, 2, 2, 3)], "grid.*1.2.2.2"),
    (ops.grid_sample, [IMAGES, zeros(2, 2, 2, 2)], "grid.*1.2.2.2."),
    (ops.grid_sample, [zeros(1, 2, 0, 4), zeros(1, 2, 2, 2)], r"\bx.*height.*1"),
    (lambda x, b: ops.roi_align(x, b, output_size=2), [IMAGES, zeros(3, 4)], "boxes.*3.5"),
    (lambda x: ops.upsample_nearest2d(x, scale=0.2), [IMAGES], r"\bx.*scale"),
    (ops.upsample_nearest2d, [IMAGES, np.int32([0, 2])], "size.*at.least.1"),
    (ops.upsample_nearest2d, [IMAGES, np.int32([2, 2, 2])], "size"),
    (ops.upsample_nearest2d, [zeros(1, 1, 0, 2), np.int32([2, 2])], r"\bx.*at.least.1"),
    (lambda x: ops.upsample_nearest2d(x, scale=(2, 2)), [zeros(1, 1, 2, 2, 1)], r"\bx"),
    (lambda g: ops.upsample_nearest2d_backward(g, [2, 1], scale=(2, 2)), [IMAGES], "out_grad.*4.2"),
]


@pytest.mark.parametrize(("call", "arrays", "words"), BAD_SHAPES, ids=[c[2] for c in BAD_SHAPES])
def test_bad_shapes_are_refused_whenever_they_show(call, arrays, words):
    with pytest.raises(tfops.ShapeError, match=words):
        EAGER(call, *arrays)
    for mode in (UNKNOWN_SIZES, UNKNOWN_RANK):
        with pytest.raises(tfops.Error) as caught:
            mode(call, *arrays)
        argument = words.removeprefix(r"\b").partition(".")[0]
        assert f"/{argument}_" in str(caught.value) or f"'{argument}'" in str(caught.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: deform_3x3(IMAGES, OFFSET, stride=(0, 1)), "DeformConv2d: attr 'stride'.*least 1"),
        (lambda: deform_3x3(IMAGES, OFFSET, padding=(-1, 0)), "'padding'.*least 0"),
        (lambda: deform_3x3(IMAGES, OFFSET, dilation=(1,)), "'dilation'.*2 ints"),
        (lambda: deform_3x3(IMAGES, OFFSET, offset_groups=3), "'offset_groups'.*divide the 2"),
        (lambda: deform_3x3(IMAGES, OFFSET, weight_groups=3), "'weight_groups'.*divide the 2"),
        (lambda: deform_3x3(IMAGES[0], OFFSET), "'x'.*rank 4"),
        (lambda: ops.unfold(IMAGES, dim=4, size=1, step=1), "Unfold: attr 'dim'.*-4 to 3"),
        (lambda: ops.unfold(IMAGES, dim=0, size=1, step=0), "'step'.*at least 1"),
        (lambda: ops.unfold(IMAGES, dim=0, size=2**31 - 1, step=1), "'size'.*less than 2147483647"),
        (lambda: ops.upsample_nearest2d(IMAGES), "'size' and 'scale'.*neither"),
        (lambda: ops.upsample_nearest2d(IMAGES, [2, 2], scale=(2, 2)), "'size' and 'scale'.*both"),
        (lambda: ops.upsample_nearest2d(IMAGES, scale=(0, 2)), "'scale'.*above 0"),
        (lambda: ops.upsample_nearest2d(IMAGES, scale=np.nan), "'scale'.*not finite"),
        (lambda: ops.upsample_nearest2d(IMAGES, scale=True), "'scale'.*a number"),
        (lambda: ops.unfold(5, dim=0, size=2, step=1), "'size'.*0 or 1 for a scalar"),
        (lambda: ops.grid_sample(IMAGES, IMAGES[..., :2], mode="bicubic"), "'mode'.*not allowed"),
        (tfops.UpsampleNearest2dOp, "'size' and 'scale'.*neither"),
    ],
)
def test_bad_arguments(mode, call, words):
    with pytest.raises(tfops.Error, match=words):
        mode(call)


@pytest.mark.filterwarnings("ignore:.*Interpreter is deprecated")
def test_tensorflow_lite_needs_only_its_own_ops(monkeypatch):
    monkeypatch.setattr(fusion, "_WORTHWHILE", 0)
    x, offset, weight = (
        np.float32(RANDOM.normal(size=s)) for s in [(1, 2, 4, 4), (1, 18, 2, 2), (2, 2, 3, 3)]
    )

    def model(x, offset):
        up = ops.upsample_nearest2d(ops.deform_conv2d(x, offset, weight), scale=(2, 3))
        up = ops.upsample_nearest2d(up, scale=1.3, exact=True)
        for options in [{"mode": "nearest"}, {"padding_mode": "reflection"}]:
            up = ops.grid_sample(up, tf.reshape(offset, [1, 6, 6, 2]), **options)
        return ops.unfold(ops.upsample_nearest2d(up, [5, 7]), dim=2, size=3, step=2).out()

    function = tf.function(model).get_concrete_function(*map(tf.constant, (x, offset)))
    content = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    runner = tf.lite.Interpreter(model_content=content).get_signature_runner()
    np.testing.assert_allclose(*runner(x=x, offset=offset).values(), model(x, offset), atol=1e-5)


@pytest.mark.parametrize(("width", "x", "pixel"), [(5, -1.8, 2), (10, -2.6, 8)])
def test_a_reflected_half_rounds_as_in_torch(mode, width, x, pixel):
    sample = functools.partial(ops.grid_sample, mode="nearest", padding_mode="reflection")
    row = np.arange(width, dtype="f").reshape(1, 1, 1, width)
    assert mode(sample, row, np.float32([[[[x, 0]]]])).item() == pixel
