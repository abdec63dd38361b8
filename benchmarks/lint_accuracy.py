"""Precision and recall of the linter's errors on labelled passages.

    python benchmarks/lint_accuracy.py PASSAGES... [--misses]

Each passage is linted alone, without evidence. lint_passages.py describes the files.
"""

import argparse
from collections import Counter
from pathlib import Path

from lint_passages import read_passages

from claimforge import lint


def score(path: Path, show_misses: bool) -> None:
    outcomes: Counter[tuple[bool, bool]] = Counter()
    named = 0
    for passage in read_passages(path):
        errors = [d for d in lint(passage["text"], format=passage["format"]) if d.severity == "error"]
        wanted = passage["label"] == "flag"
        outcomes[wanted, bool(errors)] += 1
        named += any(error.name == passage["category"] for error in errors)
        if show_misses and wanted != bool(errors):
            print(
                f"  {passage['category']}: {passage['text']!r}",
                *(f"<< {e.code} {e.message[:60]}" for e in errors),
            )
    hits, misses, alarms = outcomes[True, True], outcomes[True, False], outcomes[False, True]
    print(
        f"{path.name}: {outcomes.total()} passages; "
        f"precision {hits}/{hits + alarms} = {hits / max(1, hits + alarms):.1%}; "
        f"recall {hits}/{hits + misses} = {hits / max(1, hits + misses):.1%}; same category {named}/{hits}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("passages", nargs="+", type=Path)
    parser.add_argument("--misses", action="store_true", help="print each passage that was judged wrongly")
    arguments = parser.parse_args()
    for passages in arguments.passages:
        score(passages, arguments.misses)
