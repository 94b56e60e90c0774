"""Matches a float twin to a model, by structure and by values, and lends the shadow its weights."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from luci_py.errors import InputError
from luci_py.graph import Array, Graph, Operator, Subgraph, Tensor
from luci_py.validate.runner import Routine, Runner
from luci_py.validate.samples import Samples
from luci_py.validate.shadow import CONVERSIONS, LSTM, is_quantized, real_constants, real_data

_TRANSPARENT = (*CONVERSIONS, "RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_ALIKE = 0.7
"""Weights with a lower cosine than this were not made from each other."""
_SAME_FUNCTION = 1e-6
"""Relative error power that two float forms of one network stay within."""
_MOST_ORDERS = 24
_PROBE_SAMPLES = 16


@dataclass(frozen=True, eq=False)
class Match:
    """A twin with the model's order of inputs and outputs, and the shadow that stands for it."""

    twin: Graph
    shadow: Graph
    is_exact: bool
    """The shadow has the twin's weights and was seen to give the twin's outputs."""
    operators: dict[int, int]
    """By operator of the model that has weights, the twin's."""
    notes: tuple[str, ...] = ()


def match_twin(model: Graph, shadow: Graph, twin: Graph, data: Samples, routine: Routine) -> Match:
    """Both graphs are resolved. Refuses a twin that is quantized or is another network."""
    _require_float(twin, model)
    twin = twin.copy()
    input_orders = _orders(model, twin, "inputs")
    output_orders = _orders(model, twin, "outputs")
    pairs = _pair_operators(model.main, twin.main)
    likeness = _likeness(model.main, twin.main, pairs)
    if likeness and median(likeness) < _ALIKE:
        raise InputError(
            f"{twin.origin} is a different network: its layers fit those of {model.origin}, but "
            f"the weights should be nearly equal and their median cosine is "
            f"{median(likeness):.2f}; give the float model that it was quantized from"
        )
    lent = _lend_weights(shadow, twin.main, pairs)

    probe = _probe(data, model, routine)
    plain = Routine(limits=routine.limits)
    lent_outputs, own_outputs = (Runner(g, plain).outputs(probe) for g in (lent, shadow))
    error = _put_in_order(twin, input_orders, output_orders, probe, lent_outputs, plain)
    numbers = {op.sources[0]: other.sources[0] for op, other in pairs}
    if error <= _SAME_FUNCTION:
        return Match(twin, lent, True, numbers)
    twin_outputs = Runner(twin, plain).outputs(probe)
    # Two networks that were trained for one task give like outputs too, so weights must agree.
    needed = 0.5 if _shares_weights(shadow.main, twin) else 0.9999
    if max(_covariation(outputs, twin_outputs) for outputs in (own_outputs, lent_outputs)) < needed:
        raise InputError(
            f"{twin.origin} is a different network: expected the layers of {model.origin} "
            f"({_layers(model)}), but it has {_layers(twin)}, and gives other outputs; "
            "give the float model that it was quantized from"
        )
    return Match(twin, shadow, False, numbers)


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


def _squeezed(tensor: Tensor) -> tuple[int, ...]:
    return tuple(length for length in tensor.shape if length != 1)


def _orders(model: Graph, twin: Graph, side: str) -> list[list[int]]:
    """Orders of the twin's inputs or outputs that fit the model's shapes, the likeliest first."""
    ours, theirs = ([g.main.tensors[i] for i in getattr(g.main, side)] for g in (model, twin))
    if sorted(map(_squeezed, ours)) != sorted(map(_squeezed, theirs)):
        raise InputError(
            f"{twin.origin} is a different network: expected {side} of the shapes "
            f"{[list(t.shape) for t in ours]}, as in {model.origin}, "
            f"but it has {[list(t.shape) for t in theirs]}"
        )

    def extend(order: list[int]) -> Iterator[list[int]]:
        if len(order) == len(ours):
            yield order
            return
        wanted = ours[len(order)]
        fits = [
            n for n, t in enumerate(theirs) if n not in order and _squeezed(t) == _squeezed(wanted)
        ]
        for n in sorted(fits, key=lambda n: theirs[n].name != wanted.name):
            yield from extend([*order, n])

    if len(ours) > 100:
        raise InputError(f"{model.origin} has {len(ours)} {side}; validation takes up to 100")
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


def _put_in_order(
    twin: Graph,
    input_orders: list[list[int]],
    output_orders: list[list[int]],
    probe: list[Array],
    wanted: list[Array],
    routine: Routine,
) -> float:
    """Give `twin` the order that comes nearest to `wanted`, and return the error that is left."""
    inputs, outputs = twin.main.inputs, twin.main.outputs
    runner = Runner(twin, routine)
    trials: list[tuple[float, int, list[int], list[int]]] = []
    for order in input_orders:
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
        for ends in output_orders:
            errors = [_error(got[n], want) for n, want in zip(ends, wanted, strict=True)]
            trials.append((max(sum(errors), _SAME_FUNCTION), len(trials), order, ends))
    if not trials:
        raise InputError(f"{twin.origin} is a different network: it does not take real numbers")
    error, _, order, ends = min(trials)
    twin.main.inputs, twin.main.outputs = [inputs[n] for n in order], [outputs[n] for n in ends]
    return error


def _error(got: Array, want: Array) -> float:
    a, b = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.sum((a - b) ** 2) / max(np.sum(a * a), 1e-30), nan=1e30))


