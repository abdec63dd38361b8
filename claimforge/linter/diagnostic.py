"""What the linter returns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from claimforge.linter.document import Span, Unit

Severity = Literal["error", "warning"]
Status = Literal["contradicted", "unsupported", "supported", "unchecked"]  # the first that applies


class Fix(NamedTuple):
    """Text to put in place of a span of the source."""

    span: Span
    text: str


@dataclass(frozen=True)
class Diagnostic:
    """One finding in a draft. Positions count characters from 1, and the end is just past the last one.

    In a Word, PDF or notebook draft, `line` counts the `unit` instead: paragraphs, pages or cells.
    `suggestion` is a sentence that the evidence or the draft's own numbers support, where there is one.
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


@dataclass(frozen=True)
class Claim:
    """A claim or a result in a draft, flagged or not. `kind` is "number" or a kind of sentence.

    `basis` names the bundle, cell or sentence that it was checked against, or says why it was not.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str
    kind: str
    status: Status
    basis: str
    span: Span = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}: {self.status} {self.kind}: {self.text}"
