"""The linter's CPU time: python benchmarks/lint_speed.py PAPER.tex BUNDLE.

It times whole processes on the paper, with an empty and a full cache; the review that the language server runs
after one sentence changes; and a table of 400 results against 100 copies of the bundle, each of another model.
"""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from claimforge.linter.document import Source
from claimforge.linter.engine import review
from claimforge.linter.evidence import EvidenceSet, load_evidence
from claimforge.linter.kinds.reader import Reader
from claimforge.linter.readers import read_source

MODELS = [f"Net{a}{b}" for a in "ABCDEFGHIJ" for b in "abcdefghij"]


def process_seconds(*arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "claimforge", "lint", *arguments]
    finished = subprocess.run(command, capture_output=True, check=False)
    if finished.returncode > 1:
        sys.exit(finished.stderr.decode())
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def change_seconds(paper, reader, seed):
    text = paper.read_text("utf-8").replace(
        "\\end{document}", f"\n\nWe attack model {seed} with adversarial examples.\n\\end{{document}}"
    )
    start = time.process_time()
    review(read_source(Source(str(paper), text), "latex"), EvidenceSet(), reader)
    return time.process_time() - start


def many_results_seconds(bundle, reader):
    load_evidence(bundle)  # the imports are not timed here
    start = time.process_time()
    evidence = load_evidence([bundle] * len(MODELS))
    evidence.audits = [renamed(audit, name) for audit, name in zip(evidence.audits, MODELS, strict=True)]
    rows = "".join(f"| {name} | 95.0 | 80.0 | 70.0 | 60.0 |\n" for name in MODELS)
    text = f"| Model | Clean | FGSM | PGD-20 | Worst case |\n|---|---|---|---|---|\n{rows}"
    found = review(read_source(Source("", text), "markdown"), evidence, reader)
    assert sum(claim.status != "unchecked" for claim in found.claims) >= 200
    return time.process_time() - start


def renamed(audit, name):
    model = {"model": frozenset([name.lower()])}
    for result in (result for outcome in audit.outcomes for result in outcome.results):
        result.setting = {**result.setting, **model}
    return replace(audit, model=name, setting={**audit.setting, **model})


if __name__ == "__main__":
    paper, bundle = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "answers.txt")
        print(f"{paper.name}, {paper.stat().st_size / 1000:.0f} kB")
        print(f"empty cache  {process_seconds(paper, '--cache', cache):.2f} s")
        print(f"full cache   {min(process_seconds(paper, '--cache', cache) for _ in range(3)):.2f} s")
        reader = Reader("model", cache=cache)
        print(f"one change   {min(change_seconds(paper, reader, seed) for seed in range(3)):.2f} s")
        print(f"400 results  {many_results_seconds(bundle, reader):.2f} s")
