"""The self-test's cases, rebuilt on other people's trained models, with no threshold changed.

    python benchmarks/faults.py FOLDER [--model NAME]... [--rows 50] [--effort quick] [--deal] [CASE]...

FOLDER holds nets.py, whose load(name) gives a model and whose data(name) gives images and labels.
"""

import argparse
import runpy
from pathlib import Path

from claimforge.gallery import scoring
from claimforge.gallery.base import Base

# name: (data, a second model for the same task, eps in L∞, L2 and L1)
MODELS = {
    "mnist_conv_small_nat": ("mnist_test_1000", "mnist_madry_tiny", (0.14, 1.8, 12)),
    "mnist_madry_tiny": ("mnist_test_1000", "mnist_conv_small_nat", (0.3, 2.0, 10)),
    "cifar_conv_small_pgd": ("cifar_test_1000", "cifar_cnn_a_adv4", (4 / 255, 0.5, 8)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--rows", type=int, default=50)
    parser.add_argument(
        "--deal", action="store_true", help="deal the cases out, so that each runs on one model"
    )
    options = parser.parse_intermixed_args()
    nets = runpy.run_path(str(options.folder / "nets.py"))
    cases, names, outcomes = scoring.chosen(tuple(options.cases)), options.model or list(MODELS), []
    for turn, name in enumerate(names):
        data, other, budgets = MODELS[name]
        x, y = (part[: options.rows] for part in nets["data"](data))
        budgets = dict(zip(("linf", "l2", "l1"), budgets, strict=True))
        base = Base(nets["load"](name), x, y, budgets, nets["load"](other))
        print(name)
        for case in cases[turn :: len(names)] if options.deal else cases:
            outcomes.append(outcome := scoring.examine(case, base, effort=options.effort))
            counts = f"{outcome.run.result.survivors} against {outcome.best}, {outcome.seconds:.0f} s"
            print(f"{scoring.line(outcome)} [{counts}]", flush=True)
    print(scoring.tally(outcomes))
    print(f"{sum(outcome.seconds for outcome in outcomes):.0f} CPU seconds")


if __name__ == "__main__":
    main()
