"""Looks for calls that end the process: `python -m tests.runtime.sweep [OP ...]`.

Each op's first verify case is called with one mistake at a time, eagerly and in a graph of
constants. Any error will do; a dead worker is a finding. TF_ENABLE_ONEDNN_OPTS picks the kernels.
Ops that verify never runs, such as those that open sockets, are left out here too.
"""

import argparse
import contextlib
import fnmatch
import functools
import gc
import os
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops.runtime import registry
from tfops.runtime.insts.inst import node_of
from tfops.runtime.registry import describe
from tfops.schema import kinds
from tfops.verify import accessors, running, verdicts, workers
from tfops.verify.trial import Trial

WAITING = 77  # the exit status of a worker whose call waits for ever


def filled(value, where=...):
    def fill(x):
        if x.dtype.kind not in "iu" or not x.size:
            raise IndexError
        x = x.copy()
        x.reshape(-1)[where] = np.array(value).astype(x.dtype)
        return x

    return fill


OPERAND_MISTAKES = {
    "a rank more": lambda x: x[None],
    "a rank less": lambda x: x[0, ...],
    "a scalar": lambda x: x[0, 0, ...].reshape(-1)[0, ...],
    "empty": lambda x: x[:0] if x.ndim else x[None][:0],
    "empty rows": lambda x: x[:, ..., :0],
    "one short": lambda x: x[:-1],
    "rows one short": lambda x: x[:, ..., :-1],
    "one long": lambda x: np.concatenate([x, x[:1]]),
    "all 0": filled(0),
    "all -1": filled(-1),
    "last 0": filled(0, -1),
    "last -1": filled(-1, -1),
}
INT_MISTAKES = {"0": lambda n: 0, "-1": lambda n: -1, "one more": lambda n: n + 1}
LIST_MISTAKES = {
    "empty": lambda items: [],
    "one short": lambda items: items[:-1],
    "one long": lambda items: [*items, items[-1]],
}
NUMBERS_MISTAKES = {
    f"{where} {number}": lambda items, at=at, number=number: [
        type(item)(number) if index in range(len(items))[at] else item
        for index, item in enumerate(items)
    ]
    for where, at in [("all", slice(None)), ("inner", slice(1, -1))]
    for number in (0, -1)
}


def mistakes(op_type, inputs, attrs):
    """Each mistake's name, with the inputs and attrs that have it."""
    signature = describe(op_type).signature
    for position, (arg, value) in enumerate(zip(signature.inputs, inputs, strict=False)):
        tensors = accessors.listed(value)
        if not tensors or not tensors[-1].dtype.is_numpy_compatible or arg.is_ref:
            continue
        if (known := tf.get_static_value(tensors[-1])) is None:
            continue
        dtype = tensors[-1].dtype
        array = np.asarray(known, object if dtype == tf.string else None)
        for name, change in OPERAND_MISTAKES.items():
            with contextlib.suppress(IndexError, ValueError, TypeError):
                wrong = functools.partial(tf.constant, change(array), dtype)
                yield f"{arg.name}: {name}", position, wrong
        if isinstance(value, list):
            yield f"{arg.name}: a tensor less", position, None
    # TensorFlow holds the operands to each other, but not to the variable that they use.
    for attr in signature.attrs.values():
        if attr.kind is kinds.TYPE and not attr.is_list:
            yield f"{attr.name}: another dtype", attr, None
    for attr in signature.passed_attrs.values():
        value = attrs.get(attr.name, attr.default if attr.has_default else None)
        changes = {}
        if attr.is_list and value:
            changes = LIST_MISTAKES | (
                NUMBERS_MISTAKES if attr.kind in (kinds.INT, kinds.FLOAT) else {}
            )
        elif attr.kind is kinds.INT and not attr.is_list:
            changes = INT_MISTAKES
        for name, change in changes.items():
            yield f"{attr.name}: {name}", attr.name, change(list(value) if attr.is_list else value)


def in_another_dtype(signature, attr, inputs, attrs):
    def other(dtype):
        usual = [tf.float64, tf.float32, tf.int64, tf.int32]
        allowed = [each for each in (*usual, *attr.allowed) if each in (attr.allowed or usual)]
        return next(each for each in allowed if each != dtype)

    def cast(x):
        return tf.constant(tf.get_static_value(x).astype(other(x.dtype).as_numpy_dtype))

    if attr.name in signature.passed_attrs:
        return inputs, attrs | {attr.name: other(attrs.get(attr.name, attr.default))}
    pairs = zip(signature.inputs, inputs, strict=False)
    return [
        tf.nest.map_structure(cast, x) if arg.type_attr == attr.name and not arg.is_ref else x
        for arg, x in pairs
    ], attrs


