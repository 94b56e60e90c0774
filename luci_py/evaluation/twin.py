"""Checks that a float twin is the same network as a model, and orders its inputs and outputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from luci_py.errors import InputError
from luci_py.evaluation.runner import Routine, Runner
from luci_py.evaluation.samples import Samples
from luci_py.evaluation.twin_weights import (
    cosine,
    error_power,
    likeness,
    pair_operators,
    shares_weights,
    with_twin_weights,
)
from luci_py.graph import Array, Graph, Subgraph, Tensor, as_double, squeezed
from luci_py.graph.flow import is_builtin
from luci_py.graph.values import is_quantized, real_constants

_ALIKE = 0.7
"""Weights with a lower cosine than this were not made from each other."""
_SAME_FUNCTION = 1e-6
"""Relative error power that two float forms of one network stay within."""
_MOST_ORDERS = 24
_MOST_ENDS = 100
_PROBE_SAMPLES = 16


@dataclass(frozen=True, eq=False)
class Match:
    """A twin with the model's order of inputs and outputs, and the model's own graph in float."""

    twin: Graph
    float_graph: Graph
    is_exact: bool
    """`float_graph` has the twin's weights and was seen to give the twin's outputs."""
    operators: dict[int, int]
    """By operator of the model that has weights, the twin's."""
    notes: tuple[str, ...] = ()


def match_twin(
    model: Graph, float_graph: Graph, twin: Graph, data: Samples, routine: Routine
) -> Match:
    """Both graphs are resolved. Refuses a twin that is quantized or is another network."""
    _require_float(twin, model)
    twin = twin.copy()
    for side in ("inputs", "outputs"):
        _require_same_shapes(model, twin, side)
    pairs = pair_operators(model.main, twin.main)
    cosines = likeness(model.main, twin.main, pairs)
    reweighted = with_twin_weights(float_graph, twin.main, pairs)
    for number, body in _paired_bodies(model, twin):
        inner = pair_operators(model.subgraphs[number], body)
        cosines += likeness(model.subgraphs[number], body, inner)
        own = Graph([float_graph.subgraphs[number]])
        reweighted.subgraphs[number] = with_twin_weights(own, body, inner).main
    if cosines and median(cosines) < _ALIKE:
        raise InputError(
            f"{twin.origin} is a different network: its layers fit those of {model.origin}, but "
            f"the weights should be nearly equal and their median cosine is "
            f"{median(cosines):.2f}; give the float model that it was quantized from"
        )

    plain = Routine(limits=routine.limits)
    probe = _varied(_probe(data, model, routine), Runner(reweighted, plain))
    reweighted_outputs, own_outputs = (
        Runner(g, plain).outputs(probe) for g in (reweighted, float_graph)
    )
    error = _put_in_order(twin, model, probe, reweighted_outputs, plain)
    numbers = {op.sources[0]: other.sources[0] for op, other in pairs}
    if error <= _SAME_FUNCTION:
        return Match(twin, reweighted, True, numbers)
    twin_outputs = Runner(twin, plain).outputs(probe)
    # Two networks that were trained for one task give like outputs too, so weights must agree.
    needed = 0.5 if shares_weights(float_graph.main, twin) else 0.9999
    if (
        max(_covariation(outputs, twin_outputs) for outputs in (own_outputs, reweighted_outputs))
        < needed
    ):
        raise InputError(
            f"{twin.origin} is a different network: expected the layers of {model.origin} "
            f"({_layers(model)}), but it has {_layers(twin)}, and gives other outputs; "
            "give the float model that it was quantized from"
        )
    return Match(twin, float_graph, False, numbers)


def _paired_bodies(model: Graph, twin: Graph) -> list[tuple[int, Subgraph]]:
    """The number of each of the model's loop bodies, with the twin's; none if they do not fit."""
    ours, theirs = (
        [op.options["body_subgraph_index"] for op in g.main.operators if is_builtin(op, "WHILE")]
        for g in (model, twin)
    )
    if len(ours) != len(theirs):
        return []
    return [(n, twin.subgraphs[m]) for n, m in zip(ours, theirs, strict=True)]


def _require_float(twin: Graph, model: Graph) -> None:
    written = (twin.main.tensors[i] for op in twin.main.operators for i in op.outputs)
    if (found := next(filter(is_quantized, written), None)) is not None:
        raise InputError(
            f"{twin.origin}: expected the float twin of {model.origin}, but its tensor "
            f"{found.name[:80]!r} is {found.dtype}; the quantized model comes first"
        )


def _layers(graph: Graph) -> str:
    main = graph.main
    layers = [
        f"{op.kind} {list(main.tensors[op.outputs[0]].shape)}"
        for op in main.operators
        if op.outputs and (real_constants(main, op) or op.kind == "WHILE")
    ]
    return ", ".join(layers[:6]) + (", ..." if len(layers) > 6 else "") or "no weights"


def _ends(graph: Graph, side: str) -> list[Tensor]:
    return [graph.main.tensors[index] for index in getattr(graph.main, side)]


