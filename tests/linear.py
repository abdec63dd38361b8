"""Linear models, whose answers are known."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn


def linear_problem(rows=60, shape=(20,), classes=5, seed=0):
    """A model, points in [0, 1] with some coordinates on the edge of the box, and its own answers as labels."""
    generator = torch.Generator().manual_seed(seed)
    size = int(np.prod(shape))
    layer = nn.Linear(size, classes)
    weight = torch.randn(classes, size, generator=generator)
    layer.load_state_dict({"weight": weight, "bias": -0.5 * weight.sum(1)})
    model = nn.Sequential(nn.Flatten(), layer).eval()
    x = (1.2 * torch.rand(rows, *shape, generator=generator) - 0.1).clamp(0, 1)
    return model, x, model(x).argmax(1)


def best_gain(slope, x, norm, eps, shape=None):
    """The most that slope . delta can be, within the ball and [0, 1]. It shares no code with claimforge."""
    size, room = np.abs(slope), np.where(slope > 0, 1 - x, x)
    if norm in ("l0", "patch"):
        pixels = (size * room).reshape(*slope.shape[:-1], *(1, 1, *shape)[-3:]).sum(-3)
        if norm == "l0":
            return np.sort(pixels.reshape(*slope.shape[:-1], -1))[..., -eps:].sum(-1)
        window = min(eps, pixels.shape[-2]), eps
        return sliding_window_view(pixels, window, (-2, -1)).sum((-2, -1)).max((-2, -1))
    if norm == "linf":
        return (size * np.minimum(room, eps)).sum(-1)
    if norm == "l1":
        order = np.argsort(-size, axis=-1)
        size, room = (np.take_along_axis(a, order, -1) for a in (size, room))
        return (size * np.clip(eps - (room.cumsum(-1) - room), 0, room)).sum(-1)
    low, high = np.zeros(slope.shape[:-1]), np.full(slope.shape[:-1], 1e4)
    for _ in range(50):
        middle = (low + high) / 2
        fits = np.linalg.norm(np.minimum(size * middle[..., None], room), axis=-1) <= eps
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return (size * np.minimum(size * low[..., None], room)).sum(-1)


def worst_margin(model, x, y, norm, eps, mask=True):
    """Exactly: below zero where a counterexample exists."""
    weight, bias = (p.detach().double().numpy() for p in model[1].parameters())
    shape, free = x.shape[1:], np.broadcast_to(mask, x.shape).reshape(len(x), 1, -1)
    x, y = x.flatten(1).double().numpy(), y.numpy()
    slope = weight[None] - weight[y][:, None]
    lead = -(np.einsum("nkd,nd->nk", slope, x) + bias[None] - bias[y][:, None])
    margin = lead - best_gain(slope * free, np.broadcast_to(x[:, None], slope.shape), norm, eps, shape)
    margin[np.arange(len(y)), y] = np.inf
    return margin.min(1)
