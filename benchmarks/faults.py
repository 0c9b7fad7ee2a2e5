"""`tfops.compare` as a fault finder: what it finds, and the false alarms that it raises."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

import tfops
from benchmarks import boundary_faults
from benchmarks.mutants import mutants
from benchmarks.timing import Result
from tfops import Model
from tfops.execution.inputs.planning import run_once
from tfops.execution.options import Options
from tfops.execution.session_backend import SessionBackend, Settings
from tfops.ir.passes import simplify
from tfops.models import signatures

SEED = int(os.environ.get("SEED", 0))  # of the mutants and of their searches
PER_MODEL = 26
SEEDS = 10
# The file of each model in TFOPS_MODELS, with its inputs and outputs where it has no signature.
OUTSIDE = {
    "counter": None,
    "half_plus_two": None,
    "half_plus_two_tf2": None,
    "regression_checkpoint": (["X:0"], ["pred:0"]),
    "lstm.pb": (None, ["output:0"]),
    "fsrcnn_checkpoint": (["IteratorGetNext:0"], ["NCHW_output:0"]),
    "kws_lstm/LSTM_S.pb": (None, ["labels_softmax:0"]),
    "mtcnn/mtcnn.pb": (None, ["box:0", "prob:0", "landmarks:0"]),
}

# Mutants that change no result, by a regular expression for the node and its change. These
# labels are a model's, from reading each survivor.
HARMLESS = {
    r"while/add_1 .* (becomes Sub|is dropped)|while/Less(_1)? .* LessEqual"
    r"|(Less/y|Max/input) |while/LogicalAnd ": (
        "a Keras loop has two counters with the same bound, and either one ends it"
    ),
    r"strided_slice(_\d)?/stack_1 ": "a slice that drops its axis ignores its end",
    r"lstm/strided_slice_3/stack ": "the first of a list of one is its last",
    r"functional/gru/gru_cell/": "Keras runs the cell once before the loop, only for its shape",
    r"functional/embedding/add ": "it serves negative ids, and a vocabulary gives none",
    r"attention(_\d)?/key/(Reshape|Add|bias) ": "a softmax cancels the bias of the keys",
    r"goes from -2.37267e\+38": "the mask is as good as infinite either way",
    r"moments/(Mean_2|Square_1|Sub_1|variance) ": "it corrects the variance by a mean that is zero",
    r"ParseExample/key_x2 ": "no signature reads the parsed feature",
    r"max_pooling2d(_\d)?/MaxPool2d .* padding": "the model runs only on even sizes",
    r"batch_paddings/sub .* swapped": "a number and its negative are equal modulo 2",
    r"Repeat_1/ExpandDims/dim ": "the tiled elements end up in the same order",
}


def keras_models(folder: Path) -> Iterator[tuple[str, Model]]:
    """Those of the tests. No weight is left at 0 or 1, as a new model's biases and norms are."""
    zoo = importlib.import_module("tests.models.zoo")  # the tests have no annotations
    for name, make in {**zoo.KERAS, "encoder_decoder": zoo.keras_models.encoder_decoder}.items():
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        model, random = make(), np.random.default_rng(0)
        for weight in model.weights:
            if weight.dtype == "float32" and np.ptp(weight.numpy()) == 0:
                weight.assign(weight + random.uniform(0.05, 0.3, weight.shape).astype("f"))
        model.export(folder / name, verbose=False)
        yield name, Model.load(folder / name)


def all_models(folder: Path) -> Iterator[tuple[str, Model]]:
    yield from keras_models(folder)
    for name, ends in OUTSIDE.items() if "TFOPS_MODELS" in os.environ else ():
        path = Path(os.environ["TFOPS_MODELS"], name)
        yield Path(name).parts[0], Model.load(path, None, *ends or ())


def simplified(model: Model) -> Model:
    with contextlib.suppress(tfops.GraphError):
        model = model.freeze()
    return model.transform(simplify)


