"""Diagnosis by experiment: one quantization at a time goes into the float model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from luci_py.graph import Quantization
from luci_py.ops import lstm_operands as operand
from luci_py.validate.bench import Bench
from luci_py.validate.layers import Layers
from luci_py.validate.range_faults import (
    errors_at,
    explain_misreading,
    explain_range,
    explain_spread_clipping,
)
from luci_py.validate.results import Experiment, Finding
from luci_py.validate.scoring import Score, relative
from luci_py.validate.shadow import LSTM, real_data
from luci_py.validate.sites import Activation, Constant, Misreading, Ranged, Site, describe
from luci_py.validate.weight_faults import explain_constant

MOST_EXPERIMENTS = 96
_MOST_FINDINGS = 8
_HARMFUL = 0.01
"""The damage, 20 dB, that is worth a word even if something else is worse or the model passes."""
_HARMLESS_BIAS = 1e-5
_HEALTHY_COMPILING = 2000
"""Operators to compile in all, for experiments that can only fill the report's table."""


@dataclass(frozen=True)
class Diagnosis:
    """Both lists have the worst first."""

    findings: list[Finding]
    experiments: list[Experiment]


def choose_sites(sites: list[Site], layers: Layers, bench: Bench, failed: bool) -> list[Site]:
    """Those worth an experiment. Of too many, those that distort their own tensor the most."""
    distortions = {site: _distortion(site, layers, bench) for site in sites}
    worth = [s for s in sites if not s.role.endswith("bias") or distortions[s] > _HARMLESS_BIAS]
    count = MOST_EXPERIMENTS
    if not failed and bench.observed.damage <= _HARMFUL:
        count = min(count, max(4, _HEALTHY_COMPILING // max(1, len(bench.model.main.operators))))
    return sorted(worth, key=lambda site: -distortions[site])[:count]


def _distortion(site: Site, layers: Layers, bench: Bench) -> float:
    if isinstance(site, Constant):
        assert site.tensor_index is not None
        wanted = real_data(bench.shadow.main.tensors[site.tensor_index]).astype(np.float64)
        # The median, since an outlier would hide what it does to the rest.
        typical = float(np.median(wanted[wanted != 0] ** 2)) if wanted.any() else 0.0
        return relative(float(np.mean((site.values - wanted) ** 2)), typical)
    if isinstance(site, Activation) and (errors := errors_at(site, layers)):
        width = errors.range_used[1] - errors.range_used[0]
        return errors.clipped + relative(3 * site.grid.step**2, width**2)
    return math.inf


def diagnose(
    sites: list[Site], layers: Layers, bench: Bench, failed: bool, advance: Callable[[int], None]
) -> Diagnosis:
    """Rank `sites` by the damage that each does, and explain those that matter."""
    scores = {}
    for site in sites:
        scores[site] = bench.suffer(site)
        advance(1)
    ranked = sorted(sites, key=lambda site: -scores[site].damage)
    observed = bench.observed.damage
    # What the integer model does not suffer from is no finding, however it looks in float.
    if failed:
        worst = scores[ranked[0]].damage if ranked else 0.0
        least = max(min(_HARMFUL, max(worst, observed) / 8), observed / 100)
    else:
        least = max(_HARMFUL, observed / 3) if observed > _HARMFUL else math.inf
    findings = [
        _explain(site, scores[site], layers, bench)
        for site in ranked[:_MOST_FINDINGS]
        if scores[site].damage > least
    ]
    findings += [f for f in _uneven_cell_scales(bench) if (f.damage or 0) > least]
    findings.sort(key=lambda finding: -(finding.damage or 0))
    if failed and sum(finding.damage or 0 for finding in findings) < observed / 8:
        findings.insert(0, _no_single_cause(sites, layers, bench))
    return Diagnosis(
        [f if failed else replace(f, severity="warning") for f in findings],
        [_experiment(site, scores[site]) for site in ranked],
    )


def _experiment(site: Site, score: Score) -> Experiment:
    what = site.label.removeprefix("the ")
    if isinstance(site, Misreading):
        what = f"scale mismatch at the {what}"
    place = site.op_index, site.tensor_index
    return Experiment(what, *place, score.damage, score.sqnr_db, score.agreement)


def _explain(site: Site, score: Score, layers: Layers, bench: Bench) -> Finding:
    if isinstance(site, Constant):
        return explain_constant(site, score, layers, bench)
    if isinstance(site, Misreading):
        return explain_misreading(site, score)
    assert isinstance(site, Ranged)
    return explain_range(site, score, layers, bench)


def _uneven_cell_scales(bench: Bench) -> Iterator[Finding]:
    """The float kernel cannot imitate this fault, so the experiment mends the integer model."""
    for op in bench.model.main.operators:
        if op.kind != LSTM:
            continue
        index = op.inputs[operand.CELL_STATE]
        scale = bench.model.main.tensors[index].scale
        if scale <= 0 or abs((power := math.log2(scale)) - round(power)) < 1e-3:
            continue
        mended = bench.model.copy()
        mended.main.tensors[index].quantization = Quantization.of(2.0 ** math.ceil(power))
        before, after = bench.observed, bench.score(mended)
        yield Finding(
            "scale_mismatch",
            f"The cell state of {describe(op)} has the scale {scale:.4g}, which is no power of "
            f"two, but the kernel takes its tanh as if it were 2^{round(power)}. Mending just this "
            f"takes the output SQNR from {before.sqnr_db:.1f} to {after.sqnr_db:.1f} dB.",
            f"Give tensor {index} the scale 2^{math.ceil(power)}, or run `luci repair`.",
            op_index=op.sources[0],
            tensor_index=index,
            tensor_role="cell_state",
            damage=max(before.damage - after.damage, 0.0),
            evidence={"cause": "cell_scale", "scale": scale, "damage_after": after.damage},
        )


def _no_single_cause(sites: list[Site], layers: Layers, bench: Bench) -> Finding:
    order = {op: n for n, op in enumerate([None, *bench.model.main.operators])}
    sites = sorted(sites, key=lambda site: order[site.op])
    together, observed = bench.suffer(*sites), bench.observed
    evidence = {"sqnr_db": observed.sqnr_db, "sqnr_db_of_all_together": together.sqnr_db}
    if together.damage >= observed.damage / 4:
        if spread := explain_spread_clipping(sites, together, layers, bench):
            return spread
        return Finding(
            "accumulated_rounding",
            f"No single quantization is to blame: {len(sites)} of them together leave the float "
            f"model with an output SQNR of {together.sqnr_db:.1f} dB, and the integer model has "
            f"{observed.sqnr_db:.1f} dB.",
            "Use 16-bit activations (`luci quantize --types int16x8`), or train with the rounding "
            "in place (`luci repair --finetune`).",
            damage=together.damage,
            evidence=evidence,
        )
    drops = [
        (min(before.sqnr_db, 50) - after.sqnr_db, after)
        for before, after in itertools.pairwise(layers.tensors.values())
    ]
    place = max(drops, key=lambda drop: drop[0])[1] if drops else None
    where = ""
    if place:
        where = (
            f" The SQNR falls most at operator {place.op_index} ({place.op_kind}), "
            f"to {place.sqnr_db:.1f} dB."
        )
    return Finding(
        "kernel_error",
        f"The integer model has an output SQNR of {observed.sqnr_db:.1f} dB, but its "
        f"quantizations together explain only {together.sqnr_db:.1f} dB, so an integer kernel "
        f"departs from the float one.{where}",
        "Run `luci check` for scales and options that the runtime gets wrong, and `luci compare` "
        "to see whether another arithmetic does better.",
        op_index=place.op_index if place else None,
        tensor_index=place.tensor_index if place else None,
        damage=observed.damage,
        evidence=evidence,
    )
