"""Plants mistakes in correct papers, one at a time: python benchmarks/lint_mistakes.py [PAPER...].

In a paper, «right|wrong» marks a mistake. It counts as caught when it adds an error about numbers. The papers in
lint_papers/ are model-written, and describe the twelve bundles in ../shared unless their name says "no_evidence".
"""

import re
import sys
from pathlib import Path

from claimforge.linter.document import Source
from claimforge.linter.engine import review
from claimforge.linter.evidence import load_evidence
from claimforge.linter.kinds.reader import Reader
from claimforge.linter.readers import SUFFIXES, read_source

HERE = Path(__file__).parent
MISTAKE = re.compile("«([^|»]*)\\|([^»]*)»")


def errors(path, evidence, planted=None):
    text = MISTAKE.sub(lambda found: found[2 if found.start() == planted else 1], path.read_text("utf-8"))
    document = read_source(Source(path.name, text), SUFFIXES[path.suffix])
    found = review(document, evidence, Reader("stock")).diagnostics
    return [each for each in found if each.severity == "error" and not each.code.startswith("CL1")]


def main():
    bundles = load_evidence([HERE.parents[1] / "shared/cases/drafts/evidence"])
    caught = total = false = 0
    for path in [*map(Path, sys.argv[1:])] or sorted((HERE / "lint_papers").iterdir()):
        evidence = load_evidence([]) if "no_evidence" in path.name else bundles
        before = errors(path, evidence)
        false += len(before)
        for error in before:
            print("false error:", error)
        for mistake in MISTAKE.finditer(path.read_text("utf-8")):
            known = {(each.code, each.line) for each in before}
            found = any(
                (each.code, each.line) not in known for each in errors(path, evidence, mistake.start())
            )
            caught, total = caught + found, total + 1
            if not found:
                print(f"missed in {path.name}: {mistake[0]}")
    print(f"{false} errors on the correct papers; {caught} of {total} mistakes caught")


if __name__ == "__main__":
    main()
