"""`diff`, of two audits or two studies."""

from typing import Any

from claimforge.archive.comparing import compare
from claimforge.archive.study_diff import compare_studies
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle, BundleLike
from claimforge.evidence.study import as_study, open_any


def diff(old: BundleLike, new: BundleLike, *, alpha: float = 0.05, strict: bool = False) -> Any:
    """A regression is a worse verdict, a new error finding, or a fall in survivors with p below `alpha`.

    With `strict`, any row that survived and no longer does is one too. Two audits give a Comparison, and anything
    else a StudyComparison.
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, not {alpha}")
    before, after = open_any(old), open_any(new)
    if isinstance(before, Bundle) and isinstance(after, Bundle):
        return compare(before, after, alpha, strict)
    return compare_studies(as_study(before), as_study(after), alpha, strict)
