"""Model: a graph with its signatures, weights, tables and assets, and what can be done with it."""

from __future__ import annotations

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, Self, TypedDict, Unpack

import tensorflow as tf

from tfops.calling import functions
from tfops.calling.module import ModelModule
from tfops.calling.preparing import prepared
from tfops.errors import Error
from tfops.execution.options import Arrays, Options, Ranges, Shapes, Tolerance
from tfops.execution.serving import Runners
from tfops.graphs.graph_defs import GraphSource
from tfops.ir import GraphIr
from tfops.ir.rewriting.pipelines import Step
from tfops.models import fixed_inputs, freezing, from_tensorflow, signatures, transforming
from tfops.models.data import ModelData, Selection
from tfops.models.reading import loading
from tfops.models.writing import saving
from tfops.tools import finite, optimization, optimizing, profiling, recording, reshaping
from tfops.tools.inspection import surveying
from tfops.tools.inspection.summary import Summary
from tfops.tools.profiling import Profile
from tfops.tools.recording import Recording, RunOptions
from tfops.tools.source import package
from tfops.types import Array, DTypeLike


class LiteOptions(TypedDict, total=False):
    """The arguments that `to_tflite` shares with `optimize`."""

    passes: Sequence[Step]
    constants: Mapping[str, object] | None
    shapes: Shapes | None
    feeds: Arrays | None
    ranges: Ranges | None
    tolerance: Tolerance | None
    trials: int | None
    seed: int
    strict: bool
    allow_io: bool
    rename: Mapping[str, str] | None


