"""Reads the user's own results table, long or wide, and finds the cell that each figure belongs to.

Every figure has labels: the text in its row, and the headings above it. Together they name a model, a bound and an
attack. An axis with one value need not be named.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from claimforge.claims.wording import eps_text, listed
from claimforge.errors import InputError, suggestion
from claimforge.evidence.study import CLEAN
from claimforge.studies.plan import Place, Plan
from claimforge.tables import read_grid
from claimforge.text import announce, plain
from claimforge.threat.declared import norm_name

UNNAMED = "reported"
"""What a figure's attack is called when the table does not say."""
AXES = {
    **dict.fromkeys(("model", "models", "method", "defense", "defence", "network", "architecture"), "model"),
    **dict.fromkeys(("attack", "attacks", "adversary"), "attack"),
    **dict.fromkeys(("eps", "epsilon", "ε", "bound", "budget", "radius"), "eps"),
    **{name: name for name in ("norm", "seed")},
}
_CLEAN = re.compile(r"\b(clean|natural|nat|benign|standard|no attack|none)\b", re.IGNORECASE)
_FILLER = re.compile(
    r"\b(robust|adversarial|adv|accuracy|acc|reported|value|result|mean|under|at|eps|epsilon|ε)\b|%|↑",
    re.IGNORECASE,
)
_NOT_ACCURACY = re.compile(r"\b(asr|success|error|loss|std|time|seconds|queries)\b", re.IGNORECASE)
_FIGURE = re.compile(r"(\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*(%?)\s*(?:(?:±|\+/?-|\().*)?[*†‡]*")
# What is left of LaTeX or Markdown in a cell that was pasted from a paper.
_MARKUP = re.compile(r"\\(?:textbf|textit|mathbf|underline|emph|bfseries|bf)\b|[{}$]|\*\*|\\(?=%)")
_BLANK = re.compile(r"|[-–—]+|n/?a|nan", re.IGNORECASE)
_BOUND = re.compile(r"(?<![\w.,/-])\d+(?:[.,]\d+)?(?:e-?\d+)?(?:\s*/\s*\d+)?(?![\w/])")
_NORM = re.compile(r"(?<!\w)[lℓ][ _-]?(?:inf(?:inity|ty)?|∞|[012])(?!\w)|\bpatch\b", re.IGNORECASE)


class Figure(NamedTuple):
    labels: list[tuple[str | None, str]]
    """(axis, text). The axis is known where a heading names it."""
    text: str
    where: str


def read_reported(given: Any, plan: Plan) -> tuple[dict[Place, float], dict[str, float]]:
    """The accuracies under attack by cell, and the clean ones by model, from 0 to 1."""
    if given is None:
        return {}, {}
    figures = list(_figures(*_grid(given)))
    if not figures:
        raise InputError(
            "reported holds no figure: give accuracies, with models, attacks and bounds as headings"
        )
    numbers = [_number(figure) for figure in figures]
    in_percent = any(value > 1 and not marked for value, marked in numbers)
    reported: dict[Place, float] = {}
    for figure, (value, marked) in zip(figures, numbers, strict=True):
        share = round(value / 100 if marked or in_percent else value, 10)
        if reported.setdefault(place := _place(figure, plan), share) != share:
            raise InputError(
                f"reported gives two figures for {place.model} under {place.attack}; one is {figure.where}"
            )
    if unknown := list(
        dict.fromkeys(p.attack for p in reported if p.attack not in (*plan.attacks, CLEAN, UNNAMED))
    ):
        announce(
            f"no attack was given for {listed(unknown)}, so those figures can be refuted but not recounted"
        )
    clean = {place.model: share for place, share in reported.items() if place.attack == CLEAN}
    return {place: share for place, share in reported.items() if place.attack != CLEAN}, clean


