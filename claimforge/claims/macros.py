"""The LaTeX macros that a bundle or a study exports. Reports write them; the linter reads them as evidence."""

from claimforge.claims.format2 import effort_text
from claimforge.claims.outcome import short_claim
from claimforge.claims.table import Bound, ResultsTable
from claimforge.claims.wording import NORMS, eps_text, percent, points
from claimforge.evidence.schema import Evidence
from claimforge.evidence.study import WORST_CASE


def macros(evidence: Evidence, index: int = 0) -> dict[str, str]:
    """Plain-text values by macro name: `cfClaim` for a first bundle, then `cfBClaim`, `cfCClaim`, ...

    A withheld bundle exports no result, so a paper that cites one fails to compile.
    """
    scope, result = evidence.scope, evidence.result
    values = {
        "Verdict": evidence.verdict,
        "Model": evidence.model.name,
        "Norm": NORMS[scope.norm],
        "Eps": eps_text(scope.bound),
        "Sample": scope.sample,
        "Wrapper": scope.wrapper,
    }
    if evidence.claim is not None and result.interval is not None:
        values |= {
            "Claim": evidence.claim,
            "ShortClaim": short_claim(evidence) or "",
            "Attack": scope.attack,
            "Effort": effort_text(scope.effort, result),
            "Examples": f"{result.examples:,}",
            "CleanCorrect": f"{result.clean_correct:,}",
            "CleanAccuracy": percent(result.clean_correct / result.examples),
            "Survivors": f"{result.survivors:,}",
            "SurvivorRate": percent(result.survivors / result.examples),
            "IntervalLow": percent(result.interval[0]),
            "IntervalHigh": percent(result.interval[1]),
        }
        if result.proved:
            values |= {"Proved": f"{result.proved:,}", "ProvedRate": percent(result.proved / result.examples)}
    letter = chr(ord("A") + index) if index else ""
    return {f"cf{letter}{name}": value for name, value in values.items()}


def named(table: ResultsTable) -> dict[tuple[str, ...], str]:
    """Plain-text values by macro name and arguments, such as ("cfResult", "Ours", "PGD-20", "2/255")."""
    values: dict[tuple[str, ...], str] = {}

    def define(*key: str, bound: Bound, value: str | None) -> None:
        spellings = [f"{bound.norm} {eps_text(bound.eps)}"]
        if sum(other.eps == bound.eps for other in table.bounds) == 1:
            spellings = [eps_text(bound.eps), *spellings * (len(table.series()) > 1)]
        values.update({(*key, spelling): value for spelling in spellings if value is not None})

    for model in table.models:
        if (clean := table.clean(model)) is not None:
            values["cfClean", model] = percent(clean)
    for (model, bound, attack), entry in table.entries.items():
        if entry.share is None:
            continue
        define("cfResult", model, attack, bound=bound, value=percent(entry.share))
        if entry.deviation is not None:
            define("cfSpread", model, attack, bound=bound, value=f"{100 * entry.deviation:.1f}")
        if attack == WORST_CASE and (interval := entry.evidence.result.interval):
            define("cfInterval", model, bound=bound, value=" to ".join(map(percent, interval)))
            define("cfClaimOf", model, bound=bound, value=entry.evidence.claim)
            define("cfShortClaimOf", model, bound=bound, value=short_claim(entry.evidence))
    for each in (each for found in table.differences for each in (found, found.reversed())):
        texts = {
            "cfDifference": points(each.share),
            "cfDifferenceInterval": each.interval_text,
            "cfPValue": each.p_text,
        }
        for name, text in texts.items():
            define(name, each.first, each.second, bound=each.bound, value=text)
    return values
