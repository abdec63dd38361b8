"""Several audits side by side, and whether their figures may be compared."""

from collections.abc import Callable, Sequence
from itertools import cycle

from claimforge.claims.wording import NORMS, listed
from claimforge.evidence.identity import compare_models
from claimforge.evidence.schema import Evidence
from claimforge.reports import canvas
from claimforge.reports.canvas import Chart, Key
from claimforge.reports.charts import budget_axes, draw_budget_curve
from claimforge.reports.part import Part

CONDITIONS: dict[str, Callable[[Evidence], object]] = {
    "sample": lambda e: e.data.sha256,
    "norm": lambda e: e.threat.norm,
    "bound": lambda e: e.threat.eps,
    "goal": lambda e: (e.threat.targeted, e.threat.target),
    "attacker’s knowledge": lambda e: e.threat.access,
    "set of valid inputs": lambda e: (
        e.threat.low,
        e.threat.high,
        e.threat.grid,
        [feature.model_dump(exclude={"categories"}) for feature in e.threat.features or ()],
        e.threat.constraints,
    ),
    "effort level": lambda e: e.settings.effort,
}


def comparability(parts: Sequence[Part]) -> str:
    claimed = [part.evidence for part in parts if part.evidence.claim is not None]
    if len(claimed) < 2:
        return "Fewer than two of these audits gave a result, so there is nothing to compare."
    differing = [
        name for name, read in CONDITIONS.items() if any(read(e) != read(claimed[0]) for e in claimed)
    ]
    if not differing:
        return (
            "The audits with a result share the sample, the threat model and the effort level, so their "
            "figures can be read side by side. Each is only what a search left standing, and the intervals "
            "allow for sampling only."
        )
    changed = listed([f"the {name}" for name in differing])
    identities = [compare_models(claimed[0].model, e.model) for e in claimed]
    if all(identity.alike and not identity.difference for identity in identities):
        return f"These audits of one model differ in {changed}. Each figure holds under its own conditions."
    return f"These audits differ in {changed}, so their figures do not rank the models."


def curves(parts: Sequence[Part]) -> list[Chart]:
    """One chart for each norm under which two or more audits have a result."""
    drawable = [part for part in parts if part.evidence.claim is not None and part.evidence.budget_curve]
    groups = {
        name: [part for part in drawable if part.evidence.threat.norm == norm] for norm, name in NORMS.items()
    }
    return [_overlay(name, group) for name, group in groups.items() if len(group) > 1]


def _overlay(norm: str, parts: list[Part]) -> Chart:
    legend = []
    with canvas.chart_axes(f"Bound ε ({norm})", "Survivors") as axes:
        for part, (colour, marker, symbol) in zip(parts, cycle(canvas.SERIES)):
            curve = part.evidence.budget_curve
            draw_budget_curve(axes, curve, colour)
            audited = min(curve, key=lambda point: abs(point.eps - part.evidence.threat.eps))
            place = audited.eps, audited.survivors / audited.rows
            axes.plot(*place, color=colour, marker=marker, markersize=5)
            axes.annotate(part.letter, place, (3, 3), textcoords="offset points", color=colour)
            legend.append(Key(colour, symbol, f"{part.letter}: {part.evidence.model.name}"))
        budget_axes(axes, [part.evidence.budget_curve for part in parts])
        src = canvas.as_picture(axes)
    return Chart(
        f"Survivors against the bound, in {norm}",
        src,
        f"Step chart of survivors against the bound, for audits {listed([part.letter for part in parts])}.",
        "Each curve is measured on a subsample, with its 95% interval shaded. The marker is the audited "
        "bound.",
        legend,
    )
