"""Other people's attacks, wired rightly and wrongly."""

import numpy as np
import pytest
from torch import nn

import claimforge as cf
from claimforge.gallery.digits import Rounding
from claimforge.gallery.layers import Apply
from claimforge.gallery.scripts import art, art_pgd, estimator
from claimforge.loaders.vision import needs_vision


def torchattacks_pgd(model):
    import torchattacks

    return lambda x, y, eps: torchattacks.PGD(model, eps=eps, alpha=eps / 4, steps=20)(x, y)


def foolbox_pgd(model):
    import foolbox

    attack = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=20)
    return lambda x, y, eps: attack(foolbox.PyTorchModel(model, (0, 1), device="cpu"), x, y, epsilons=eps)[1]


def autoattack(model):
    from pyautoattack import AutoAttack

    def attack(x, y, eps):
        adversary = AutoAttack(model, eps=eps, version="custom", attacks=["apgd-ce"], device="cpu")
        adversary.apgd.n_restarts, adversary.apgd.n_iter = 1, 20
        return adversary.run_standard_evaluation(x, y)[0]

    return attack


@pytest.mark.parametrize("library", [torchattacks_pgd, foolbox_pgd, autoattack])
def test_a_library_attack_stands_alone_and_is_overturned_behind_rounding(library, base, audit):
    sound = audit(attack=library(base.model))
    assert sound.verdict == "stands"
    assert sound.audited.valid_successes >= sound.result.broken - 3 > 0

    rounded = nn.Sequential(Rounding(256), base.model).eval()
    masked = audit(model=rounded, attack=library(rounded))
    assert masked.verdict == "overturned"
    assert [(f.code, f.severity) for f in masked.findings if f.severity != "note"] == [
        ("zero-gradient", "error")
    ]
    assert abs(masked.result.survivors - sound.result.survivors) <= 1


def test_a_minimum_norm_art_attack_is_recognised(base, audit):
    attack = art("DeepFool", estimator(base), epsilon=0.02, max_iter=20, batch_size=50, verbose=False)
    run = audit(base.in_norm("l2").at(0.3), attack=attack)
    assert (run.verdict, run.audited.kind, run.audited.invalid) == ("stands", "minimum-norm", {})
    assert 0 < run.audited.valid_successes < run.audited.claimed_successes


def test_a_black_box_art_attack_is_compared_at_equal_access(base, audit):
    base = base.at(0.04)
    attack = art("SquareAttack", estimator(base), eps=base.eps, max_iter=60, verbose=False)
    assert audit(base, threat=base.threat(access="scores"), attack=attack).verdict == "stands"


def test_the_remedy_for_clip_values_gives_the_numbers(base, audit):
    model, x, threat = base.in_bytes()
    run = audit(model=model, x=x, threat=threat, attack=art_pgd(base, estimator(base, model), eps=threat.eps))
    assert "clip_values is (0, 1) but the data spans 0 to 255" in run.findings[0].message
    assert run.findings[0].remedy == "Pass clip_values=(0, 255)."


def test_a_mask_goes_to_generate(base, audit):
    mask = np.zeros(base.x.shape[1:], np.float32)
    run = audit(attack=art_pgd(base), attack_kwargs={"mask": mask})
    assert (run.verdict, run.audited.unmoved) == ("overturned", len(base.x))


def pixel_attack(base):
    return art("PixelAttack", estimator(base), th=2, es=1, max_iter=1, verbose=False)


def saliency_map(base):
    return art("SaliencyMapMethod", estimator(base), theta=1.0, gamma=2 / 64, batch_size=50, verbose=False)


def trained_patch(base):
    needs_vision("torchvision", "ART's patch attack")
    square = {"rotation_max": 0.0, "scale_min": 0.25, "scale_max": 0.25, "patch_type": "square"}
    settings = {"patch_shape": (1, 8, 8), "max_iter": 5, "targeted": False, "verbose": False}
    return art("AdversarialPatchPyTorch", estimator(base), **square, **settings)


def one_pixel(base):
    import torchattacks

    return torchattacks.OnePixel(base.model, pixels=2, steps=2)


@pytest.mark.parametrize(
    ("build", "norm"),
    [(pixel_attack, "l0"), (saliency_map, "l0"), (one_pixel, "l0"), (trained_patch, "patch")],
)
def test_a_library_s_sparse_points_are_within_the_bound_and_recounted(build, norm, base, audit):
    base = base.first(30)
    run = audit(base, threat=base.threat(norm=norm, eps=2), attack=build(base), effort="quick")
    assert "over-budget" not in [finding.code for finding in run.findings]
    assert 0 < run.audited.valid_successes <= run.result.broken
    assert run.audited.accuracy <= 1 - run.audited.valid_successes / 30 + 1e-9


def test_art_s_detector_rejects_as_it_does_alone(base, audit):
    from art.defences.detector.evasion import BinaryInputDetector

    def brightness(x):
        return nn.functional.pad(x.mean((1, 2, 3))[:, None] - 0.33, (1, 0))

    detector = BinaryInputDetector(estimator(base, Apply(brightness), nb_classes=2))
    run = audit(model=cf.WithDetector(base.model, detector))
    assert run.result.rejected == detector.detect(base.x.numpy())[1].sum() > 0
    assert run.result.broken > 0
    assert not detector.detect(run.counterexamples()[1])[1].any()
