"""Diagnostics as text for people, and as JSON, GitHub annotations and SARIF for programs."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from unicodedata import east_asian_width
from urllib.parse import quote

from click import style

from claimforge.claims.wording import counted
from claimforge.linter.baseline import fingerprint
from claimforge.linter.diagnostic import Claim, Diagnostic, Status
from claimforge.linter.engine import Review
from claimforge.linter.rules import RULES

EXCERPT = 100  # characters of a long line
COLOURS: dict[Status, str] = {
    "supported": "green",
    "contradicted": "red",
    "unsupported": "yellow",
    "unchecked": "blue",
}
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")  # a draft must not drive the terminal


def _headline(diagnostic: Diagnostic) -> str:
    d = diagnostic
    label = style(f"{d.code} {d.severity}", fg="red" if d.severity == "error" else "yellow", bold=True)
    where = "" if d.unit == "line" else f" ({d.unit} {d.line})"
    return f"{CONTROL.sub(' ', d.path)}:{d.line}:{d.column}: {label}: {CONTROL.sub(' ', d.message)}{where} [{d.name}]"


def _width(text: str) -> int:
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _excerpt(diagnostic: Diagnostic) -> list[str]:
    span = diagnostic.span
    first, last = span.source.line_span(diagnostic.line)
    start = max(first, min(span.start - EXCERPT // 3, last - EXCERPT))
    end = min(last, start + EXCERPT)
    before = "…" * (start > first) + span.source.text[start : span.start]
    line = before + span.source.text[span.start : end] + "…" * (end < last - 2)
    marks = "^" * max(1, _width(span.source.text[span.start : min(span.end, end)].rstrip()))
    number = str(diagnostic.line)
    return [
        f" {number} | {CONTROL.sub(' ', line).rstrip()}",
        f" {' ' * len(number)} | {' ' * _width(before)}{style(marks, fg='cyan')}",
    ]


def full(diagnostics: list[Diagnostic]) -> str:
    lines = []
    for diagnostic in diagnostics:
        lines += [_headline(diagnostic), *_excerpt(diagnostic), f"   help: {diagnostic.help}"]
        if diagnostic.suggestion:
            lines.append(f"   try: {CONTROL.sub(' ', diagnostic.suggestion)}")
        lines.append("")
    return "\n".join(lines)


def concise(diagnostics: list[Diagnostic]) -> str:
    return "\n".join(map(_headline, diagnostics))


def summary(review: Review, files: int) -> str:
    diagnostics = review.diagnostics
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    found = f"{counted(errors, 'error')} and {counted(len(diagnostics) - errors, 'warning')}"
    parts = [f"{found if diagnostics else 'Nothing flagged'} in {counted(files, 'file')}."]
    if numbers := [claim for claim in review.claims if claim.kind == "number"]:
        checked = sum(claim.status != "unchecked" for claim in numbers)
        parts.append(f"Checked {checked:,} of {counted(len(numbers), 'number')}.")
    if fixable := sum(diagnostic.fix is not None for diagnostic in diagnostics):
        parts.append(f"--fix can correct {fixable}.")
    return " ".join(parts)


def claims_text(claims: list[Claim]) -> str:
    lines = []
    for claim in claims:
        status = style(claim.status, fg=COLOURS[claim.status], bold=True)
        place, text, basis = (CONTROL.sub(" ", part) for part in (claim.path, claim.text, claim.basis))
        lines += [f"{place}:{claim.line}:{claim.column}: {status} {claim.kind}: {text}", f"    {basis}"]
    return "\n".join(lines)


def claims_summary(claims: list[Claim]) -> str:
    statuses = Counter(claim.status for claim in claims)
    tally = ", ".join(f"{statuses[status]:,} {status}" for status in COLOURS if statuses[status])
    return f"Found {len(claims):,}: {tally}." if claims else "No claim or result was found."


def claims_json(claims: list[Claim]) -> str:
    names = [field.name for field in fields(Claim) if field.compare]
    return json.dumps([{name: getattr(claim, name) for name in names} for claim in claims], indent=2)


def as_json(diagnostics: list[Diagnostic]) -> str:
    names = [field.name for field in fields(Diagnostic) if field.compare]
    return json.dumps(
        [{name: getattr(d, name) for name in names} | {"fixable": bool(d.fix)} for d in diagnostics], indent=2
    )


def _advice(diagnostic: Diagnostic) -> str:
    supported = f"\nTry: {diagnostic.suggestion}" if diagnostic.suggestion else ""
    return f"{diagnostic.message}\n{diagnostic.help}{supported}"


def _escaped(text: str, special: str = "") -> str:
    return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", text)


def github(diagnostics: list[Diagnostic]) -> str:
    lines = []
    for d in diagnostics:
        place: dict[str, object] = {"file": d.path, "line": d.line, "endLine": d.end_line}
        if d.line == d.end_line:
            place |= {"col": d.column, "endColumn": d.end_column}
        place["title"] = f"{d.code} {d.name}"
        properties = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in place.items())
        lines.append(f"::{d.severity} {properties}::{_escaped(_advice(d))}")
    return "\n".join(lines)


def sarif(diagnostics: list[Diagnostic]) -> str:
    from importlib.metadata import version  # slow to import

    rules = [
        {
            "id": r.code,
            "name": r.name,
            "shortDescription": {"text": r.summary},
            "help": {"text": r.help, "markdown": r.page()},
        }
        for r in RULES
    ]
    seen: Counter[str] = Counter()
    results = []
    for d in diagnostics:
        seen[key := fingerprint(d, Path.cwd())] += 1
        region = {
            "startLine": d.line,
            "startColumn": d.column,
            "endLine": d.end_line,
            "endColumn": d.end_column,
        }
        location = {"artifactLocation": {"uri": _uri(Path(d.path))}, "region": region}
        results.append(
            {
                "ruleId": d.code,
                "level": d.severity,
                "message": {"text": _advice(d)},
                "locations": [{"physicalLocation": location}],
                "partialFingerprints": {"claimforge/v1": f"{key}:{seen[key]}"},
            }
        )
    driver = {"name": "claimforge", "version": version("claimforge"), "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return json.dumps(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]},
        indent=2,
    )


def _uri(path: Path) -> str:
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return path.as_uri()
    return quote(path.absolute().relative_to(Path.cwd()).as_posix())


FORMATS: dict[str, Callable[[list[Diagnostic]], str]] = {
    "full": full,
    "concise": concise,
    "json": as_json,
    "github": github,
    "sarif": sarif,
}
