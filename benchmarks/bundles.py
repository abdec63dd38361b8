"""How long verification takes beside hashing, and whether killed audits resume to the same result.

python benchmarks/bundles.py speed
python benchmarks/bundles.py kills [--kills 20]
"""

import argparse
import hashlib
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import claimforge as cf
from claimforge.evidence import layout
from claimforge.evidence.bundle import write_bundle

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from archive.audits import command, result, save_data
from synthetic import make_bundle

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def cpu_seconds(work, repeats=5):
    """The median, children included."""

    def spent():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once():
        start = spent()
        work()
        return spent() - start

    return statistics.median(once() for _ in range(repeats))


def speed(root, shape):
    folder = write_bundle(make_bundle(rows=10_000, shape=shape, hardness=0.3), root / str(shape))
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert cf.verify(folder)

    def hash_files():
        for path in files:
            with path.open("rb") as file:
                hashlib.file_digest(file, "sha256")

    def running(*words):
        return lambda: subprocess.run(words, cwd=folder, check=True, **QUIET)

    print(f"10,000 rows of shape {shape}, {sum(path.stat().st_size for path in files) / 1e6:.0f} MB")
    for name, work in {
        "sha256sum -c": running("sha256sum", "-c", layout.MANIFEST),
        "claimforge verify": running(sys.executable, "-m", "claimforge", "verify", "."),
        "hashlib.file_digest": hash_files,
        "cf.verify": lambda: cf.verify(folder),
    }.items():
        print(f"  {name:<20} {cpu_seconds(work):.2f} CPU seconds")


def started(data, out):
    """The audit's process, once it has taken its folder."""
    process = subprocess.Popen(command(data, out), **QUIET)
    while not (out / layout.PROGRESS[0]).exists() and process.poll() is None:
        time.sleep(0.005)
    return process


def finished(out):
    return (out / layout.DECLARATION).exists() and not (out / layout.PROGRESS[0]).exists()


def kills(root, count):
    data = save_data(root, 3000)
    process, start = started(data, root / "whole"), time.monotonic()
    while not finished(root / "whole") and process.poll() is None:
        time.sleep(0.005)
    span = time.monotonic() - start
    process.wait()
    expected, rng, tally = result(root / "whole"), random.Random(0), Counter()
    while tally["same"] + tally["different"] < count:
        out, moment = root / str(tally.total()), rng.uniform(0, span)
        process = started(data, out)
        time.sleep(moment)
        process.kill()
        process.wait()
        if finished(out):
            tally["came too late, and were drawn again"] += 1
            continue
        saved = (out / layout.PROGRESS[0]).stat().st_size
        subprocess.run(command(data, out), check=False, **QUIET)
        differing = [name for name, value in result(out).items() if value != expected[name]]
        tally["different" if differing else "same"] += 1
        print(f"  killed at {moment:.2f} of {span:.2f} s with {saved:,} bytes saved: {differing or 'same'}")
    print(dict(tally))
    return tally["different"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "kills"])
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "kills":
            sys.exit(bool(kills(Path(scratch), options.kills)))
        for input_shape in ((1, 28, 28), (3, 32, 32)):
            speed(Path(scratch), input_shape)