class Model(ModelData):
    """A graph with its signatures, weights, tables and assets.

    Make one with `load`, `from_function` or `from_graph`. It never changes: its methods return new
    ones, which share its weights.

    Attributes:
        graph: The GraphIr that the signatures run, with its calls inlined.
        signatures: A Signature for each name.
    """

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        tags: str | Iterable[str] | None = None,
        inputs: Iterable[str] | None = None,
        outputs: Iterable[str] | None = None,
        *,
        signature: str | None = None,
        cuts: Iterable[str] = (),
    ) -> Self:
        """Reads a SavedModel, a GraphDef, a MetaGraph beside its checkpoint, or an IR file.

        Args:
            path: A file or a folder.
            tags: They choose among a SavedModel's MetaGraphs.
            inputs: Tensor names. With `outputs`, they are the keys of the one signature
                `serving_default`. For a file with no signatures, the default is its placeholders.
            outputs: Tensor names. For a file with no signatures, the default is what nothing reads.
                Without `inputs`, a file's signature keeps its inputs, and these may be its keys.
            signature: The only one to load. By default all are.
            cuts: Names of inner tensors that become inputs, in place of what they are made from.

        Raises:
            ModelError: The path holds no model. The message says what it holds instead.

        >>> Model.from_function(tf.exp, x=0.0).save("exp")
        >>> float(Model.load("exp").run({"x": 0.0})["output_0"])
        1.0
        """
        return loading.load(cls, path, Selection(tags, inputs, outputs, signature, cuts))

    @classmethod
    def from_function(cls, function: Callable[..., object], /, **inputs: object) -> Self:
        """Traces a function, a `tf.function` or a Keras model, with its variables' present values.

        Args:
            function: It gets the inputs by name, or in order if it has no such parameters. If it
                returns a dict, those are the outputs' keys; otherwise `output_0` and so on.
            inputs: For each key, a `tf.TensorSpec`; an example array; or a dtype and a shape whose
                sizes may be names, as in `(tf.float32, ["batch", 3])`.

        Raises:
            GraphError: The function uses a table that belongs to no Model that it calls.

        >>> model = Model.from_function(tf.nn.relu, x=tf.TensorSpec([None]))
        >>> model.run({"x": [-1.0, 2.0]})["output_0"].tolist()
        [0.0, 2.0]
        """
        try:
            return from_tensorflow.from_function(cls, function, inputs)
        except Error as error:
            raise error.within("from_function") from None

    @classmethod
    def from_graph(
        cls,
        graph: GraphSource,
        inputs: from_tensorflow.Side = None,
        outputs: from_tensorflow.Side = None,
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
            return from_tensorflow.from_graph(cls, graph, inputs, outputs, session)
        except Error as error:
            raise error.within("from_graph") from None

    @property
    def variables(self) -> Mapping[str, Array]:
        """The stored values, read-only, by the names of their nodes."""
        return MappingProxyType({n: value.numpy() for n, value in self.weights.items()})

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
        A node runs on the CPU if its own device is not here, or has no kernel for it. One that the
        CPU cannot run either is translated as by `passes.for_cpu`, and a warning says so.

        Args:
            feeds: A value for each input, by key.
            signature: By default it is `serving_default`, or the only one.
            device: "cpu", "gpu" or a TensorFlow device string. By default a GPU, if there is one.
            jit: Whether XLA compiles the nodes that it can.
            outputs: The names of tensors of `graph`. They are returned under these names, in
                place of the signature's outputs.

        Raises:
            FeedError: A feed is missing, or does not fit its input.
            GraphError: The graph has no such tensor, or it is inside a TensorFlow 1 loop.
            RunError: A kernel failed.
        """
        chosen = self.signatures[signatures.choose(self.signatures, signature, "the model")]
        if outputs is not None:
            chosen = signatures.fetching(chosen, signatures.fetchable(self.graph, outputs))
        return self._runners.get(self, device, jit).run(chosen, feeds)

    @functools.cached_property
    def _runners(self) -> Runners:
        return Runners()

    def __call__(self, signature: str | None = None, /, **inputs: object) -> dict[str, Any]:
        """Applies a signature to tensors: eagerly, under a tape, or while a function is traced.

        It returns the outputs by key. What a call writes is seen by the next, and is not saved.

        Args:
            signature: By default it is `serving_default`, or the only one.
            inputs: A tensor, an Inst, an array or a literal for each input, by key.

        Raises:
            Error: A key, a dtype or a shape is wrong. The message lists the signature.

        >>> double = Model.from_function(lambda x: {"y": 2 * x}, x=0.0)
        >>> twice = Model.from_function(lambda x: double(x=double(x=x)["y"]), x=0.0)
        >>> float(twice(x=3.0)["y"])
        12.0
        """
        if not tf.compat.v1.executing_eagerly_outside_functions():
            return functions.in_a_plain_graph(*prepared(self), signature, inputs)
        return self._caller(signature, inputs)

    @functools.cached_property
    def _caller(self) -> functions.Caller:
        with tf.init_scope():
            return functions.Caller(*prepared(dataclasses.replace(self)))

    def to_module(self, trainable: str | Sequence[str] = "*") -> tf.Module:
        """Returns a `tf.Module` that is called as the model is, and whose variables can be trained.

        Training does not change the model. `Model.from_function` takes the module in again.

        Args:
            trainable: Globs for the names of the weights that become its variables, also where the
                model is frozen. Moving statistics, masks, scalars and shapes are no weights; but
                an exact name chooses any float.

        Raises:
            ArgumentValueError: A glob matches no weight. The message lists them.

        >>> model = Model.from_function(lambda x: x @ tf.ones([2, 3], name="w") / 2, x=[[1.0, 2.0]])
        >>> [variable.name for variable in model.to_module().variables]
        ['w:0']
        """
        with tf.init_scope():
            return ModelModule(self, trainable)

    def record(self, feeds: Arrays | None = None, **options: Unpack[RunOptions]) -> Recording:
        """Runs a signature once from its stored state, as `tfops run` does.

        Unlike `run`, it draws any inputs that are missing, and it leaves out the nodes that write
        files or open sockets unless `allow_io` is true.

        Args:
            feeds: Values for some or all inputs, by key, or an `.npz` file of them.
            options: `signature`, `device` and `jit`, as for `run`; and `shapes`, `ranges`, `seed`
                and `allow_io`, as for `tfops.compare`.

        >>> model = Model.from_function(tf.exp, x=[0.0])
        >>> tfops.compare(model, expect=model.record().arrays).ok
        True
        """
        return recording.record(self, feeds, **options)

    def profile(self, feeds: Arrays | None = None, **options: Unpack[RunOptions]) -> Profile:
        """Returns the `name`, `op_type` and `seconds` of each node, with the slowest first.

        The model runs under TensorFlow's default optimiser, as in a server, so some nodes are fused
        or gone. The arguments are those of `record`.
        """
        return profiling.profile(self, feeds, **options)

    def check_finite(self, feeds: Arrays | None = None, **options: Unpack[RunOptions]) -> None:
        """Runs the model, and looks at every tensor. The arguments are those of `record`.

        Raises:
            NotFiniteError: It names the first node that makes a NaN or an infinity.

        >>> Model.from_function(tf.sqrt, x=1.0).check_finite({"x": 4.0})
        """
        finite.check_finite(self, feeds, **options)

    def inspect(self, shapes: Shapes | None = None, *, signature: str | None = None) -> Summary:
        """Returns its parameters, multiply-adds and symbolic shapes. See `tfops.inspect`.

        >>> model = Model.from_function(lambda x: x @ tf.ones([3, 4]), x=tf.TensorSpec([None, 3]))
        >>> summary = model.inspect({"x": ["n", 3]})
        >>> summary.parameters, summary.multiply_adds
        (12, 12*n)
        """
        return surveying.inspect(self, shapes, signature=signature)

    def freeze(self) -> Self:
        """Returns a copy whose variables are constants, in loops and branches too.

        Raises:
            GraphError: A signature writes a variable, or the weights take 2 GB.

        >>> gain = tf.Variable(2.0)
        >>> dict(Model.from_function(lambda x: x * gain, x=1.0).freeze().variables)
        {}
        """
        return freezing.frozen(self)

    def transform(self, f: Callable[[GraphIr], GraphIr]) -> Self:
        """Returns a copy with the graph `f(self.graph)`. It does not check the results.

        Args:
            f: A pass. It must keep the names of the signatures' tensors.

        Raises:
            GraphError: The new graph lacks an input or an output, or has a new variable.
        """
        graph = f(self.graph)
        try:
            result = transforming.with_graph(self, graph)
        except Error as error:
            raise error.within("transform") from None
        known = {name for name, _ in self.graph.outputs}
        if added := [name for name, _ in graph.outputs if name not in known]:
            warnings.warn(
                f"transform: the new output {added[0]!r} is in no signature, so a run and a saved "
                "model do not give it; expose it with model.with_signature(name, inputs={key: "
                f"tensor_name}}, outputs={{key: {added[0]!r}}})",
                stacklevel=2,
            )
        return result

    def with_signature(
        self, name: str, *, inputs: Mapping[str, str], outputs: Mapping[str, str]
    ) -> Self:
        """Returns a copy with one more signature, or with another under this name.

        Args:
            name: The signature's, such as "serving_default".
            inputs: From keys to the names of tensors of `graph`. An inner one cuts the graph there.
            outputs: From keys to the names of any tensors in `graph`.

        Raises:
            GraphError: The graph has no such tensor, or the outputs need another input.

        >>> model = Model.from_function(lambda x: tf.exp(x, name="inner") + 1, x=0.0)
        >>> model = model.with_signature("early", inputs={"x": "x:0"}, outputs={"y": "inner:0"})
        >>> float(model.run({"x": 0.0}, "early")["y"])
        1.0
        """
        try:
            return transforming.with_signature(self, name, inputs, outputs)
        except Error as error:
            raise error.within("with_signature") from None

    def with_variables(self, values: Mapping[str, object]) -> Self:
        """Returns a copy in which these variables, or frozen weights, have other values.

        Args:
            values: Arrays or tensors of the same shapes, by the names of their nodes.

        Raises:
            Error: There is no such name, or a value does not fit.

        >>> gain = tf.Variable(2.0, name="gain")
        >>> model = Model.from_function(lambda x: x * gain, x=1.0).with_variables({"gain": 5})
        >>> float(model.run({"x": 1})["output_0"])
        5.0
        """
        try:
            return fixed_inputs.with_variables(self, values)
        except Error as error:
            raise error.within("with_variables") from None

    def with_shapes(self, shapes: Shapes, *, ranges: Ranges | None = None) -> Self:
        """Returns a copy whose inputs have these sizes, which it opens, fixes or changes.

        A batch that is baked into the graph's constants changes too. That is checked: each row of
        a new batch must give what this model gives for that row alone.

        Args:
            shapes: By key. A name or None is an open size.
            ranges: For the inputs that the check draws, as for `tfops.compare`.

        Raises:
            GraphError: A node mixes the rows, or needs the old size. The message names it.

        >>> model = Model.from_function(lambda x: tf.reshape(x, [1, 6]), x=tf.TensorSpec([1, 2, 3]))
        >>> model.with_shapes({"x": ["n", 2, 3]}).inspect().outputs["output_0"].shape
        (n, 6)
        """
        return reshaping.with_shapes(self, shapes, Options.of(None, None, ranges), none_opens=True)

    def with_constants(self, values: Mapping[str, object]) -> Self:
        """Returns a copy in which these inputs are constants, and are in no signature.

        Args:
            values: By key. A string for an input of another dtype is read as a Python literal.

        Raises:
            FeedError: There is no such input, or the value does not fit it.

        >>> model = Model.from_function(tf.multiply, x=1.0, y=1.0).with_constants({"y": 3})
        >>> float(model.run({"x": 2})["output_0"])
        6.0
        """
        return fixed_inputs.with_constants(self, values)

    def optimize(
        self,
        passes: Sequence[Step] = (),
        constants: Mapping[str, object] | None = None,
        shapes: Shapes | None = None,
        dtype: DTypeLike[object] | None = None,
        tflite: bool = False,
        feeds: Arrays | None = None,
        *,
        ranges: Ranges | None = None,
        tolerance: Tolerance | None = None,
        trials: int | None = None,
        seed: int = 0,
        strict: bool = False,
        allow_io: bool = False,
        device: str = "cpu",
        keep: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        tune: bool = False,
    ) -> Self:
        """Returns a frozen and simplified copy, in which a search has found no difference.

        Variables that cannot be frozen stay, outputs may be unproved, and the search may have had
        limits; each is a warning. `tfops.optimize` gives the command's whole report instead.

        Args:
            passes: Passes, Rules or functions. Each runs once, after `simplify`.
            constants: Values for inputs, by key. Those become constants, and are inputs no more.
            shapes: Sizes or names by key, as for `with_shapes`; but None leaves a size as it is.
            dtype: float16 or bfloat16, for `cast_floats`.
            tflite: Whether the result may use only TensorFlow Lite's built-in ops.
            feeds: For the check. It and `ranges`, `tolerance`, `trials` and `seed` are those of
                `tfops.compare`.
            strict: Whether an unproved output is an error.
            allow_io: Whether the check runs the nodes that write files or open sockets.
            device: Where the result will run. For "cpu" it goes through `for_cpu`; "gpu" keeps
                its devices, its layouts and cuDNN's ops, and is checked on a GPU if there is one.
            keep: The nodes that stay float32, as for `cast_floats`.
            rename: New keys for inputs and outputs, by the old ones. Other arguments use the old.
            tune: Whether to build faster forms that only TensorFlow runs, time each on `feeds` or
                `shapes`, and keep the fastest. Each of `passes` is then one more such form.

        Raises:
            DifferenceError: The result differs. It names the first pass after which it does.

        >>> model = Model.from_function(lambda x: tf.exp(x * 1 + 0), x=tf.TensorSpec([None]))
        >>> [node.op_type for node in model.optimize().graph.nodes]
        ['Placeholder', 'Exp', 'Identity']
        """
        result = optimizing.optimize(
            self, passes=passes, constants=constants, shapes=shapes, dtype=dtype, keep=keep,
            device=device, tflite=tflite, feeds=feeds, ranges=ranges, tolerance=tolerance,
            trials=trials, seed=seed, strict=strict, allow_io=allow_io, rename=rename, tune=tune,
            timed=False,
        )  # fmt: skip
        return optimization.accepted(result).model

    def to_tflite(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        quantize: Literal["int8", "dynamic", "float16"] | None = None,
        select_ops: bool = False,
        **options: Unpack[LiteOptions],
    ) -> bytes:
        """Returns the content of a `.tflite` file, in which a search has found no difference.

        Args:
            path: Where to write it too.
            quantize: How the converter stores the weights. "int8" also computes in 8 bits, and is
                calibrated on `feeds`.
            select_ops: Whether it may use TensorFlow's own kernels for the ops that are left.
            options: Those of `optimize`, but for `dtype`, `keep`, `device` and `tune`.

        Raises:
            ConversionError: TensorFlow Lite has no built-in op for a node, which it names.
            DifferenceError: The file differs from the model. Nothing is written.

        >>> Model.from_function(tf.math.erf, x=[1.0]).to_tflite()[4:8]
        b'TFL3'
        """
        result = optimizing.optimize(
            self,
            path,
            tflite_file=True,
            quantize=quantize,
            select_ops=select_ops,
            timed=False,
            **options,
        )
        return optimization.accepted(result).tflite

    def to_source(
        self,
        path: str | os.PathLike[str],
        *,
        signature: str | None = None,
        shapes: Shapes | None = None,
        constants: Mapping[str, object] | None = None,
    ) -> None:
        """Writes one signature as a typed Python package, whose `build(**inputs)` computes it.

        A warning says what was translated, and what the package imports.

        Args:
            path: A new or empty folder.
            signature: By default it is `serving_default`, or the only one.
            shapes: As for `optimize`.
            constants: The same.

        Raises:
            GraphError: A node cannot be written. The message names it.
        """
        for note in package.write(self, Path(path), signature, shapes or {}, constants or {}):
            warnings.warn(note, stacklevel=2)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a SavedModel folder; or if the model has no state, a `.pb`, `.pbtxt` or `.json`.

        Args:
            path: Its suffix chooses the format. If the save fails, what was there is left whole.
                If the model was loaded from there, the original is first copied to a name beside
                it, such as `net.orig`, and a warning says so.

        Raises:
            ModelError: The format cannot hold the model, or the folder holds other files.
        """
        if copy := saving.save(self, Path(path)):
            warnings.warn(f"The original of {path} is kept as {copy}", stacklevel=2)

    def __repr__(self) -> str:
        return (
            f"<Model of {len(self.graph.nodes)} nodes and {len(self.weights)} variables, "
            f"with the signatures {list(self.signatures)}>"
        )
