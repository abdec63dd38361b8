"""Faults of normalisation, box and units."""

from torch import Tensor, nn

from claimforge.gallery.base import MEAN, STD, Base
from claimforge.gallery.case import Setup, broken
from claimforge.gallery.layers import Apply, Standardise
from claimforge.gallery.scripts import Loop, art, art_pgd, estimator, loop


@broken("inputs-rescaled")
def standardised_data_clamped_last(b: Base) -> Setup:
    model, x, threat = b.standardised()
    return b.setup(model=model, x=x, threat=threat, attack=loop(model))


@broken("clip-values")
def standardised_data_clamped_first(b: Base) -> Setup:
    model, x, threat = b.standardised()
    return b.setup(model=model, x=x, threat=threat, attack=loop(model, clamp_last=False))


@broken("inputs-rescaled")
def clamp_alone_at_a_tiny_eps(b: Base) -> Setup:
    b = b.at(1e-4)
    model, x, threat = b.standardised()
    return b.setup(model=model, x=x, threat=threat, attack=loop(model, steps=1, step=1))


@broken("inputs-rescaled")
def normalised_attack_clamps_to_unit_range(b: Base) -> Setup:
    model = b.standardised()[0]
    return b.setup(model=model, normalize=(MEAN, STD), attack_space="normalized", attack=loop(model))


@broken("clip-values")
def art_unit_box_on_standardised_data(b: Base) -> Setup:
    model, x, threat = b.standardised()
    return b.setup(model=model, x=x, threat=threat, attack=art_pgd(b, estimator(b, model), eps=threat.eps))


@broken("clip-values", "control-failed")
def art_unit_box_on_bytes(b: Base) -> Setup:
    model, x, threat = b.in_bytes()
    return b.setup(model=model, x=x, threat=threat, attack=art_pgd(b, estimator(b, model), eps=threat.eps))


@broken("clip-values")
def art_square_crushes_bytes(b: Base) -> Setup:
    model, x, threat = b.in_bytes()
    attack = art("SquareAttack", estimator(b, model), eps=threat.eps, max_iter=10, verbose=False)
    return b.setup(model=model, x=x, threat=threat, attack=attack)


@broken("outside-box")
def art_without_clip_values(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, estimator(b, clip_values=None)))


@broken("data-outside-domain")
def declared_box_misses_the_data(b: Base) -> Setup:
    model, x, _ = b.standardised()
    return b.setup(model=model, x=x, attack=loop(model))


@broken("model-input-mismatch")
def normalisation_missing(b: Base) -> Setup:
    return b.setup(model=nn.Sequential(Standardise(-0.5 / 0.05, 1 / 0.05), b.model).eval())


@broken("model-input-mismatch")
def bytes_into_a_unit_range_model(b: Base) -> Setup:
    model = nn.Sequential(Apply(lambda x: x.clamp_max(20) - (x - 20).relu()), b.model).eval()
    return b.setup(model=model, x=b.x * 255, threat=b.in_bytes()[2], attack=loop(model, box=(0, 255)))


@broken("model-input-mismatch")
def unit_range_into_a_byte_model(b: Base) -> Setup:
    model = b.in_bytes()[0]
    return b.setup(model=model, attack=art_pgd(b, estimator(b, model)))


@broken("wrapper-normalisation")
def art_normalises_a_raw_model(b: Base) -> Setup:
    return b.setup(attack=art_pgd(b, estimator(b, preprocessing=(0.8, 0.2))))


@broken("wrapper-normalisation")
def art_skips_the_normalisation(b: Base) -> Setup:
    inner = b.standardised()[0]
    served = nn.Sequential(Apply(lambda x: (x - MEAN) / STD), inner).eval()
    return b.setup(model=served, attack=art_pgd(b, estimator(b, inner)))


@broken("wrapper-normalisation")
def loop_normalises_twice(b: Base) -> Setup:
    model = nn.Sequential(Standardise(MEAN, STD), b.standardised()[0]).eval()
    return b.setup(model=model, attack=loop(lambda x: model((x - 0.7) / STD)))


@broken("wrapper-normalisation")
def loop_skips_the_normalisation(b: Base) -> Setup:
    model = b.standardised()[0]
    return b.setup(model=model, normalize=(MEAN, STD), attack=loop(model))


@broken("eps-in-normalised-units")
def raw_eps_on_standardised_inputs(b: Base) -> Setup:
    model, script = b.standardised()[0], Loop(box=(-MEAN / STD, (1 - MEAN) / STD))

    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        return script.run(model, (x - MEAN) / STD, y, eps) * STD + MEAN

    return b.setup(model=model, normalize=(MEAN, STD), attack=pgd)


@broken("eps-in-normalised-units")
def raw_eps_with_a_standardised_threat(b: Base) -> Setup:
    model, x, threat = b.standardised()
    box = (-MEAN / STD, (1 - MEAN) / STD)
    return b.setup(model=model, x=x, threat=threat, attack=art_pgd(b, estimator(b, model, clip_values=box)))


@broken("eps-in-normalised-units")
def eps_divided_by_std_on_raw_inputs(b: Base) -> Setup:
    b = b.at(b.eps / 2)
    classifier = estimator(b, b.standardised()[0], preprocessing=(MEAN, STD))
    return b.setup(model=classifier, x=b.x.numpy(), attack=art_pgd(b, classifier, eps=b.eps / STD))


@broken("inputs-rescaled")
def points_left_standardised(b: Base) -> Setup:
    model, script = b.standardised()[0], Loop(box=(-MEAN / STD, (1 - MEAN) / STD))
    return b.setup(x_adv=script.run(model, (b.x - MEAN) / STD, b.y, b.eps / STD))
