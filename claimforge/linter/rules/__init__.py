"""The rules. Each carries its own page."""

from claimforge.linter.rules import (
    absence_as_proof,
    art_autoattack,
    bare_robustness,
    degenerate_metric,
    evidence,
    guarantee,
    housekeeping,
    inconsistent,
    masking_verdict,
    missing_scope,
    universal,
    unscoped_comparison,
)
from claimforge.linter.rules.rule import Rule

# One sentence gets one verdict: that of the most specific rule, which comes first here.
VERDICTS = (
    masking_verdict.RULE,
    guarantee.RULE,
    absence_as_proof.RULE,
    universal.RULE,
    unscoped_comparison.RULE,
    bare_robustness.RULE,
)
RULES = sorted(
    (
        *VERDICTS,
        missing_scope.MISSING,
        missing_scope.PARTIAL,
        degenerate_metric.RULE,
        art_autoattack.RULE,
        inconsistent.RULE,
        *evidence.RULES,
        housekeeping.BAD_SUPPRESSION,
        housekeeping.UNUSED_SUPPRESSION,
        housekeeping.UNREAD,
    ),
    key=lambda rule: rule.code,
)


def find(code_or_name: str) -> Rule | None:
    wanted = code_or_name.strip().lower().replace("_", "-")
    return next((rule for rule in RULES if wanted in (rule.code.lower(), rule.name)), None)


def matching(selector: str) -> set[str]:
    """The codes that a name, a code, the start of a code or "all" stands for."""
    if rule := find(selector):
        return {rule.code}
    prefix = selector.strip().upper()
    return {rule.code for rule in RULES if prefix == "ALL" or (prefix and rule.code.startswith(prefix))}
