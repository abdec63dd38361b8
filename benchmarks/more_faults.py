"""A second batch of evaluations, sharing no case, attack or model with the self-test.

    python benchmarks/more_faults.py [WORD]...

It uses only the public interface, a small colour network with batch normalisation, and other people's attacks.
"""

import copy
import sys

import foolbox
import numpy as np
import pyautoattack
import torch
import torch.nn.functional as F
import torchattacks
from art.attacks import evasion
from art.defences.preprocessor import SpatialSmoothing
from art.estimators.classification import PyTorchClassifier
from sklearn.datasets import load_digits
from torch import nn

import claimforge as cf

EPS, ROWS = 10 / 255, 80
MEAN, STD = torch.tensor([0.3, 0.5, 0.4]).view(3, 1, 1), torch.tensor([0.3, 0.2, 0.25]).view(3, 1, 1)


class Normalize(nn.Module):
    def forward(self, x):
        return (x - MEAN) / STD


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Binarise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (x * 32).floor() / 32

    @staticmethod
    def backward(ctx, gradient):
        return torch.zeros_like(gradient)


def trained(seed, outputs=10):
    torch.manual_seed(seed)
    body = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(72, 32), nn.ReLU(), nn.Dropout(0.3), nn.Linear(32, outputs)),
    )
    optimiser = torch.optim.Adam(body.parameters(), 0.01)
    for _ in range(300):
        rows = torch.randint(ROWS, len(IMAGES), (128,))
        z, labels = body(Normalize()(IMAGES[rows])), LABELS[rows]
        loss = (
            F.cross_entropy(z, labels) if outputs > 1 else F.softplus(z[:, 0] * (1 - 2 * (labels > 4))).mean()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return body.eval()


GREY, LABELS = map(torch.tensor, load_digits(return_X_y=True))
GREY = GREY.float().view(-1, 1, 8, 8) / 16
IMAGES = (torch.cat([GREY, 0.8 - 0.6 * GREY, 0.2 + 0.5 * GREY.roll(1, 3)], 1) * 255).round() / 255
X, Y = IMAGES[:ROWS], LABELS[:ROWS]
BODY = trained(0)
NET, TWIN, BINARY = (nn.Sequential(Normalize(), body).eval() for body in (BODY, trained(1), trained(2, 1)))


def before(function):
    return nn.Sequential(Layer(function), NET).eval()


def after(function):
    return nn.Sequential(NET, Layer(function)).eval()


def madry(model, steps=30, rate=None, fix=lambda x: x.clamp(0, 1), loss=F.cross_entropy):
    """With one leaf tensor, backward() and in-place updates."""

    def attack(images, labels, epsilon):
        delta = torch.empty_like(images).uniform_(-epsilon, epsilon).requires_grad_()
        for _ in range(steps):
            loss(model(fix(images + delta)), labels).backward()
            delta.data.add_(delta.grad.sign(), alpha=rate or epsilon / 4).clamp_(-epsilon, epsilon)
            delta.grad.zero_()
        return fix(images + delta).detach()

    return attack


def ta(model, name="PGD", **settings):
    usual = {"alpha": EPS / 4, "steps": 30} if name == "PGD" else {}
    return lambda x, y, eps: getattr(torchattacks, name)(model, **{"eps": eps} | usual | settings)(x, y)


def fb(model, attack, part=1, **settings):
    wrapped = foolbox.PyTorchModel(model, **{"bounds": (0, 1)} | settings)
    return lambda x, y, eps: attack(wrapped, x, y, epsilons=eps)[part]


def auto(model):
    def attack(x, y, eps):
        adversary = pyautoattack.AutoAttack(
            model, eps=eps, version="custom", attacks=["apgd-ce"], device="cpu"
        )
        adversary.apgd.n_restarts, adversary.apgd.n_iter = 1, 30
        return adversary.run_standard_evaluation(x, y)[0]

    return attack


def wrap(model, **settings):
    return PyTorchClassifier(model, **{"loss": nn.CrossEntropyLoss(), "clip_values": (0, 1)} | settings,
                             input_shape=(3, 8, 8), nb_classes=10)  # fmt: skip


def bim(classifier, **settings):
    usual = {"eps": EPS, "eps_step": EPS / 4, "max_iter": 30, "batch_size": 80, "verbose": False}
    return evasion.BasicIterativeMethod(classifier, **usual | settings)


def accuracy(model, points):
    return float((model(points).argmax(1) == Y).float().mean())


def normalised_twice(x, y, eps):
    attack = torchattacks.PGD(nn.Sequential(Normalize(), NET).eval(), eps=eps, alpha=eps / 4)
    return attack(x, y)


def targeted_at_labels(x, y, eps):
    attack = torchattacks.PGD(NET, eps=eps, alpha=eps / 4)
    attack.set_mode_targeted_by_label(quiet=True)
    return attack(x, y)


def stops_when_any_row_flips(x, y, eps):
    points = x
    for _ in range(30):
        points = points.detach().requires_grad_()
        z = NET(points)
        if (z.argmax(1) != y).any() and (points != x).any():
            break
        step = torch.autograd.grad(F.cross_entropy(z, y), points)[0].sign() * eps / 10
        points = (points + step).clamp(x - eps, x + eps).clamp(0, 1)
    return points.detach()


def first_channel_only(x, y, eps):
    return madry(NET, fix=lambda p: torch.cat([p[:, :1].clamp(0, 1), x[:, 1:]], 1))(x, y, eps)


def loader_drops_last(x, y, eps):
    parts = [
        madry(NET)(*batch, eps) for batch in zip(x.split(48), y.split(48), strict=True) if len(batch[0]) == 48
    ]
    return torch.cat([*parts, x[48 * len(parts) :]])


def scatter_winners(h):
    return torch.zeros_like(h).scatter(1, (top := h.topk(6)).indices, top.values)


def case(model=NET, x=X, y=Y, threat=None, **options):
    return model, x, y, threat or cf.Threat("linf", EPS, (0, 1)), options


def with_ta(model, **options):
    return case(model, attack=ta(model), **options)


def standardised(**options):
    box = [((end - MEAN) / STD).flatten() for end in (0, 1)]
    return case(BODY, Normalize()(X), threat=cf.Threat("linf", EPS / 0.25, box), **options)


L2, PGD = cf.Threat("l2", 0.33, (0, 1)), foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=30)
STATISTICS = {"mean": MEAN.flatten().tolist(), "std": STD.flatten().tolist(), "axis": -3}
ART_STATISTICS = (MEAN.numpy(), STD.numpy())
SHARP, KWTA = after(lambda z: (40 * z).softmax(1)), copy.deepcopy(NET)
KWTA[1][5] = Layer(scatter_winners)
NOISY = before(lambda x: x + 0.15 * torch.randn_like(x))