def _require_same_shapes(model: Graph, twin: Graph, side: str) -> None:
    ours, theirs = _ends(model, side), _ends(twin, side)
    if len(ours) > _MOST_ENDS:
        raise InputError(
            f"{model.origin} has {len(ours)} {side}; validation takes up to {_MOST_ENDS}"
        )
    if sorted(squeezed(t.shape) for t in ours) != sorted(squeezed(t.shape) for t in theirs):
        raise InputError(
            f"{twin.origin} is a different network: expected {side} of the shapes "
            f"{[list(t.shape) for t in ours]}, as in {model.origin}, "
            f"but it has {[list(t.shape) for t in theirs]}"
        )


def _input_orders(ours: list[Tensor], theirs: list[Tensor]) -> list[list[int]]:
    """Orders of the twin's inputs that fit the model's shapes, the likeliest first."""

    def extend(order: list[int]) -> Iterator[list[int]]:
        if len(order) == len(ours):
            yield order
            return
        wanted = ours[len(order)]
        fits = [
            n
            for n, t in enumerate(theirs)
            if n not in order and squeezed(t.shape) == squeezed(wanted.shape)
        ]
        for n in sorted(fits, key=lambda n: theirs[n].name != wanted.name):
            yield from extend([*order, n])

    return [*itertools.islice(extend([]), _MOST_ORDERS)]


def _probe(data: Samples, model: Graph, routine: Routine) -> list[Array]:
    """A few single invokes. State inputs get noise, so that they can be told apart."""
    given = iter(data.take(data.pick(_PROBE_SAMPLES, in_order=False)).real())
    rng, count = np.random.default_rng(0), min(len(data), _PROBE_SAMPLES)
    return [
        rng.uniform(-0.5, 0.5, (count, 1, *model.main.tensors[i].shape)).astype(np.float32)
        if position in routine.feedback.values()
        else next(given)[:, -1:]
        for position, i in enumerate(model.main.inputs)
    ]


def _varied(probe: list[Array], runner: Runner) -> list[Array]:
    """Pad a small probe with shuffled copies, since any two good classifiers agree on a few."""
    count = len(probe[0])
    if count >= _PROBE_SAMPLES:
        return probe
    rng, rows = np.random.default_rng(0), np.arange(_PROBE_SAMPLES) % count
    varied = [array[rows] for array in probe]
    for array in varied:
        if array.dtype.kind == "f":
            rng.shuffle(array[count:].reshape(-1))
    keep = np.ones(_PROBE_SAMPLES, bool)
    for output in runner.outputs(varied):
        keep[count:] &= np.isfinite(output[count:]).reshape(_PROBE_SAMPLES - count, -1).all(axis=1)
    return [array[keep] for array in varied]


def _put_in_order(
    twin: Graph,
    model: Graph,
    probe: list[Array],
    wanted: list[Array],
    routine: Routine,
) -> float:
    """Give `twin` the order that comes nearest to `wanted`, and return the error that is left."""
    inputs, outputs = twin.main.inputs, twin.main.outputs
    runner = Runner(twin, routine)
    trials: list[tuple[float, int, list[int], list[int]]] = []
    for order in _input_orders(_ends(model, "inputs"), _ends(twin, "inputs")):
        if any(
            twin.main.tensors[inputs[n]].dtype != "float32" and array.dtype.kind == "f"
            for n, array in zip(order, probe, strict=True)
        ):
            continue
        got = runner.outputs([probe[order.index(n)] for n in range(len(order))])
        if not all(np.isfinite(array).all() for array in got):
            raise InputError(
                f"{twin.origin}: expected finite outputs, but it gives NaN or infinity"
            )
        ends = _output_order(_ends(model, "outputs"), _ends(twin, "outputs"), wanted, got)
        errors = [error_power(got[n], want) for n, want in zip(ends, wanted, strict=True)]
        trials.append((max(sum(errors), _SAME_FUNCTION), len(trials), order, ends))
    if not trials:
        raise InputError(f"{twin.origin} is a different network: it does not take real numbers")
    error, _, order, ends = min(trials)
    twin.main.inputs, twin.main.outputs = [inputs[n] for n in order], [outputs[n] for n in ends]
    return error


def _output_order(
    ours: list[Tensor], theirs: list[Tensor], wanted: list[Array], got: list[Array]
) -> list[int]:
    """For each of our outputs, the twin's. The nearest pairs go first, then those of one name."""
    pairs = sorted(
        (max(error_power(got[n], wanted[m]), _SAME_FUNCTION), a.name != b.name, m, n)
        for m, a in enumerate(ours)
        for n, b in enumerate(theirs)
        if squeezed(a.shape) == squeezed(b.shape)
    )
    chosen: dict[int, int] = {}
    for *_, m, n in pairs:
        if m not in chosen and n not in chosen.values():
            chosen[m] = n
    return [chosen[m] for m in range(len(ours))]


def _covariation(ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    def varying(arrays: Sequence[Array]) -> Array:
        rows = np.hstack([as_double(array.reshape(len(array), -1)) for array in arrays])
        # An infinite output leaves NaN, which the cosine passes over.
        with np.errstate(invalid="ignore"):
            return np.asarray(rows - (rows.mean(axis=0) if np.ptp(rows, axis=0).any() else 0))

    return cosine(varying(ours), varying(theirs))
