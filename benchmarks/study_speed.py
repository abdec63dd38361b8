"""CPU seconds of a study of 2 models, 3 bounds and 2 attacks, and of each command on it.

python benchmarks/study_speed.py [ROWS...]

The models are linear, so that the time is claimforge's own.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

import claimforge as cf

COMMANDS = {
    "report (HTML)": "report study --out r.html",
    "report (PDF)": "report study --out r.pdf",
    "report (Word)": "report study --out r.docx",
    "verify": "verify study",
    "pack": "pack study --out study.zip",
    "diff": "diff study study.zip",
}


def steps(count):
    def attack(x, y, eps, model):
        point = x
        for _ in range(count):
            point = point.detach().requires_grad_()
            (slope,) = torch.autograd.grad(nn.functional.cross_entropy(model(point), y), point)
            point = (x + (point + 2 * eps / count * slope.sign() - x).clamp(-eps, eps)).clamp(0, 1)
        return point.detach()

    return attack


def measure(rows, folder):
    torch.manual_seed(0)
    models = {name: nn.Sequential(nn.Flatten(), nn.Linear(784, 10)).eval() for name in "AB"}
    models["B"][1].weight.data = models["A"][1].weight.data + 0.1 * models["B"][1].weight.data
    x = torch.rand(rows, 1, 28, 28)
    threats = [cf.Threat("linf", eps, (0, 1)) for eps in (0.002, 0.005, 0.01)]
    attacks, y, started = {"FGSM": steps(1), "PGD": steps(10)}, models["A"](x).argmax(1), time.process_time()
    cf.study(models, x, y, threats=threats, attacks=attacks, out=folder / "study")
    seconds = {"study": time.process_time() - started}
    for name, words in COMMANDS.items():
        before = sum(os.times()[2:4])
        command = [sys.executable, "-m", "claimforge", *words.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds[name] = sum(os.times()[2:4]) - before
    size = (folder / "study.zip").stat().st_size / 1e6
    print(f"{rows:,} rows, {size:.0f} MB:", ", ".join(f"{name} {took:.1f}" for name, took in seconds.items()))


if __name__ == "__main__":
    for rows in map(int, sys.argv[1:] or (200, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            measure(rows, Path(folder))
