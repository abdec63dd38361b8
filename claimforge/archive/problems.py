"""What verification found, and the words for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from claimforge.claims.wording import counted
from claimforge.evidence.stores import printable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

SHOWN = 20


class Problem(NamedTuple):
    file: str
    message: str

    def __str__(self) -> str:
        return printable(f"{self.file}: {self.message}")


@dataclass
class Verification:
    """True when nothing is wrong. `not_checked` says what that does not cover."""

    bundle: str
    digest: str | None = None
    verdict: str | None = None
    records: int | None = None
    problems: list[Problem] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.problems:
            lines = [f"FAILED: {self.bundle} has {counted(len(self.problems), 'problem')}"]
            lines += [f"  {problem}" for problem in self.problems]
        else:
            lines = [
                f"Verified: {self.bundle} (its verdict: {self.verdict})",
                f"  digest       {self.digest}",
            ]
            lines += [f"  checked      {text}" for text in self.checked]
            lines += [f"  not checked  {text}" for text in self.not_checked]
        return "\n".join(map(printable, lines))


def row_list(rows: list[int]) -> str:
    more = f" and {len(rows) - SHOWN:,} more" if len(rows) > SHOWN else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:SHOWN]))}{more}"


def faulty_rows(file: str, rows: ArrayLike, faults: Mapping[str, ArrayLike]) -> Iterator[Problem]:
    """One problem for each fault whose mask is true of any row."""
    import numpy as np

    for fault, mask in faults.items():
        if hit := np.asarray(rows)[np.asarray(mask, bool)].tolist():
            yield Problem(file, f"{fault}, in {row_list(hit)}")
