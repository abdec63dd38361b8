"""Finds robustness claims that go beyond their evidence."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from claimforge.errors import InputError
from claimforge.linter import rules
from claimforge.linter.diagnostic import Diagnostic
from claimforge.linter.document import Source
from claimforge.linter.engine import check
from claimforge.linter.matching.loading import load_evidence
from claimforge.linter.readers import read_source

if TYPE_CHECKING:
    from claimforge.evidence.bundle import BundleLike

__all__ = ["Diagnostic", "explain", "lint", "rule_codes"]


def lint(
    text: str, *, format: str = "markdown", evidence: "Iterable[BundleLike]" = (), strict: bool = False
) -> list[Diagnostic]:
    """Check the claims in `text`, which is "markdown", "latex", "text" or "html".

    `evidence` holds runs or bundle paths to check its results against. `strict` makes warnings errors.
    Text has no folder, so LaTeX's `\\input` is not followed: the command line does that.
    """
    if not isinstance(text, str):
        raise InputError(f"lint takes the text of a draft as a str, not {type(text).__name__}")
    shelf = load_evidence(evidence)
    return check(
        read_source(Source("", text.removeprefix("\ufeff")), format, shelf.macros), shelf, strict=strict
    )


def explain(code: str) -> str | None:
    """A rule's page in Markdown, by code or name in any case. None when there is no such rule."""
    rule = rules.find(code)
    return rule.page() if rule else None


def rule_codes() -> list[str]:
    return [rule.code for rule in rules.RULES]
