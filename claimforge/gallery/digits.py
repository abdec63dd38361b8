"""scikit-learn's 8 x 8 digits (Alpaydin and Kaynak, UCI), and models that train on them in about a second."""

from functools import cache

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from claimforge.adapters.state import seeded

SHAPE = (1, 8, 8)
HELD_OUT = 400


@cache
def _split() -> tuple[Tensor, Tensor]:
    images, labels = load_digits(return_X_y=True)
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    return (torch.tensor(images, dtype=torch.float32) / 16).reshape(-1, *SHAPE)[order], torch.tensor(labels)[
        order
    ]


def held_out_rows(count: int = 200) -> tuple[Tensor, Tensor]:
    """Held-out images in [0, 1], and their labels."""
    x, y = _split()
    return x[:count].clone(), y[:count].clone()


def training_rows() -> tuple[Tensor, Tensor]:
    x, y = _split()
    return x[HELD_OUT:], y[HELD_OUT:]


def network(classes: int = 10) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, classes))


def train(eps: float = 0.0, seed: int = 0) -> nn.Module:
    """A small network in eval mode, trained against one-step L∞ attacks of size `eps`."""
    with seeded("digits", seed):
        return fit(network(), *training_rows(), eps)


def fit(model: nn.Module, x: Tensor, y: Tensor, eps: float = 0.0, steps: int = 400) -> nn.Module:
    """Momentum SGD, written out because importing torch's optimisers takes longer than this does."""
    weights = list(model.parameters())
    velocities = [torch.zeros_like(weight) for weight in weights]
    with torch.enable_grad():
        for step in range(steps):
            batch = torch.randint(len(x), (128,))
            inputs = x[batch].requires_grad_()
            if eps:
                (slope,) = torch.autograd.grad(nn.functional.cross_entropy(model(inputs), y[batch]), inputs)
                inputs = (inputs.detach() + eps * slope.sign()).clamp(0, 1)
            gradients = torch.autograd.grad(nn.functional.cross_entropy(model(inputs), y[batch]), weights)
            for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
                weight.data -= 0.2 * (1 - step / steps) * velocity.mul_(0.9).add_(gradient)
    return model.eval()


class Rounding(nn.Module):
    """Rounds to some number of levels, as a feature-squeezing defence does."""

    def __init__(self, levels: int = 256) -> None:
        super().__init__()
        self.steps = levels - 1

    def forward(self, x: Tensor) -> Tensor:
        return torch.round(x * self.steps) / self.steps
