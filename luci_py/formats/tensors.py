"""A tensor's type, shape and quantization, read from its table."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from luci_py.errors import ModelError, UnsupportedError
from luci_py.formats import schema
from luci_py.formats.flatbuffer import Table
from luci_py.graph import Quantization, Shape, Tensor

_NUMPY_MAX_RANK = 32
_MAX_ELEMENTS = 1 << 56
_FLOAT32, _INT64 = np.dtype("<f4"), np.dtype("<i8")
_QUANTIZATION_DETAILS = {
    "tflite": {1: "custom", 2: "blockwise", 3: "multi-axis"},
    "circle": {1: "custom", 2: "microscaling (MX)", 3: "blockwise"},
}


def read_tensor(format: str, table: Table) -> Tensor:
    """Everything about a tensor but its values."""
    declared = table.numbers(0)
    if len(declared) > _NUMPY_MAX_RANK:
        raise ModelError(f"its shape has {len(declared):,} dimensions")
    tensor = Tensor(table.string(3), _type_name(format, table), _static_shape(declared))
    tensor.is_variable = table.scalar(5, "?", False)
    signature = table.numbers(7) or (declared if -1 in declared else ())
    # One that is not of the shape's rank says nothing about its dimensions.
    if signature and len(signature) == len(declared):
        tensor.shape_signature = signature
    if table.scalar(8, "?"):
        tensor.extras["has_rank"] = True
    if table.has(9):
        tensor.extras["variant_tensors"] = tuple(
            (item.numbers(0), _type_name(format, item), item.scalar(2, "?", False))
            for item in table.tables(9)
        )
    if parameters := table.table(4):
        _read_quantization(format, parameters, tensor)
    if table.has(6):
        raise UnsupportedError("it is sparse; convert the model without sparsity")
    if table.has(10):
        _refuse_other_storage(format, table)
    return tensor


def _refuse_other_storage(format: str, table: Table) -> None:
    if format == "circle" and table.scalar(10, "b"):
        raise UnsupportedError(
            "its weights are Huffman-compressed; export the model without weight compression"
        )
    if format == "tflite" and table.scalar(10, "I"):
        raise UnsupportedError(
            "its weights are in an external buffer; export the model as a single file"
        )


def _type_name(format: str, table: Table) -> str:
    code = table.scalar(1, "b")
    names = schema.enum_names(format, "TensorType")
    if code not in names:
        raise UnsupportedError(f"its type {code} is unknown; the file is damaged or too new")
    return names[code]


@lru_cache(maxsize=256)
def _static_shape(declared: Shape) -> Shape:
    if min(declared, default=0) < -1 or abs(math.prod(filter(None, declared))) > _MAX_ELEMENTS:
        raise ModelError(f"its shape {list(declared)} is impossible")
    return tuple(map(abs, declared))


def _read_quantization(format: str, table: Table, tensor: Tensor) -> None:
    if details := table.scalar(4, "B"):
        kind = _QUANTIZATION_DETAILS[format].get(details, "an unknown kind of")
        raise UnsupportedError(
            f"it uses {kind} quantization; quantize the model per tensor or per channel"
        )
    for slot, name in (0, "min"), (1, "max"):
        if table.has(slot) and (bounds := table.array(slot, _FLOAT32)).size:
            tensor.extras[name] = bounds
    if not table.has(2) or not (scales := table.array(2, _FLOAT32)).size:
        return
    # NumPy takes ten times as long for the usual single scale.
    if not (math.isfinite(scales.item()) if scales.size == 1 else np.isfinite(scales).all()):
        raise ModelError("its scale is not a finite number")
    zero_points = table.array(3, _INT64)
    if zero_points.size != scales.size:
        if zero_points.size > 1 and (zero_points != zero_points[0]).any():
            raise ModelError(f"it has {scales.size} scales but {zero_points.size} zero points")
        zero_points = np.full(scales.size, zero_points[0] if zero_points.size else 0, np.int64)
    tensor.quantization = Quantization(scales, zero_points, table.scalar(6, "i"))


def channel_axis(tensor: Tensor) -> int:
    """The axis that the tensor's scales run along, checked; 0 unless it has several."""
    quantization = tensor.quantization
    if quantization is None or quantization.scales.size == 1:
        return 0
    rank, count = len(tensor.shape), quantization.scales.size
    # Real files give a bias the axis of the weights that it belongs to.
    axis = 0 if rank == 1 else quantization.axis
    if not (0 <= axis < rank and tensor.shape[axis] == count):
        raise ModelError(
            f"it has {count} scales along axis {quantization.axis} "
            f"of the shape {list(tensor.shape)}"
        )
    return axis
