"""The shadow: a quantized model's own graph in float, with the same tensor and operator numbers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from luci_py.graph import ABSENT, Array, Graph, Operator, Subgraph, Tensor

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


def is_quantized(tensor: Tensor) -> bool:
    """Whether its integers stand for real numbers."""
    is_integer = tensor.dtype.startswith(("int", "uint"))
    return is_integer and tensor.quantization is not None and tensor.quantization.scales.max() > 0


def real_data(tensor: Tensor) -> Array:
    """A constant's real values."""
    assert tensor.data is not None
    if tensor.quantization and is_quantized(tensor):
        return tensor.quantization.dequantize(tensor.data)
    return tensor.data


def real_constants(subgraph: Subgraph, op: Operator) -> dict[int, Tensor]:
    """By position, the operands that are weights or biases, and not shapes or indices."""
    operands = {n: subgraph.tensors[i] for n, i in enumerate(op.inputs) if i != ABSENT}
    return {
        position: t
        for position, t in operands.items()
        if t.data is not None
        and t.size
        and not t.is_variable
        and (t.dtype == "float32" or is_quantized(t))
    }


def add_constant(subgraph: Subgraph, value: Array) -> int:
    """Append a constant and return its index."""
    return subgraph.add_tensor(Tensor("constant", value.dtype.name, value.shape, data=value))


def make_shadow(model: Graph) -> Graph:
    """`model`, which is resolved, with every tensor in float and its weights dequantized."""
    shadow = model.copy()
    shadow.origin = f"the float form of {model.origin}"
    for subgraph in shadow.subgraphs:
        for index, tensor in enumerate(subgraph.tensors):
            if is_quantized(tensor):
                data = None if tensor.data is None else real_data(tensor)
                subgraph.tensors[index] = replace(
                    tensor, dtype="float32", quantization=None, data=data
                )
        for op in subgraph.operators:
            op.intermediates = []
            op.options.pop("quantized_bias_type", None)
            if op.kind in CONVERSIONS and subgraph.tensors[op.inputs[0]].dtype == "float32":
                shape = np.array(subgraph.tensors[op.outputs[0]].shape, np.int32)
                op.kind, op.options = "RESHAPE", {}
                op.inputs = [op.inputs[0], add_constant(subgraph, shape)]
    return shadow
