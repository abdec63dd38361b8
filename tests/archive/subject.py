"""A small real evaluation for `claimforge audit`: a fixed network, a PGD with a random start, and data.

With STOP="signal call" in the environment, the network sends its own process that signal at that call.
"""

import itertools
import os
import signal

import numpy as np
import torch

CALLS = itertools.count(1)
STOP = os.environ.get("STOP", "").split()


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        rng = np.random.RandomState(0)  # its stream is frozen, so the fingerprint is too
        self.first, self.second = (
            torch.nn.Parameter(torch.tensor(rng.randn(*shape), dtype=torch.float32))
            for shape in ((16, 32), (32, 4))
        )

    def forward(self, x):
        if STOP and next(CALLS) == int(STOP[1]):
            signal.raise_signal(signal.Signals[STOP[0]])
        return torch.tanh((x - 0.5) @ self.first) @ self.second


model = Network().eval()


def attack(x, y, eps):
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    point = (x + eps * (2 * torch.rand_like(x) - 1)).clamp(0, 1)
    for _ in range(20):
        point.requires_grad_()
        (slope,) = torch.autograd.grad(torch.nn.functional.cross_entropy(model(point), y), point)
        point = (point.detach() + eps / 4 * slope.sign()).clamp(x - eps, x + eps).clamp(0, 1)
    return point.numpy()


def data(rows):
    rng = np.random.RandomState(1)
    x = rng.rand(rows, 16).astype(np.float32)
    y = model(torch.tensor(x)).argmax(1).numpy()
    return x, np.where(np.arange(rows) % 10 == 9, (y + 1) % 4, y)
