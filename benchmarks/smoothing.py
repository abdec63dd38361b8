"""An audit of randomised smoothing with abstention (Cohen, Rosenfeld and Kolter 2019), in CPU seconds on one thread.

python benchmarks/smoothing.py [--rows 10] [--effort quick] [--draws 100] [--black-box]
"""

import argparse
import time

import numpy as np
import torch
from scipy.stats import binom
from torch import nn

import claimforge as cf
from claimforge.gallery import digits


class Smoothed(nn.Module):
    """The commonest answer under Gaussian noise, or -1 if it does not clearly lead the runner-up."""

    def __init__(self, base, draws, sigma=0.25, alpha=0.001):
        super().__init__()
        self.base, self.draws, self.sigma, self.alpha = base, draws, sigma, alpha

    def forward(self, x):
        noisy = x.repeat_interleave(self.draws, 0)
        votes = self.base(noisy + self.sigma * torch.randn_like(noisy)).argmax(1)
        counts, classes = nn.functional.one_hot(votes, 10).reshape(len(x), self.draws, 10).sum(1).topk(2)
        unsure = 2 * binom.sf(counts[:, 0].numpy() - 1, counts.sum(1).numpy(), 0.5) > self.alpha
        return classes[:, 0].masked_fill(torch.from_numpy(unsure), -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--black-box", action="store_true", help="serve it as a function of NumPy arrays")
    options = parser.parse_args()
    torch.set_num_threads(1)
    model, (x, y) = Smoothed(digits.train(0.1), options.draws).eval(), digits.held_out_rows(options.rows)

    @torch.no_grad()
    def service(batch: np.ndarray):
        return model(torch.tensor(batch)).numpy()

    served, x = (service, x.numpy()) if options.black_box else (model, x)
    started = time.process_time()
    run = cf.audit(served, x, y, threat=cf.Threat("l2", 0.8, (0, 1)), randomized=True, effort=options.effort)
    print(run, f"{time.process_time() - started:.1f} s", sep="\n")


if __name__ == "__main__":
    main()
