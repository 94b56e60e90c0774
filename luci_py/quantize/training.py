"""Quantization-aware training of a draft's recurrent and dense layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from luci_py.errors import InputError, UnsupportedError
from luci_py.graph import Array, Graph
from luci_py.quantize.draft import Draft
from luci_py.quantize.gradients import Parameters
from luci_py.quantize.judge import Judge
from luci_py.quantize.loader import Loader
from luci_py.quantize.network import Network
from luci_py.runtime.arrays import real_values
from luci_py.validate.runner import Routine, Runner
from luci_py.validate.samples import Samples
from luci_py.validate.scoring import Task, gives_probabilities
from luci_py.validate.shadow import real_data
from luci_py.validate.validation import Progress

TARGETS = ("auto", "labels", "float")
_Loss: TypeAlias = Callable[[Array, Array], tuple[float, Array]]
"""From an output and the numbers of its samples, to the loss and its gradient."""


@dataclass(frozen=True)
class FineTuning:
    """Pass one as `finetune=` to change the defaults."""

    epochs: int = 30
    batch_size: int = 32
    learning_rate: float = 0.003
    targets: str = "auto"
    """Either "labels" or the "float" model's outputs; "auto" takes labels if the data has them."""

    def __post_init__(self) -> None:
        for name, value in (("epochs", self.epochs), ("batch_size", self.batch_size)):
            if not (isinstance(value, int) and value > 0):
                raise InputError(f"expected {name} to be a whole number above 0, but got {value!r}")
        if not 0 < self.learning_rate <= 1:
            raise InputError(f"expected a learning rate in (0, 1], but got {self.learning_rate}")
        if self.targets not in TARGETS:
            raise InputError(f"expected targets to be one of {TARGETS}, but got {self.targets!r}")


def fine_tune(
    draft: Draft,
    twin: Graph,
    samples: Samples,
    task: Task,
    routine: Routine,
    settings: FineTuning,
    seed: int,
    progress: Progress | None,
) -> tuple[Draft, str]:
    """The epoch whose integer model does best on a validation split, and what was done."""
    if settings.targets == "labels" and samples.labels is None:
        raise InputError("fine-tuning on labels needs labels `y`, but the data has none")
    on_labels = samples.labels is not None and settings.targets != "float"
    graph, outputs = draft.graph, draft.graph.main.outputs
    losses = _losses(graph, Judge(twin, samples, task, routine), on_labels)
    network = Network(draft, [outputs[n] for n in losses])
    if not network.parameters.values:
        raise UnsupportedError(
            f"{graph.origin} has nothing to fine-tune: that takes an int8 recurrent or dense layer "
            "with only data movement, ADD, SUB, MUL, MEAN and activations after it"
        )
    given, loader = (
        _given(network, graph, samples, routine),
        Loader(len(samples), settings.batch_size, seed),
    )
    unseen = samples.take(loader.validation).real()

    def validation_loss(candidate: Draft) -> float:
        results = Runner(candidate.graph, routine).outputs(unseen)
        return sum(loss(results[n][:, 0], loader.validation)[0] for n, loss in losses.items())

    adam = _Adam(network.parameters, settings.learning_rate, settings.epochs * len(loader))
    best = validation_loss(draft), 0, draft
    for epoch in range(1, settings.epochs + 1):
        for rows in loader:
            values, tape = network.forward({index: array[rows] for index, array in given.items()})
            slopes = {outputs[n]: loss(values[outputs[n]], rows)[1] for n, loss in losses.items()}
            network.backward(tape, slopes)
            adam.step()
            if progress:
                progress(adam.done, adam.total, f"Fine-tuning, epoch {epoch}")
        trained = network.parameters.to_draft()
        best = min(best, (validation_loss(trained), epoch, trained))
    what = "the labels" if on_labels else "the float model's outputs"
    return best[2], f"fine-tuned on {what}; epoch {best[1]} of {settings.epochs} did best"


