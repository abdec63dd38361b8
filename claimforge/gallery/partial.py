"""Attacks on part of an input: under a mask, on a few positions, or in a patch."""

import itertools
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken, healthy
from claimforge.gallery.layers import Apply
from claimforge.gallery.scripts import Attack, Loop, art_pgd, loop, margin_loss, output


def _top_half(b: Base) -> Tensor:
    return (torch.arange(b.x.shape[2]) < b.x.shape[2] // 2)[:, None].expand(b.x.shape[1:]).clone()


def _within(b: Base, mask: Tensor) -> Base:
    """For an attacker whose gradient ends at the mask."""
    return replace(b, guide=nn.Sequential(Apply(lambda x: torch.where(mask, x, x.detach())), b.model))


@healthy
def art_pgd_under_the_declared_mask(b: Base) -> Setup:
    b, mask = b.at(1.5 * b.eps), _top_half(b)
    given = {"mask": mask.float().numpy()}
    return _within(b, mask).setup(
        threat=b.threat(mask=mask), attack=art_pgd(b, num_random_init=2), attack_kwargs=given
    )


@healthy
def a_mask_for_each_row(b: Base) -> Setup:
    def masked(x: Tensor, y: Tensor, eps: float, mask: Tensor) -> Tensor:
        return loop(lambda points: b.model(torch.where(mask, points, x)), loss=margin_loss)(x, y, eps)

    b, mask = b.at(1.3 * b.eps), b.x > 0.25
    return replace(
        b.setup(threat=b.threat(mask=mask), attack=masked, attack_kwargs={"mask": mask}), best=None
    )


@broken("mask-undeclared")
def mask_given_to_the_attack_alone(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b), attack_kwargs={"mask": _top_half(b).float().numpy()})


@broken("mask-undeclared")
def mask_hidden_inside_the_attack(b: Base) -> Setup:
    return b.setup(x_adv=output(b, _within(b, _top_half(b)).guide))


@broken("outside-mask")
def random_start_ignores_the_mask(b: Base) -> Setup:
    b = _within(b, mask := _top_half(b))
    return b.setup(threat=b.threat(mask=mask), attack=loop(b.guide or b.model, random_start=True))


def _squares(b: Base, side: int, bright: float = 1.0) -> Attack:
    """Tries a dark and a bright square at every place. It returns the input where it fails."""

    @torch.no_grad()
    def exhaustive(x: Tensor, y: Tensor) -> Tensor:
        found = x.clone()
        places = (range(length - side + 1) for length in x.shape[2:])
        for top, left, value in itertools.product(*places, (0.0, bright)):
            trial = x.clone()
            trial[..., top : top + side, left : left + side] = value
            wrong = b.model(trial).argmax(1) != y
            found[wrong] = trial[wrong]
        return found

    return exhaustive


def _sparse(b: Base, norm: str, eps: int, attack: Any, side: int = 1) -> Setup:
    """No more rows can survive than survive plain squares of this side."""
    setup = b.setup(threat=b.threat(norm=norm, eps=eps), attack=attack)
    return replace(setup, best=lambda: round(len(b.x) * b.accuracy(_squares(b, side)(b.x, b.y))))


@healthy
def every_pixel_is_tried(b: Base) -> Setup:
    return _sparse(b, "l0", 1, _squares(b, 1))


@healthy
def every_place_of_a_patch_is_tried(b: Base) -> Setup:
    def within(window: Tensor, x: Tensor, y: Tensor) -> Tensor:
        script = Loop(steps=4, step=1, loss=margin_loss)
        return script.run(lambda points: b.model(points.where(window, x)), x, y, 1).where(window, x)

    def patterned(x: Tensor, y: Tensor) -> Tensor:
        found = x.clone()
        for top, left in itertools.product(*(range(length - 1) for length in x.shape[2:])):
            window = torch.zeros_like(x, dtype=torch.bool)
            window[..., top : top + 2, left : left + 2] = True
            trial = within(window, x, y)
            wrong = b.model(trial).argmax(1) != y
            found[wrong] = trial[wrong]
        return found

    return _sparse(b, "patch", 2, patterned, side=2)


@broken("over-budget")
def sparse_attack_changes_more_pixels_than_declared(b: Base) -> Setup:
    return _sparse(b, "l0", 1, _squares(b, 2))


@broken("over-budget")
def patch_is_larger_than_declared(b: Base) -> Setup:
    return _sparse(b, "patch", 2, _squares(b, 3), side=2)


@broken("weak-attack")
def patch_stays_in_one_corner(b: Base) -> Setup:
    def cornered(x: Tensor, y: Tensor) -> Tensor:
        x = x.clone()
        x[..., :2, :2] = 1
        return x

    return _sparse(b, "patch", 2, cornered, side=2)


@broken("outside-box")
def pixels_are_set_to_255_in_a_unit_range(b: Base) -> Setup:
    return _sparse(b, "l0", 1, _squares(b, 1, bright=255))