def _grid(given: Any) -> tuple[list[list[str]], list[list[str]]]:
    """The rows of headings, and the rows below them."""
    if isinstance(given, str | os.PathLike):
        rows = read_grid(given)
        while len(rows) > 1 and sum(map(bool, rows[0])) == 1 and rows[0][0]:  # a title
            del rows[0]
        first = next(
            (i for i, row in enumerate(rows) if i and row[0] and plain(row[0]) not in AXES), len(rows)
        )
        return rows[:first], rows[first:]
    if isinstance(given, pd.Series):
        given = given.to_frame(given.name or "")
    if not isinstance(given, pd.DataFrame):
        raise InputError(
            f"a study's reported must be a DataFrame or the path of a table, not {type(given).__name__}"
        )
    numbered = given.index.nlevels == 1 and given.index.name is None and given.index.dtype.kind in "iu"
    labels = pd.DataFrame(index=given.index) if numbered else given.index.to_frame()
    names = [] if numbered else [str(name or "") for name in given.index.names]
    levels = [given.columns.get_level_values(level) for level in range(given.columns.nlevels)]
    head = [[*names, *map(_text, level)] for level in levels]
    rows = [
        [*map(_text, left), *map(_text, right)]
        for left, right in zip(labels.to_numpy(object), given.to_numpy(object), strict=True)
    ]
    return head, rows


def _text(value: Any) -> str:
    return (
        ""
        if pd.isna(value)
        else f"{value:.10f}".rstrip("0").rstrip(".")
        if isinstance(value, float)
        else str(value).strip()
    )


def _figures(head: list[list[str]], rows: list[list[str]]) -> Iterator[Figure]:
    if not rows:
        return
    rows = [[_MARKUP.sub("", cell).replace("\\pm", "±").strip() for cell in row] for row in rows]
    headings = [[row[column] for row in head] for column in range(len(rows[0]))]
    axes: dict[int, str | None] = {}
    for column, above in enumerate(headings):
        cells = [row[column] for row in rows]
        axis = next((AXES[plain(text)] for text in reversed(above) if plain(text) in AXES), None)
        # A column of misspelt figures must be refused, not taken for names.
        words = sum(
            not (_FIGURE.fullmatch(c) or _BLANK.fullmatch(c) or re.match(r"\d+[.,]\d", c)) for c in cells
        )
        if axis or 2 * words > sum(map(bool, cells)):
            # With several rows of headings, the corner may name the axis of a row rather than of its column.
            axes[column] = axis if len(set(filter(None, above))) == 1 else None
        elif not any(above) and cells == [str(i) for i in range(len(cells))]:
            axes[column] = "row"
    last = dict.fromkeys(axes, "")
    for column in range(1, len(headings)):  # a merged heading stands only above its first column
        for level in range(len(head) - 1):
            if column - 1 not in axes and not headings[column][level] and any(headings[column]):
                headings[column][level] = headings[column - 1][level]
    for row in rows:
        last = {column: row[column] or last[column] for column in axes}
        left = [(axes[column], text) for column, text in last.items() if text and axes[column] != "row"]
        for column, above in enumerate(headings):
            if column not in axes and not _BLANK.fullmatch(row[column]):
                labels = [*left, *((None, text) for text in above if text)]
                yield Figure(labels, row[column], f"at {' / '.join(repr(text) for _, text in labels)}")


def _number(figure: Figure) -> tuple[float, bool]:
    """The value, and whether it has a percent sign."""
    found = _FIGURE.fullmatch(figure.text)
    if not found or (value := float(found[1].replace(",", "."))) > 100:
        raise InputError(f"reported holds {figure.text[:40]!r} {figure.where}, which is no accuracy")
    return value, bool(found[2])