def _given(network: Network, graph: Graph, samples: Samples, routine: Routine) -> dict[int, Array]:
    """What the integer model has in the tensors that the network starts from."""
    tensors = {index: graph.main.tensors[index] for index in network.given}
    needed = 4 * len(samples) * sum(tensor.size for tensor in tensors.values())
    routine.limits.check("data_bytes", needed, "fine-tuning on this many samples")
    given = {
        index: np.broadcast_to(real_data(tensor), (len(samples), *tensor.shape))
        for index, tensor in tensors.items()
        if tensor.data is not None
    }
    runner = Runner(graph, routine, keep_tensors=True)
    slots = {index: runner.plan.kept[0, index] for index in tensors if index not in given}
    results = runner.run(samples.real(), [*slots.values()])
    for (index, slot), raw in zip(slots.items(), results, strict=True):
        given[index] = real_values(raw, slot)[:, 0]
    return given


def _losses(graph: Graph, judge: Judge, on_labels: bool) -> dict[int, _Loss]:
    """By the position of the output. Labels are for one; the others follow the float model."""
    task, labels = judge.task, judge.samples.labels
    are_shares = gives_probabilities(graph, judge.routine)
    losses = {
        n: _squared_error(wanted.reshape(len(wanted), -1))
        for n, wanted in enumerate(judge.reference)
        if wanted.dtype.kind == "f"
    }
    if on_labels and labels is not None and task.output in losses:
        truth = task.truth(labels)
        if task.classes > 1:
            losses[task.output] = _cross_entropy(
                np.eye(task.classes)[truth.astype(int)], are_shares
            )
        elif task.classes and not task.cut:
            losses[task.output] = _logistic(truth)
        else:
            losses[task.output] = _squared_error(truth)
    return losses


def _last(loss: _Loss, targets: Array) -> _Loss:
    """Where there are fewer targets than values, they are for the last time step."""

    def whole(output: Array, rows: Array) -> tuple[float, Array]:
        values, count = output.reshape(len(output), -1), targets[0].size
        total, slope = loss(values[:, -count:].reshape(targets[rows].shape), targets[rows])
        gradient = np.zeros(values.shape, np.float32)
        gradient[:, -count:] = slope.reshape(len(slope), -1)
        return total / len(rows), gradient.reshape(output.shape) / len(rows)

    return whole


def _squared_error(targets: Array) -> _Loss:
    power = max(float(np.mean(np.square(targets, dtype=np.float64))) * targets[0].size, 1e-30)
    return _last(lambda y, t: (float(np.sum((y - t) ** 2)) / power, 2 * (y - t) / power), targets)


def _cross_entropy(targets: Array, are_shares: bool) -> _Loss:
    def loss(y: Array, t: Array) -> tuple[float, Array]:
        if not are_shares:
            y = np.exp(y - y.max(axis=-1, keepdims=True))
        total = np.maximum(y.sum(axis=-1, keepdims=True), 1e-6)
        # Half an int8 step keeps the loss finite where a probability has been rounded to 0.
        value = -float(np.sum(t * np.log(y / total + 2**-9)))
        return value, 1 / total - t / (y + 1e-6) if are_shares else y / total - t

    return _last(loss, targets)


def _logistic(targets: Array) -> _Loss:
    def loss(y: Array, t: Array) -> tuple[float, Array]:
        return float(np.sum(np.logaddexp(0, y) - t * y)), 0.5 + 0.5 * np.tanh(y / 2) - t

    return _last(loss, targets)


class _Adam:
    """With a rate that falls along a cosine, so that the weights settle on their grids."""

    def __init__(self, parameters: Parameters, rate: float, total: int) -> None:
        self.parameters, self.rate, self.total, self.done = parameters, rate, total, 0
        self.moments = {i: np.zeros((2, *v.shape), "f4") for i, v in parameters.values.items()}

    def step(self) -> None:
        rate = self.rate * (1 + math.cos(math.pi * self.done / self.total)) / 2
        self.done += 1
        gradients, self.parameters.gradients = self.parameters.gradients, {}
        for index, gradient in gradients.items():
            mean, power = self.moments[index]
            mean += 0.1 * (gradient - mean)
            power += 0.001 * (gradient * gradient - power)
            size = np.sqrt(power / (1 - 0.999**self.done)) + 1e-12
            self.parameters.move(index, -rate * mean / (1 - 0.9**self.done) / size)
