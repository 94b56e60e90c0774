"""Small models, and the means to compare graphs and to edit files with a peer's schema."""

import dataclasses

import flatbuffers
import numpy as np
import pytest

from luci_py.graph import Graph, Operator, Quantization, Signature, Subgraph, Tensor

WEIGHTS = np.random.default_rng(0).choice([-7, -2, 3, 7], (5, 9)).astype(np.int8)


def dense_model(weights=WEIGHTS, dtype="int8"):
    """FULLY_CONNECTED with all scales 1, so that it computes `x @ weights.T`."""
    units, width = weights.shape
    tensors = [
        Tensor("x", "int8", (1, width), Quantization.of(1.0)),
        Tensor("w", dtype, weights.shape, Quantization.of([1.0] * units), weights),
        Tensor("y", "int8", (1, units), Quantization.of(1.0)),
    ]
    op = Operator("FULLY_CONNECTED", [0, 1, -1], [2], version=10)
    signature = Signature("serve", 0, {"features": 0}, {"scores": 2})
    return Graph([Subgraph(tensors, [op], [0], [2], "main")], [signature], {"note": b"\0\xff"})


def plain(value):
    """A graph, or any part of one, as data that `==` can compare."""
    if dataclasses.is_dataclass(value):
        return {key: plain(item) for key, item in vars(value).items() if key != "origin"}
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value


def litert_schema():
    return pytest.importorskip("ai_edge_litert.schema_py_generated")


def unpack(data):
    """The model as the objects of LiteRT's generated code."""
    return litert_schema().ModelT.InitFromPackedBuf(bytearray(data), 0)


def pack(model, identifier=b"TFL3"):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), identifier)
    return bytes(builder.Output())


def run_on(runtime, data, inputs):
    """The outputs of one invoke on "tflm" or "litert"."""
    if runtime == "tflm":
        peer = pytest.importorskip("tflite_micro").runtime
        interpreter = peer.Interpreter.from_bytes(bytes(data), arena_size=16 << 20)
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        count = litert_schema().Model.GetRootAs(data).Subgraphs(0).OutputsLength()
        return [interpreter.get_output(index).copy() for index in range(count)]
    peer = pytest.importorskip("ai_edge_litert.interpreter")
    interpreter = peer.Interpreter(
        model_content=data, experimental_op_resolver_type=peer.OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
