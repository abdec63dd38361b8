"""What a rule is, and what it hands back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import cleandoc
from typing import NamedTuple

from claimforge.linter.diagnostic import Fix, Severity
from claimforge.linter.document import Span
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.reading import Reading


class Flag(NamedTuple):
    span: Span
    message: str
    severity: Severity = "error"
    suggestion: str | None = None
    fix: Fix | None = None
    statement: Statement | None = None  # the sentence that it is about


@dataclass(frozen=True)
class Rule:
    """A rule carries its own page. One without a `check` is raised by the evidence or by the linter itself."""

    code: str
    name: str
    summary: str
    why: str
    help: str
    bad: str
    good: str
    check: Callable[[Reading], Iterable[Flag]] | None = None

    def page(self, level: int = 1) -> str:
        return (
            f"{'#' * level} {self.code} {self.name}\n\n{self.summary}\n\n{cleandoc(self.why)}\n\n"
            f"Flagged:\n\n```text\n{self.bad}\n```\n\n{self.help}\n\n```text\n{self.good}\n```\n"
        )


SCOPED = (
    "PGD (100 steps, L∞, ε = 8/255) found no counterexample for 143 of 200 test images,\n"
    "through the served model on inputs in [0, 1]."
)
