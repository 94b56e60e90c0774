"""Diagnosis by experiment: one quantization at a time goes into the float model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from luci_py.evaluation.scoring import Score, relative
from luci_py.evaluation.wording import in_db
from luci_py.graph import as_double
from luci_py.graph.values import real_data
from luci_py.validate.advice import RECALIBRATE
from luci_py.validate.diagnosis.cell_faults import (
    explain_cell_scale,
    lstms_with_bad_cell_scale,
    with_corrected_cell_scales,
)
from luci_py.validate.diagnosis.evidence import HARMFUL, errors_at
from luci_py.validate.diagnosis.experiments import Experimenter
from luci_py.validate.diagnosis.gate_faults import scores_by_gate
from luci_py.validate.diagnosis.grouping import across_steps, by_cause
from luci_py.validate.diagnosis.layers import Layers
from luci_py.validate.diagnosis.range_faults import (
    explain_range,
    explain_scale_mismatch,
    is_narrowed_well,
    without_recalibration,
)
from luci_py.validate.diagnosis.sites import (
    ActivationSite,
    ConstantSite,
    MismatchSite,
    RangeSite,
    Site,
)
from luci_py.validate.diagnosis.spread_faults import explain_spread
from luci_py.validate.diagnosis.weight_faults import explain_constant
from luci_py.validate.results import Experiment, Finding

MOST_EXPERIMENTS = 96
_MOST_FINDINGS = 8
_DOMINANT = 4
"""A gate with this many times the damage of any other in its tensor is taken as the cause."""
NEGLIGIBLE_SHARE = 1 / 8
"""A damage below this share of another does not account for it."""
_HARMLESS_BIAS = 1e-5
_UNSATURATED = 0.1
"""Below this damage, clipping at the output cannot be hiding a larger error."""
_OPERATOR_BUDGET = 2000
"""For a healthy model, the experiments together compile about this many operators."""


@dataclass(frozen=True)
class Diagnosis:
    """Both lists have the worst first."""

    findings: list[Finding]
    experiments: list[Experiment]


def _choose_sites(
    sites: list[Site], layers: Layers, experimenter: Experimenter, failed: bool
) -> list[Site]:
    """The sites to try. If there are too many, those that distort their own tensor the most."""
    distortion = cache(partial(_distortion, layers=layers, experimenter=experimenter))
    distortions = {site: distortion(site) for site in across_steps(sites, distortion)}
    worth = [s for s in distortions if s.operand != "bias" or distortions[s] > _HARMLESS_BIAS]
    count = MOST_EXPERIMENTS
    if not failed and experimenter.observed.damage <= HARMFUL:
        count = min(
            count, max(4, _OPERATOR_BUDGET // max(1, len(experimenter.model.main.operators)))
        )
    return sorted(worth, key=lambda site: -distortions[site])[:count]


def _distortion(site: Site, layers: Layers, experimenter: Experimenter) -> float:
    if isinstance(site, ConstantSite):
        wanted = as_double(real_data(experimenter.float_graph.main.tensors[site.tensor_index]))
        # The mean would be dominated by an outlier, and hide the harm to the other weights.
        typical = float(np.median(wanted[wanted != 0] ** 2)) if wanted.any() else 0.0
        # A mask or a bound may be infinite in both models, which is no error.
        with np.errstate(invalid="ignore"):
            error = np.where(site.values == wanted, 0, site.values - wanted)
        return relative(float(np.mean(error**2)), typical)
    if isinstance(site, ActivationSite) and (errors := errors_at(site, layers)):
        width = errors.range_used[1] - errors.range_used[0]
        return errors.clipped + relative(3 * site.levels.step**2, width**2)
    return math.inf


def diagnose(
    sites: list[Site],
    layers: Layers,
    experimenter: Experimenter,
    failed: bool,
    begin: Callable[[int], Callable[[int], None]],
) -> Diagnosis:
    """Rank `sites` by the damage that each does, and explain those that matter.

    `begin` is called with the number of experiments, and returns a function that counts them.
    """
    chosen = _choose_sites(sites, layers, experimenter, failed)
    advance, scores = begin(len(chosen)), {}
    for site in chosen:
        scores[site] = experimenter.score_with(site)
        advance(1)
    ranked = sorted(chosen, key=lambda site: -scores[site].damage)
    observed = experimenter.observed.damage
    effective = [site for site in ranked if not _is_undone(site, scores[site].damage, observed)]
    least = _least_damage(scores[effective[0]].damage if effective else 0.0, observed, failed)
    harmful = by_cause([site for site in effective if scores[site].damage > least], layers)
    findings = [
        _explain(site, scores.get(site) or experimenter.score_with(site), layers, experimenter)
        for site in harmful[:_MOST_FINDINGS]
    ]
    if any(RECALIBRATE in f.fix for f in findings) and is_narrowed_well(
        sites, layers, experimenter
    ):
        findings = [*map(without_recalibration, findings, harmful)]
    explained = sum(finding.damage or 0 for finding in findings)
    # The float kernel cannot imitate a cell scale that is no power of two. So this experiment goes
    # the other way: it corrects the scale in the integer model.
    faulty = lstms_with_bad_cell_scale(experimenter.model)
    corrected = (
        experimenter.score(with_corrected_cell_scales(experimenter.model, faulty))
        if faulty
        else experimenter.observed
    )
    if observed - corrected.damage > least:
        findings += [
            explain_cell_scale(op, faulty, corrected, experimenter)
            for op in faulty[:_MOST_FINDINGS]
        ]
        explained += observed - corrected.damage
    findings.sort(key=lambda finding: -(finding.damage or 0))
    if failed and explained < observed * NEGLIGIBLE_SHARE:
        findings.insert(0, explain_spread(sites, layers, experimenter))
    return Diagnosis(
        [f if failed else replace(f, severity="warning") for f in findings],
        [_experiment(site, scores[site]) for site in ranked],
    )


def _least_damage(worst: float, observed: float, failed: bool) -> float:
    """The damage that a finding must exceed, which depends on the integer model's own damage."""
    if failed:
        return max(min(HARMFUL, max(worst, observed) * NEGLIGIBLE_SHARE), observed / 100)
    return max(HARMFUL, observed / 3) if observed > HARMFUL else math.inf