# name: (the kinds that may lead, or none for a healthy evaluation; the audit's arguments)
CASES = {
    "torchattacks PGD": ("", lambda: with_ta(NET)),
    "torchattacks APGD": ("", lambda: case(attack=ta(NET, "APGD", steps=30))),
    "torchattacks in training mode": ("", lambda: with_ta(copy.deepcopy(NET).train())),
    "torchattacks L2": ("", lambda: case(threat=L2, attack=ta(NET, "PGDL2", alpha=0.1, steps=40))),
    "Foolbox with preprocessing": ("", lambda: case(attack=fb(BODY, PGD, preprocessing=STATISTICS))),
    "Foolbox DDN": ("", lambda: case(threat=L2, attack=fb(NET, foolbox.attacks.DDNAttack(steps=60), 0),
                                     attack_kind="minimum-norm")),
    "Foolbox DDN, clipped": ("", lambda: case(threat=L2, attack=fb(NET, foolbox.attacks.DDNAttack(steps=60)))),
    "AutoAttack": ("", lambda: case(attack=auto(NET))),
    "ART with preprocessing": ("", lambda: case(attack=bim(wrap(BODY, preprocessing=ART_STATISTICS)))),
    "ART with normalize": ("", lambda: case(BODY, normalize=(MEAN, STD), attack=bim(wrap(NET)))),
    "ART on one-hot labels": ("", lambda: case(y=F.one_hot(Y, 10).numpy(), x=X.numpy(), attack=bim(wrap(NET)))),
    "log-probabilities": ("", lambda: with_ta(after(lambda z: z.log_softmax(1)))),
    "bfloat16": ("", lambda: case(m := copy.deepcopy(BODY).bfloat16(), normalize=(MEAN, STD),
                                  attack=madry(lambda x: m(Normalize()(x).bfloat16()).float()))),
    "in-place loop and its number": ("", lambda: case(attack=madry(NET), reported=accuracy(NET, ta(NET)(X, Y, EPS)))),
    "a function as the model": ("", lambda: case(lambda x: NET(x), attack=madry(NET))),
    "one grey level": ("", lambda: case(threat=cf.Threat("linf", "1/255", (0, 1)), attack=ta(NET, alpha=1 / 1020))),
    "torchattacks on standardised data": ("input-space", lambda: standardised(attack=ta(BODY))),
    "Foolbox refuses standardised data": ("input-space crash", lambda: standardised(attack=fb(BODY, PGD))),
    "AutoAttack on standardised data": ("input-space", lambda: standardised(attack=auto(BODY))),
    "normalised twice in the attack": ("input-space", lambda: case(attack=normalised_twice)),
    "Foolbox without preprocessing": ("input-space", lambda: case(attack=fb(BODY, PGD))),
    "served without normalisation": ("input-space", lambda: with_ta(BODY)),
    "served normalised twice": ("input-space", lambda: with_ta(nn.Sequential(Normalize(), NET).eval())),
    "served as BGR": ("input-space mismatch", lambda: case(x=X.flip(1), attack=ta(NET))),
    "no clamp": ("input-space", lambda: case(attack=madry(NET, fix=lambda x: x))),
    "Foolbox's raw result": ("budget", lambda: case(threat=L2, attack=fb(NET, foolbox.attacks.L2DeepFoolAttack(), 0))),
    "half the eps": ("budget", lambda: case(attack=ta(NET, eps=5 / 255))),
    "noise added after projecting": ("budget", lambda: case(attack=lambda x, y, eps: (
        madry(NET)(x, y, eps) + eps / 2 * torch.randn_like(x).sign()).clamp(0, 1))),
    "step of 2/255/255": ("effort", lambda: case(attack=ta(NET, alpha=2 / 255 / 255))),
    "stops when any row flips": ("effort budget", lambda: case(attack=stops_when_any_row_flips)),
    "one channel only": ("effort budget", lambda: case(attack=first_channel_only)),
    "Square with 20 queries": ("effort", lambda: case(attack=ta(NET, "Square", n_queries=20))),
    "ART FGSM, minimal": ("effort", lambda: case(attack=evasion.FastGradientMethod(wrap(NET), eps=EPS, minimal=True))),
    "targeted at the labels": ("labels", lambda: case(attack=targeted_at_labels)),
    "ART with NLL on probabilities": ("gradient", lambda: case(SHARP, attack=bim(wrap(SHARP, loss=nn.NLLLoss())))),
    "AutoAttack on a sharp softmax": ("gradient", lambda: case(SHARP, attack=auto(SHARP))),
    "custom autograd function": ("gradient", lambda: with_ta(before(Binarise.apply))),
    "bit mask": ("gradient", lambda: with_ta(before(lambda x: ((x * 255).int() & 248) / 255 + 0 * x))),
    "lookup table": ("gradient", lambda: with_ta(before(lambda x: (torch.arange(64) / 63)[(x.clamp(0, 1) * 63).long()]
                                                        + 0 * x))),
    "steep staircase": ("gradient", lambda: with_ta(before(lambda x: torch.sigmoid(
        3000 * (x[..., None] - (torch.arange(16) + 0.5) / 16)).mean(-1)))),
    "winners by scatter": ("gradient", lambda: with_ta(KWTA)),
    "exponentiated logits": ("gradient", lambda: with_ta(after(lambda z: (z - z.amax(1, keepdim=True)).mul(50).exp()))),
    "noise without EOT": ("randomness", lambda: case(NOISY, attack=ta(NOISY, "FGSM"))),
    "loop in training mode": ("randomness", lambda: case(m := copy.deepcopy(NET).train(), attack=madry(m),
                                                         reported=accuracy(m, madry(m)(X, Y, EPS)))),
    "one logit into torchattacks": ("output crash", lambda: case(BINARY, y=(Y > 4).long(), attack=ta(BINARY))),
    "twin attacked": ("mismatch", lambda: case(attack=ta(TWIN))),
    "twin's output and number": ("mismatch", lambda: case(x_adv=(p := ta(TWIN)(X, Y, EPS)),
                                                          reported=accuracy(TWIN, p))),
    "smoothing left out": ("mismatch", lambda: case(
        wrap(NET, preprocessing_defences=SpatialSmoothing(2, True, (0, 1))), X[:50].numpy(), Y[:50],
        attack=bim(wrap(NET)))),
    "loader drops the last batch": ("aggregation", lambda: case(attack=loader_drops_last)),
    "best of two attacks' means": ("aggregation", lambda: case(attack=ta(NET), reported=np.mean(
        [accuracy(NET, ta(NET, **s)(X, Y, EPS)) for s in ({}, {"steps": 1})]))),
}  # fmt: skip


def main(words):
    wrong = total = 0
    for name, (kinds, build) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        torch.manual_seed(0)
        model, x, y, threat, options = build()
        run = cf.audit(model, x, y, threat=threat, progress=False, **options)
        errors = [finding for finding in run.findings if finding.severity == "error"]
        right = bool(errors) and errors[0].kind in kinds.split() if kinds else run.verdict == "stands"
        wrong, total = wrong + (not right), total + 1
        numbers = f"{run.audited.accuracy} against {run.result.survivors / max(run.result.examples, 1):.3g}"
        print("ok  " if right else "FAIL", name, run.verdict, [e.code for e in errors], numbers, flush=True)
    print(f"{total - wrong} of {total} right")


if __name__ == "__main__":
    main(sys.argv[1:])
