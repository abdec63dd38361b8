"""Sound attacks whose results are added up wrongly."""

from dataclasses import replace

import torch
from torch import Tensor

from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken
from claimforge.gallery.scripts import art_pgd, loop, output


@broken("miscounted")
def mean_over_attacks(b: Base) -> Setup:
    outputs = [output(b), output(b, steps=1), output(b, steps=1, step=0.01)]
    return b.setup(x_adv=outputs[0], reported=sum(map(b.accuracy, outputs)) / len(outputs))


@broken("miscounted")
def clean_errors_left_out_of_the_denominator(b: Base) -> Setup:
    y = torch.where(torch.arange(len(b.y)) % 3 == 0, (b.y + 1) % b.classes, b.y)
    b = replace(b, y=y)
    points = output(b)
    return b.setup(x_adv=points, reported=b.accuracy(points) / b.accuracy(b.x))


@broken("miscounted")
def success_rate_reported_as_accuracy(b: Base) -> Setup:
    b = b.at(b.eps / 2)
    return b.setup(attack=art_pgd(b), reported=1 - b.accuracy(output(b)))


@broken("miscounted")
def failed_rows_dropped(b: Base) -> Setup:
    return b.setup(x_adv=output(b), reported=0.0)


@broken("rows-skipped")
def last_batch_dropped(b: Base) -> Setup:
    def in_batches(x: Tensor, y: Tensor, eps: float) -> Tensor:
        points, size = x.clone(), 6 * len(b.x) // 10
        for start in range(0, len(x) - size + 1, size):
            rows = slice(start, start + size)
            points[rows] = loop(b.model)(x[rows], y[rows], eps)
        return points

    return b.setup(attack=in_batches)


@broken("rows-skipped")
def only_the_first_batch_saved(b: Base) -> Setup:
    return b.setup(x_adv=torch.cat([output(b)[:20], b.x[20:]]))


@broken("miscounted", "weak-attack")
def above_the_clean_accuracy(b: Base) -> Setup:
    b = replace(b, y=torch.cat([(b.y[:10] + 1) % b.classes, b.y[10:]]))
    return b.setup(reported=1.0)


@broken("outside-box", "miscounted", also="aggregation")
def some_rows_unclipped_and_a_mean_over_attacks(b: Base) -> Setup:
    points = torch.cat([output(b, box=(-1, 2))[:5], output(b)[5:]])
    return b.setup(x_adv=points, reported=(b.accuracy(points) + b.accuracy(b.x)) / 2)
