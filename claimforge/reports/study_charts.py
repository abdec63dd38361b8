"""A study's curves of accuracy against the bound."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from claimforge.claims.table import Bound, ResultsTable
from claimforge.claims.table_findings import figure
from claimforge.claims.wording import NORMS, eps_text, percent
from claimforge.reports import canvas
from claimforge.reports.canvas import Chart, Key

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 6
WIDE_RANGE = 40
DASHED = {"linestyle": (0, (2, 2)), "linewidth": 1, "markerfacecolor": "white"}


def models(table: ResultsTable, series: list[Bound]) -> Chart:
    legend, said = [], []
    with canvas.chart_axes(_heading(series), "Accuracy") as axes:
        for number, model in enumerate(table.models):
            colour, marker, symbol = _style(number)
            verified = [table.worst(model, bound).share for bound in series]
            lowest = [_lowest(table, model, bound) for bound in series]
            _draw(axes, series, table.clean(model), lowest, color=colour, marker=marker, **DASHED)
            # Later curves are thinner, so that one never hides another with the same figures.
            weight = 1.7 - 0.9 * number / max(len(table.models) - 1, 1) if len(table.models) > 1 else 1
            sizes = {"linewidth": 1.4 * weight, "markersize": 3.5 * weight, "zorder": 3}
            _draw(axes, series, table.clean(model), verified, color=colour, marker=marker, **sizes)
            legend.append(Key(colour, symbol, model))
            said.append(f"{model}: {percent(verified[0])} to {percent(verified[-1])}")
        src = _finished(axes, series)
    dashed = " Dashed: the evaluation’s lowest figure." * bool(table.audited)
    return Chart(
        "Accuracy against the bound",
        src,
        f"Line chart of the verified worst case. {'; '.join(said)}.",
        f"Solid: verified.{dashed} Only the marked bounds were measured.",
        legend,
    )


def attacks(table: ResultsTable, model: str, series: list[Bound]) -> Chart:
    legend, clean = [Key(canvas.INK, "━", "Verified")], table.clean(model)
    with canvas.chart_axes(_heading(series), "Accuracy") as axes:
        _draw(axes, series, clean, [table.worst(model, bound).share for bound in series], color=canvas.INK)
        for number, attack in enumerate(table.attacks):
            colour, marker, symbol = _style(number)
            shares = [figure(entry) if (entry := table.at(model, b, attack)) else None for b in series]
            _draw(
                axes,
                series,
                clean,
                shares,
                color=colour,
                marker=marker,
                **DASHED | {"markerfacecolor": colour},
            )
            legend.append(Key(colour, symbol, attack))
        src = _finished(axes, series)
    return Chart(model, src, f"Line chart of each attack’s figures for {model}, as in the table.", "", legend)


def _lowest(table: ResultsTable, model: str, bound: Bound) -> float | None:
    figures = [figure(entry) for attack in table.attacks if (entry := table.at(model, bound, attack))]
    return min((each for each in figures if each is not None), default=None)


def _style(number: int) -> tuple[str, str, str]:
    """Once the colours run out, they return with other markers."""
    count = len(canvas.SERIES)
    return canvas.SERIES[number % count][0], *canvas.SERIES[(number + number // count) % count][1:]


def _heading(series: list[Bound]) -> str:
    return f"Bound ε ({NORMS[series[0].norm]})"


def _is_wide(series: list[Bound]) -> bool:
    return series[-1].eps > WIDE_RANGE * series[0].eps


def _draw(
    axes: Axes, series: list[Bound], clean: float | None, shares: Sequence[float | None], **style: Any
) -> None:
    """From the clean accuracy at 0, which a logarithmic axis has no place for."""
    found = [(bound.eps, share) for bound, share in zip(series, shares, strict=True) if share is not None]
    if found:
        start = [] if clean is None or _is_wide(series) else [(0.0, clean)]
        axes.plot(*zip(*start, *found, strict=True), **style)


def _finished(axes: Axes, series: list[Bound]) -> str:
    canvas.percent_axis(axes)
    eps = [bound.eps for bound in series]
    if _is_wide(series):
        canvas.log_axis(axes, eps)
    else:
        ticks = [eps[-1]]
        for each in (*eps[-2::-1], 0.0):
            if ticks[-1] - each >= eps[-1] / (MOST_TICKS + 2):
                ticks.append(each)
        axes.set_xticks(ticks, [eps_text(tick) for tick in ticks])
    return canvas.as_picture(axes)
