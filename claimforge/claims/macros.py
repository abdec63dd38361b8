"""The LaTeX macros that a bundle exports. Reports write them; the linter reads them as evidence."""

from claimforge.claims.format2 import effort_text
from claimforge.claims.wording import NORMS, eps_text, percent
from claimforge.evidence.schema import Evidence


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
