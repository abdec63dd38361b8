"""Size and CPU time of a report at 200 and at 10,000 rows: python benchmarks/reports.py"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from synthetic import make_bundle

from claimforge.evidence.bundle import write_bundle
from claimforge.reports import report

REPEATS = 3


def measure(rows: int, suffix: str, seed: int) -> tuple[float, int]:
    """From a bundle on disk. Each has its own seed, so that no chart is remembered from an earlier one."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle = write_bundle(
            make_bundle("overturned", rows, shape=(3, 32, 32), seed=seed), Path(scratch, "run")
        )
        start = time.process_time()
        path = report(bundle, Path(scratch, f"report.{suffix}"))
        return time.process_time() - start, path.stat().st_size


def main() -> None:
    seeds = iter(range(1000))
    measure(20, "pdf", next(seeds))  # loads the libraries
    print("| Format | Rows | CPU seconds | Size |\n|---|---|---|---|")
    for suffix in ("html", "pdf"):
        for rows in (200, 10_000):
            seconds, sizes = zip(*(measure(rows, suffix, next(seeds)) for _ in range(REPEATS)), strict=True)
            print(f"| {suffix} | {rows:,} | {statistics.median(seconds):.2f} | {max(sizes) / 1000:.0f} kB |")


if __name__ == "__main__":
    main()
