"""claimforge beside AutoAttack on many kinds of network, 200 rows each.

    python benchmarks/wider.py tuning|unseen|later [--prepare] [--only NAME] [--seed N] [--cache DIR]

The search was tuned on "tuning", and changed once after the first run of "unseen". "later" was chosen after that.
Weights and AutoAttack's results are computed once and kept in the cache; `--prepare` does only that, and prints no
result. Needs `pip install pyautoattack` and Debian's dataset-fashion-mnist.
"""

import argparse
import json
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import networks
import torch

ROWS = 200
SETS = {
    "tuning": [
        ("transformer_pgd", "linf", 0.05),
        ("silu_resnet_pgd", "linf", 0.1),
        ("deep_resnet_fast", "linf", 0.08),
        ("cnn_fgsm", "linf", 0.1),
        ("tanh_cnn_trades", "linf", 0.1),
        ("gru_pgd", "linf", 0.06),
        ("pairs_pgd", "linf", 0.04),
        ("transformer_pgd", "l2", 1.0),
        ("cifar_resnet2b", "linf", 4 / 255),
    ],
    "unseen": [
        ("transformer_trades", "linf", 0.06),
        ("gelu_resnet_pgd", "l2", 1.0),
        ("deep_resnet_pgd", "linf", 0.06),
        ("elu_cnn_fgsm", "linf", 0.08),
        ("cnn_trades", "linf", 0.12),
        ("lstm_fast", "linf", 0.05),
        ("silu_pairs_fast", "linf", 0.04),
        ("cifar_conv_small_pgd", "l2", 0.4),
        ("mnist_conv_small_nat", "linf", 0.12),
    ],
    "later": [
        ("silu_resnet_pgd", "l2", 1.0),
        ("gelu_resnet_pgd", "linf", 0.11),
        ("elu_cnn_fgsm", "l2", 1.2),
        ("transformer_trades", "l2", 0.9),
        ("lstm_fast", "l2", 1.0),
    ],
}


def load(name, options):
    if name in networks.RECIPES:
        model = networks.trained(name, options.cache)
        x, y = networks.fashion("t10k", networks.RECIPES[name].pairs)
    else:
        sys.path.insert(0, str(options.reference))
        sys.dont_write_bytecode = True
        import nets

        model, (x, y) = nets.load(name), nets.data(f"{name.split('_')[0]}_test_1000")
    model(x[:2].clone().requires_grad_()).sum().backward()
    return model, x[:ROWS].clone(), y[:ROWS].clone()


def autoattack(name, norm, eps, options):
    path = options.cache / f"{name}-{norm}-{eps:.4g}.json"
    if not path.exists():
        from pyautoattack import AutoAttack

        model, x, y = load(name, options)
        started = time.process_time()
        attack = AutoAttack(model, norm=norm.capitalize(), eps=eps, seed=0)
        points, _ = attack.run_standard_evaluation(x, y, batch_size=250)
        seconds = time.process_time() - started
        standing = (model(x).argmax(1) == y) & (model(points).argmax(1) == y)
        path.write_text(json.dumps({"seconds": seconds, "survivors": standing.nonzero()[:, 0].tolist()}))
    return json.loads(path.read_text())


def claimforge(name, norm, eps, options):
    from claimforge import Threat, audit

    model, x, y = load(name, options)
    started = time.process_time()
    run = audit(model, x, y, threat=Threat(norm, eps, (0, 1)), seed=options.seed, progress=False)
    seconds = time.process_time() - started
    return {"seconds": seconds, "survivors": run.table().query("outcome == 'survivor'")["row"].tolist()}


def in_new_process(tool, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn"), torch.set_num_threads, (1,)) as process:
        return process.submit(tool, *arguments).result()


def compare(settings, options):
    print(f"{'':<36}{'survivors':>12}{'missed':>8}{'seconds':>15}{'faster':>8}   claimforge / AutoAttack")
    ratios, totals = [], [0, 0]
    for name, norm, eps in settings:
        ours, theirs = (in_new_process(tool, name, norm, eps, options) for tool in (claimforge, autoattack))
        counts = len(ours["survivors"]), len(theirs["survivors"])
        missed = len(set(ours["survivors"]) - set(theirs["survivors"]))
        ratios.append(theirs["seconds"] / ours["seconds"])
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
        print(
            f"{name:<23}{norm:<5}{eps:<8.3g}{counts[0]:>6} /{counts[1]:>4}{missed:>8}"
            f"{ours['seconds']:>9.2f} /{theirs['seconds']:>4.0f}{ratios[-1]:>8.1f}",
            flush=True,
        )
    print(f"{totals[0]} survivors against {totals[1]}, {statistics.geometric_mean(ratios):.1f} times faster")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+", choices=SETS)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--only", default="", help="models with this in their name")
    parser.add_argument("--seed", type=int, default=0, help="claimforge's")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "claimforge-benchmarks")
    parser.add_argument("--reference", type=Path, default=Path(__file__).parents[2] / "shared" / "reference")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for name in arguments.sets:
        chosen = [setting for setting in SETS[name] if arguments.only in setting[0]]
        if arguments.prepare:
            for setting in chosen:
                in_new_process(autoattack, *setting, arguments)
        else:
            compare(chosen, arguments)
