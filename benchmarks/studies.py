"""A study against its separate audits, in CPU time and survivors.

python benchmarks/studies.py REFERENCE_FOLDER [CASE]
"""

import sys
import time
from pathlib import Path

import torch
from art.attacks.evasion import FastGradientMethod, ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier

import claimforge as cf

sys.path.insert(0, str(Path(sys.argv[1]).resolve()))
import nets

ROWS = 200
CASES = {
    "cifar": (("cifar_cnn_a_adv", "cifar_cnn_a_mix"), "cifar_test_1000", (1 / 255, 2 / 255, 4 / 255)),
    "mnist": (("mnist_cnn_a_adv", "mnist_conv_small_nat"), "mnist_test_1000", (0.1, 0.2, 0.3)),
    "resnet": (("cifar_resnet2b", "cifar_conv_small_pgd"), "cifar_sdp_200", (2 / 255, 4 / 255, 8 / 255)),
}


def attacks(shape):
    def estimator(model):
        return PyTorchClassifier(
            model, torch.nn.CrossEntropyLoss(), shape, 10, clip_values=(0, 1), device_type="cpu"
        )

    return {
        "FGSM": lambda model, eps: FastGradientMethod(estimator(model), eps=eps, batch_size=ROWS),
        "PGD-20": lambda model, eps: ProjectedGradientDescent(
            estimator(model),
            eps=eps,
            eps_step=eps / 4,
            max_iter=20,
            num_random_init=1,
            batch_size=ROWS,
            verbose=False,
        ),
    }


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def compare(name):
    names, data, bounds = CASES[name]
    models, (x, y) = {name: nets.load(name) for name in names}, (part[:ROWS] for part in nets.data(data))
    threats, builders = [cf.Threat("linf", eps, (0, 1)) for eps in bounds], attacks(tuple(x.shape[1:]))
    cf.audit(
        models[names[0]], x[:8], y[:8], threat=threats[0], attack=builders["FGSM"](models[names[0]], 0.1)
    )  # imports
    study, together = timed(lambda: cf.study(models, x, y, threats=threats, attacks=builders))
    runs, apart = timed(
        lambda: {
            (model, threat.eps, attack): cf.audit(net, x, y, threat=threat, attack=build(net, threat.eps))
            for model, net in models.items()
            for threat in threats
            for attack, build in builders.items()
        }
    )
    print(f"{name}: study {together:.1f} s, 12 audits {apart:.1f} s, ratio {together / apart:.2f}")
    for model in models:
        ours = [study.run(model, eps).result.survivors for eps in bounds]
        theirs = [min(runs[model, eps, attack].result.survivors for attack in builders) for eps in bounds]
        print(f"  {model}: survivors {ours}; fewest in a separate audit {theirs}")
    same = sum(study.run(*cell).verdict == run.verdict for cell, run in runs.items())
    print(f"  the same verdict in {same} of {len(runs)} cells")
    return study, runs


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        compare(case)
