"""Attacks on part of an input: under a mask, on a few positions, or in a patch."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken, healthy
from claimforge.gallery.layers import Apply
from claimforge.gallery.scripts import art_pgd, loop, margin_loss, output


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
