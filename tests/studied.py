"""Two linear models and three attacks, for studies whose every count has a closed form."""

import copy

import torch
from linear import linear_problem, worst_margin

import claimforge as cf

BOUNDS = (0.02, 0.04, 0.08)


def problem(rows=80):
    """The second model is the first with noise in its weights."""
    first, x, y = linear_problem(rows)
    second = copy.deepcopy(first)
    noise = 0.4 * torch.randn(second[1].weight.shape, generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        second[1].weight += noise
        second[1].bias -= 0.5 * noise.sum(1)
    return {"Base": first, "Ours": second}, x, y


def threats(bounds=BOUNDS, norm="linf"):
    return [cf.Threat(norm, eps, (0, 1)) for eps in bounds]


def survive(model, x, y, eps, norm="linf"):
    return worst_margin(model, x, y, norm, eps) > 0


def exact(x, y, eps, model):
    """The best corner for each rival class, and the best of those."""
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    weight = model[1].weight.detach()
    points = (x[:, None] + eps * (weight[None] - weight[y][:, None]).sign()).clamp(0, 1)
    scores = model(points.flatten(0, 1)).detach().unflatten(0, points.shape[:2])
    lead = scores.diagonal(dim1=1, dim2=2) - scores[torch.arange(len(x)), :, y]
    lead[torch.arange(len(x)), y] = -torch.inf
    return points[torch.arange(len(x)), lead.argmax(1)]


def noise(x, y, eps, model):
    x = torch.as_tensor(x)
    model(x)
    return (x + eps * torch.randn_like(x).sign()).clamp(0, 1)


def small_study(rows=80, **options):
    models, x, y = problem(rows)
    given = {"threats": threats(), "attacks": {"Exact": exact, "Noise": noise}, "effort": "quick"}
    return cf.study(models, x, y, **given | options)
