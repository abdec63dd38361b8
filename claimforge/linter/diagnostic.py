"""What the linter returns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from claimforge.linter.document import Span, Unit

Severity = Literal["error", "warning"]


class Fix(NamedTuple):
    """Text to put in place of a span of the source."""

    span: Span
    text: str


@dataclass(frozen=True)
class Diagnostic:
    """One finding in a draft. Positions count characters from 1, and the end is just past the last one.

    In a Word or PDF draft, `line` counts the `unit` instead: paragraphs or pages.
    `suggestion` is the sentence that the evidence supports, where there is one.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    code: str
    name: str
    severity: Severity
    message: str
    help: str
    suggestion: str | None
    unit: Unit
    span: Span = field(repr=False, compare=False)
    fix: Fix | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}: {self.code} {self.severity}: {self.message}"
