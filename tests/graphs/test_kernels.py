"""Which nodes a GPU can run, from the kernel registry."""

import pytest
import tensorflow as tf

import tfops
from tests.support import RISC_CASES, VISION_CASES, first_output
from tfops import cli, ops
from tfops.shapes import infer
from tfops.tools.inspection.surveying import large_in_host_memory

HAS_GPU = bool(tf.config.list_physical_devices("GPU"))
needs_gpu_kernels = pytest.mark.skipif(
    not tf.test.is_built_with_gpu_support(), reason="this TensorFlow has no GPU kernels"
)


@needs_gpu_kernels
def test_nodes_without_a_kernel_go_by_dtype(graph):
    ops.mod(1, 1, name="whole")
    ops.mod(1.0, 1.0, name="real")
    ops.string_upper("a", name="text")
    inner = tf.function(lambda: ops.mod(1.0, 1.0, name="inner").z()).get_concrete_function()
    inner()
    expected = ["real", "text/input", "text", f"{inner.name.decode()}/inner"]
    assert tfops.nodes_without_kernel(graph) == expected
    assert tfops.nodes_without_kernel(graph.as_graph_def(), "/device:GPU:1") == expected
    assert tfops.nodes_without_kernel(graph, "cpu") == []


def test_nodes_without_kernel_refuses_what_it_cannot_answer(graph):
    with pytest.raises(tfops.DeviceError, match="no kernels for the device"):
        tfops.nodes_without_kernel(graph, "/device:TPU:0")
    with pytest.raises(tfops.ArgumentTypeError, match="GraphDef"):
        tfops.nodes_without_kernel("model.pb")


@needs_gpu_kernels
@pytest.mark.parametrize("shapes", ["known", "unknown"])
@pytest.mark.parametrize("case", [*RISC_CASES, *VISION_CASES], ids=str)
def test_float32_lowerings_and_their_gradients_stay_on_the_gpu(graph, case, shapes):
    inputs = [
        tfops.placeholder(x.dtype, x.shape if shapes == "known" else [None] * x.ndim)
        for x in case.in_dtype(tf.float32).arrays
    ]
    if case.op_type == "DeformConv2d":
        inputs[2].set_shape(case.arrays[2].shape)
    output = first_output(case)(*inputs)
    if case.differentiable:
        floats = [x for x in inputs if x.dtype.is_floating or x.dtype.is_complex]
        for gradient in tf.gradients(output, floats, output, unconnected_gradients="zero"):
            tf.convert_to_tensor(gradient)
    assert tfops.nodes_without_kernel(graph) == []


@needs_gpu_kernels
def test_random_uniform_stays_on_the_gpu(graph):
    ops.risc_random_uniform([2])
    assert tfops.nodes_without_kernel(graph) == []


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_verify_without_a_gpu_says_how_to_get_one(capsys):
    assert cli.main(["verify", "Add", "--device", "gpu"]) == 2
    message = capsys.readouterr().err
    assert "tensorflow[and-cuda]" in message and "Add: there is no device /device:GPU:0" in message


@needs_gpu_kernels
@pytest.mark.parametrize("case", VISION_CASES, ids=str)
def test_vision_ops_do_no_large_work_in_host_memory(graph, case):
    floats = [x for x in case.arrays if x.dtype.kind == "f"]
    inputs = [
        tfops.placeholder(tf.float32, x.shape if at in case.static else [None] * x.ndim)
        for at, x in enumerate(floats)
    ]
    output = first_output(case)(*inputs, *case.arrays[len(floats) :])
    tf.gradients(output, inputs, output)
    assert large_in_host_memory(graph.as_graph_def(), infer(graph)) == []
