"""Reads and changes the tables of a `.tflite` file."""

from __future__ import annotations

import struct

from tfops.errors import ModelError
from tfops.runtime.tf import lite_schema

_SELECT = b"Flex"  # in front of the code of an op that calls TensorFlow's own kernel


def select_ops(content: bytes) -> set[str]:
    """Names the ops for which the file calls TensorFlow's own kernels."""
    try:
        model = lite_schema.model_in(content)
        codes = [model.OperatorCodes(i).CustomCode() for i in range(model.OperatorCodesLength())]
    except (struct.error, TypeError) as error:
        raise ModelError(f"TensorFlow Lite cannot read it: {error}") from None
    found = (code.removeprefix(_SELECT) for code in codes if code and code.startswith(_SELECT))
    return {name.decode(errors="replace") for name in found}


def has_quantised_results(content: bytes) -> bool:
    """Whether an op yields quantised values, whose ranges were then set by a calibration."""
    model = lite_schema.model_in(content)
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            outputs = map(graph.Tensors, map(operator.Outputs, range(operator.OutputsLength())))
            if any((scales := x.Quantization()) and scales.ScaleLength() for x in outputs):
                return True
    return False


def in_signature_order(content: bytes) -> bytes:
    """Lists each subgraph's inputs and outputs by their keys, for those who read them by index.

    The converter leaves them in the order of a hash table.
    """
    model = lite_schema.model_in(buffer := bytearray(content))
    for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
        graph = model.Subgraphs(signature.SubgraphIndex())
        for entry, count, indices in [
            (signature.Inputs, signature.InputsLength(), graph.InputsAsNumpy),
            (signature.Outputs, signature.OutputsLength(), graph.OutputsAsNumpy),
        ]:
            keyed = sorted((each.Name(), each.TensorIndex()) for each in map(entry, range(count)))
            if keyed:
                indices()[:count] = [index for _, index in keyed]
    return bytes(buffer)
