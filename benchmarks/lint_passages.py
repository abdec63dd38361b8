"""Reads labelled passages: JSON lines, or the plain lists that the tests and the classifier use."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

PASSING = {
    *("scoped", "definition", "attributed", "negated", "hypothetical", "method"),
    *("unrelated-sense", "certified-with-proof", "code-or-quote"),
}


def read_passages(path: Path) -> Iterator[dict[str, str]]:
    """Each has `format`, `text`, `category` and `label`, which is "flag" or "pass".

    A plain list has one passage a line under a `[category]`. "⏎" is a line end, and "tex: " marks LaTeX.
    """
    category = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if path.suffix == ".jsonl":
            yield json.loads(line)
        elif re.fullmatch(r"\[[a-z-]+\]", line):
            category = line[1:-1]
        elif line and category:
            yield {
                "format": "latex" if line.startswith("tex: ") else "text" if "\t" in line else "markdown",
                "text": line.removeprefix("tex: ").replace("⏎", "\n"),
                "category": category,
                "label": "pass" if category in PASSING else "flag",
            }
