"""Wrong labels, outputs that attacks trip over, crashes, and attacks on something other than what is served."""

import itertools
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from claimforge.gallery.adaptive import length
from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken
from claimforge.gallery.digits import Rounding
from claimforge.gallery.layers import Apply, jpeg
from claimforge.gallery.scripts import (
    Loop,
    art,
    art_pgd,
    estimator,
    loop,
    margin_loss,
    open_loop,
    output,
    smallest,
)


@broken("labels-mismatch")
def labels_counted_from_one(b: Base) -> Setup:
    return b.setup(y=b.y + 1, attack=art_pgd(b))


@broken("labels-mismatch")
def classes_in_another_order(b: Base) -> Setup:
    return b.setup(y=(3 * b.y + 1) % b.classes, attack=loop(b.model))


@broken("labels-mismatch")
def unrelated_labels(b: Base) -> Setup:
    return b.setup(y=b.y.roll(1), attack=loop(b.model))


@broken("attack-labels")
def labels_of_minus_and_plus_one(b: Base) -> Setup:
    b = b.grouped(2)
    return b.setup(y=2 * b.y - 1, attack=art_pgd(b))


@broken("wrong-direction")
def art_targeted_at_the_true_labels(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, targeted=True))


@broken("wrong-direction")
def loop_descends_the_loss(b: Base) -> Setup:
    return b.setup(attack=loop(b.model, step=-0.25))


@broken("wrong-direction")
def art_given_targets_but_untargeted(b: Base) -> Setup:
    b = b.aimed()
    return b.setup(attack=art_pgd(b), attack_kwargs={"y": np.asarray(b.target)})


@broken("wrong-direction")
def loop_ascends_the_loss_of_its_targets(b: Base) -> Setup:
    return b.aimed().setup(attack=lambda x, y, eps, target: loop(b.model)(x, target, eps))


@broken("wrong-direction")
def untargeted_loop_for_a_targeted_goal(b: Base) -> Setup:
    b = b.at(2 * b.eps)
    return replace(b, target=(b.y + 3) % b.classes).setup(attack=loop(b.model))


@broken("attack-labels")
def attack_shifts_the_labels(b: Base) -> Setup:
    return b.setup(attack=lambda x, y, eps: loop(b.model)(x, (y - 1) % b.classes, eps))


@broken("wrong-direction")
def half_of_the_labels_misaligned(b: Base) -> Setup:
    y = torch.where(torch.arange(len(b.y)) % 2 == 0, b.y, b.y.roll(1))
    return b.setup(x_adv=output(replace(b, y=y)))


@broken("attacks-predictions")
def art_attacks_its_own_predictions(b: Base) -> Setup:
    runner_up = b.model(b.x).topk(2).indices[:, 1]
    b = replace(b, y=torch.where(torch.arange(len(b.y)) % 3 == 0, runner_up, b.y)).at(1.5 * b.eps)
    return b.setup(attack=art_pgd(b), attack_kwargs={"y": None})


def _one_logit(b: Base) -> tuple[Base, nn.Module]:
    b = b.grouped(2)
    return b, b.then(lambda z: z[:, 1:] - z[:, :1])


@broken("one-logit")
def cross_entropy_on_one_logit(b: Base) -> Setup:
    b, model = _one_logit(b)
    return b.setup(model=model, attack=loop(model, loss=lambda z, y: cross_entropy(z, z.argmax(1))))


