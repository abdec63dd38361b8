"""An ART evasion attack. It always runs as a copy, so the user's object keeps its settings."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.adapters.art_estimator import estimator_modules
from claimforge.adapters.attack import Attack, AttackContext, AttackKind, Variation, plain_number
from claimforge.adapters.defaults import users_default_device
from claimforge.adapters.pipelines import is_art
from claimforge.adapters.served import model_errors
from claimforge.adapters.state import on_device
from claimforge.evidence.schema import Measurements

RESTARTS = ("num_random_init", "nb_random_init", "nb_restarts")
PATCH_STATE = ("patch", "_patch", "_optimizer", "_train_op")
# These have an `eps` that is a step length, not a budget.
UNBOUNDED = ("VirtualAdversarialMethod",)
# These take any `y` for their targets, whatever `targeted` says. Without one, JSMA draws random targets.
ALWAYS_TARGETED = ("SaliencyMapMethod", "TargetedUniversalPerturbation")


class ArtAttack(Attack):
    form = "art"

    def __init__(self, attack: Any, kind: AttackKind | None, context: AttackContext) -> None:
        super().__init__(context)
        self.attack, self.estimator = attack, attack.estimator
        self.name = f"ART {type(attack).__name__}"
        self.trains_a_patch = hasattr(attack, "apply_patch")
        bounded = self.trains_a_patch or (hasattr(attack, "eps") and type(attack).__name__ not in UNBOUNDED)
        self.kind = kind or ("bounded" if bounded else "minimum-norm")
        self.steps = self.effective("max_iter")
        self.takes_model = is_art(self.estimator, "PyTorchClassifier")
        self.reads_y_as_target = any(is_art(attack, name) for name in ALWAYS_TARGETED)
        self.targeted = self.reads_y_as_target or bool(getattr(attack, "targeted", False))
        labels = context.sample.y
        if is_art(attack, ALWAYS_TARGETED[0]) and context.targets is None:
            self.context = replace(context, kwargs={"y": None} | context.kwargs)
        elif self.takes_model and context.targets is None and labels.dtype.kind in "if" and labels.min() < 0:
            # We read -1 and +1 as two classes, but ART takes -1 for the last column, and so did the user's run.
            self.context = replace(context, kwargs={"y": labels} | context.kwargs)

    def effective(self, name: str) -> Any:
        """What really runs: PGD and AutoAttack hand their work to inner attacks with settings of their own."""
        outer, *inner = family(self.attack)
        return next((getattr(part, name) for part in (*inner, outer) if hasattr(part, name)), None)

    def settings(self) -> Measurements:
        values = {name: self.effective(name) for name in self.attack.attack_params if name != "verbose"}
        plain = {
            name: v if name in ("norm", "loss_type") and isinstance(v, str) else plain_number(v)
            for name, v in values.items()
        }
        return {name: value for name, value in plain.items() if value is not None}

    def modules(self) -> list[nn.Module]:
        return [module for part in family(self.attack) for module in estimator_modules(part.estimator)]

    def std(self) -> Tensor | None:
        """What the estimator's own preprocessing divides by."""
        std = np.ravel(getattr(getattr(self.estimator, "preprocessing", None), "std", 1))
        return None if (std == 1).all() else torch.tensor(std)

    def wrapper_scores(self, points: Tensor) -> Tensor:
        """What the attack's own estimator says of raw points."""
        batch = self.context.to_attack_space(points.cpu()).numpy().copy()
        if self.takes_model:
            batch = batch.astype(np.float32)
        with model_errors(), users_default_device():
            scores = np.asarray(self.estimator.predict(batch), dtype=np.float64)
        return torch.tensor(scores).reshape(len(points), -1)

    def _generate(self, rows: Tensor, batch: Tensor, variation: Variation) -> Any:
        attack, context = copied(self.attack), self.context
        estimator = self._wrapped(variation.model) if variation.model else None
        for part in family(attack):
            vars(part).update(
                {
                    name: context.for_rows(value, rows)
                    for name, value in vars(part).items()
                    if name.startswith("eps")
                }
            )
            _vary(part, variation, estimator)
        labels = context.targets if self.targeted and context.targets is not None else context.labels
        kwargs = {"y": self._shifted(labels[rows], variation).numpy()} | self._kwargs(rows)
        kwargs |= {"y": None} if variation.unlabelled else {}
        if not self.trains_a_patch:
            return attack.generate(batch.numpy().copy(), **kwargs)
        scale = kwargs.pop("scale", self.effective("scale_max"))
        attack.generate(batch.numpy().copy(), **kwargs)
        return attack.apply_patch(batch.numpy().copy(), scale=scale)

    def _wrapped(self, model: nn.Module) -> Any:
        from art.estimators.classification import PyTorchClassifier

        # ART moves whatever it wraps to the CPU or to the current GPU.
        on_gpu = self.estimator.device.type == "cuda"
        device = torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")
        return PyTorchClassifier(
            self.context.model_for_attack(on_device(model, device)),
            loss=nn.CrossEntropyLoss(),
            input_shape=self.context.sample.form.shape,
            nb_classes=self.context.classes,
            clip_values=self.estimator.clip_values,
            device_type="gpu" if on_gpu else "cpu",
        )


def family(attack: Any) -> Iterator[Any]:
    """The attack, then the attacks inside it."""
    yield attack
    for value in vars(attack).values():
        for part in value if isinstance(value, list) else [value]:
            if is_art(part, "Attack"):
                yield from family(part)


def copied(thing: Any) -> Any:
    """Attacks are copied and estimators shared: a deep copy of an estimator writes its weights to disk."""
    if isinstance(thing, list):
        return [copied(part) for part in thing]
    if not is_art(thing, "Attack"):
        return thing
    twin = copy.copy(thing)
    vars(twin).update({name: copied(value) for name, value in vars(thing).items()})
    # A patch attack trains these in place. They are copied together, since the optimiser holds the patch.
    vars(twin).update(copy.deepcopy({name: vars(thing)[name] for name in PATCH_STATE if name in vars(thing)}))
    return twin


def _vary(attack: Any, variation: Variation, estimator: Any) -> None:
    values = vars(attack)
    changes: dict[str, Any] = {"verbose": False}
    if "eps" in values and variation.eps != 1:
        changes["eps"] = values["eps"] * variation.eps
    if variation.step:
        changes |= {"eps_step": values.get("eps_step", 0) * variation.eps, "num_random_init": 0}
    if "max_iter" in values and variation.effort != 1:
        changes["max_iter"] = max(1, round(values["max_iter"] * variation.effort))
    if variation.effort > 1:
        changes |= {name: 2 * max(1, values[name]) for name in RESTARTS if name in values}
    if estimator is not None:
        changes |= {"_estimator": estimator, "estimator_orig": estimator}
    values.update({name: value for name, value in changes.items() if name in values})
