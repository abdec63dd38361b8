"""The charts of one audit. Each draws a fixed number of marks, however many rows there are."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from claimforge.claims.wording import NORMS, counted, eps_text, number
from claimforge.evidence.schema import BudgetPoint, EffortCurve, Evidence
from claimforge.reports import canvas
from claimforge.reports.canvas import Chart, Key

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# Upper edges, as multiples of the bound.
DISTANCE_BINS = {"0": 0, "to ½": 0.5, "to 0.9": 0.9, "to 1": 1, "to 2": 2, "to 10": 10, "more": np.inf}
WITHIN = sum(edge <= 1 for edge in DISTANCE_BINS.values())
# An attack that projects in float32 lands a hair beyond the bound, and the judge allows for that.
ROUNDING = 1e-4


def charts(evidence: Evidence, rows: pd.DataFrame) -> list[Chart]:
    units = dict.fromkeys(curve.unit for curve in _effort_curves(evidence))
    drawn = [
        budget(evidence),
        distances(evidence, rows),
        *(effort(evidence, unit) for unit in units),
        probes(evidence),
    ]
    return [chart for chart in drawn if chart]


def source_name(evidence: Evidence, source_id: str) -> str:
    name = next((source.name for source in evidence.sources if source.id == source_id), source_id)
    return f"{name} (audited)" if source_id == "audited" else name


def draw_budget_curve(axes: Axes, curve: list[BudgetPoint], colour: str) -> None:
    eps = [point.eps for point in curve]
    low, high = zip(*(point.interval for point in curve), strict=True)
    axes.fill_between(eps, low, high, step="post", color=colour, alpha=0.14, linewidth=0)
    axes.step(eps, [point.survivors / point.rows for point in curve], where="post", color=colour)


def budget_axes(axes: Axes, curves: list[list[BudgetPoint]]) -> None:
    """A wide range goes on a log scale, or one far outlier would squeeze the rest against the edge."""
    canvas.percent_axis(axes)
    eps = [point.eps for curve in curves for point in curve if point.eps > 0]
    if max(eps) > 80 * min(eps):
        canvas.log_axis(axes, eps)
        axes.set_xlim(min(eps), max(eps) * 1.1)
    else:
        axes.set_xlim(0, max(eps) * 1.03)


def budget(evidence: Evidence) -> Chart | None:
    curve, threat = evidence.budget_curve, evidence.threat
    if evidence.claim is None or not curve:
        return None
    with canvas.chart_axes(f"Bound ε ({NORMS[threat.norm]})", "Survivors") as axes:
        draw_budget_curve(axes, curve, canvas.OURS)
        budget_axes(axes, [curve])
        canvas.mark(axes, threat.eps, f"ε = {eps_text(threat.eps)}")
        src = canvas.as_picture(axes)
    first, last = curve[0], curve[-1]
    return Chart(
        "Survivors against the bound",
        src,
        f"Step chart: survivors go from {first.survivors:,} with no change to {last.survivors:,} at "
        f"{last.eps:.3g}.",
        f"Measured on {counted(first.rows, 'input')}, with the 95% interval shaded. The dashed line is the "
        "audited bound. Other bounds got less effort, so the claim does not extend to them.",
    )


def _bin_counts(distance: pd.Series, limit: float) -> np.ndarray:
    ratios = distance.dropna().to_numpy() / limit
    return np.bincount(np.searchsorted(list(DISTANCE_BINS.values()), ratios), minlength=len(DISTANCE_BINS))


def distances(evidence: Evidence, rows: pd.DataFrame) -> Chart | None:
    limit = evidence.threat.limit
    series = [
        (
            canvas.AUDITED,
            "Returned by the audited attack",
            _bin_counts(rows["audited_distance"], limit * (1 + ROUNDING)),
        ),
        (canvas.OURS, "Nearest verified wrong answer", _bin_counts(rows["distance"], limit)),
    ]
    series = [entry for entry in series if entry[2].any()]
    if not series:
        return None
    edge, width = WITHIN - 0.5, 0.84 / len(series)
    with canvas.chart_axes("Size of the change, in multiples of ε", "Inputs") as axes:
        axes.axvspan(edge, len(DISTANCE_BINS) - 0.5, color=canvas.RULE, alpha=0.4, linewidth=0, zorder=0)
        for place, (colour, _, counts) in enumerate(series):
            bars = axes.bar(
                np.arange(len(counts)) - 0.42 + (place + 0.5) * width, counts, width, color=colour
            )
            axes.bar_label(bars, [f"{n:,}" if n else "" for n in counts], fontsize=6.5, padding=1)
        axes.set_xticks(range(len(DISTANCE_BINS)), list(DISTANCE_BINS))
        axes.set_xlim(-0.5, len(DISTANCE_BINS) - 0.5)
        axes.margins(y=0.12)
        axes.locator_params(axis="y", integer=True, nbins=5)
        canvas.mark(axes, edge, "the bound")
        src = canvas.as_picture(axes)
    split = [
        f"{name}: {n[:WITHIN].sum():,} within the bound, {n[WITHIN:].sum():,} beyond."
        for _, name, n in series
    ]
    return Chart(
        "Distances against the bound",
        src,
        f"Bar chart. {' '.join(split)}",
        "How far each altered input lies from its original. Those in the shaded part are beyond the bound "
        "and never count. A distance of 0 is an input that came back unchanged.",
        [Key(colour, "■", name) for colour, name, _ in series],
    )


def _effort_curves(evidence: Evidence) -> list[EffortCurve]:
    """None when the claim is withheld: the height of a curve is the headline figure in another form."""
    return [curve for curve in evidence.effort_curves if evidence.claim and curve.points and curve.rows]


def _effort_alt(evidence: Evidence, curve: EffortCurve) -> str:
    (start, first), (end, last) = curve.points[0], curve.points[-1]
    name = source_name(evidence, curve.source)
    return f"{name}: {first:,} broken at {number(start)}, {last:,} at {number(end)}."


def effort(evidence: Evidence, unit: str) -> Chart:
    curves = [curve for curve in _effort_curves(evidence) if curve.unit == unit]
    reported = [curve.reported_at for curve in curves if curve.reported_at is not None]
    styles, legend = cycle(canvas.SERIES), []
    with canvas.chart_axes("Effort", "Attacked inputs broken") as axes:
        for curve in curves:
            colour, marker, symbol = canvas.AUDITED_SERIES if curve.source == "audited" else next(styles)
            spent, broken = np.array(curve.points).T
            axes.plot(spent, broken / curve.rows, color=colour, marker=marker, markevery=len(spent) // 16 + 1)
            legend.append(
                Key(
                    colour,
                    symbol,
                    f"{source_name(evidence, curve.source)}, on {counted(curve.rows, 'input')}",
                )
            )
        # One scale for all the effort charts, so that they can be read against each other.
        shares = [n / curve.rows for curve in _effort_curves(evidence) for _, n in curve.points]
        canvas.percent_axis(axes, max(shares) or 1)
        canvas.log_axis(axes, [spent for curve in curves for spent, _ in curve.points] + reported)
        if reported:
            canvas.mark(axes, reported[0], f"as reported ({number(reported[0])})", canvas.AUDITED)
        src = canvas.as_picture(axes)
    return Chart(
        f"Success against effort, in {unit}",
        src,
        f"Line chart. {' '.join(_effort_alt(evidence, curve) for curve in curves)}",
        "A curve that is still rising where the attack stopped means that the figure measured the "
        "computing budget. A flat curve shows only that more of the same search did not help.",
        legend,
    )


def probes(evidence: Evidence) -> Chart | None:
    paths: dict[str, list[tuple[float, float]]] = {}
    for probe in sorted(evidence.probes, key=lambda probe: probe.scale):
        if probe.agreement is not None:
            paths.setdefault(probe.path, []).append((probe.scale, probe.agreement))
    if not paths:
        return None
    undefined = dict.fromkeys(probe.path for probe in evidence.probes if probe.agreement is None)
    legend = [
        Key(canvas.MUTED, "–", f"{path}: undefined at some or all lengths, and not drawn there")
        for path in undefined
    ]
    with canvas.chart_axes("Length of the probe, in multiples of ε", "Measured ÷ predicted change") as axes:
        axes.axhline(1, color=canvas.INK, linewidth=0.8, linestyle=(0, (3, 2)))
        for (path, points), (colour, marker, symbol) in zip(paths.items(), cycle(canvas.SERIES)):
            scale, agreement = np.array(points).T
            axes.plot(scale, agreement.clip(-1, 3), color=colour, marker=marker)
            legend.append(Key(colour, symbol, f"{path} gradient"))
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, -0.1), max(high, 1.5))
        canvas.log_axis(axes, [scale for points in paths.values() for scale, _ in points])
        src = canvas.as_picture(axes)
    spans = [
        f"{path}: {min(a for _, a in points):.2g} to {max(a for _, a in points):.2g}"
        for path, points in paths.items()
    ]
    clipped = any(not -1 <= value <= 3 for points in paths.values() for _, value in points)
    return Chart(
        "Gradient probes",
        src,
        f"Line chart of agreement. {'; '.join(spans)}.",
        "On the dashed line, the gradient predicts how the model responds. Far from it, attacks that "
        "follow the gradient are misled. Agreement does not rule out other obstacles."
        + (" Values below −1 or above 3 are drawn at those limits." if clipped else ""),
        legend,
    )
