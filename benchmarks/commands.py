"""Every command and its Python call, on a small input and a large one: CPU seconds and peak memory.

    python benchmarks/commands.py [--reference DIR]

The model is one that the search was not tuned on. A command's time includes starting Python; a call's
time leaves out the import of the function itself.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

MODEL = (
    "import sys\nsys.dont_write_bytecode = True\nsys.path.insert(0, {!r})\nimport nets\nnet = "
    "nets.load('cifar_conv_small_pgd')\n"
)
PARAGRAPH = (
    "Section {0} describes how layer {0} is trained to improve robustness, following earlier work [{0}]. "
    "We evaluate with PGD at L∞ ε = 2/255 on the test images in [0, 1], and list the settings in the "
    "appendix. "
    "Whether variant {0} resists stronger attacks is left to future work.\n\n"
)
# name: (the command, what the Python call needs first, the call)
STEPS = {
    "audit": (
        "audit --model model.py:net --data data.npz --norm linf --eps 2/255 --bounds 0,1 --out run",
        "from model import net; import numpy; d = dict(numpy.load('data.npz'))",
        "audit(net, d['x'], d['y'], threat=cf.Threat('linf', '2/255', (0, 1)), out='other')",
    ),
    "report (HTML)": ("report run --out a.html", "", "report('run', 'b.html')"),
    "report (PDF)": ("report run --out a.pdf", "", "report('run', 'b.pdf')"),
    "verify": ("verify run", "", "verify('run')"),
    "verify --model": (
        "verify run --model model.py:net",
        "from model import net",
        "verify('run', model=net)",
    ),
    "pack": ("pack run --out a.zip", "", "pack('run', 'b.zip')"),
    "diff": ("diff run other", "", "diff('run', 'other')"),
    "lint --evidence": (
        "lint draft.md --evidence run",
        "text = open('draft.md').read()",
        "lint(text, evidence=['run'])",
    ),
}


def measure(command, folder):
    """(CPU seconds, peak MB, what it printed)."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, *command], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, used = os.wait4(process.pid, 0)
        output.seek(0)
        printed = output.read().decode()
    if os.waitstatus_to_exitcode(status):
        sys.exit(f"{command} failed:\n{printed}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1000, printed


def run(rows, kilobytes, reference):
    print(f"\n{rows:,} rows, a draft of {kilobytes} kB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.py").write_text(MODEL.format(str(reference)))
        (folder / "draft.md").write_text(
            "".join(PARAGRAPH.format(i) for i in range(1000 * kilobytes // len(PARAGRAPH)))
        )
        with np.load(reference / "data" / "cifar_test_1000.npz") as data:
            index = np.arange(rows) % 1000
            np.savez(folder / "data.npz", x=data["x"][index] / np.float32(255), y=data["y"][index])
        for step, (command, setup, call) in STEPS.items():
            seconds, peak, _ = measure(["-m", "claimforge", *command.split()], folder)
            code = (
                f"import time, claimforge as cf\n{setup}\ncf.{call.split('(')[0]}\nt = "
                f"time.process_time()\ncf.{call}\nprint(time.process_time() - t)"
            )
            _, call_peak, printed = measure(["-c", code], folder)
            print(
                f"{step:<18}{seconds:>8.2f} s{peak:>7.0f} MB   Python{float(printed.split()[-1]):>8.2f} "
                f"s{call_peak:>7.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--reference", type=Path, default=Path(__file__).parents[2] / "shared" / "reference")
    reference = parser.parse_args().reference.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        for command in ("--help", "init", "explain zero-gradient", "keygen lab", "demo"):
            seconds, peak, _ = measure(["-m", "claimforge", *command.split()], scratch)
            print(f"{command:<22}{seconds:>6.2f} s{peak:>7.0f} MB", flush=True)
    run(200, 8, reference)
    run(10_000, 800, reference)
