"""A tensor's type, shape and quantization, read from its table."""

from __future__ import annotations

import math

import numpy as np

from luci_py.errors import ModelError, UnsupportedError
from luci_py.formats import schema
from luci_py.formats.flatbuffer import Table
from luci_py.graph import Quantization, Shape, Tensor

_NUMPY_MAX_RANK = 32
_MAX_ELEMENTS = 1 << 56
_QUANTIZATION_DETAILS = {
    "tflite": {1: "custom", 2: "blockwise", 3: "multi-axis"},
    "circle": {1: "custom", 2: "microscaling (MX)", 3: "blockwise"},
}


def read_tensor(format: str, table: Table) -> Tensor:
    """Everything about a tensor but its values."""
    declared = table.numbers(0)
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
    return tensor


def _type_name(format: str, table: Table) -> str:
    code = table.scalar(1, "b")
    names = schema.enum_names(format, "TensorType")
    if code not in names:
        raise UnsupportedError(f"its type {code} is unknown; the file is damaged or too new")
    return names[code]


def _static_shape(declared: Shape) -> Shape:
    if len(declared) > _NUMPY_MAX_RANK:
        raise ModelError(f"its shape has {len(declared):,} dimensions")
    if min(declared, default=0) < -1 or abs(math.prod(filter(None, declared))) > _MAX_ELEMENTS:
        raise ModelError(f"its shape {list(declared)} is impossible")
    return tuple(map(abs, declared))


def _read_quantization(format: str, table: Table, tensor: Tensor) -> None:
    if details := table.scalar(4, "B"):
        kind = _QUANTIZATION_DETAILS[format].get(details, "an unknown kind of")
        raise UnsupportedError(
            f"it uses {kind} quantization; quantize the model per tensor or per channel"
        )
    for slot, name in enumerate(("min", "max")):
        if table.has(slot) and (bounds := table.array(slot, "f")).size:
            tensor.extras[name] = bounds
    scales, zero_points = table.array(2, "f"), table.array(3, "q").view(np.int64)
    if not scales.size:
        return
    if not np.isfinite(scales).all():
        raise ModelError("its scale is not a finite number")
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
