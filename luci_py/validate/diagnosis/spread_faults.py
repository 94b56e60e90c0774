"""Explains a failure that no single quantization causes."""

from __future__ import annotations

import itertools
from dataclasses import replace

from luci_py.evaluation.scoring import Score
from luci_py.evaluation.wording import describe, in_db, sentence, span
from luci_py.graph import Graph
from luci_py.graph.calls import reachable
from luci_py.graph.values import is_quantized, real_constants
from luci_py.validate.advice import RECALIBRATE, SIXTEEN_BITS, train_rounded
from luci_py.validate.diagnosis.evidence import errors_at, finding_at
from luci_py.validate.diagnosis.experiments import Experimenter
from luci_py.validate.diagnosis.layers import Layers
from luci_py.validate.diagnosis.range_faults import is_narrowed_well, stays_int8
from luci_py.validate.diagnosis.sites import ActivationSite, RangeSite, Site
from luci_py.validate.results import Finding

_ACCURATE_DB = 50
"""A fall in SQNR from one layer to the next counts only below this level."""


def explain_spread(sites: list[Site], layers: Layers, experimenter: Experimenter) -> Finding:
    """Explain a failure that no one site causes. `sites` are all of the model's, in its order."""
    together, observed = experimenter.score_with(*sites), experimenter.observed
    evidence = {"sqnr_db": observed.sqnr_db, "sqnr_db_of_all_together": together.sqnr_db}
    if together.damage >= observed.damage / 4:
        if spread := _spread_clipping(sites, together, layers, experimenter):
            return spread
        return Finding(
            "accumulated_rounding",
            f"No single quantization is to blame: {len(sites)} of them together leave the float "
            f"model with an output SQNR of {in_db(together.sqnr_db)}, and the integer model has "
            f"{in_db(observed.sqnr_db)}.",
            f"{sentence(_against_rounding(sites, experimenter))}.",
            damage=together.damage,
            evidence=evidence,
        )
    drops = [
        (min(before.sqnr_db, _ACCURATE_DB) - after.sqnr_db, after)
        for before, after in itertools.pairwise(layers.tensors.values())
    ]
    place = max(drops, key=lambda drop: drop[0])[1] if drops else None
    where = ""
    if place:
        where = (
            f" The SQNR falls most at operator {place.number} ({place.op_kind}), "
            f"to {in_db(place.sqnr_db)}."
        )
    reason, fix = _beyond_experiments(experimenter.model)
    return Finding(
        "kernel_error",
        f"The integer model has an output SQNR of {in_db(observed.sqnr_db)}, but its "
        f"quantizations together explain only {in_db(together.sqnr_db)}{reason}.{where}",
        fix,
        op_index=place.op_index if place else None,
        tensor_index=place.tensor_index if place else None,
        damage=observed.damage,
        evidence=evidence,
        in_loop=place.in_loop if place else None,
    )


def _spread_clipping(
    sites: list[Site], together: Score, layers: Layers, experimenter: Experimenter
) -> Finding | None:
    """Many tensors that are each a little clipped, as in an unrolled loop."""
    measured = {site: errors_at(site, layers) for site in sites}
    clipped = {s: e for s, e in measured.items() if isinstance(s, RangeSite) and e and e.clipped}
    if not clipped:
        return None
    score = experimenter.score_with(*(site.unrounded() for site in clipped))
    if score.damage < together.damage / 2:
        return None
    if is_narrowed_well(sites, layers, experimenter):
        return None
    site, errors = max(clipped.items(), key=lambda item: item[1].clipped)
    message = (
        f"{len(clipped)} tensors are clipped, each with a small effect; most of all {site.label}, "
        f"which holds {span(site.levels.range)} of {span(errors.range_used)}"
    )
    finding = finding_at(site, score, "activation_clipping", message, RECALIBRATE)
    finding.evidence["ranges_needed"] = {
        s.main_index: e.range_used for s, e in clipped.items() if not s.in_loop
    }
    return replace(finding, range_available=site.levels.range, range_needed=errors.range_used)


def _against_rounding(sites: list[Site], experimenter: Experimenter) -> str:
    """Wider activations are advised only where some have 8 bits and could have more."""
    training = train_rounded(bool(experimenter.trainable))
    narrow = (s for s in sites if isinstance(s, ActivationSite) and s.tensor.itemsize == 1)
    return training if all(map(stays_int8, narrow)) else f"{SIXTEEN_BITS}, or {training}"


def _beyond_experiments(model: Graph) -> tuple[str, str]:
    """What else the error may come from, as the end of a sentence, and what to do about it."""
    main = model.main
    called = (model.subgraphs[n] for n in reachable(model, [0], at_reset=False)[1:])
    if any(is_quantized(t) for subgraph in called for t in subgraph.tensors):
        return (
            ", and those inside its branches and its irregular loops are not tried",
            "Quantize the float model with `luci quantize`, whose loops can be examined.",
        )
    for op in main.operators:
        has_weights = any(map(is_quantized, real_constants(main, op).values()))
        if has_weights and all(
            main.tensors[i].dtype == "float32" for i in (op.inputs[0], *op.outputs)
        ):
            return (
                f". Hybrid layers such as {describe(op)} also round their float inputs to 8 bits "
                "at each invoke, which no experiment imitates",
                "Keep those layers in float, or use 16-bit activations "
                "(`luci quantize --types int16x8`).",
            )
    return (
        ", so an integer kernel departs from the float one",
        "Run `luci check` for scales and options that the runtime gets wrong, and `luci compare` "
        "to see whether another arithmetic does better.",
    )
