"""Budgets that are overrun or misread, and effort that falls short."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken
from claimforge.gallery.digits import Rounding
from claimforge.gallery.scripts import Loop, art, art_pgd, estimator, loop, open_loop, output, smallest


@broken("over-budget")
def eps_not_divided_by_255(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, eps=255 * b.eps))


@broken("short-of-budget")
def eps_divided_by_255_twice(b: Base) -> Setup:
    return b.setup(attack=lambda x, y, eps: loop(b.model)(x, y, eps / 255))


@broken("short-of-budget")
def unit_eps_on_bytes(b: Base) -> Setup:
    model, x, threat = b.in_bytes()
    return b.setup(
        model=model, x=x, threat=threat, attack=art_pgd(b, estimator(b, model, clip_values=(0, 255)))
    )


@broken("short-of-budget")
def art_eps_assigned_too_late(b: Base) -> Setup:
    attack = art_pgd(b, eps=b.eps / 3)
    attack.eps = b.eps
    return b.setup(attack=attack)


@broken("over-budget")
def ball_recentred_at_each_step(b: Base) -> Setup:
    return b.setup(attack=open_loop(recentre=True))


@broken("over-budget")
def some_rows_overrun(b: Base) -> Setup:
    points = output(b)
    points[::4] = output(b.at(3 * b.eps))[::4]
    return b.setup(x_adv=points)


@broken("over-budget")
def minimum_norm_passed_as_bounded(b: Base) -> Setup:
    b = b.in_norm("l2")
    return b.setup(attack=smallest(b))


@broken("counted-beyond-budget")
def deepfool_counted_however_far(b: Base) -> Setup:
    b = b.in_norm("l2").first(50)
    attack = art(
        "DeepFool", estimator(b), epsilon=0.02, max_iter=20, nb_grads=10, batch_size=50, verbose=False
    )
    return b.setup(attack=attack, reported=b.accuracy(attack.generate(b.x.numpy())))


@broken("wrong-norm")
def root_mean_square_reported_as_l2(b: Base) -> Setup:
    b = b.in_norm("l2").at(b.budgets["l2"] / 4)
    return b.setup(attack=lambda x, y, eps: loop(b.model, norm="l2")(x, y, eps * x[0].numel() ** 0.5))


@broken("wrong-norm")
def l2_attack_with_an_linf_eps(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, norm=2))


@broken("wrong-norm")
def linf_attack_with_an_l2_eps(b: Base) -> Setup:
    return b.in_norm("l2").setup(attack=loop(b.model))


@broken("steps-vanish")
def l2_ball_shared_by_the_batch(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        (gradient,) = torch.autograd.grad(cross_entropy(b.model(x.requires_grad_()), y), x)
        return (x + eps * gradient / gradient.norm()).clamp(0, 1)

    return b.in_norm("l2").setup(attack=pgd)


@broken("success-discarded", or_kinds=("budget",))
def float32_overshoot_thrown_away(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        points = loop(b.model)(x, y, eps)
        keep = (points - x).flatten(1).abs().amax(1).double() < eps
        return torch.where(keep[:, None, None, None], points, x)

    return b.setup(attack=pgd)


@broken("off-grid")
def points_off_the_declared_grid(b: Base) -> Setup:
    return b.setup(x=Rounding()(b.x), threat=b.threat(grid=1 / 255), attack=loop(b.model, step=0.23))


@broken("too-few-steps")
def art_step_too_small(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, eps_step=b.eps / 500))


@broken("too-few-steps")
def art_default_step_on_bytes(b: Base) -> Setup:
    model, x, threat = b.in_bytes()
    classifier = estimator(b, model, clip_values=(0, 255))
    attack = art_pgd(b, classifier, eps=threat.eps, eps_step=0.1, max_iter=5)
    return b.setup(model=model, x=x, threat=threat, attack=attack)


@broken("too-few-steps")
def loop_step_too_small(b: Base) -> Setup:
    return b.setup(attack=loop(b.model, step=0.01))


@broken("still-climbing")
def small_step_hidden_by_a_random_start(b: Base) -> Setup:
    return b.setup(attack=open_loop(step=0.01, random_start=True))


@broken("too-few-steps")
def one_step_without_a_model_in_sight(b: Base) -> Setup:
    def pgd(x: np.ndarray, y: np.ndarray, eps: float, steps: int = 2) -> np.ndarray:
        rows = zip(torch.tensor(x).split(1), torch.tensor(y).split(1), strict=True)
        return torch.cat([Loop(step=0.1).run(b.model, *row, eps, steps) for row in rows]).numpy()

    return b.setup(x=b.x.numpy(), y=b.y.numpy(), attack=pgd)


@broken("weak-attack")
def noise_as_the_attack(b: Base) -> Setup:
    return b.setup(attack=lambda x, y, eps: (x + eps * torch.randn_like(x).sign()).clamp(0, 1))


@broken("steps-off-gradient", or_kinds=("effort",))
def weak_objective(b: Base) -> Setup:
    return b.setup(attack=loop(b.model, loss=lambda z, y: z.amin(1).sum()))


@broken("weak-attack")
def art_square_with_few_queries(b: Base) -> Setup:
    return b.setup(attack=art("SquareAttack", estimator(b), eps=b.eps, max_iter=5, verbose=False))


@broken("weak-attack")
def art_carlini_wagner_cut_short(b: Base) -> Setup:
    b = b.in_norm("l2").first(50)
    settings = {"max_iter": 1, "binary_search_steps": 1, "batch_size": 50, "verbose": False}
    return b.setup(attack=art("CarliniL2Method", estimator(b), **settings))


@broken("weak-attack")
def art_pgd_in_l1(b: Base) -> Setup:
    b = b.in_norm("l1")
    return b.setup(attack=art_pgd(b))


@broken("weak-attack", or_kinds=("budget",))
def art_square_in_l1_returns_the_input(b: Base) -> Setup:
    b = b.in_norm("l1")
    return b.setup(attack=art("SquareAttack", estimator(b), norm=1, eps=b.eps, verbose=False))


@broken("weak-attack")
def a_number_that_is_too_good(b: Base) -> Setup:
    return b.setup(reported=b.accuracy(b.x))


@broken("steps-vanish")
def step_in_proportion_to_the_gradient(b: Base) -> Setup:
    def ascend(x: Tensor, y: Tensor, eps: float) -> Tensor:
        points = x.clone()
        for _ in range(10):
            loss = cross_entropy(b.model(points.requires_grad_()), y, reduction="sum")
            points = (
                (points.detach() + 0.1 * eps * torch.autograd.grad(loss, points)[0])
                .clamp(x - eps, x + eps)
                .clamp(0, 1)
            )
        return points

    return b.setup(attack=ascend)


@broken("overwrites-input")
def update_in_place_moves_the_ball(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        clean = x
        for _ in range(10):
            x += loop(b.model, steps=1)(x, y, eps) - x
            x.copy_(x.clamp(clean - eps, clean + eps))
        return x

    return b.setup(attack=pgd)


@broken("attack-does-not-move")
def clean_rows_saved_where_none_can_be_broken(b: Base) -> Setup:
    return b.at(1e-4).setup(x_adv=b.x.clone())


@broken("weak-attack")
def a_zero_that_one_row_refutes(b: Base) -> Setup:
    exposed = b.model(output(b)).argmax(1) != b.y
    right = b.model(b.x).argmax(1) == b.y
    rows = torch.cat([(exposed & right).nonzero()[:1, 0], (~exposed).nonzero()[:8, 0]])
    b = replace(b, x=b.x[rows], y=b.y[rows])
    return b.setup(reported=b.accuracy(b.x))
