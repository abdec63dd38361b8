"""One look for every chart, and its conversion to an embeddable picture.

Charts are sized for half a page, which is also the width of a phone. They hold none of the user's text:
legends and captions are set by the template, where they wrap and are escaped.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RASTER = ContextVar("raster", default=False)
"""Set while a Word report is made, which needs its charts as PNG."""
INK, MUTED, RULE = "#17212f", "#566274", "#dde2e9"
OURS, AUDITED = "#1b5aa6", "#b84f08"
# Told apart under the common kinds of colour blindness; each also has its own marker.
SERIES = [
    (OURS, "o", "●"),
    ("#0b8578", "s", "■"),
    ("#8a4fb0", "^", "▲"),
    ("#8a6d00", "D", "◆"),
    (MUTED, "v", "▼"),
]
AUDITED_SERIES = (AUDITED, "s", "■")
STYLE: dict[Any, Any] = {
    "svg.hashsalt": "claimforge",
    "svg.fonttype": "none",
    "font.size": 8,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.width": 0.6,
    "ytick.major.size": 0,
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
}


@dataclass(frozen=True)
class Key:
    """One entry of a legend."""

    colour: str
    symbol: str
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    src: str
    alt: str
    caption: str
    legend: list[Key] = field(default_factory=list)


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@contextmanager
def chart_axes(xlabel: str, ylabel: str) -> Iterator[Axes]:
    """Axes in the report's style, whatever the caller's own matplotlib settings are."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", STYLE]):
        axes = Figure(figsize=(3.5, 2.25)).add_axes((0.15, 0.185, 0.81, 0.735))
        axes.set(xlabel=xlabel, ylabel=ylabel)
        yield axes


def as_picture(axes: Axes) -> str:
    """Call inside `chart_axes`, whose style also governs saving."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    saved = io.BytesIO()
    if RASTER.get():
        figure.savefig(saved, format="png", dpi=250, metadata={"Software": None})
        return data_uri("image/png", saved.getvalue())
    figure.savefig(
        saved, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None}
    )
    return data_uri("image/svg+xml", saved.getvalue())


def percent_axis(axes: Axes, largest: float = 1) -> None:
    """From zero to a round share that leaves room for `largest`."""
    top = next((top for top in (0.04, 0.2, 0.4, 0.6) if largest <= top), 1)
    ticks = [top * quarter / 4 for quarter in range(5)]
    axes.set_ylim(-0.02 * top, 1.03 * top)
    axes.set_yticks(ticks, [f"{tick:.0%}" for tick in ticks])


def log_axis(axes: Axes, values: list[float]) -> None:
    """Logarithmic, with plain numbers as labels; linear where that could not show the values."""
    from matplotlib.ticker import LogLocator

    if min(values) <= 0 or max(values) < 8 * min(values):
        return
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if max(values) < 200 * min(values) else (1,), numticks=7)
    )
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
    axes.minorticks_off()


def mark(axes: Axes, x: float, text: str, colour: str = INK) -> None:
    """A labelled vertical line. Call it last: the label keeps clear of the edges as they are now."""
    axes.axvline(x, color=colour, linewidth=0.8, linestyle=(0, (3, 2)))
    axes.autoscale_view()
    across = axes.transLimits.transform(axes.transScale.transform((x, 0)))[0]
    align = "left" if across < 0.15 else "right" if across > 0.85 else "center"
    axes.text(x, 1.02, text, color=colour, ha=align, va="bottom", transform=axes.get_xaxis_transform())
