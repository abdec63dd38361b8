"""L0 and patch audits beside their peers, on other people's trained models, in one process on one thread.

    python benchmarks/sparse.py FOLDER [SETTING]... [--rows 100] [--sparse-rs CHECKOUT] [--only claimforge]

FOLDER holds nets.py, whose load(name) gives a model and whose data(name) gives images and labels. σ-zero comes from
`pip install adv-lib`. CHECKOUT is a clone of Sparse-RS, which is skipped without it. Each peer's points are
checked here, and times are CPU seconds.
"""

import argparse
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import torch

import claimforge as cf
from claimforge.loaders.vision import needs_vision

# name: (model, data, norm, eps). The searches were tuned on those that start with "tuned".
SETTINGS = {
    "tuned-l0-mnist": ("mnist_madry_tiny", "mnist_test_1000", "l0", 5),
    "tuned-l0-cifar": ("cifar_cnn_a_adv", "cifar_test_1000", "l0", 3),
    "tuned-patch-mnist": ("mnist_madry_tiny", "mnist_test_1000", "patch", 4),
    "tuned-patch-cifar": ("cifar_cnn_a_adv", "cifar_test_1000", "patch", 3),
    "l0-lenet": ("mnist_lenet5_adv", "mnist_test_1000", "l0", 5),
    "l0-mnist-undefended": ("mnist_conv_small_nat", "mnist_test_1000", "l0", 12),
    "l0-resnet": ("cifar_resnet2b", "cifar_test_1000", "l0", 3),
    "patch-lenet": ("mnist_lenet5_adv", "mnist_test_1000", "patch", 4),
    "patch-mnist-undefended": ("mnist_conv_small_nat", "mnist_test_1000", "patch", 5),
    "patch-resnet": ("cifar_resnet2b", "cifar_test_1000", "patch", 3),
}


def size(norm, x, points):
    changed = (points != x).any(1)
    if norm == "l0":
        return changed.sum((1, 2))
    lines = [changed.any(axis).float() for axis in (1, 2)]
    sides = [line.shape[1] - line.argmax(1) - line.flip(1).argmax(1) for line in lines]
    return torch.maximum(*sides) * changed.any((1, 2))


def margin(logits, y):
    return logits.gather(1, y[:, None])[:, 0] - logits.scatter(1, y[:, None], -torch.inf).amax(1)


def sigma_zero(model, x, y, eps):
    return needs_vision("adv_lib.attacks", "σ-zero").sigma_zero(model, x, y)


def sparse_rs(model, x, y, eps):
    from rs_attacks import RSAttack

    attack = RSAttack(model, norm="L0", eps=eps, n_queries=10_000, p_init=0.3, verbose=False, device="cpu")
    attack.logger.log = lambda text: None
    return attack.perturb(x, y)[1]


def sliding_window(model, x, y, eps, steps=10):
    """Sign PGD on the margin at every place, for the rows that are still right."""
    found, side = x.clone(), x.shape[-1]
    for top, left in np.ndindex(side - eps + 1, side - eps + 1):
        with torch.no_grad():
            rows = (model(found).argmax(1) == y).nonzero()[:, 0]
        if not len(rows):
            break
        points, window = x[rows].clone(), (..., slice(top, top + eps), slice(left, left + eps))
        for step in range(steps + 1):
            lead = margin(model(points.requires_grad_()), y[rows])
            found[rows[lead < 0]] = points.detach()[lead < 0]
            if step < steps:
                (slope,) = torch.autograd.grad(lead.sum(), points)
                points = points.detach()
                points[window] = (points[window] - (1 - step / steps) * slope[window].sign()).clamp(0, 1)
    return found


def art_patch(model, x, y, eps):
    """ART trains one patch for all rows. It is tried at 20 random places on each."""
    from art.attacks.evasion import AdversarialPatchPyTorch
    from art.estimators.classification import PyTorchClassifier

    side, found = x.shape[-1], x.clone()
    estimator = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), x.shape[1:], 10, clip_values=(0, 1))
    fixed = {"rotation_max": 0.0, "scale_min": eps / side, "scale_max": eps / side, "patch_type": "square"}
    attack = AdversarialPatchPyTorch(
        estimator,
        **fixed,
        patch_shape=x.shape[1:],
        max_iter=50,
        learning_rate=0.1,
        targeted=False,
        verbose=False,
    )
    patch = torch.nn.functional.interpolate(
        torch.tensor(attack.generate(x.numpy(), y.numpy())[0])[None], (eps, eps)
    )
    for top, left in np.random.default_rng(0).integers(side - eps + 1, size=(20, 2)):
        trial = x.clone()
        trial[..., top : top + eps, left : left + eps] = patch
        wrong = model(trial).argmax(1) != y
        found[wrong] = trial[wrong]
    return found


def claimforge(norm):
    def attack(model, x, y, eps):
        rows, points = cf.audit(
            model, x, y, threat=cf.Threat(norm, eps, (0, 1)), device="cpu"
        ).counterexamples()
        return x.index_put((torch.tensor(rows),), torch.tensor(points))

    return attack


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--sparse-rs", type=Path)
    parser.add_argument("--only", action="append")
    options = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    needs_vision("art.attacks.evasion", "ART's patch")  # imports are not timed
    nets = runpy.run_path(str(options.folder / "nets.py"))
    peers = {
        "l0": {"sigma-zero": sigma_zero},
        "patch": {"art-patch": art_patch, "sliding-window": sliding_window},
    }
    if options.sparse_rs:
        sys.path.insert(0, str(options.sparse_rs))
        peers["l0"]["sparse-rs"] = sparse_rs
    for name in options.settings or SETTINGS:
        network, data, norm, eps = SETTINGS[name]
        model, (x, y) = nets["load"](network).requires_grad_(False), nets["data"](data)
        x, y = x[: options.rows], y[: options.rows]
        for label, attack in (peers[norm] | {"claimforge": claimforge(norm)}).items():
            if label in (options.only or [label]):
                started, points = time.process_time(), attack(model, x, y, eps).detach()
                seconds, valid = time.process_time() - started, size(norm, x, points) <= eps
                fooled = (
                    valid & (points == points.clamp(0, 1)).flatten(1).all(1) & (model(points).argmax(1) != y)
                )
                survivors = int(((model(x).argmax(1) == y) & ~fooled).sum())
                print(
                    f"{name:<24}{label:<16}{survivors:>4} of {len(x)} survive {seconds:>7.1f} s", flush=True
                )


if __name__ == "__main__":
    main()