def _covariation(ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    def varying(arrays: Sequence[Array]) -> Array:
        rows = np.hstack([array.reshape(len(array), -1) for array in arrays]).astype(np.float64)
        return np.asarray(rows - (rows.mean(axis=0) if np.ptp(rows, axis=0).any() else 0))

    return _cosine(varying(ours), varying(theirs))


def _shares_weights(shadow: Subgraph, twin: Graph) -> bool:
    """Whether rows of the model's weights occur anywhere in the twin, however they are grouped."""

    def matrices(*subgraphs: Subgraph) -> Iterator[Array]:
        for subgraph in subgraphs:
            used = (t for op in subgraph.operators for t in real_constants(subgraph, op).values())
            yield from (real_data(t) for t in dict.fromkeys(used) if len(_squeezed(t)) > 1)

    def directions(rows: Array) -> Array:
        rows = np.nan_to_num(rows).astype(np.float64)
        return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))

    theirs = defaultdict(list)
    for matrix in matrices(*twin.subgraphs):
        for rows in (matrix.reshape(len(matrix), -1), matrix.reshape(-1, matrix.shape[-1]).T):
            theirs[rows.shape[1]].append(directions(rows))
    cosines: list[float] = []
    for matrix in itertools.islice(matrices(shadow), 64):
        rows = directions(matrix.reshape(len(matrix), -1)[:8])
        # Short rows are alike by chance.
        if rows.shape[1] >= 8:
            best = [np.abs(rows @ other.T).max(axis=1) for other in theirs[rows.shape[1]]]
            cosines += np.max([np.zeros(len(rows)), *best], axis=0).tolist()
    return not cosines or median(cosines) > 0.93


def _cosine(a: Array, b: Array) -> float:
    a, b = a.astype(np.float64).ravel(), b.astype(np.float64).ravel()
    with np.errstate(all="ignore"):
        norms = np.sqrt((a @ a) * (b @ b))
        return float(np.nan_to_num(a @ b / norms)) if norms else float(a.any() == b.any())


def _fingerprints(subgraph: Subgraph) -> dict[Operator, int]:
    """A hash of each operator and all that leads up to it, free of names, numbers and types."""
    marks = {i: hash(_squeezed(subgraph.tensors[i])) for i in subgraph.inputs}
    found = {}
    for op in subgraph.operators:
        feeds = tuple(marks[i] for i in op.inputs if i in marks)
        found[op] = hash((op.kind, feeds))
        for n, i in enumerate(op.outputs):
            marks[i] = feeds[0] if op.kind in _TRANSPARENT and feeds else hash((found[op], n))
    return found


def _pair_operators(model: Subgraph, twin: Subgraph) -> list[tuple[Operator, Operator]]:
    """Each operator with weights, and the twin's of the same kind and shape that is most like it.

    Values tell parallel branches apart; the place in the graph decides where values are damaged.
    """

    def form(subgraph: Subgraph, op: Operator) -> object:
        largest = max(real_constants(subgraph, op).items(), key=lambda item: item[1].size)
        return op.kind, largest[0], _squeezed(largest[1])

    ours, theirs = _fingerprints(model), _fingerprints(twin)
    candidates = defaultdict(list)
    for op in twin.operators:
        if real_constants(twin, op):
            candidates[form(twin, op)].append(op)
    pairs = []
    for op in model.operators:
        if not real_constants(model, op) or not (fitting := candidates[form(model, op)]):
            continue
        placed = [other for other in fitting if theirs[other] == ours[op]]
        # An unrolled loop repeats its operators, so one of each set of constants is enough.
        distinct = {tuple(real_constants(twin, o).values()): o for o in placed or fitting}
        pairs.append((op, min(distinct.values(), key=lambda o: _distance(model, op, twin, o))))
    return pairs


def _operands(
    model: Subgraph, op: Operator, twin: Subgraph, other: Operator
) -> Iterator[tuple[int, Array, Array]]:
    """For constants that both have: the model's index and values, and the twin's values."""
    theirs = real_constants(twin, other)
    for position, tensor in real_constants(model, op).items():
        if position in theirs and _squeezed(theirs[position]) == _squeezed(tensor):
            values = real_data(theirs[position]).reshape(tensor.shape)
            yield op.inputs[position], real_data(tensor), values


def _distance(model: Subgraph, op: Operator, twin: Subgraph, other: Operator) -> float:
    errors = [min(_error(a, b), 2) for _, a, b in _operands(model, op, twin, other)]
    return sum(errors) + abs(len(real_constants(twin, other)) - len(errors))


def _likeness(
    model: Subgraph, twin: Subgraph, pairs: list[tuple[Operator, Operator]]
) -> list[float]:
    matrices = {
        index: _cosine(ours, theirs)
        for op, other in pairs
        for index, ours, theirs in _operands(model, op, twin, other)
        if ours.ndim > 1 and ours.size > 1
    }
    return [*matrices.values()]


def _lend_weights(shadow: Graph, twin: Subgraph, pairs: list[tuple[Operator, Operator]]) -> Graph:
    lent = shadow.copy()
    by_source = {op.sources: op for op in lent.main.operators}
    for op, other in pairs:
        for index, _, values in _operands(shadow.main, op, twin, other):
            lent.main.tensors[index].data = values
        if op.kind == LSTM:
            by_source[op.sources].options["cell_clip"] = other.options.get("cell_clip", 0.0)
    return lent
