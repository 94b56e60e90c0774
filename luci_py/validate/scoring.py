"""Scores a model's outputs against the float model's and the labels, a chunk at a time."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from luci_py.errors import InputError
from luci_py.graph import Array, Graph, Subgraph
from luci_py.validate.results import WorstSample
from luci_py.validate.runner import Routine, judged
from luci_py.validate.shadow import CONVERSIONS

_WORST_SAMPLES = 8
_SHOWN_VALUES = 16
_LEAST_DAMAGE = 1e-15


def decibels(damage: float) -> float:
    """The SQNR of a relative error power. An exact match counts as 150 dB, to stay finite."""
    return -10 * math.log10(min(max(damage, _LEAST_DAMAGE), 1 / _LEAST_DAMAGE))


def relative(noise: float, signal: float) -> float:
    """Error power over signal power, always finite."""
    ratio = noise / signal if signal > 0 else math.inf if noise else 0.0
    return ratio if ratio < 1 / _LEAST_DAMAGE else 1 / _LEAST_DAMAGE


@dataclass(frozen=True)
class Task:
    """What the model is for, as far as its outputs and the labels tell."""

    output: int = 0
    """Among the judged outputs, the one that the labels are for."""
    classes: int = 0
    """0 for regression, 1 for a single score that is cut at `cut`."""
    cut: float = 0.5
    step: float = 0.0
    """Of that output's quantization."""
    is_one_hot: bool = False
    is_decided: bool = False
    """The output is the class's number."""

    def decide(self, output: Array) -> Array:
        """The chosen classes, [samples, decisions]."""
        if self.is_decided:
            return output.reshape(len(output), -1).astype(int)
        scores = output.reshape(len(output), -1, self.classes)
        return np.asarray(scores.argmax(-1) if self.classes > 1 else scores[..., 0] > self.cut, int)

    def truth(self, labels: Array) -> Array:
        """The labels as classes, [samples, decisions]."""
        return self.decide(labels) if self.is_one_hot else labels.reshape(len(labels), -1)

    def near_ties(self, reference: Array, chosen: Array) -> Array:
        """Where the float model rates the chosen class within two output steps of its own."""
        if self.is_decided:
            return np.zeros(chosen.shape, bool)
        scores = reference.reshape(len(reference), -1, self.classes)
        if self.classes == 1:
            return np.asarray(np.abs(scores[..., 0] - self.cut) <= self.step)
        rated = np.take_along_axis(scores, chosen[..., None], -1)[..., 0]
        return np.asarray(scores.max(-1) - rated <= 2 * self.step)


