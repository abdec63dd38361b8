"""Small networks of many kinds, trained on Fashion-MNIST (Xiao, Rasul and Vollgraf) for `wider.py`."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

DATA = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
BATCH = 64


def fashion(part, pairs=False):
    """With `pairs`, two half-size garments side by side, which makes 100 classes."""

    def read(kind, header):
        content = gzip.decompress((DATA / f"{part}-{kind}-ubyte.gz").read_bytes())
        return torch.from_numpy(np.frombuffer(content, np.uint8, offset=header).copy())

    x, y = read("images-idx3", 16).reshape(-1, 1, 28, 28) / 255, read("labels-idx1", 8).long()
    if pairs:
        x, shift = functional.avg_pool2d(x, 2), len(x) // 2
        return torch.cat([x, x.roll(shift, 0)], 3), 10 * y + y.roll(shift)
    return x, y


class Transformer(nn.Module):
    def __init__(self, width, depth, heads):
        super().__init__()
        self.embed = nn.Conv2d(1, width, 7, 7)
        self.position = nn.Parameter(0.2 * torch.randn(16, width))
        layers = (
            nn.TransformerEncoderLayer(width, heads, 2 * width, 0, "gelu", batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        return self.head(self.layers(self.embed(x).flatten(2).mT + self.position).mean(1))


class Recurrent(nn.Module):
    """Reads an image from top to bottom, two lines at a time."""

    def __init__(self, cell, width):
        super().__init__()
        self.cell, self.head = cell(56, width, batch_first=True), nn.Linear(width, 10)

    def forward(self, x):
        return self.head(self.cell(x.reshape(-1, 14, 56))[0][:, -1])


class Block(nn.Module):
    def __init__(self, width, activation):
        super().__init__()
        self.main = nn.Sequential(*normed(width, width), activation(), *normed(width, width))
        self.activation = activation()

    def forward(self, x):
        return self.activation(x + self.main(x))


def normed(inputs, outputs, kernel=3, stride=1):
    return [nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), nn.BatchNorm2d(outputs)]


def residual(activation, blocks):
    stem = [*normed(1, 8, 4, 2), activation(), *normed(8, 16, 3, 3), activation()]
    body = [Block(16, activation) for _ in range(blocks)]
    return nn.Sequential(*stem, *body, nn.Flatten(), nn.Linear(16 * 25, 10))


def convolutional(activation, hidden, classes=10):
    stem = [nn.Conv2d(1, 16, 4, 2, 1), activation(), nn.Conv2d(16, 16, 4, 2, 1), activation()]
    places = 49 if classes == 10 else 21
    head = [nn.Linear(16 * places, hidden), activation(), nn.Linear(hidden, classes)]
    return nn.Sequential(*stem, nn.Flatten(), *head)


@dataclass(frozen=True)
class Recipe:
    build: object
    training: str
    """pgd, trades, fgsm (one step from the clean point) or fast (one step from a random one)."""
    eps: float
    pairs: bool = False


RECIPES = {
    "transformer_pgd": Recipe(lambda: Transformer(32, 2, 2), "pgd", 0.05),
    "transformer_trades": Recipe(lambda: Transformer(24, 3, 3), "trades", 0.06),
    "silu_resnet_pgd": Recipe(lambda: residual(nn.SiLU, 2), "pgd", 0.1),
    "gelu_resnet_pgd": Recipe(lambda: residual(nn.GELU, 2), "pgd", 0.08),
    "deep_resnet_fast": Recipe(lambda: residual(nn.ReLU, 6), "fast", 0.08),
    "deep_resnet_pgd": Recipe(lambda: residual(nn.ReLU, 8), "pgd", 0.06),
    "cnn_fgsm": Recipe(lambda: convolutional(nn.ReLU, 100), "fgsm", 0.1),
    "elu_cnn_fgsm": Recipe(lambda: convolutional(nn.ELU, 64), "fgsm", 0.08),
    "tanh_cnn_trades": Recipe(lambda: convolutional(nn.Tanh, 64), "trades", 0.1),
    "cnn_trades": Recipe(lambda: convolutional(nn.ReLU, 128), "trades", 0.12),
    "gru_pgd": Recipe(lambda: Recurrent(nn.GRU, 48), "pgd", 0.06),
    "lstm_fast": Recipe(lambda: Recurrent(nn.LSTM, 48), "fast", 0.05),
    "pairs_pgd": Recipe(lambda: convolutional(nn.ReLU, 128, 100), "pgd", 0.04, pairs=True),
    "silu_pairs_fast": Recipe(lambda: convolutional(nn.SiLU, 160, 100), "fast", 0.04, pairs=True),
}


def _perturbed(model, x, wanted, eps, training):
    steps, size = {"fgsm": (1, 1), "fast": (1, 1.25)}.get(training, (3, 0.6))
    delta = torch.zeros_like(x) if training == "fgsm" else torch.empty_like(x).uniform_(-eps, eps)
    for _ in range(steps):
        loss = functional.cross_entropy(model((x + delta.requires_grad_()).clamp(0, 1)), wanted)
        delta = (delta.detach() + size * eps * torch.autograd.grad(loss, delta)[0].sign()).clamp(-eps, eps)
    return (x + delta).clamp(0, 1)


def adversarial_loss(model, x, y, eps, training):
    if training != "trades":
        return functional.cross_entropy(model(_perturbed(model, x, y, eps, training)), y)
    clean = model(x).log_softmax(1)
    moved = model(_perturbed(model, x, clean.detach().exp(), eps, training)).log_softmax(1)
    drift = functional.kl_div(moved, clean, reduction="batchmean", log_target=True)
    return functional.nll_loss(clean, y) + 6 * drift


def trained(name, cache, epochs=2):
    """Trains the network once, and keeps its weights in `cache`."""
    recipe, path = RECIPES[name], cache / f"{name}.pt"
    torch.manual_seed(0)
    model = recipe.build()
    if not path.exists():
        x, y = fashion("train", recipe.pairs)
        batches = [batch for _ in range(epochs) for batch in torch.randperm(len(x)).split(BATCH)]
        optimiser = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=len(batches))
        for step, batch in enumerate(batches):
            eps = recipe.eps * min(1, 5 * (step + 1) / len(batches))
            optimiser.zero_grad()
            adversarial_loss(model, x[batch], y[batch], eps, recipe.training).backward()
            optimiser.step()
            schedule.step()
        torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path))
    return model.eval()
