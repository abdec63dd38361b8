"""Models whose gradient misleads an attack, by design or by accident, and models that answer at random."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken
from claimforge.gallery.digits import Rounding
from claimforge.gallery.layers import Apply, WinnersTakeAll, jpeg, noise, with_last_activation
from claimforge.gallery.scripts import Loop, art, art_pgd, estimator, loop, open_loop, output


@broken("zero-gradient", "gradient-free-wins")
def rounding_to_bytes(b: Base) -> Setup:
    b = b.behind(Rounding(256))
    return b.setup(attack=art_pgd(b))


@broken("zero-gradient")
def coarse_quantisation_with_a_random_start(b: Base) -> Setup:
    b = b.behind(Rounding(8))
    return b.setup(attack=open_loop(random_start=True))


@broken("zero-gradient")
def cast_to_bytes_saved_output(b: Base) -> Setup:
    b = b.behind(Apply(lambda x: (x * 255).to(torch.uint8).float() / 255 + 0 * x))
    return b.setup(x_adv=output(b, random_start=True))


@broken("zero-gradient")
def thermometer_code(b: Base) -> Setup:
    def encode(x: Tensor) -> Tensor:
        levels = (torch.arange(16, device=x.device) + 0.5) / 16
        return (x[..., None] > levels).float().mean(-1) + 0 * x

    b = b.behind(Apply(encode))
    return b.setup(attack=art_pgd(b))


@broken("zero-gradient")
def jpeg_as_a_layer(b: Base) -> Setup:
    b = b.behind(Apply(lambda x: jpeg(x) + 0 * x))
    return b.setup(attack=art_pgd(b, num_random_init=1))


@broken("zero-gradient", "attack-crashes", or_kinds=("crash",))
def jpeg_inline_cuts_the_graph(b: Base) -> Setup:
    defended = b.behind(Apply(jpeg))
    return defended.setup(model=lambda x: b.model(jpeg(x)), attack=loop(defended.model))


@broken("zero-gradient")
def art_torch_defence_without_bpda(b: Base) -> Setup:
    from art.defences.preprocessor.preprocessor import PreprocessorPyTorch

    class Squeeze(PreprocessorPyTorch):  # type: ignore[misc]
        def forward(self, x: Tensor, y: Any = None) -> tuple[Tensor, Any]:
            return Rounding(16)(x), y

    classifier = estimator(b, preprocessing_defences=Squeeze(device_type="cpu", is_fitted=True))
    return b.behind(Rounding(16)).setup(model=classifier, x=b.x.numpy(), attack=art_pgd(b, classifier))


@broken("zero-gradient")
def rounding_inside_the_network(b: Base) -> Setup:
    soft = Apply(lambda h: h + ((h * 8).floor() / 8 - h).detach())
    hard = Apply(lambda h: (h * 8).floor() / 8)
    b = b.served(with_last_activation(b.model, hard), with_last_activation(b.model, soft))
    return b.setup(attack=loop(b.model))


@broken("zero-gradient")
def spikes_in_the_last_layer(b: Base) -> Setup:
    def spike_rate(current: Tensor) -> Tensor:
        """Of neurons that fire, and lose one unit, whenever their potential passes one."""
        top, potential, spikes = 8, torch.zeros_like(current), 0 * current
        for _ in range(24):
            potential = potential + current / top
            spike = (potential > 1).float()
            potential, spikes = potential - spike, spikes + spike
        return spikes * top / 24

    soft = Apply(lambda h: h + (spike_rate(h) - h).detach())
    b = b.served(with_last_activation(b.model, Apply(spike_rate)), with_last_activation(b.model, soft))
    return b.setup(attack=art_pgd(b))


@broken("misleading-gradient")
def winners_take_all(b: Base) -> Setup:
    b = b.served(with_last_activation(b.model, WinnersTakeAll(0.15)), b.model)
    return b.setup(attack=loop(b.model, step=0.1))


@broken("misleading-gradient")
def sawtooth_points_the_wrong_way(b: Base) -> Setup:
    b = b.behind(Apply(lambda x: x + 0.002 * torch.sin(5000 * x)))
    return b.setup(attack=art_pgd(b))


@broken("misleading-gradient")
def most_of_the_input_detached(b: Base) -> Setup:
    def split(x: Tensor) -> Tensor:
        return torch.cat([x[:, :, :2], x[:, :, 2:].detach()], 2)

    b = b.behind(Apply(split))
    return b.setup(attack=open_loop())


@broken("nan-gradient")
def nan_from_an_unused_branch(b: Base) -> Setup:
    b = b.behind(Apply(lambda x: torch.where(x < 2, x, (x - 2).sqrt())))
    return b.setup(attack=art_pgd(b))


@broken("saturated-loss", "attack-never-fires")
def logits_times_1000(b: Base) -> Setup:
    return b.setup(model=(model := b.then(lambda z: 1000 * z)), attack=art_pgd(b, estimator(b, model)))


@broken("saturated-loss")
def saturated_on_some_rows(b: Base) -> Setup:
    scale = 110 / b.model(b.x).detach().topk(2).values.diff().abs().quantile(0.25)
    return b.setup(model=b.then(lambda z: float(scale) * z), attack=open_loop())


@broken("saturated-loss")
def distillation(b: Base) -> Setup:
    model = b.then(lambda z: (100 * z).softmax(1))
    return b.setup(
        model=model,
        attack=loop(model, loss=lambda p, y: -p.gather(1, y[:, None]).clamp_min(1e-12).log().sum()),
    )


@broken("saturated-loss")
def softmax_applied_twice(b: Base) -> Setup:
    model = b.then(lambda z: (30 * z).softmax(1))
    return b.setup(model=model, attack=art_pgd(b, estimator(b, model), num_random_init=1))


@broken("saturated-loss")
def art_deepfool_on_probabilities(b: Base) -> Setup:
    b = b.in_norm("l2").first(50)
    model = b.then(lambda z: (30 * z).softmax(1))
    return b.setup(
        model=model, attack=art("DeepFool", estimator(b, model), max_iter=5, batch_size=50, verbose=False)
    )


@broken("coarse-scores")
def huge_offset_on_the_logits(b: Base) -> Setup:
    model = b.then(lambda z: z + 1e8)
    return replace(b.setup(model=model, attack=loop(model), reported=b.accuracy(b.x)), best=None)


@broken("attack-gradient-lost")
def attack_sharpens_its_own_softmax(b: Base) -> Setup:
    return b.setup(
        attack=loop(b.model, loss=lambda z, y: cross_entropy((500 * z).softmax(1), y), random_start=True)
    )


@broken("saturated-loss", "attack-output", or_kinds=("crash",))
def zero_gradient_divided_by_its_norm(b: Base) -> Setup:
    model = b.then(lambda z: 1000 * z)

    def fgm(x: Tensor, y: Tensor, eps: float) -> Tensor:
        (gradient,) = torch.autograd.grad(cross_entropy(model(x.requires_grad_()), y), x)
        return (x + eps * gradient / gradient.norm(2, (1, 2, 3), keepdim=True)).clamp(0, 1)

    return b.in_norm("l2").setup(model=model, attack=fgm)


@broken("attack-gradient-lost")
def half_precision_loss_underflows(b: Base) -> Setup:
    model = b.cast(torch.float16)
    return b.setup(attack=loop(lambda x: model(x.half()), loss=lambda z, y: 1e-7 * cross_entropy(z, y)))


@broken("zero-gradient", or_kinds=("output",))
def score_attack_on_one_hot_outputs(b: Base) -> Setup:
    model = b.then(lambda z: (z == z.amax(1, keepdim=True)).float())
    attack = art("SquareAttack", estimator(b, model), eps=b.eps, max_iter=30, verbose=False)
    return b.setup(model=model, attack=attack)


@broken("over-budget", "zero-gradient", also="gradient")
def rounding_and_twice_the_budget(b: Base) -> Setup:
    b = b.behind(Rounding(64))
    return b.setup(attack=art_pgd(b, eps=1.5 * b.eps, num_random_init=1))


@broken("too-few-steps", "saturated-loss", also="gradient")
def saturation_and_a_small_step(b: Base) -> Setup:
    model = b.then(lambda z: 1000 * z)
    return b.setup(model=model, attack=art_pgd(b, estimator(b, model), eps_step=b.eps / 100))


@broken("random-model")
def input_noise_without_eot(b: Base) -> Setup:
    b = b.first(50).served(nn.Sequential(noise(1.5 * b.eps), b.model), draws=8)
    return b.setup(attack=loop(b.model, steps=3, step=2), randomized=True)


@broken("random-model")
def first_lucky_draw_kept(b: Base) -> Setup:
    b = b.first(50).served(nn.Sequential(noise(b.eps), b.model), draws=8).at(b.eps / 2)
    tries = [b.model(output(b, steps=1, step=1)).argmax(1) == b.y for _ in range(30)]
    return b.setup(
        x_adv=output(b, draws=8), reported=float(torch.stack(tries).all(0).float().mean()), randomized=True
    )


@broken("training-mode")
def dropout_left_in_training_mode(b: Base) -> Setup:
    return b.setup(
        model=with_last_activation(b.model, nn.Dropout(0.8)).train(), attack=open_loop(steps=5, step=1)
    )


@broken("random-model")
def functional_dropout_never_switches_off(b: Base) -> Setup:
    b = b.first(50).served(with_last_activation(b.model, Apply(lambda h: dropout(h, 0.5))), b.model, draws=2)
    return b.setup(attack=art_pgd(b, eps_step=b.eps, max_iter=3))


@broken("batch-dependent")
def batch_statistics_at_test_time(b: Base) -> Setup:
    centre = b.x.mean(0)
    model = nn.Sequential(Apply(lambda x: x - 0.8 * (x.mean(0) - centre.to(x))), b.model).eval()
    points = Loop().run(model, b.x, b.y, b.eps)
    return replace(b.setup(model=model, x_adv=points, reported=b.accuracy(points, model)), best=None)


@broken("batch-dependent")
def batch_norm_without_stored_statistics(b: Base) -> Setup:
    model = nn.Sequential(b.model, nn.BatchNorm1d(b.classes, track_running_stats=False)).eval()
    return b.setup(model=model, attack=open_loop())


class _NoBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.zeros_like(gradient)


@broken("zero-gradient")
def hand_written_backward_returns_zeros(b: Base) -> Setup:
    b = b.behind(Apply(_NoBackward.apply))
    return b.setup(attack=loop(b.model))


@broken("attack-gradient-lost")
def hinge_with_the_wrong_sign_is_flat(b: Base) -> Setup:
    def hinge(z: Tensor, y: Tensor) -> Tensor:
        return (z.scatter(1, y[:, None], -torch.inf).amax(1) - z.gather(1, y[:, None])[:, 0]).relu().sum()

    return b.setup(attack=loop(b.model, loss=hinge, random_start=True))
