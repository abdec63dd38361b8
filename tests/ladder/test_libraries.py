"""Other people's attacks, wired rightly and wrongly."""

import numpy as np
import pytest
from torch import nn

from claimforge.gallery.digits import Rounding
from claimforge.gallery.scripts import art, art_pgd, estimator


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
