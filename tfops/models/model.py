"""Model: a graph with its signatures, weights, tables and assets."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from tfops.errors import ArgumentTypeError, DifferenceError, Error
from tfops.graphs.graph_defs import GraphSource
from tfops.ir import GraphIr
from tfops.ir.rewriting.pipelines import Step
from tfops.models import (
    exposing,
    freezing,
    live,
    optimizing,
    porting,
    safety,
    signatures,
    transforming,
)
from tfops.models.comparing.feeds import Ranges, Shapes
from tfops.models.comparing.planning import Options
from tfops.models.contents import Contents
from tfops.models.reading import loading
from tfops.models.running import Runner, fetchable, loaded
from tfops.models.signatures import Signature
from tfops.models.writing import originals, saving
from tfops.sessions.session import Session
from tfops.types import Array, DTypeLike


class Model:
    """A graph with its signatures, weights, tables and assets.

    Make one with `load`, `from_function` or `from_graph`. It never changes: `freeze` and
    `transform` return new ones.
    """

    def __init__(self, contents: Contents) -> None:
        if not isinstance(contents, Contents):
            raise ArgumentTypeError("make a Model with Model.load(path)")
        self._contents = contents
        self._runners: dict[tuple[str | None, bool], Runner] = {}
        self._lock = threading.Lock()

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        tags: str | Iterable[str] | None = None,
        inputs: Iterable[str] | None = None,
        outputs: Iterable[str] | None = None,
    ) -> Self:
        """Reads a SavedModel, a GraphDef, a MetaGraph beside its checkpoint, or an IR file.

        Args:
            path: A file or a folder.
            tags: They choose among a SavedModel's MetaGraphs.
            inputs: Tensor names. With `outputs`, they are the keys of the one signature
                `serving_default`. For a file with no signatures, the default is its placeholders.
            outputs: Tensor names. For a file with no signatures, the default is what nothing reads.

        Raises:
            ModelError: The path holds no model. The message says what it holds instead.

        >>> Model.from_function(tf.exp, x=0.0).save("exp")
        >>> float(Model.load("exp").run({"x": 0.0})["output_0"])
        1.0
        """
        return cls(loading.load(path, tags, inputs, outputs))

    @classmethod
    def from_function(cls, function: Callable[..., object], /, **inputs: object) -> Self:
        """Traces a function, a `tf.function` or a Keras model, with its variables' present values.

        Args:
            function: It gets the inputs by name, or in order if it has no such parameters. If it
                returns a dict, those are the outputs' keys; otherwise `output_0` and so on.
            inputs: A `tf.TensorSpec` or an example array for each input, by key.

        Raises:
            GraphError: The function uses a table, which only a saved model can hold.

        >>> model = Model.from_function(tf.nn.relu, x=tf.TensorSpec([None]))
        >>> model.run({"x": [-1.0, 2.0]})["output_0"].tolist()
        [0.0, 2.0]
        """
        try:
            return cls(live.from_function(function, inputs))
        except Error as error:
            raise error.within("from_function") from None

    @classmethod
    def from_graph(
        cls,
        graph: GraphSource,
        inputs: live.Side = None,
        outputs: live.Side = None,
        session: object = None,
    ) -> Self:
        """Makes a model of a `tf.Graph`, a GraphDef or a GraphIr.

        Args:
            graph: Only what the outputs need is taken from it.
            inputs: Tensors, Insts or names, in a list or by key. By default, the placeholders.
            outputs: The same. By default, what nothing reads.
            session: A `tfops.Session`, or one of TensorFlow's, that holds the variables' values.

        Raises:
            GraphError: The graph has a variable, and there is no session.
        """
        try:
            return cls(live.from_graph(graph, inputs, outputs, session))
        except Error as error:
            raise error.within("from_graph") from None

    @property
    def graph(self) -> GraphIr:
        """The graph that the signatures run, with its calls inlined."""
        return self._contents.graph

    @property
    def signatures(self) -> Mapping[str, Signature]:
        """The signatures by name, each with the tensors of its inputs and outputs."""
        found = self._contents.signatures.items()
        return MappingProxyType({name: signatures.view(each) for name, each in found})

    @property
    def variables(self) -> Mapping[str, Array]:
        """The stored values, read-only, by the names of their nodes."""
        return MappingProxyType({n: value.numpy() for n, value in self._contents.weights.items()})

    def run(
        self,
        feeds: Mapping[str, object],
        signature: str | None = None,
        *,
        device: str | None = None,
        jit: bool = False,
        outputs: Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """Runs a signature, and returns its outputs by key, as NumPy values.

        What a run writes is seen by the next with the same `device` and `jit`, and is not saved.
        On the CPU, a model that was written for a GPU runs as `passes.for_cpu` translates it,
        and a warning says so.

        Args:
            feeds: A value for each input, by key.
            signature: By default it is `serving_default`, or the only one.
            device: "cpu", "gpu" or a TensorFlow device string.
            jit: Whether XLA compiles the nodes that it can.
            outputs: The names of tensors of `graph`. They are returned under these names, in
                place of the signature's outputs.

        Raises:
            FeedError: A feed is missing, or does not fit its input.
            GraphError: The graph has no such tensor, or it is inside a TensorFlow 1 loop.
            RunError: A kernel failed.
        """
        offered = self._contents.signatures
        chosen = offered[signatures.choose(offered, signature, "the model")]
        if outputs is not None:
            chosen = signatures.fetching(chosen, fetchable(self.graph, outputs))
        with self._lock:
            if (device, jit) not in self._runners:
                contents, notes, _ = porting.runnable(self._contents, device)
                for note in notes:
                    warnings.warn(note, stacklevel=2)
                model = loaded(contents)
                session = Session(model.graph_def, device=device, jit=jit)
                self._runners[device, jit] = Runner(model, session)
        return self._runners[device, jit].run(chosen, feeds)

    def freeze(self) -> Self:
        """Returns a copy whose variables are constants, in loops and branches too.

        Raises:
            GraphError: A signature writes a variable, or the weights take 2 GB.

        >>> gain = tf.Variable(2.0)
        >>> dict(Model.from_function(lambda x: x * gain, x=1.0).freeze().variables)
        {}
        """
        return type(self)(freezing.frozen(self._contents))

    def transform(self, f: Callable[[GraphIr], GraphIr]) -> Self:
        """Returns a copy with the graph `f(self.graph)`. It does not check the results.

        Args:
            f: A pass. It must keep the names of the signatures' tensors.

        Raises:
            GraphError: The new graph lacks an input or an output, or has a new variable.
        """
        graph = f(self.graph)
        try:
            contents = transforming.with_graph(self._contents, graph)
        except Error as error:
            raise error.within("transform") from None
        known = {name for name, _ in self.graph.outputs}
        if added := [name for name, _ in graph.outputs if name not in known]:
            warnings.warn(
                f"transform: the new output {added[0]!r} is in no signature, so `run` and a saved "
                "model do not give it; expose it with model.with_signature(name, inputs={key: "
                f"tensor_name}}, outputs={{key: {added[0]!r}}})",
                stacklevel=2,
            )
        return type(self)(contents)

    def with_signature(
        self, name: str, *, inputs: Mapping[str, str], outputs: Mapping[str, str]
    ) -> Self:
        """Returns a copy with one more signature, or with another under this name.

        Args:
            name: The signature's, such as "serving_default".
            inputs: From keys to the names of inputs of `graph`.
            outputs: From keys to the names of any tensors in `graph`.

        Raises:
            GraphError: The graph has no such tensor, or the outputs need another input.

        >>> model = Model.from_function(lambda x: tf.exp(x, name="inner") + 1, x=0.0)
        >>> model = model.with_signature("early", inputs={"x": "x:0"}, outputs={"y": "inner:0"})
        >>> float(model.run({"x": 0.0}, "early")["y"])
        1.0
        """
        try:
            return type(self)(exposing.with_signature(self._contents, name, inputs, outputs))
        except Error as error:
            raise error.within("with_signature") from None

    def optimize(
        self,
        passes: Sequence[Step] = (),
        constants: Mapping[str, object] | None = None,
        shapes: Shapes | None = None,
        dtype: DTypeLike[object] | None = None,
        tflite: bool = False,
        feeds: Mapping[str, object] | None = None,
        *,
        ranges: Ranges | None = None,
        tolerance: float | None = None,
        trials: int | None = None,
        seed: int = 0,
        strict: bool = False,
        allow_io: bool = False,
        device: str = "cpu",
        keep: Sequence[str] = (),
    ) -> Self:
        """Returns a frozen and simplified copy, in which a search has found no difference.

        It is all that `tfops optimize` does but print and write. Variables that cannot be frozen
        stay, outputs may be unproved, and the search may have had limits; each is a warning.

        Args:
            passes: Passes, Rules or functions. Each runs once, after `simplify`.
            constants: Values for inputs, by key. Those become constants, and are inputs no more.
            shapes: Sizes or names for the inputs' open sizes, by key.
            dtype: float16 or bfloat16, for `cast_floats`.
            tflite: Whether the result may use only TensorFlow Lite's built-in ops.
            feeds: For the check. It and `ranges`, `tolerance`, `trials` and `seed` are those of
                `tfops.compare`.
            strict: Whether an unproved output is an error.
            allow_io: Whether the check runs the nodes that write files or open sockets.
            device: Where the result will run. For "cpu" it goes through `for_cpu`; "gpu" keeps
                its devices, its layouts and cuDNN's ops.
            keep: The nodes that stay float32, as for `cast_floats`.

        Raises:
            DifferenceError: The result differs. It names the first pass after which it does.

        >>> model = Model.from_function(lambda x: tf.exp(x * 1 + 0), x=tf.TensorSpec([None]))
        >>> [node.op_type for node in model.optimize().graph.nodes]
        ['Placeholder', 'Exp', 'Identity']
        """
        safety.warn_of_io(self._contents, "the model", allow_io)
        target = optimizing.Target(passes, constants or {}, dtype, tflite, False, device, keep)
        options = Options(feeds or {}, shapes or {}, ranges or {}, None, tolerance, seed, trials)
        result = optimizing.optimized(self._contents, target, options, allow_io)
        found = result.comparison
        if not found.ok or (strict and found.unproved):
            where = f", first after {result.culprit}" if result.culprit else ""
            problem = "is not proved" if found.ok else f"differs from the original{where}"
            notes = "".join(f"\n{note}" for note in result.notes)
            error = DifferenceError(f"optimize: the result {problem}.\n{found}{notes}")
            error.comparison = found
            raise error
        for note in (
            *result.notes,
            *(f"{k} is unproved: {why}" for k, why in found.unproved.items()),
            *found.notes,
        ):
            warnings.warn(note, stacklevel=2)
        return type(self)(result.contents)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a SavedModel folder; or if the model has no state, a `.pb`, `.pbtxt` or `.json`.

        Args:
            path: Its suffix chooses the format. If the save fails, what was there is left whole.
                If the model was loaded from there, the original is first copied to a name beside
                it, such as `net.orig`, and a warning says so.

        Raises:
            ModelError: The format cannot hold the model, or the folder holds other files.
        """
        saving.require_place(place := Path(path))
        with originals.keeping(place, self._contents.source.present()) as copy:
            saving.save(self._contents, place)
        if copy:
            warnings.warn(f"The original of {path} is kept as {copy}", stacklevel=2)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._contents,)

    def __repr__(self) -> str:
        contents = self._contents
        return (
            f"<Model of {len(self.graph.nodes)} nodes and {len(contents.weights)} variables, "
            f"with the signatures {list(contents.signatures)}>"
        )


def contents_of(model: Model) -> Contents:
    return model._contents
