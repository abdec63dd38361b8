"""What an audit and a study return, and `load` reads back. No torch."""

from __future__ import annotations

import math
import os
import textwrap
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from claimforge.claims import table_findings
from claimforge.claims.format2 import bracket_text
from claimforge.claims.grid import grid_of, headline
from claimforge.claims.outcome import outcome, short_claim
from claimforge.claims.table import ResultsTable, survivors
from claimforge.claims.table_findings import StudyFinding
from claimforge.claims.wording import counted, percent, too_small
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle, BundleLike
from claimforge.evidence.schema import Audited, Evidence, Finding, Result, Rung, Scope, Verdict
from claimforge.evidence.stores import printable
from claimforge.evidence.study import WORST_CASE, Cell, StudyBundle, open_any

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_MEANINGS = {
    "stands": "the audit found no error in the evaluation",
    "overturned": "the evaluation has an error; the claim below is the corrected one",
    "withheld": "no number means anything until the problems below are fixed",
}
_COLOURS = {"stands": "#2e7d32", "overturned": "#c62828", "withheld": "#b26a00"}


class Run:
    """A finished audit. `print(run)` gives its summary."""

    def __init__(self, bundle: Bundle, path: str | os.PathLike[str] | None = None) -> None:
        self.bundle = bundle
        self.path = bundle.path if path is None else Path(path).expanduser()

    @property
    def evidence(self) -> Evidence:
        return self.bundle.evidence

    @property
    def verdict(self) -> Verdict:
        """Of the evaluation, not of the model."""
        return self.evidence.verdict

    @property
    def claim(self) -> str | None:
        """The one sentence that the evidence supports; None when withheld."""
        return self.evidence.claim

    @property
    def short_claim(self) -> str | None:
        """The same six parts, in a form for print."""
        return short_claim(self.evidence)

    @property
    def result(self) -> Result:
        return self.evidence.result

    @property
    def scope(self) -> Scope:
        return self.evidence.scope

    @property
    def rungs(self) -> list[Rung]:
        return self.evidence.rungs

    @property
    def audited(self) -> Audited | None:
        return self.evidence.audited

    @property
    def findings(self) -> list[Finding]:
        return self.evidence.findings

    def table(self) -> pd.DataFrame:
        """One row per example."""
        return self.bundle.rows.copy()

    def counterexamples(self) -> tuple[np.ndarray, np.ndarray]:
        """(rows, points): one verified point within eps for each clean-correct row that was broken."""
        import numpy as np

        table = self.bundle.rows
        broken = table.loc[table["outcome"] == "broken", "row"].to_numpy(copy=True)
        if stored := self.bundle.tensors.get("counterexamples"):
            within = np.isin(stored["rows"], broken)
            return stored["rows"][within], stored["points"][within]
        if len(broken):
            why = "they were redacted" if self.bundle.redacted else "the audit ran with store_inputs=False"
            raise InputError(f"the counterexamples are not in this bundle: {why}. table() lists their rows")
        return broken, np.empty((0, *self.evidence.data.shape), np.float32)

    def report(self, path: str | os.PathLike[str], **options: Any) -> Any:
        """Writes .html, .pdf, .docx, .md or .tex. The options are those of `claimforge.report`."""
        from claimforge.reports import report

        return report(self, path, **options)

    def __repr__(self) -> str:
        count = "" if self.claim is None else f", {self.result.survivors} of {self.result.examples} survived"
        return f"<Run of {self.evidence.model.name!r}: {self.verdict}{count}>"

    def __str__(self) -> str:
        # The claim stays on one line, so that it can be copied whole.
        lines = [f"{label + ':':<10}{printable(text)}" for label, text in _facts(self.evidence)]
        for finding in _serious(self.evidence):
            lines += ["", printable(f"{finding.severity} {finding.code}: {finding.title}")]
            lines += [_indented(finding.message), _indented(f"Remedy: {finding.remedy}")]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        left = 'style="text-align:left;vertical-align:top"'
        facts = "".join(
            f"<tr><th {left}>{label}</th><td {left}>{escape(text)}</td></tr>"
            for label, text in _facts(self.evidence)
        )
        findings = "".join(
            f"<details{' open' if finding.severity == 'error' else ''}>"
            f"<summary><b>{finding.severity} {escape(finding.code)}</b>: {escape(finding.title)}</summary>"
            f"<p>{escape(finding.message)}</p><p><b>Remedy:</b> {escape(finding.remedy)}</p></details>"
            for finding in self.findings
        )
        rungs = "".join(
            f"<tr><th {left}>{rung.name}</th><td {left}>{rung.status}</td>"
            f"<td {left}>{escape(rung.summary)}</td></tr>"
            for rung in self.rungs
        )
        # The classes keep a notebook from typesetting dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" '
            f'style="border-left:4px solid {_COLOURS[self.verdict]};padding-left:1em;max-width:60em">'
            f"<table>{facts}</table>{findings}"
            f"<details><summary>The checks</summary><table>{rungs}</table></details></div>"
        )


