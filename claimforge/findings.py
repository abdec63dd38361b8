"""The catalogue of findings: one source for audits, `claimforge explain` and the docs."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from claimforge.evidence.schema import Kind, RungName

HarmName = Literal["weak", "miscount"]


@dataclass(frozen=True)
class Entry:
    code: str
    kind: Kind
    rung: RungName
    title: str
    why: str
    remedy: str
    explains: tuple[HarmName, ...] = ()
    follows: tuple[str, ...] = ()
    vague: bool = False
    voids: bool = False

    def page(self) -> str:
        return (
            f"## {self.code}\n\n**{self.title}.** Kind `{self.kind}`, from the {self.rung} check.\n\n"
            f"{self.why}\n\nRemedy: {self.remedy}\n"
        )


CATALOGUE = {
    code: Entry(code, **fields)
    for code, fields in tomllib.loads(
        files("claimforge").joinpath("findings.toml").read_text("utf-8")
    ).items()
}
"""Root causes come before their consequences."""


def manual() -> str:
    """docs/findings.md."""
    head = (
        "# Findings\n\nGenerated from `claimforge/findings.toml` by `claimforge explain findings`. A "
        "finding is an\n"
        "error only when it did harm or the wiring is plainly wrong; see [the ladder](ladder.md).\n"
    )
    return "\n".join([head, *(entry.page() for entry in CATALOGUE.values())])