def find_task(model: Graph, labels: Array | None, routine: Routine) -> Task:
    """Classification if the labels are classes or an output is a softmax; otherwise regression."""
    main = model.main
    indices = [main.outputs[n] for n in judged(len(main.outputs), routine)]
    heads = [_head(main, index) for index in indices]
    tensors = [main.tensors[index] for index in indices]
    order = sorted(range(len(indices)), key=lambda n: "SOFTMAX" not in heads[n][0])
    for n in order:
        (kind, step), size = heads[n], tensors[n].size
        width = next((length for length in reversed(tensors[n].shape) if length > 1), 1)
        if kind == "ARG_MAX" and (labels is None or labels[0].size in (1, size)):
            return Task(n, 1, is_decided=True)
        if labels is None:
            return Task(n, width, step=step) if "SOFTMAX" in kind and width > 1 else Task()
        each, rows = labels[0].size, size * routine.steps
        is_whole = labels.dtype.kind != "f" or bool((labels == np.round(labels)).all())
        low, high = labels.min(), labels.max()
        if is_whole and width > 1 and each in (1, size // width, rows // width):
            if low < 0 or high >= width:
                raise InputError(
                    f"{model.origin} scores {width} classes, so expected labels from 0 to "
                    f"{width - 1}, but they go from {low} to {high}"
                )
            return Task(n, width, step=step)
        if each in (size, rows):
            if not (is_whole and low >= 0 and high <= 1):
                return Task(n)
            if width > 1 and (labels.reshape(-1, width).sum(axis=1) == 1).all():
                return Task(n, width, step=step, is_one_hot=True)
            is_logit = kind != "LOGISTIC" and _reaches_below(main, indices[n], -1)
            return Task(n, 1, 0.0 if is_logit else 0.5, step)
    assert labels is not None
    raise InputError(
        f"{model.origin} has outputs of the shapes {[list(t.shape) for t in tensors]}, so expected "
        f"a class number or a target of such a shape for each sample, but the labels are "
        f"{labels.dtype} {list(labels.shape)}"
    )


def gives_probabilities(model: Graph, routine: Routine) -> bool:
    """Whether every judged output comes from a softmax or a sigmoid."""
    main = model.main
    indices = (main.outputs[n] for n in judged(len(main.outputs), routine))
    return all(_head(main, index)[0] in ("SOFTMAX", "LOGISTIC") for index in indices)


def _head(main: Subgraph, index: int) -> tuple[str, float]:
    """The operator that computes an output, and the quantization step of its result."""
    for op in reversed(main.operators):
        if index in op.outputs:
            if op.kind not in (*CONVERSIONS, "RESHAPE", "SQUEEZE"):
                return op.kind, main.tensors[index].scale
            index = op.inputs[0]
    return "", 0.0


def _reaches_below(main: Subgraph, index: int, value: float) -> bool:
    tensor = main.tensors[index]
    if not tensor.scale:
        return True
    return (np.iinfo(tensor.dtype).min - tensor.zero_point) * tensor.scale < value


class Score:
    """Running totals; nothing is kept for each sample."""

    def __init__(self, task: Task, keeps_worst: bool = False) -> None:
        self.task = task
        self.samples = 0
        self.largest_error = 0.0
        self._powers: Array = np.zeros(())
        """[output, step, noise or signal]"""
        self._decisions = self._agreed = self._nearly_agreed = self._labelled = 0
        self._against_labels = np.zeros(2)
        self._worst: list[WorstSample] | None = [] if keeps_worst else None

    def add(self, reference: Sequence[Array], got: Sequence[Array], labels: Array | None) -> None:
        """Count a chunk. Each array is [samples, steps, ...]."""
        wanted = [np.asarray(a.reshape(*a.shape[:2], -1), np.float64) for a in reference]
        with np.errstate(invalid="ignore"):
            found = [
                np.nan_to_num(np.asarray(a, np.float64), nan=1e30, posinf=1e30, neginf=-1e30)
                for a in (a.reshape(w.shape) for a, w in zip(got, wanted, strict=True))
            ]
        errors = [f - w for f, w in zip(found, wanted, strict=True)]
        powers = [
            [np.einsum("nsv,nsv->s", a, a) for a in p] for p in zip(errors, wanted, strict=True)
        ]
        self._powers = self._powers + np.swapaxes(powers, 1, 2)
        self.largest_error = max(
            self.largest_error, *(float(np.abs(e).max(initial=0)) for e in errors)
        )
        pair = wanted[self.task.output], found[self.task.output]
        self._count_decisions(pair, labels)
        if self._worst is not None and pair[0].size:
            self._keep_worst(pair, labels)
        self.samples += len(pair[0])

    def _count_decisions(self, pair: tuple[Array, Array], labels: Array | None) -> None:
        task = self.task
        if task.classes:
            answers = [task.decide(output) for output in pair]
            same = answers[0] == answers[1]
            self._decisions += same.size
            self._agreed += int(same.sum())
            self._nearly_agreed += int((same | task.near_ties(pair[0], answers[1])).sum())
        else:
            answers = [output.reshape(len(output), -1) for output in pair]
        if labels is not None:
            truth = task.truth(labels)
            # Where there are fewer labels than answers, they are for the last time step.
            last = [answer[:, -truth.shape[1] :] for answer in answers]
            self._labelled += truth.size
            self._against_labels += [
                np.sum(a == truth if task.classes else (a - truth) ** 2) for a in last
            ]

    def _keep_worst(self, pair: tuple[Array, Array], labels: Array | None) -> None:
        assert self._worst is not None
        wanted, found = (output.reshape(len(output), -1) for output in pair)
        errors = np.sqrt(np.mean((found - wanted) ** 2, axis=1))
        least = self._worst[-1].error if len(self._worst) == _WORST_SAMPLES else -1
        for n in np.argsort(-errors, kind="stable")[:_WORST_SAMPLES]:
            if errors[n] <= least:
                break
            peak = int(np.abs(found[n] - wanted[n]).argmax())
            start = max(0, min(peak - _SHOWN_VALUES // 2, wanted.shape[1] - _SHOWN_VALUES))
            classes: list[int | None] = [None] * 3
            if self.task.classes:
                classes[1:] = [int(self.task.decide(o[n : n + 1])[0, -1]) for o in pair]
                if labels is not None:
                    classes[0] = int(self.task.truth(labels[n : n + 1])[0, -1])
            shown = [o[n, start : start + _SHOWN_VALUES].tolist() for o in (wanted, found)]
            self._worst.append(
                WorstSample(
                    self.samples + int(n),
                    float(errors[n]),
                    classes[0],
                    classes[1],
                    classes[2],
                    *shown,
                )
            )
        self._worst = heapq.nlargest(_WORST_SAMPLES, self._worst, key=lambda s: s.error)

    @property
    def damage(self) -> float:
        """The power of the error over that of the float output, for the worst output."""
        return max(relative(float(n), float(s)) for n, s in self._powers.sum(axis=1))

    @property
    def sqnr_db(self) -> float:
        """`damage` in decibels."""
        return decibels(self.damage)

    @property
    def sqnr_db_by_step(self) -> list[float]:
        """Of the labelled output, for each invoke of a sample."""
        return [decibels(relative(n, s)) for n, s in self._powers[self.task.output].tolist()]

    @property
    def agreement(self) -> float | None:
        """The share of decisions that are the float model's."""
        return self._agreed / self._decisions if self._decisions else None

    @property
    def agreement_but_for_ties(self) -> float | None:
        """The same, counting a near tie as agreement."""
        return self._nearly_agreed / self._decisions if self._decisions else None

    @property
    def accuracy(self) -> dict[str, float] | None:
        """Of both models, if the labels are classes."""
        return self._per_label(1) if self.task.classes else None

    @property
    def rmse(self) -> dict[str, float] | None:
        """Of both models, if the labels are targets."""
        return None if self.task.classes else self._per_label(0.5)

    @property
    def worst_samples(self) -> list[WorstSample]:
        """Worst first."""
        return self._worst or []

    def _per_label(self, power: float) -> dict[str, float] | None:
        if not self._labelled:
            return None
        means = (self._against_labels / self._labelled) ** power
        return dict(zip(("float", "quantized"), means.tolist(), strict=True))