def _place(figure: Figure, plan: Plan) -> Place:
    said = {axis: text for axis, text in figure.labels if axis}
    rest = " | ".join(text for axis, text in figure.labels if not axis)

    def take(axis: str, pattern: re.Pattern[str]) -> str | None:
        nonlocal rest
        if axis in said or not (found := pattern.search(rest)):
            return said.get(axis)
        rest = f"{rest[: found.start()]} {rest[found.end() :]}"
        return found[0]

    # A whole label decides first, so that the model PGD-AT is not taken for the attack PGD.
    for axis, names in (("model", plan.models), ("attack", plan.attacks)):
        if axis not in said and (name := take(axis, _any_of(names, r"(?<![^|])\s*", r"\s*(?![^|])"))):
            said[axis] = name
    model = _known(take("model", _any_of(plan.models)), plan.models)
    attack = take("attack", _any_of(plan.attacks))
    norm, bound = take("norm", _NORM), take("eps", _BOUND)
    if _NOT_ACCURACY.search(rest := rest.replace("_", " ")):
        raise InputError(
            f"reported must hold accuracies only, and the figure {figure.where} is something else"
        )
    left = re.sub(r"[|()\[\]=@:,.\s]+", " ", _FILLER.sub(" ", rest)).strip(" -")
    if model is None and (len(plan.models) > 1 or "model" in said):
        first = said.get("model") or figure.labels[0][1] if figure.labels else ""
        raise InputError(
            f"reported: the figure {figure.where} names none of the models{suggestion(first, plan.models)}"
        )
    model = model or next(iter(plan.models))
    known = _known(attack, plan.attacks)
    if (not known and _CLEAN.search(attack or left)) or (bound and _amount(bound) == 0):
        return Place(model, 0, CLEAN)
    only = next(iter(plan.attacks)) if len(plan.attacks) == 1 else UNNAMED
    name = known or attack or left or only
    name = UNNAMED if plain(name) == "worst_case" else name
    seed = said.get("seed")
    if seed is not None and not (seed.isdecimal() and int(seed) in plan.seeds):
        raise InputError(
            f"reported: the seed of the figure {figure.where} is not among the seeds {plan.seeds}"
        )
    return Place(model, _threat(figure, norm, bound, plan), name, None if seed is None else int(seed))


def _any_of(
    names: Iterable[str], before: str = r"(?<![^\W_])(?<!-)", after: str = r"(?![^\W_]|-\w)"
) -> re.Pattern[str]:
    """Longest first, in any case, and with or without the spaces and hyphens."""
    spellings = (
        r"[\s_-]*".join(map(re.escape, plain(name).split("_")))
        for name in sorted(names, key=len, reverse=True)
    )
    return re.compile(f"{before}(?:{'|'.join(spellings) or '(?!)'}){after}", re.IGNORECASE)


def _known(text: str | None, names: Mapping[str, Any]) -> str | None:
    wanted = plain(text or "").replace("_", "")
    return next((name for name in names if plain(name).replace("_", "") == wanted), None)


def _amount(text: str) -> float:
    top, _, bottom = text.replace(",", ".").rpartition("=")[2].partition("/")
    with suppress(ValueError, ZeroDivisionError):
        return float(top) / float(bottom or 1)
    return math.nan


def _threat(figure: Figure, norm: str | None, bound: str | None, plan: Plan) -> int:
    """A bound may be rounded, as 0.031 for 8/255, or lack its /255."""
    threats = {
        i: threat.eps
        for i, threat in enumerate(plan.threats)
        if norm is None or threat.norm == norm_name(norm)
    }
    fits = list(threats)
    if bound is not None:
        value, digits = _amount(bound), len(re.split("[.,]", f"{bound}.")[1])
        readings = (
            lambda eps: math.isclose(eps, value, rel_tol=1e-6),
            lambda eps: digits > 1 and round(eps, digits) == value,
            lambda eps: math.isclose(255 * eps, value, rel_tol=1e-6),
        )
        fits = next(filter(None, ([i for i, eps in threats.items() if fit(eps)] for fit in readings)), [])
    if len(fits) != 1:
        bounds = ", ".join(f"{threat.norm} {eps_text(threat.eps)}" for threat in plan.threats)
        raise InputError(
            f"reported: the figure {figure.where} must name one of the study's bounds ({bounds})"
        )
    return fits[0]