def _is_undone(site: Site, damage: float, observed: float) -> bool:
    """Whether a later mismatch cancels this one, as for a wrong scale between two copies."""
    has_no_effect = observed < min(_UNSATURATED, damage * NEGLIGIBLE_SHARE)
    return isinstance(site, MismatchSite) and has_no_effect


def _experiment(site: Site, score: Score) -> Experiment:
    what = site.label.removeprefix("the ")
    if isinstance(site, MismatchSite):
        what = f"scale mismatch at the {what}"
    elif isinstance(site, ActivationSite) and site.others:
        what += f", and {len(site.others)} like it"
    place = site.op_index, site.main_index
    return Experiment(what, *place, score.damage, score.sqnr_db, score.agreement, site.in_loop)


def _explain(site: Site, score: Score, layers: Layers, experimenter: Experimenter) -> Finding:
    """Where one tensor holds several gates, further experiments tell which of them is harmed."""
    by_gate = scores_by_gate(site, experimenter)
    if not (by_gate and site.part):
        return _explain_whole(site, score, layers, experimenter)
    (gate, worst), (_, second), *_ = by_gate.items()
    narrowed = replace(site, part=site.part.only(gate))
    is_dominant = worst.damage > _DOMINANT * second.damage
    if is_dominant and isinstance(site, ConstantSite):
        finding = _explain_whole(narrowed, worst, layers, experimenter)
    else:
        finding = _explain_whole(site, score, layers, experimenter)
    if finding.gate is None:
        message = (
            f"{finding.message} The {gate} gate is harmed most: its share alone leaves "
            f"{in_db(worst.sqnr_db)}."
        )
        finding = replace(finding, gate=gate, message=message)
    finding.evidence["damage_by_gate"] = {name: one.damage for name, one in by_gate.items()}
    return finding


def _explain_whole(site: Site, score: Score, layers: Layers, experimenter: Experimenter) -> Finding:
    if isinstance(site, ConstantSite):
        return explain_constant(site, score, layers, experimenter)
    if isinstance(site, MismatchSite):
        return explain_scale_mismatch(site, score, layers)
    assert isinstance(site, RangeSite)
    return explain_range(site, score, layers, experimenter)
