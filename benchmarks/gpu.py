"""Everything that needs a GPU, within ten minutes and without a network.

    python benchmarks/gpu.py [checks] [comparison] [--minutes 10] [--jobs N] [--out FILE]
    python benchmarks/gpu.py --rehearse

`checks` runs the CUDA tests and every case of `selftest`. `comparison` trains a ResNet-18 adversarially, and
runs claimforge and AutoAttack on it. Each step has a process of its own and a share of the time, and the others
go on if it fails. The exit status is 1 if any failed or ran out of time. `--rehearse` runs the same steps on the
CPU at a small size. Needs `pip install pytest pyautoattack`.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from functools import cache, partial
from multiprocessing import TimeoutError as OutOfTime
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

import networks
import numpy as np
import search
import torch
from sklearn.datasets import load_sample_images
from torch import nn
from torch.nn import functional

from claimforge.gallery import digits, scoring
from claimforge.gallery.base import digits_base
from claimforge.ladder.context import AuditContext
from claimforge.search.accelerate import Captured
from claimforge.search.gradient_sources import GradientSource

ROOT = Path(__file__).parents[1]
EPS = 8 / 255
# Shares of the whole time. AutoAttack gets what is left, and its rows are chosen to take its share.
CHECKS, TRAINING, AUDIT, AUTOATTACK = 0.42, 0.08, 0.15, 0.2
# What AutoAttack spends on a row that it cannot break, in gradient passes.
AUTOATTACK_PASSES = 4500


class Size(NamedTuple):
    device: str
    width: int
    side: int
    batch: int
    rows: tuple[int, int]
    cases: int | None


FULL = Size("cuda", width=64, side=32, batch=256, rows=(16, 1000), cases=None)
REHEARSAL = Size("cpu", width=4, side=8, batch=64, rows=(4, 12), cases=4)


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        first, second = networks.normed(inputs, outputs, stride=stride), networks.normed(outputs, outputs)
        self.main, self.skip = nn.Sequential(*first, nn.ReLU(), *second), nn.Identity()
        if stride > 1:
            self.skip = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, x):
        return (self.main(x) + self.skip(x)).relu()


def resnet18(width):
    """As for CIFAR-10: a 3 × 3 stem and no pooling after it."""
    widths = [width * scale for scale in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    body = itertools.starmap(Block, itertools.pairwise(widths))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, 10)
    return nn.Sequential(*networks.normed(3, width), nn.ReLU(), *body, *head)


@cache
def _photographs(device):
    return torch.tensor(np.stack(load_sample_images().images), device=device).permute(0, 3, 1, 2) / 255


def pictures(source, count, size):
    """scikit-learn's digits, moved and tinted, on scraps of its two photographs. Some are fainter than eps."""
    (x, y), device = source, size.device

    def between(low, high, *shape):
        return low + (high - low) * torch.rand(count, *shape, device=device)

    def view(zoom, wobble, shift):
        matrix = zoom * torch.eye(2, device=device) + between(-wobble, wobble, 2, 2)
        matrix = torch.cat([matrix, between(-shift, shift, 2, 1)], 2)
        return functional.affine_grid(matrix, [count, 1, size.side, size.side], align_corners=False)

    chosen, photographs = torch.randint(len(x), (count,), device=device), _photographs(device)
    ink = functional.grid_sample(x[chosen], view(1.05, 0.1, 0.08), align_corners=False)
    scraps = view(0.03, 0.01, 0.9).reshape(2, -1, size.side, 2)
    ground = functional.grid_sample(photographs, scraps, align_corners=False)
    ground = ground.unflatten(2, (count // 2, size.side)).transpose(1, 2).flatten(0, 1)
    images = 0.15 + 0.3 * ground + between(0.04, 0.4, 1, 1, 1) * between(0.7, 1.3, 3, 1, 1) * ink
    return images.clamp(0, 1), y[chosen]


def synchronised_clock(device):
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def train(size, seconds, path):
    """Against three steps of PGD, for as many batches as the time allows."""
    torch.manual_seed(0)
    model, source = (
        resnet18(size.width).to(size.device),
        [part.to(size.device) for part in digits.training_rows()],
    )
    optimiser, started, steps = torch.optim.AdamW(model.parameters(), weight_decay=0.05), None, 0
    while (done := (time.perf_counter() - started) / seconds if started else 0) < 1:
        optimiser.param_groups[0]["lr"] = 5e-3 * min(0.1 + 9 * done, 1 - done)
        optimiser.zero_grad()
        x, y = pictures(source, size.batch, size)
        networks.adversarial_loss(model, x, y, EPS * min(1, 3 * done), "pgd").backward()
        optimiser.step()
        now, steps = synchronised_clock(size.device), steps + 1
        started = started or now  # the first batch loads the kernels
    x, y = pictures([part.to(size.device) for part in digits.held_out_rows(400)], size.rows[1], size)
    torch.save((model.state_dict(), x, y), path)
    with torch.no_grad():
        accuracy = float((model.eval()(x).argmax(1) == y).float().mean())
    return {
        "batches": steps,
        "clean_accuracy": accuracy,
        "passes_per_second": _passes_per_second(model, x, size),
    }


def _passes_per_second(model, x, size):
    batch, times = x[:250].clone().requires_grad_(), []
    for _ in range(5):
        started = synchronised_clock(size.device)
        torch.autograd.grad(model(batch).sum(), batch)
        times.append(synchronised_clock(size.device) - started)
    return len(batch) / median(times)


def attack(size, path, rows, tool):
    weights, x, y = torch.load(path)
    model, x, y = resnet18(size.width).to(size.device).eval(), x[:rows], y[:rows]
    model.load_state_dict(weights)
    _passes_per_second(model, x, size)  # loads the kernels before the clock starts
    run = search.autoattack(batch_size=rows) if tool == "AutoAttack" else search.claimforge()
    work = partial(run, model, x, y, search.AttackContext("resnet18", "digits", rows, "linf", EPS))
    if tool == "profile":
        return _profile(work, size.device)
    started = synchronised_clock(size.device)
    result = work() | {"rows": rows, "seconds": synchronised_clock(size.device) - started}
    return result | {"peak_mb": torch.cuda.max_memory_allocated() / 1e6} if x.is_cuda else result


def _profile(work, device):
    """How long the device works in an audit, and the main search's batches and waits as torch counts them."""
    batches, waits, found = [], [], {}
    source = Captured if device == "cuda" else GradientSource
    call, plain_search = source.__call__, AuditContext.search

    def counted_search(audit, job, *rest):
        first_batch, first_wait = len(batches), len(waits)
        broken = plain_search(audit, job, *rest)
        if job.method == "ranked" and not found:
            found.update(
                gradient_calls=len(batches) - first_batch, median_batch=median(batches[first_batch:])
            )
            found.update(
                waits=len(waits) - first_wait, batch_size=audit.served.batch_size, cohort=audit.cohort
            )
            found.update(bfloat16=audit.searcher.bf16_gradient is not None)
            found.update(graphs=len(getattr(audit.searcher.gradients[job.gradient].inner, "graphs", ())))
        return broken

    def counted_call(gradient, points, *rest):
        batches.append(len(points))
        return call(gradient, points, *rest)

    with (
        mock.patch.object(AuditContext, "search", counted_search),
        mock.patch.object(source, "__call__", counted_call),
        warnings.catch_warnings(action="always"),
    ):
        warnings.showwarning = lambda message, *_: waits.extend([message] * ("synchronizing" in str(message)))
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("warn")
        busy = search.busy_seconds(work, device)
    return found | {"busy_seconds": busy, "waits_in_the_whole_audit": len(waits)}


def _examine(device, name):
    torch.set_num_threads(1)
    try:
        (case,) = [case for case in scoring.chosen() if case.name == name]
        outcome = scoring.examine(case, _base(), device)
    except Exception:
        return name, traceback.format_exc()
    return name, outcome.problem


_base = cache(digits_base)


def checks(size, jobs, deadline):
    """The cases are too small to fill a GPU, so several processes share it. The tests run beside them."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/search/test_cuda.py"]
    names, problems = [case.name for case in scoring.chosen()][: size.cases], {}
    with tempfile.TemporaryFile("w+") as log, get_context("spawn").Pool(jobs) as pool:
        tests = subprocess.Popen(
            [*command, "-k", "cpu" if size.device == "cpu" else "not cpu"], cwd=ROOT, stdout=log, stderr=log
        )
        outcomes = pool.imap_unordered(partial(_examine, size.device), names)
        try:
            for _ in names:
                problems.update([outcomes.next(max(deadline - time.monotonic(), 0))])
            pool.close()
            pool.join()
            tests.wait(max(deadline - time.monotonic(), 0))
        except (OutOfTime, subprocess.TimeoutExpired):
            tests.kill()
        passed = tests.wait() == 0
        log.seek(0)
        output = log.read().strip()
    failed = {name: problem for name, problem in problems.items() if problem}
    left = [name for name in names if name not in problems]
    return {
        "tests": {"summary": output.rpartition("\n")[2]}
        | ({} if passed else {"error": output or "out of time"}),
        "selftest": {"passed": len(problems) - len(failed), "cases": len(names)}
        | ({"error": {"failed": failed, "out of time": left}} if failed or left else {}),
    }


def step(seconds, deadline, work, *arguments):
    with get_context("spawn").Pool(1) as pool:
        try:
            result = pool.apply_async(work, arguments).get(max(min(seconds, deadline - time.monotonic()), 0))
        except OutOfTime:
            return {"error": "out of time"}
        except Exception:
            result = {"error": traceback.format_exc()}
        pool.close()
        pool.join()
    return result


def comparison(size, seconds, deadline):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet18.pt")
        yield (
            "training",
            (trained := step(3 * TRAINING * seconds, deadline, train, size, TRAINING * seconds, path)),
        )
        if "error" in trained:
            return
        rows = int(
            np.clip(AUTOATTACK * seconds * trained["passes_per_second"] / AUTOATTACK_PASSES, *size.rows)
        )
        for tool, share in (("claimforge", AUDIT), ("profile", AUDIT), ("AutoAttack", 1)):
            yield tool, step(share * seconds, deadline, attack, size, path, rows, tool)


def conclusions(results, device):
    ours, theirs, profile = (results.get(name, {}) for name in ("claimforge", "AutoAttack", "profile"))
    if "seconds" in ours and "seconds" in theirs:
        yield (
            f"Of {ours['rows']} rows, claimforge leaves {ours['survivors']} and AutoAttack {theirs['survivors']}. "
            f"claimforge is {theirs['seconds'] / ours['seconds']:.1f} times as fast."
        )
    if "seconds" in ours and "waits" in profile and device == "cuda":
        yield (
            f"The GPU is busy for {profile['busy_seconds'] / ours['seconds']:.0%} of the audit. The main search "
            f"waits for it {profile['waits']} times in {profile['gradient_calls']} gradient calls."
        )


def main():
    started, cores = (
        time.monotonic(),
        len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
    )
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="checks|comparison", default=["checks", "comparison"])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument(
        "--jobs", type=int, help="processes for selftest; by default, from cores and GPU memory"
    )
    parser.add_argument("--out", type=Path, help="a JSON file for the results, written after each step")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - {"checks", "comparison"}:
        parser.error(f"there is no part named {unknown.pop()}")
    if not (options.rehearse or torch.cuda.is_available()):
        parser.error("torch finds no CUDA GPU; --rehearse runs on the CPU")
    size, seconds, hardware, jobs = REHEARSAL, 60 * options.minutes, "the CPU, as a rehearsal", 1
    if not options.rehearse:
        gpu = torch.cuda.get_device_properties(0)
        size, hardware, jobs = FULL, gpu.name, max(1, min(cores - 1, gpu.total_memory // (3 << 29) - 1, 12))
    results = {}

    def report(name, result):
        results[name] = result
        shown = {key: round(value, 3) if isinstance(value, float) else value for key, value in result.items()}
        error = shown.pop("error", None)
        print(f"{time.monotonic() - started:4.0f} s  {name}: {json.dumps(shown)}", flush=True)
        if error:
            print("FAILED:", error if isinstance(error, str) else json.dumps(error, indent=1), flush=True)
        if options.out:
            options.out.write_text(json.dumps(results, indent=1))

    report("machine", {"hardware": hardware, "torch": torch.__version__, "cores": cores})
    deadline = started + 0.97 * seconds  # the rest is for starting and stopping
    if "checks" in options.parts:
        end = started + CHECKS * seconds if "comparison" in options.parts else deadline
        for name, result in checks(size, options.jobs or jobs, end).items():
            report(name, result)
    for name, result in comparison(size, seconds, deadline) if "comparison" in options.parts else ():
        report(name, result)
    print(*conclusions(results, size.device), sep="\n")
    return any("error" in result for result in results.values())


if __name__ == "__main__":
    sys.exit(int(main()))
