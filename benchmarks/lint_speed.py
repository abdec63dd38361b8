"""The CPU time of a whole `claimforge lint` process, beside proselint's, and at ten times the text.

    python benchmarks/lint_speed.py PAPER.tex

Needs `pip install proselint`. Each figure is the least of several runs.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 7


def cpu_seconds(*command: str | Path) -> float:
    times = []
    for _ in range(RUNS):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        finished = subprocess.run(command, capture_output=True, check=False)
        if finished.returncode > 1:
            sys.exit(finished.stderr.decode())
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


if __name__ == "__main__":
    paper = Path(sys.argv[1])
    print(f"{paper.name}, {paper.stat().st_size / 1000:.0f} kB")
    print(f"proselint   {cpu_seconds('proselint', 'check', paper):.2f} s")
    print(f"claimforge  {cpu_seconds('claimforge', 'lint', paper):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        longer = Path(folder, paper.name)
        longer.write_bytes(paper.read_bytes() * 10)
        print(f"ten times   {cpu_seconds('claimforge', 'lint', longer):.2f} s")
