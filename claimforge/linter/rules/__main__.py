"""Prints docs/rules.md."""

import sys

from claimforge.linter.rules import RULES

INTRODUCTION = """# Lint rules

`claimforge explain CODE` prints any of these pages, and [the linter's page](linter.md) says how to run them.
`python -m claimforge.linter.rules` writes this file from the rules.

| Code | Name | Flags |
|---|---|---|
"""


def manual() -> str:
    rows = "".join(f"| [{r.code}](#{r.code.lower()}-{r.name}) | {r.name} | {r.summary} |\n" for r in RULES)
    return "\n".join([INTRODUCTION + rows, *(rule.page(level=2) for rule in RULES)])


if __name__ == "__main__":
    sys.stdout.buffer.write(manual().encode())