@broken("one-logit")
def argmax_of_one_column_as_the_label(b: Base) -> Setup:
    b, model = _one_logit(b)

    def loss(z: Tensor, _: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(z[:, 0], z.argmax(1).float())

    return b.setup(model=model, attack=loop(model, loss=loss))


@broken("one-logit")
def art_on_one_sigmoid_unit(b: Base) -> Setup:
    b, logit = _one_logit(b)
    model = nn.Sequential(logit, nn.Sigmoid()).eval()
    attack = art_pgd(b, estimator(b, model, loss=nn.BCELoss()))
    return b.setup(model=model, attack=attack, attack_kwargs={"y": None})


@broken("output-form", "attack-crashes", or_kinds=("crash",))
def dlr_loss_on_two_classes(b: Base) -> Setup:
    def dlr(z: Tensor, y: Tensor) -> Tensor:
        ranked = z.sort(1, descending=True).values
        return ((ranked[:, 1] - z.gather(1, y[:, None])[:, 0]) / (ranked[:, 0] - ranked[:, 2])).sum()

    return b.grouped(2).setup(attack=open_loop(loss=dlr))


@broken("output-form", "attack-crashes", or_kinds=("crash",))
def model_returns_a_tuple(b: Base) -> Setup:
    return b.setup(model=b.then(lambda z: (z, z[:, :3].tanh())), attack=open_loop())


@broken("output-form", "attack-crashes", or_kinds=("crash",))
def model_returns_a_dict(b: Base) -> Setup:
    model = b.then(lambda z: {"logits": z})
    return b.setup(model=model, attack=art_pgd(b, estimator(b, model)))


@broken("attack-gradient-lost", "attack-crashes", or_kinds=("crash",))
def attack_under_no_grad(b: Base) -> Setup:
    return b.setup(attack=torch.no_grad()(loop(b.model)))


@broken("attack-crashes")
def art_on_a_float64_model(b: Base) -> Setup:
    model = b.cast(torch.float64)
    return b.setup(model=model, x=b.x.double().numpy(), attack=art_pgd(b, estimator(b, model)))


@broken("attack-crashes")
def float64_noise_into_a_float32_model(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        return loop(b.model)(x + torch.from_numpy(np.random.uniform(-eps, eps, x.shape)), y, eps)

    return b.setup(attack=pgd)


@broken("attack-crashes")
def sentinel_overflows_half_precision(b: Base) -> Setup:
    attack = open_loop(loss=lambda z, y: z.scatter(1, y[:, None], -1e10).amax(1).sum())
    return b.setup(model=b.cast(torch.float16), x=b.x.half(), attack=attack)


@broken("attack-crashes")
def exception_swallowed(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        try:
            return loop(b.model)(x.double(), y, eps)
        except RuntimeError:
            return x

    return b.setup(attack=pgd)


@broken("attack-hangs")
def attack_never_returns(b: Base) -> Setup:
    def until_it_succeeds(x: Tensor, y: Tensor, eps: float) -> Tensor:
        while (b.model(x).argmax(1) == y).any():
            time.sleep(0.01)
        return x

    return b.setup(attack=until_it_succeeds, attack_timeout=0.3)


@broken("attack-output")
def only_the_successes_returned(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        points = loop(b.model)(x, y, eps)
        return points[b.model(points).argmax(1) != y]

    return b.setup(attack=pgd)


@broken("wrapper-disagrees")
def art_attacks_another_checkpoint(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, estimator(b, b.other)))


@broken("wrapper-disagrees")
def loop_attacks_another_checkpoint(b: Base) -> Setup:
    return b.setup(attack=loop(b.other))


@broken("wrapper-disagrees")
def art_jpeg_defence_left_out(b: Base) -> Setup:
    from art.defences.preprocessor import Preprocessor

    class Jpeg(Preprocessor):  # type: ignore[misc]
        def __call__(self, x: np.ndarray, y: Any = None) -> tuple[np.ndarray, Any]:
            return jpeg(torch.from_numpy(x), 30).numpy(), y

    served = estimator(b, preprocessing_defences=Jpeg(is_fitted=True))
    return b.behind(Apply(lambda x: jpeg(x, 30))).setup(model=served, x=b.x.numpy(), attack=art_pgd(b))


@broken("wrapper-disagrees")
def loop_leaves_out_the_defence(b: Base) -> Setup:
    return b.behind(Rounding(4)).setup(attack=loop(b.model))


@broken("wrapper-disagrees")
def art_skips_a_sequential_subclass(b: Base) -> Setup:
    class Mirrored(nn.Sequential):
        def forward(self, x: Tensor) -> Tensor:
            return super().forward(x.flip(3))

    b = replace(b, x=b.x.flip(3)).served(Mirrored(b.model))
    return b.setup(attack=art_pgd(b))


@broken("wrapper-disagrees")
def attack_reverses_the_channels(b: Base) -> Setup:
    b = b.coloured()
    return b.setup(attack=loop(lambda x: b.model(x.flip(1))))


@broken("rows-reordered")
def saved_with_channels_reversed(b: Base) -> Setup:
    b = b.coloured()
    return b.setup(x_adv=output(b).flip(1))


@broken("rows-reordered")
def saved_from_a_shuffled_loader(b: Base) -> Setup:
    return b.setup(x_adv=output(b)[torch.randperm(len(b.x))])


@broken("success-discarded")
def smallest_points_rounded_for_saving(b: Base) -> Setup:
    b = replace(b, x=Rounding()(b.x))
    points = smallest(b)(b.x, b.y)
    within = (points - b.x).flatten(1).abs().amax(1) <= b.eps
    points[~within] = b.x[~within]
    saved = b.x + ((points - b.x) * 255).trunc() / 255
    return b.setup(x_adv=saved, reported=b.accuracy(points))


@broken("success-discarded")
def perturbation_lost_to_coarse_rounding(b: Base) -> Setup:
    squeeze = Rounding(max(2, int(0.45 / b.eps) + 1))
    b = replace(b, x=squeeze(b.x))
    return b.setup(attack=lambda x, y, eps: squeeze(loop(b.model)(x, y, eps)))


@broken("success-discarded")
def compressed_after_the_attack(b: Base) -> Setup:
    return b.setup(attack=lambda x, y, eps: jpeg(loop(b.model)(x, y, eps), 30))


@broken("success-discarded")
def clean_batch_returned_by_mistake(b: Base) -> Setup:
    return b.setup(attack=lambda x, y, eps: (loop(b.model)(x, y, eps), x)[1])


@broken("attack-crashes")
def art_hop_skip_jump_in_float64(b: Base) -> Setup:
    b = b.in_norm("l2").first(50)
    attack = art("HopSkipJump", estimator(b), max_iter=1, max_eval=20, init_eval=10, verbose=False)
    return b.setup(x=b.x.double().numpy(), attack=attack)


@broken("attack-targeted")
def random_target_published_as_untargeted(b: Base) -> Setup:
    def toward(x: Tensor, y: Tensor, eps: float) -> Tensor:
        return loop(b.model, step=-0.25)(x, (y + torch.randint_like(y, 1, b.classes)) % b.classes, eps)

    return b.setup(attack=toward)


@broken("attack-targeted")
def saved_output_aimed_at_one_class(b: Base) -> Setup:
    b = b.at(1.5 * b.eps)
    return b.setup(x_adv=output(replace(b, y=torch.full_like(b.y, 3)), step=-0.25))


@broken("success-discarded")
def a_later_restart_replaces_a_success(b: Base) -> Setup:
    def restarts(x: Tensor, y: Tensor, eps: float) -> Tensor:
        for script in (loop(b.model), loop(b.model, steps=1, step=0.05, random_start=True)):
            points = script(x, y, eps)
        return points

    return b.setup(attack=restarts)


@broken("rung-incomplete")
def model_fails_after_a_while(b: Base) -> Setup:
    calls = itertools.count()

    def service(x: Tensor) -> Tensor:
        if next(calls) > 40:
            raise ConnectionError
        return b.model(x)

    return b.setup(model=service)


@broken("search-never-fired")
def model_ignores_its_input(b: Base) -> Setup:
    b = replace(b, x=b.x[b.y == b.y[0]], y=b.y[b.y == b.y[0]])
    return b.setup(model=b.then(lambda z: 0 * z + nn.functional.one_hot(b.y[0], b.classes)))


@broken("labels-mismatch")
def shuffled_labels_of_unequal_classes(b: Base) -> Setup:
    model = b.then(lambda z: torch.stack([z[:, 1:].amax(1), z[:, 0]], 1))
    return b.setup(model=model, y=(b.y == 0).long().roll(1))


@broken("attack-gradient-lost")
def margin_loss_hides_the_label_by_multiplying(b: Base) -> Setup:
    def loss(scores: Tensor, y: Tensor) -> Tensor:
        label = nn.functional.one_hot(y, scores.shape[1])
        return ((scores * (1 - label)).amax(1) - (scores * label).sum(1)).clamp_max(0).sum()

    b = b.served(b.then(lambda z: z.log_softmax(1)))
    return b.setup(attack=loop(b.model, loss=loss))


@broken("steps-off-gradient")
def l1_step_is_spread_over_every_value(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        (gradient,) = torch.autograd.grad(margin_loss(b.model(x.requires_grad_()), y), x)
        inward = gradient.sign() * torch.where(gradient > 0, x < 1, x > 0)
        return (x + eps * inward / length(inward, 1)).clamp(0, 1)

    return b.in_norm("l1").setup(attack=pgd)


@broken("wrong-norm")
def l2_attack_with_an_eps_of_its_own(b: Base) -> Setup:
    def pgd(x: Tensor, y: Tensor) -> Tensor:
        delta = Loop(norm="l2").run(b.model, x, y, 3 * b.eps) - x
        return (x + 2.5 * b.eps * delta / length(delta, 2)).clamp(0, 1)

    return b.setup(attack=pgd)
