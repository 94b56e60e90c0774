"""Writes small ONNX models, and runs them in ONNX Runtime."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")


def described(name, array, shape=None):
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, code, array.shape if shape is None else shape)


class Sketch:
    """A method named like an operator adds a node. Its inputs are names, arrays or None."""

    def __init__(self, seed=0, opset=21, prefix="v"):
        self.rng, self.opset, self.prefix = np.random.default_rng(seed), opset, prefix
        self.nodes, self.weights, self.inputs, self.feeds, self.count = [], [], [], {}, 0

    def name(self):
        self.count += 1
        return f"{self.prefix}{self.count}"

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def ints(self, low, high, count=None):
        """From `low` to `high`, both included."""
        return np.asarray(self.rng.integers(low, high + 1, count)).tolist()

    def random(self, *shape):
        return np.asarray(self.rng.normal(size=shape) * 0.7, "float32")

    def feed(self, array, name=None, declared=None):
        self.feeds[name := name or self.name()] = array
        self.inputs.append(described(name, array, declared))
        return name

    def input(self, *shape):
        return self.feed(self.random(*shape))

    def shuffled(self, array):
        """An input with those values, whose axes are stored in a random order."""
        order = self.rng.permutation(array.ndim)
        source = self.feed(array.transpose(order).copy())
        return self.Transpose(source, perm=np.argsort(order).tolist()) if array.ndim else source

    def any(self, *shape):
        return self.shuffled(self.random(*shape))

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype("float32") if array.dtype == "float64" else array
        self.weights.append(onnx.numpy_helper.from_array(array, self.name()))
        return self.weights[-1].name

    def add(self, kind, *inputs, outputs=1, **attributes):
        names = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs]
        made = [self.name() for _ in range(outputs)]
        self.nodes.append(onnx.helper.make_node(kind, names, made, **attributes))
        return made if outputs > 1 else made[0]

    def __getattr__(self, kind):
        if not kind[0].isupper():
            raise AttributeError(kind)
        return lambda *inputs, **attributes: self.add(kind, *inputs, **attributes)

    def graph(self, *outputs):
        ends = [onnx.ValueInfoProto(name=name) for name in outputs]
        return onnx.helper.make_graph(self.nodes, "sketch", self.inputs, ends, self.weights)

    def model(self, *outputs):
        opsets = [onnx.helper.make_opsetid("", self.opset)]
        return onnx.helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10)

    def content(self, *outputs):
        return self.model(*outputs).SerializeToString()


def skip_old_onnx_runtime(fault):
    """Python 3.10 gets no release after 1.23, which is no oracle for some cases."""
    version = pytest.importorskip("onnxruntime").__version__
    if [*map(int, version.split(".")[:2])] <= [1, 23]:
        pytest.skip(f"ONNX Runtime {version} {fault}")


def onnx_runtime(model):
    """A session for a path or bytes, with no rewriting of the graph."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return runtime.InferenceSession(model if isinstance(model, bytes) else str(model), options)