def single_draw_differs(first: Model, second: Model) -> bool:
    """One draw from [0, 1) for the default signature, judged by its largest magnitude."""
    name = signatures.in_order(first.signatures)[0]
    own, other = (SessionBackend(each, Settings()) for each in (first, second))
    other.limit(20)
    _, feeds, expected = run_once(own, Options(signature=name))
    found = other.run(name, feeds).results
    for [a], [b] in ((expected[key], found[key]) for key in expected):
        if a.shape != b.shape or (a.dtype.kind != "f" and not np.array_equal(a, b)):
            return True
        if a.dtype.kind == "f" and a.size:
            scale = np.abs(a[np.isfinite(a)]).max(initial=0) or 1
            if not np.allclose(a, b, 0, 1e-4 * scale, equal_nan=True):
                return True
    return False


def why_harmless(model: Model, where: str) -> str | None:
    if where.endswith("(Conv2D) has another padding"):
        with contextlib.suppress(tfops.GraphError):  # it is inside a function
            if model.graph.node(where.split()[0]).inputs[1].get_shape()[:2] == [1, 1]:
                return "a 1x1 kernel needs no padding"
    return next((why for pattern, why in HARMLESS.items() if re.search(pattern, where)), None)


def faults(models: dict[str, Model]) -> Iterator[Result]:
    """A mutant that fails on its first input would be found by anyone, and does not count."""
    counts: Counter[str] = Counter()
    for name, whole in models.items():
        model, taken = simplified(whole), 0
        for mutant in mutants(model, SEED):
            if taken == PER_MODEL:
                break
            try:
                is_found_at_once = single_draw_differs(model, mutant.model)
            except tfops.Error:
                continue
            taken += 1
            found = tfops.compare(model, mutant.model, seed=SEED)
            reason = why_harmless(model, mutant.where) if found.ok else None
            counts.update(["harmless"] if reason else ["faults"])
            counts.update(
                ["search"] * (not found.ok) + ["single"] * (is_found_at_once and not reason)
            )
            if found.ok:
                print(f"  {name}: {mutant.where}: {reason or 'MISSED'}", flush=True)
    for kind, first, second in boundary_faults.pairs(SEED):
        is_found = not tfops.compare(first, second, seed=SEED).ok
        counts.update(["faults", "boundaries", *["search", "at boundaries"] * is_found])
        if not is_found:
            print(f"  {kind}: MISSED", flush=True)
    total, detail = counts["faults"], f"{counts['harmless']} of them change nothing"
    everything, found_count = total + counts["harmless"], counts["search"]
    yield Result(f"Mutants of {len(models)} models, and pairs", everything, "", 300, True, detail)
    detail = f"{counts['at boundaries']} of {counts['boundaries']}"
    share = counts["at boundaries"] / counts["boundaries"]
    yield Result("Share of the faults at boundaries that are found", share, "", 0.97, True, detail)
    detail = f"{found_count} of {everything}; no target, since a harmless one cannot be found"
    yield Result("Share of all that are found", found_count / everything, "", 0, True, detail)
    detail = f"{found_count} of {total}; one draw from [0, 1) finds {counts['single']} mutants"
    yield Result("Share of those not harmless", found_count / total, "", 0.97, True, detail)


def false_alarms(models: dict[str, Model]) -> Iterator[Result]:
    alarms = runs = 0
    for name, model in models.items():
        for way, second in (("simplified", simplified(model)), ("XLA", None)):
            for seed in range(SEED * SEEDS, (SEED + 1) * SEEDS):
                found = tfops.compare(model, second, jit=second is None, seed=seed)
                runs, alarms = runs + 1, alarms + (not found.ok)
                if not found.ok:
                    print(f"  alarm for {name}, {way}, seed {seed}: {found}", flush=True)
    yield Result("False alarms", alarms, "", 0, False, f"in {runs} comparisons")


def results() -> Iterator[Result]:
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as scratch:
        models = dict(all_models(Path(scratch)))
    parts = os.environ.get("PARTS", "faults alarms").split()
    yield from faults(models) if "faults" in parts else ()
    yield from false_alarms(models) if "alarms" in parts else ()
