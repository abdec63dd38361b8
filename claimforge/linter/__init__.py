"""Finds robustness claims that go beyond their evidence."""

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from claimforge.errors import InputError
from claimforge.linter import rules
from claimforge.linter.diagnostic import Claim, Diagnostic
from claimforge.linter.document import Source
from claimforge.linter.engine import Review, review
from claimforge.linter.evidence import load_evidence
from claimforge.linter.kinds.reader import Reader
from claimforge.linter.readers import read_source

if TYPE_CHECKING:
    from claimforge.evidence.bundle import BundleLike

__all__ = ["Claim", "Diagnostic", "claims", "explain", "lint", "rule_codes"]


def lint(
    text: str,
    *,
    format: str = "markdown",
    evidence: "Iterable[BundleLike]" = (),
    strict: bool = False,
    reader: str | os.PathLike[str] = "auto",
) -> list[Diagnostic]:
    """Check the claims in `text`, which is "markdown", "latex", "text", "html", "rst" or "typst".

    `evidence` holds runs or bundle paths to check its results against. `strict` makes warnings errors.
    `reader` says what reads the sentences, as `--reader` does; "offline" never downloads the model.
    Text has no folder, so LaTeX's `\\input` is not followed: the command line does that.
    """
    return _review(text, format, evidence, reader, strict=strict).diagnostics


def claims(
    text: str,
    *,
    format: str = "markdown",
    evidence: "Iterable[BundleLike]" = (),
    reader: str | os.PathLike[str] = "auto",
) -> list[Claim]:
    """Every claim and result in `text`, flagged or not, with its status. The arguments are those of `lint`."""
    found = _review(text, format, evidence, reader)
    for diagnostic in found.diagnostics:
        if diagnostic.code == rules.housekeeping.NO_MODEL.code:
            warnings.warn(diagnostic.message, stacklevel=2)
    return found.claims


def _review(
    text: str,
    format: str,
    evidence: "Iterable[BundleLike]",
    reader: str | os.PathLike[str],
    *,
    strict: bool = False,
) -> Review:
    if not isinstance(text, str):
        raise InputError(f"the linter takes the text of a draft as a str, not {type(text).__name__}")
    loaded = load_evidence(evidence)
    document = read_source(Source("", text.removeprefix("\ufeff")), format, loaded.macros)
    return review(document, loaded, Reader(os.fspath(reader)), strict=strict)


def explain(code: str) -> str | None:
    """A rule's page in Markdown, by code or name in any case. None when there is no such rule."""
    rule = rules.find(code)
    return rule.page() if rule else None


def rule_codes() -> list[str]:
    return [rule.code for rule in rules.RULES]