class Study:
    """A finished study. `print(study)` gives its summary."""

    def __init__(self, bundle: StudyBundle, path: str | os.PathLike[str] | None = None) -> None:
        self.bundle, self.results = bundle, ResultsTable(bundle)
        self.path = bundle.path if path is None else Path(path).expanduser()

    @property
    def verdict(self) -> Verdict:
        """The worst of its cells' verdicts."""
        return self.bundle.record.verdict

    @cached_property
    def findings(self) -> list[StudyFinding]:
        """One for each cause, with `where` it was found, and those that only the table shows."""
        return table_findings.findings(self.results)

    def table(self) -> pd.DataFrame:
        """One row for each model, threat, attack and seed, and one for each worst case."""
        import pandas as pd

        rows = pd.DataFrame([_cell_row(cell) for cell in self.bundle.cells])
        counts = dict.fromkeys(("seed", "survivors", "worst_case"), "Int64")
        return rows.astype(counts | {"accuracy": "float64", "reported": "float64"})

    def comparisons(self) -> pd.DataFrame:
        """For each pair of models at each bound: the difference in the worst case, and its paired test."""
        import pandas as pd

        columns = ["first", "second", "norm", "eps", "difference", "low", "high", "p_value", "ahead"]
        rows = [
            (d.first, d.second, *d.bound, d.share, *d.interval, d.p_value, d.ahead or "too close to call")
            for d in self.results.differences
        ]
        return pd.DataFrame(rows, columns=columns)

    def run(
        self,
        model: str,
        eps: float | str,
        attack: str = WORST_CASE,
        seed: int | None = None,
        norm: str | None = None,
    ) -> Run:
        """The audit of one cell. Its result and claim are the worst case; `audited` is the attack's own."""
        from claimforge.threat.declared import norm_name, positive

        found = [
            cell
            for cell in self.bundle.cells
            if (cell.record.model, cell.record.attack) == (model, attack)
            and seed in (None, cell.record.seed)
            and math.isclose(cell.record.eps, positive("eps", eps), rel_tol=1e-6)
            and (norm is None or cell.record.norm == norm_name(norm))
        ]
        if len(norms := sorted({cell.record.norm for cell in found})) > 1:
            raise InputError(f"the study has the bound {eps} in {' and '.join(norms)}: say which, with norm=")
        if found:
            return Run(found[0].bundle)
        raise InputError(
            f"the study has no cell for {model!r} at {eps} under {attack!r}; table() lists its cells"
        )

    def report(self, path: str | os.PathLike[str], **options: Any) -> Any:
        """Writes .html, .pdf, .docx, .md or .tex. The options are those of `claimforge.report`."""
        from claimforge.reports import report

        return report(self, path, **options)

    def __repr__(self) -> str:
        axes = (
            (len(self.results.models), "model"),
            (len(self.results.bounds), "bound"),
            (len(self.results.attacks), "attack"),
        )
        return f"<Study of {', '.join(counted(*axis) for axis in axes)}: {self.verdict}>"

    def __str__(self) -> str:
        grid = grid_of(self.results)
        rows = [grid.head, *([cell.text for cell in row] for row in grid.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [f"Verdict: {self.verdict}. {headline(self.results)}.", ""]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lines = [*map(printable, lines), _indented(grid.legend)]
        for each in (
            each for each in self.findings if each.finding.severity != "note" or each.finding.withholds
        ):
            finding = each.finding
            lines += ["", printable(f"{finding.severity} {finding.code}: {finding.title}")]
            lines += map(
                _indented, (f"Where: {each.where}.", each.evidence_text, f"Remedy: {finding.remedy}")
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(str(self))}</pre>'


def _cell_row(cell: Cell) -> dict[str, Any]:
    evidence, count = cell.evidence, survivors(cell)
    result, audited = evidence.result, evidence.audited
    return cell.record.model_dump(exclude={"tensors"}) | {
        "survivors": count,
        "examples": result.examples,
        "verdict": evidence.verdict,
        "accuracy": None if count is None else count / result.examples,
        "reported": audited.reported if audited else None,
        "worst_case": None if evidence.claim is None else result.survivors,
        "proved": result.proved,
        "clean_correct": result.clean_correct,
        "cause": next((finding.code for finding in evidence.findings if finding.severity == "error"), ""),
    }


def load(path: BundleLike) -> Any:
    """Opens a folder or zip as a Run or a Study. Each file is checked against the manifest as it is read."""
    bundle = open_any(path)
    return Study(bundle) if isinstance(bundle, StudyBundle) else Run(bundle)


def _facts(evidence: Evidence) -> list[tuple[str, str]]:
    result, audited = evidence.result, evidence.audited
    meaning = "the sample is too small to say whether the missed rows matter" if too_small(evidence) else None
    facts = [("Verdict", f"{evidence.verdict} ({meaning or _MEANINGS[evidence.verdict]})")]
    if evidence.claim is not None:
        facts += [("Model", outcome(evidence)), ("Claim", evidence.claim)]
        if audited and audited.reported is not None:
            facts.append(("Reported", f"{percent(audited.reported)} accuracy under attack"))
        if audited and audited.accuracy is not None:
            facts.append(("Audited", f"{percent(audited.accuracy)} accuracy on the output of {audited.name}"))
        share = percent(result.survivors / result.examples if result.examples else None)
        facts.append(("Verified", f"{share} survived ({result.survivors:,} of {result.examples:,})"))
        if bracket := bracket_text(result):
            facts.append(("Exact", bracket))
    elif result.broken:
        facts.append(("Found", counted(result.broken, "verified counterexample")))
    facts += [
        ("Crashed" if rung.status == "crashed" else "Not run", f"{rung.name}: {rung.summary}")
        for rung in evidence.rungs
        if rung.status in ("crashed", "not run")
    ]
    return facts


def _serious(evidence: Evidence) -> list[Finding]:
    return [finding for finding in evidence.findings if finding.severity != "note" or finding.withholds]


def _indented(text: str) -> str:
    words = printable(" ".join(text.split()))
    return textwrap.fill(words, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
