"""Compares two audits: what was claimed, of which model, and how each row fared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from claimforge.archive.comparison import Change, Comparison, Paired
from claimforge.claims import mcnemar
from claimforge.claims.format2 import domain_text, effort_text
from claimforge.claims.wording import NORMS, counted, eps_text
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.identity import compare_models
from claimforge.evidence.schema import VERDICTS, Evidence

if TYPE_CHECKING:
    import pandas as pd

_EFFORTS = ("quick", "standard", "thorough")
_DOMAIN = {
    "low": "bounds",
    "high": "bounds",
    "grid": "grids",
    "features": "features",
    "constraints": "constraints",
    "mask": "masks",
    "reject": "reject classes",
    "top_k": "values of top_k",
}


def compare(before: Bundle, after: Bundle, alpha: float, strict: bool) -> Comparison:
    a, b = before.evidence, after.evidence
    survivors = clean = None
    changed = {}
    if not (obstacles := list(_obstacles(before, after))):
        pairs = _outcomes(before, after)
        survivors, clean = _paired(pairs == "survivor"), _paired(pairs != "misclassified")
        changed = {row: (was, now) for row, was, now in pairs[pairs["old"] != pairs["new"]].itertuples()}
    was, now = _description(a), _description(b)
    identity = compare_models(a.model, b.model)
    if identity.same:  # a hash of answers moves with their last digits
        now["model"] = was["model"].replace(a.model.name, b.model.name, 1)
    elif identity.difference and was["model"] == now["model"]:
        now["model"] += f", but {identity.difference}"
    regressions = list(_regressions(a, b, survivors, alpha, strict))
    return Comparison(
        changes=[Change(name, was[name], now[name]) for name in was if was[name] != now[name]],
        new_findings=_findings_only_in(b, a),
        resolved_findings=_findings_only_in(a, b),
        obstacles=obstacles,
        survivors=survivors,
        clean_correct=clean,
        changed_rows=changed,
        cautions=list(_cautions(a, b, survivors, clean, alpha)) if survivors and clean else [],
        regressions=regressions,
    )


def _description(evidence: Evidence) -> dict[str, str]:
    threat, model, settings = evidence.threat, evidence.model, evidence.settings
    target = "each row's target" if threat.target is None else f"class {threat.target}"
    return {
        "verdict": evidence.verdict,
        "model": f"{model.name} (sha256 {model.sha256[:12]})",
        "wrapper": f"sha256 {model.wrapper_sha256[:12]}",
        "norm": NORMS[threat.norm],
        "bound": eps_text(threat.eps),
        "domain": domain_text(threat),
        "goal": f"reach {target}" if threat.targeted else "any wrong class",
        "access": threat.access,
        "sample": f"{evidence.scope.sample} (sha256 {evidence.data.sha256[:12]})",
        "attack": evidence.scope.attack or "none",
        "audited attack": evidence.audited.name if evidence.audited else "none",
        "effort": effort_text(evidence.scope.effort, evidence.result),
        "settings": f"{settings.effort}, seed {settings.seed}, {settings.precision} on {settings.device}",
        "claimforge": evidence.environment.versions.get("claimforge", "unknown"),
    }


def _obstacles(old: Bundle, new: Bundle) -> Iterator[str]:
    a, b = old.evidence, new.evidence
    for age, evidence in (("old", a), ("new", b)):
        if evidence.verdict == "withheld":
            yield f"the {age} verdict is withheld, so its numbers mean nothing"
    if a.threat.norm != b.threat.norm:
        yield "the norms differ"
    elif abs(a.threat.eps - b.threat.eps) > 1e-6 * a.threat.eps:  # 8/255 in float32 is still 8/255
        yield f"eps differs ({eps_text(a.threat.eps)} against {eps_text(b.threat.eps)})"
    for part in dict.fromkeys(word for name, word in _DOMAIN.items() if _domain(a)[name] != _domain(b)[name]):
        yield f"the threats' {part} differ"
    if a.threat.access != b.threat.access:
        yield "the attacker's access differs"
    cells = {a.data.cells_sha256, b.data.cells_sha256} - {None}
    if a.data.sha256 != b.data.sha256 or len(cells) > 1 or not old.rows["row"].equals(new.rows["row"]):
        yield "the samples differ in inputs, labels or order, so their rows do not pair up"
    elif not old.rows["target"].equals(new.rows["target"]):
        yield "the goals differ"
    elif _outcomes(old, new).empty:
        yield "no row was evaluated by both"


def _domain(evidence: Evidence) -> dict[str, Any]:
    """Without the names of categories, which either bundle may hide."""
    return evidence.threat.model_dump(exclude={"features": {"__all__": {"categories"}}})


def _outcomes(old: Bundle, new: Bundle) -> pd.DataFrame:
    pairs = old.rows[["row"]].assign(old=old.rows["outcome"], new=new.rows["outcome"]).set_index("row")
    return pairs[(pairs != "excluded").all(axis=1)]


def _paired(held: pd.DataFrame) -> Paired:
    old, new = held["old"], held["new"]
    lost, gained = held.index[old & ~new].tolist(), held.index[new & ~old].tolist()
    p_value = mcnemar.one_sided(len(gained), len(lost))
    return Paired(len(held), int(old.sum()), int(new.sum()), lost, gained, p_value)


def _findings_only_in(these: Evidence, those: Evidence) -> list[str]:
    known = {(finding.code, finding.severity) for finding in those.findings}
    return [f"{f.severity} {f.code}: {f.title}" for f in these.findings if (f.code, f.severity) not in known]


def _regressions(
    old: Evidence, new: Evidence, survivors: Paired | None, alpha: float, strict: bool
) -> Iterator[str]:
    if VERDICTS.index(new.verdict) < VERDICTS.index(old.verdict):
        yield f"the verdict went from {old.verdict} to {new.verdict}"
    errors = [{f.code for f in evidence.findings if f.severity == "error"} for evidence in (old, new)]
    if added := sorted(errors[1] - errors[0]):
        yield f"the evaluation has {counted(len(added), 'new error')} ({', '.join(added)})"
    if survivors and survivors.p_value < alpha and survivors.new < survivors.old:
        yield f"survivors fell from {survivors.old:,} to {survivors.new:,} (p = {survivors.p_value:.2g})"
    elif survivors and strict and survivors.lost:
        yield f"{counted(len(survivors.lost), 'survivor')} lost"


def _cautions(old: Evidence, new: Evidence, survivors: Paired, clean: Paired, alpha: float) -> Iterator[str]:
    identity = compare_models(old.model, new.model)
    if survivors.lost or survivors.gained:
        if identity.same:
            yield "the model's fingerprint is the same, so the rows that changed may reflect only the search"
        elif not identity.difference and (old.model.sha256 == new.model.sha256 or old.format != new.format):
            alike = f"has {identity.alike[0]}, but it " if identity.alike else ""
            yield f"the model {alike}was not compared away from the data, so it may or may not have changed"
    if _EFFORTS.index(new.settings.effort) < _EFFORTS.index(old.settings.effort):
        yield "the new audit searched with less effort, which can hide a fall"
    if survivors.new < survivors.old and survivors.p_value >= alpha:
        yield f"survivors fell, but by no more than chance explains at alpha = {alpha:g}"
    if clean.p_value < alpha:
        yield "accuracy before attack fell by more than chance explains"
