"""The vision ops, called eagerly, beside torchvision, torch and onnxruntime."""

from __future__ import annotations

import os

os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # torch's idle threads would spin through the next timing

import gc
import json
import resource
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

# isort: off
import torch  # before TensorFlow, whose LLVM it would otherwise pick up
import torchvision

# isort: on
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf

from benchmarks.timing import Result, compare, in_new_process, seconds
from tfops import ops

Work = Callable[[], Any]
ROUNDS = 31


def _ours(function: Callable[..., Any], arrays: Sequence[Any], backward: bool) -> Work:
    inputs = [tf.constant(array) for array in arrays]
    seed: list[tf.Tensor] = []

    def work() -> Any:
        if not backward:
            return function(*inputs).out()
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            out = function(*inputs).out()
        seed[:] = seed or [tf.ones_like(out)]
        return tape.gradient(out, inputs, seed[0])

    return work


def _torch(function: Callable[..., Any], arrays: Sequence[Any], backward: bool) -> Work:
    inputs = [torch.tensor(array, requires_grad=backward) for array in arrays]
    seed: list[Any] = []

    def work() -> Any:
        out = function(*inputs)
        if not backward:
            return out
        seed[:] = seed or [torch.ones_like(out)]
        return torch.autograd.grad(out, inputs, seed[0])

    return work


def _onnxruntime(arrays: Sequence[Any]) -> Work:
    names = ["x", "offset", "weight", "mask"]
    node = onnx.helper.make_node(
        "DeformConv", ["x", "weight", "offset", "", "mask"], ["out"], pads=[1] * 4
    )
    *inputs, out = (onnx.helper.make_tensor_value_info(n, 1, [None] * 4) for n in [*names, "out"])
    model = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph([node], "deform", inputs, [out]),
        opset_imports=[onnx.helper.make_opsetid("", 19)],
    )
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, dict(zip(names, arrays, strict=True)))


def _deform_inputs(batch: int, channels: int, side: int) -> list[Any]:
    random = np.random.default_rng(0)
    shapes = [
        (batch, channels, side, side),
        (batch, 18, side, side),
        (channels, channels, 3, 3),
        (batch, 9, side, side),
    ]
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def _our_deform(*inputs: Any) -> Any:
    return ops.deform_conv2d(*inputs, padding=(1, 1))


def _torch_deform(x: Any, offset: Any, weight: Any, mask: Any) -> Any:
    return torchvision.ops.deform_conv2d(x, offset, weight, padding=1, mask=mask)


DEFORM = {"tfops": partial(_ours, _our_deform), "torchvision": partial(_torch, _torch_deform)}


def _race(what: str, ours: Work, peer: Work, limit: float) -> Result:
    for mine, theirs in zip(tf.nest.flatten(ours()), tf.nest.flatten(peer()), strict=True):
        expected = np.asarray(theirs)
        np.testing.assert_allclose(mine, expected, atol=1e-3 * np.abs(expected).max())
    ratio, slow, fast = compare(peer, ours, ROUNDS)
    return Result(what, ratio, "x", limit, True, f"{fast * 1e3:.1f} against {slow * 1e3:.1f} ms")


def results() -> Iterator[Result]:
    # One op's races leave free chunks on the heap, which would spare one side of the next op's
    # races its page faults. So each op has a process of its own.
    for name in RACES:
        for fields in json.loads(in_new_process("-m", __name__, name)):
            yield Result(**fields)
    yield from _changing_sizes_and_scale()


def _deform_races() -> Iterator[Result]:
    for shape in [(2, 64, 56), (2, 256, 28)]:
        arrays, what = _deform_inputs(*shape), f"deform {shape}"
        ours, peer = (make(arrays, False) for make in DEFORM.values())
        yield _race(f"{what} forward / onnxruntime", ours, _onnxruntime(arrays), 0.9)
        yield _race(f"{what} forward / torchvision", ours, peer, 6)
        ours, peer = (make(arrays, True) for make in DEFORM.values())
        yield _race(f"{what} both ways / torchvision", ours, peer, 14)


def _upsample_races() -> Iterator[Result]:
    images = [np.random.default_rng(0).standard_normal((8, 256, 40, 40), np.float32)]
    for backward, limit in [(False, 1.3), (True, 1.8)]:
        ours = _ours(partial(ops.upsample_nearest2d, scale=(2, 2)), images, backward)
        peer = _torch(partial(torch.nn.functional.interpolate, scale_factor=2), images, backward)
        yield _race(
            f"upsample x2 {'both ways' if backward else 'forward'} / torch", ours, peer, limit
        )


def _unfold_races() -> Iterator[Result]:
    random = np.random.default_rng(0)
    for sizes, size, step in [((16, 160000), 400, 160), ((8, 64, 1024), 16, 4)]:
        signal = [random.standard_normal(sizes, np.float32)]
        for backward, limit in [(False, 0), (True, 1.3)]:
            ours = _ours(partial(ops.unfold, dim=-1, size=size, step=step), signal, backward)
            peer = _torch(partial(_torch_unfold, size, step), signal, backward)
            yield _race(
                f"unfold {sizes} {'both ways' if backward else 'forward'} / torch",
                ours,
                peer,
                limit,
            )


RACES = {"deform": _deform_races, "upsample": _upsample_races, "unfold": _unfold_races}


def _torch_unfold(size: int, step: int, x: Any) -> Any:
    return x.unfold(-1, size, step).contiguous()  # without which it is only a view


def _changing_sizes_and_scale() -> Iterator[Result]:
    ours, peer = (float(in_new_process("-m", __name__, "sizes", name)) for name in DEFORM)
    yield Result(
        "deform, 50 sizes once each / torchvision",
        peer / ours,
        "x",
        1,
        True,
        f"{ours:.1f} against {peer:.1f} s",
    )
    for backward, limit in [(False, 2), (True, 4)]:
        way = "both ways" if backward else "forward"
        large, peer, small = (
            float(in_new_process("-m", __name__, way, name, batch))
            for name, batch in [("tfops", "40"), ("torchvision", "40"), ("tfops", "4")]
        )
        yield Result(
            f"deform {way}, peak memory / torchvision's",
            large / peer,
            "x",
            limit,
            False,
            f"{large:.0f} against {peer:.0f} MB",
        )
        yield Result(
            f"deform {way}, memory at 10x the batch",
            large / small,
            "x",
            11,
            False,
            f"{large:.0f} against {small:.0f} MB",
        )
        works = [DEFORM["tfops"](_deform_inputs(batch, 64, 56), backward) for batch in (40, 4)]
        for work in works * 2:  # a new shape is compiled when it comes again
            work()
        ratio, large, small = compare(works[0], works[1], 5)
        yield Result(
            f"deform {way}, time at 10x the batch",
            ratio,
            "x",
            11,
            False,
            f"{large * 1e3:.0f} against {small * 1e3:.0f} ms",
        )


def _measure_alone(what: str, name: str, batch: str = "") -> float:
    """In a process that has compiled nothing: seconds for 50 sizes, or the peak in megabytes."""
    if what == "sizes":
        works = [DEFORM[name](_deform_inputs(2, 64, side), False) for side in range(32, 82)]
        return seconds(lambda: [work().shape for work in works])
    work = DEFORM[name](_deform_inputs(int(batch), 64, 56), what == "both ways")
    Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    work()
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return (peak - before) / 2**20


if __name__ == "__main__":
    gc.freeze()  # or each collection between timings would walk three large libraries
    if sys.argv[1] in RACES:
        print(json.dumps([asdict(result) for result in RACES[sys.argv[1]]()]))
    else:
        print(_measure_alone(*sys.argv[1:]))