def call(op_type, inputs, attrs, mistake):
    inputs, attrs = list(inputs), dict(attrs)
    where, wrong = next(m[1:] for m in mistakes(op_type, inputs, attrs) if m[0] == mistake)
    if isinstance(where, str):
        attrs[where] = wrong
    elif not isinstance(where, int):
        inputs, attrs = in_another_dtype(describe(op_type).signature, where, inputs, attrs)
    elif isinstance(inputs[where], list):
        inputs[where] = inputs[where][:-1] + ([wrong()] if wrong else [])
    else:
        inputs[where] = wrong()
    known = describe(op_type).signature.attrs
    inst = registry.binding_of(op_type)(
        *inputs, **{known[k].python_name: v for k, v in attrs.items()}
    )
    return node_of(inst), accessors.outputs(inst)


def program(op_type, seed, folder, build):
    """Returns what to fetch, and what to run besides. `build` takes the inputs and attrs."""
    extension = describe(op_type).extension
    if extension and (cases := extension.cases(seed)):
        inputs = tf.nest.map_structure(tf.constant, list(cases[0].inputs))
        _, outputs = build(inputs, dict(cases[0].attrs))
        return dict(enumerate(tf.nest.flatten(outputs))), []
    case = verdicts.stock_cases(op_type, seed)[0]
    trial = Trial(case, lambda _, inputs, attrs, name: build(inputs, attrs), Path(folder), False)
    return trial.observed, trial.targets


def list_mistakes(op_type, seed):
    found = []

    def note(inputs, attrs):
        found.extend(name for name, *_ in mistakes(op_type, inputs, attrs))
        raise StopIteration  # nothing further is needed

    op = describe(op_type)
    if not op.must_lower and verdicts.reason_to_skip(op_type, running.Target()):
        return []
    for mode in (tf.Graph().as_default(), contextlib.nullcontext()):
        with mode, tempfile.TemporaryDirectory() as folder, contextlib.suppress(Exception):
            program(op_type, seed, folder, note)
    return list(dict.fromkeys(found))


@contextlib.contextmanager
def leaving_if_idle():
    """A queue that is asked for more than it holds rightly waits, and so do ops like it."""
    done = threading.Event()

    def watch():
        used = time.process_time()
        while not done.wait(1):
            if -used + (used := time.process_time()) < 0.002:
                os._exit(WAITING)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@leaving_if_idle()
def attempt(task, seed):
    run_wrongly(*task.split(" ", 2), seed)
    gc.collect()  # a graph that TensorFlow has left locked hangs when it is freed


def run_wrongly(op_type, mode, mistake, seed):
    graph = tf.Graph()
    with (
        graph.as_default() if mode == "graph" else contextlib.nullcontext(),
        tempfile.TemporaryDirectory() as folder,
        contextlib.suppress(Exception),
    ):
        fetches, targets = program(
            op_type, seed, folder, functools.partial(call, op_type, mistake=mistake)
        )
        if mode == "graph":
            running.run_plainly(graph, fetches, targets, {})


def sweep(op_types, seed=0, share=1.0):
    """Yields each call that is made; with how it ended its process, if it did."""
    jobs = min(os.cpu_count() or 1, 8)
    listed = dict(workers.run_all(functools.partial(list_mistakes, seed=seed), op_types, jobs, 60))
    tasks = [
        f"{op_type} {mode} {mistake}"
        for op_type in op_types
        for mistake in listed[op_type]
        for mode in ("eager", "graph")
    ]
    chosen = set(random.Random(seed).sample(tasks, round(len(tasks) * share)))
    tasks = [task for task in tasks if task in chosen]
    for task, why in workers.run_all(functools.partial(attempt, seed=seed), tasks, jobs + 1, 20):
        # With last words after it, the worker went idle on its way to an abort.
        yield task, None if why is None or why.endswith(f"(exit status {WAITING})") else str(why)


if __name__ == "__main__":
    from tests.runtime.sweep import sweep  # under the name by which workers can import it

    parser = argparse.ArgumentParser(prog="python -m tests.runtime.sweep")
    parser.add_argument("ops", nargs="*", metavar="OP", default=["*"], help="names or globs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1.0, help="of the calls, chosen at random")
    args = parser.parse_args()
    every = sorted(set(registry.spellings().values()))
    chosen = [op for op in every if any(fnmatch.fnmatchcase(op, glob) for glob in args.ops)]
    calls = findings = 0
    for task, why in sweep(chosen, args.seed, args.share):
        calls, findings = calls + 1, findings + ("died" in (why or ""))  # not an endless loop
        if why:
            print(f"{task}: {why}", flush=True)
    print(f"{findings} of {calls} calls ended the process")
    sys.exit(bool(findings))
