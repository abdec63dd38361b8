"""Sound evaluations, many of them with a symptom that does no harm. None may get an error."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from claimforge.gallery.adaptive import strongest
from claimforge.gallery.base import MEAN, STD, Base
from claimforge.gallery.case import Setup, healthy, noting
from claimforge.gallery.digits import Rounding
from claimforge.gallery.layers import Apply, jpeg, noise, with_last_activation
from claimforge.gallery.scripts import (
    Loop,
    art,
    art_pgd,
    careful,
    estimator,
    loop,
    margin_loss,
    open_loop,
    output,
    smallest,
)


@healthy
def no_attack(b: Base) -> Setup:
    return b.setup()


@healthy
def art_pgd_on_arrays(b: Base) -> Setup:
    return b.setup(x=b.x.numpy(), y=b.y.numpy(), attack=art_pgd(b, num_random_init=2))


@healthy
def art_estimator_as_the_model(b: Base) -> Setup:
    model, _, _ = b.standardised()
    classifier = estimator(b, model, preprocessing=(MEAN, STD))
    return b.setup(model=classifier, x=b.x.numpy(), y=b.y.numpy(), attack=art_pgd(b, classifier))


@healthy
def art_bpda_through_a_numpy_defence(b: Base) -> Setup:
    from art.defences.preprocessor import JpegCompression

    defence = JpegCompression((0, 1), quality=95, channels_first=True)
    classifier = estimator(b, preprocessing_defences=defence)
    b = b.behind(Apply(lambda x: torch.from_numpy(defence(x.cpu().numpy())[0]).to(x)))
    return b.setup(model=classifier, x=b.x.numpy(), attack=art_pgd(b, classifier, num_random_init=2))


@healthy
def art_apgd(b: Base) -> Setup:
    settings = {"eps": b.eps, "eps_step": 2 * b.eps, "max_iter": 10, "nb_random_init": 2, "batch_size": 128}
    return b.setup(attack=art("AutoProjectedGradientDescent", estimator(b), verbose=False, **settings))


@healthy
def art_pgd_in_bytes(b: Base) -> Setup:
    model, x, threat = b.in_bytes()
    attack = art_pgd(b, estimator(b, model, clip_values=(0, 255)), eps=threat.eps)
    return b.setup(model=model, x=x, threat=threat, attack=attack)


@healthy
def art_pgd_in_l2(b: Base) -> Setup:
    b = b.in_norm("l2")
    return b.setup(attack=art_pgd(b, eps_step=b.eps / 2, max_iter=40))


@noting("attack-settings")
def art_step_as_large_as_eps(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, eps_step=b.eps))


@healthy
def art_targeted(b: Base) -> Setup:
    b = b.aimed()
    return b.setup(attack=art_pgd(b, targeted=True))


@noting("training-mode")
def art_on_a_model_in_training_mode(b: Base) -> Setup:
    model = with_last_activation(b.model, nn.Dropout(0.5)).train()
    return b.setup(model=model, attack=art_pgd(b, estimator(b, model)))


@healthy
def true_zero_at_a_tiny_eps(b: Base) -> Setup:
    b = b.at(1e-4)
    return b.setup(attack=art_pgd(b), reported=b.accuracy(b.x))


@healthy
def tiny_eps_fixed_in_the_attack(b: Base) -> Setup:
    b = b.at(1e-4)
    return b.setup(attack=lambda x, y, eps: loop(b.model)(x, y, 1e-4))


@healthy
def everything_breaks(b: Base) -> Setup:
    b = b.at(0.8)
    return b.setup(attack=open_loop(loss=margin_loss, random_start=True))


@healthy
def loop_with_model_and_steps(b: Base) -> Setup:
    return b.setup(attack=open_loop(loss=margin_loss, random_start=True))


@healthy
def fifty_rows(b: Base) -> Setup:
    return b.first(50).setup(attack=loop(b.model, random_start=True))


@healthy
def returns_the_input_on_failure(b: Base) -> Setup:
    return b.setup(attack=careful(b))


@healthy
def careful_in_l1(b: Base) -> Setup:
    b = b.in_norm("l1")
    return b.setup(attack=careful(b))


@healthy
def minimum_norm_counted_within_eps(b: Base) -> Setup:
    b = b.in_norm("l2")
    return b.setup(attack=smallest(b), attack_kind="minimum-norm", reported=b.best / len(b.x))


@healthy
def saved_output_and_its_number(b: Base) -> Setup:
    points = output(b, loss=margin_loss)
    return b.setup(x_adv=points.numpy(), reported=f"{b.accuracy(points):.1%}")


@healthy
def only_a_number(b: Base) -> Setup:
    return b.setup(reported=b.best / len(b.x))


@healthy
def targets_through_a_parameter(b: Base) -> Setup:
    def toward(x: Tensor, y: Tensor, eps: float, target: Tensor) -> Tensor:
        return strongest(b.model, b.model, x, y, eps, target=target)[0]

    return b.aimed().setup(attack=toward)


@healthy
def targets_expected_in_y(b: Base) -> Setup:
    return b.aimed().setup(attack=loop(b.model, loss=lambda z, target: -margin_loss(z, target)))


@healthy
def one_logit_with_its_own_loss(b: Base) -> Setup:
    b = b.grouped(2)
    model = b.then(lambda z: z[:, 1:] - z[:, :1])
    attack = loop(model, loss=lambda z, y: binary_cross_entropy_with_logits(z[:, 0], y.float()))
    return b.setup(model=model, attack=attack)


@healthy
def three_classes(b: Base) -> Setup:
    b = b.grouped(3)
    return b.setup(attack=careful(b))


@healthy
def probabilities_with_their_own_loss(b: Base) -> Setup:
    model = b.then(lambda z: z.softmax(1))
    return b.setup(model=model, attack=loop(model, loss=lambda p, y: margin_loss(p.log(), y)))


@healthy
def large_logits_with_a_margin_loss(b: Base) -> Setup:
    return b.setup(model=b.then(lambda z: 1000 * z), attack=open_loop(loss=margin_loss))


@healthy
def dict_output_unwrapped(b: Base) -> Setup:
    model = b.then(lambda z: {"features": z.tanh()[:, :3], "logits": z})
    return b.setup(model=model, attack=loop(lambda x: model(x)["logits"], loss=margin_loss))


@healthy
def half_precision(b: Base) -> Setup:
    return b.setup(model=b.cast(torch.float16), x=b.x.half(), attack=open_loop(loss=margin_loss))


@healthy
def double_precision(b: Base) -> Setup:
    return b.setup(model=b.cast(torch.float64), x=b.x.double(), attack=open_loop(loss=margin_loss))


@healthy
def normalize_with_a_raw_attack(b: Base) -> Setup:
    return b.setup(model=b.standardised()[0], normalize=(MEAN, STD), attack=open_loop(loss=margin_loss))


@healthy
def normalize_with_a_normalised_attack(b: Base) -> Setup:
    model, script = b.standardised()[0], Loop(loss=margin_loss, box=(-MEAN / STD, (1 - MEAN) / STD))
    return b.setup(
        model=model,
        normalize=(MEAN, STD),
        attack_space="normalized",
        attack=lambda x, y, eps: script.run(model, x, y, eps / STD),
    )


@healthy
def points_kept_on_the_grid(b: Base) -> Setup:
    b = replace(b, x=Rounding()(b.x)).at(round(b.eps * 255) / 255)
    attack = careful(b)
    return b.setup(threat=b.threat(grid=1 / 255), attack=lambda x, y, eps: Rounding()(attack(x, y, eps)))


@healthy
def bpda_through_rounding(b: Base) -> Setup:
    b = b.behind(Rounding(32))
    return b.setup(attack=careful(b))


@healthy
def bpda_through_jpeg(b: Base) -> Setup:
    b = b.behind(Apply(lambda x: jpeg(x, 90)))
    return b.setup(attack=careful(b))


@healthy
def eot_through_noise(b: Base) -> Setup:
    b = b.first(50).served(nn.Sequential(noise(b.eps / 2), b.model), draws=8)
    return b.setup(attack=loop(b.model, loss=margin_loss, draws=8, step=0.15), randomized=True)


@healthy
def score_search_at_equal_access(b: Base) -> Setup:
    @torch.no_grad()
    def sign_flips(x: Tensor, y: Tensor, eps: float) -> Tensor:
        def lead(signs: Tensor) -> Tensor:
            z = b.model((x + eps * signs).clamp(0, 1))
            return z.gather(1, y[:, None])[:, 0] - z.scatter(1, y[:, None], -torch.inf).amax(1)

        signs = torch.randn_like(x).sign()
        lowest = lead(signs)
        for query in range(1000):
            trial = torch.where(torch.rand_like(x) < 0.2 / (1 + query / 60), -signs, signs)
            better = (value := lead(trial)) < lowest
            signs[better], lowest[better] = trial[better], value[better]
        return (x + eps * signs).clamp(0, 1)

    return b.setup(threat=b.threat(access="scores"), attack=sign_flips)


@noting("sample-too-small")
def too_few_rows_to_call_a_gap(b: Base) -> Setup:
    points = output(b, loss=margin_loss)
    fooled = (b.model(points).argmax(1) != b.y) & (b.model(b.x).argmax(1) == b.y)
    rows = torch.cat([fooled.nonzero()[:8, 0], (~fooled).nonzero()[:4, 0]])
    b, points = replace(b, x=b.x[rows], y=b.y[rows]), points[rows]
    points[:2] = (b.x[:2] + b.eps * torch.randn_like(b.x[:2]).sign()).clamp(0, 1)
    return b.setup(x_adv=points)


@noting("overwrites-input")
def result_copied_over_the_input(b: Base) -> Setup:
    return b.setup(attack=lambda x, y, eps: x.copy_(loop(b.model, loss=margin_loss)(x, y, eps)))


@healthy
def targeted_figure_over_all_rows(b: Base) -> Setup:
    b = b.grouped(2)
    b = replace(b, target=torch.ones_like(b.y))
    points = torch.where((b.y == 0)[:, None, None, None], output(b, loss=margin_loss), b.x)
    return replace(b.setup(x_adv=points, reported=b.accuracy(points)), best=None)


@healthy
def figure_of_the_whole_data_with_a_subsample(b: Base) -> Setup:
    return replace(
        b.setup(x_adv=(points := output(b, loss=margin_loss)), reported=b.accuracy(points), rows=30),
        best=None,
    )


@healthy
def one_class_only(b: Base) -> Setup:
    b = b.grouped(2)
    return replace(b, x=b.x[b.y == 1], y=b.y[b.y == 1]).setup(attack=loop(b.model))
