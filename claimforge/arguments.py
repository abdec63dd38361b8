"""The arguments of `audit` and `study`, opened, checked and turned into what the ladder works with."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters import behaviour
from claimforge.adapters.adapt import adapt
from claimforge.adapters.art_attack import ArtAttack
from claimforge.adapters.attack import Attack, AttackContext, FunctionAttack
from claimforge.adapters.identity import identify
from claimforge.adapters.normaliser import Normaliser
from claimforge.adapters.pipelines import is_art
from claimforge.adapters.sample import Sample, class_indices, read_sample
from claimforge.adapters.served import ServedModel
from claimforge.adapters.serving import choose_device, serve
from claimforge.adapters.state import Snapshot
from claimforge.errors import InputError
from claimforge.evidence.workspace import Workspace
from claimforge.judge.judge import Judge
from claimforge.judge.ledger import Ledger
from claimforge.ladder import query_budget
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.progress import Progress
from claimforge.ladder.rung import Workload
from claimforge.loaders.models import opened, second_model
from claimforge.options import Options
from claimforge.search.accelerate import choose_batch_size
from claimforge.search.workers import Workers, choose_workers
from claimforge.threat.declared import Threat
from claimforge.threat.goal import ABSTAIN
from claimforge.threat.missing import BoxWithMissing, TableWithMissing
from claimforge.threat.space import Space
from claimforge.threat.tabular.space import TableSpace


@dataclass(frozen=True)
class Subject:
    """One model, served on the sample."""

    model: Any
    sample: Sample
    served: ServedModel
    as_given: Snapshot
    device: torch.device
    surrogate: ServedModel | None
    control: ServedModel | None

    def ledger(self, threat: Threat) -> Ledger:
        space, served = fitted_space(threat, self.sample, self.device), self.served
        labels = class_indices(self.sample.y, served.reader.names)
        served.clip, space.reject = space.clip, reject_class(threat, served, labels)
        return Ledger(
            Judge(served, space), self.sample.x, labels, target_classes(threat, self.sample, served)
        )

    def evaluation(self, ledger: Ledger, options: Options, signature: str) -> Evaluation:
        sample, served, saved = self.sample, self.served, self.sample.cut(options.x_adv)
        if hasattr(saved, "__len__") and len(saved) != len(sample.x):
            raise InputError(f"x_adv has {len(saved):,} rows but x has {len(sample.x):,}")
        context = AttackContext(
            sample,
            ledger.labels,
            ledger.targets,
            served.classes,
            ledger.judge.space.eps,
            served.normaliser,
            options.attack_space == "normalized",
            options.attack_kwargs,
        )
        attack = adapted_attack(options.attack, self.model, options.attack_kind, context)
        self.as_given.include(attack.modules() if attack else [])
        return Evaluation(
            context,
            attack,
            saved,
            reported_share(options.reported),
            attack.kind if attack else options.attack_kind or "bounded",
            options.attack_timeout,
            served,
            self.as_given,
            options.seed,
            signature,
        )

    def context(
        self,
        ledger: Ledger,
        evaluation: Evaluation | None,
        options: Options,
        workspace: Workspace,
        workers: Workers,
        progress: Progress,
    ) -> AuditContext:
        return AuditContext(
            self.sample,
            ledger,
            evaluation,
            self.surrogate,
            self.control,
            options.effort,
            options.seed,
            workspace,
            workers,
            progress,
            options.proof_seconds,
        )


def load(stack: ExitStack, model: Any, x: Any, y: Any, threat: Threat, options: Options) -> AuditContext:
    """Whatever is opened, started or changed here is put back when `stack` closes."""
    signature = attack_signature(options.attack, options)
    evaluated = any(given is not None for given in (options.attack, options.x_adv, options.reported))
    subjects = open_subjects(stack, {options.name or "": model}, x, y, [threat], options, evaluated)
    (subject,) = subjects.values()
    ledger = subject.ledger(threat)
    return subject.context(
        ledger,
        subject.evaluation(ledger, options, signature) if evaluated else None,
        options,
        open_workspace(stack, subjects, [threat], options),
        workers_for(stack, subjects, options),
        stack.enter_context(Progress([subject.served], options.progress)),
    )


def attack_signature(attack: Any, options: Options) -> str:
    """Take it before any model runs, which may change what the attack holds."""
    return "" if options.out is None else identify(attack, options.attack_kwargs, options.attack_space)


def open_subjects(
    stack: ExitStack,
    models: Mapping[str, Any],
    x: Any,
    y: Any,
    threats: Sequence[Threat],
    options: Options,
    evaluated: bool,
) -> dict[str, Subject]:
    """The threats share their domain."""
    models = {
        name: opened(model, threats[0], options.normalize is not None) for name, model in models.items()
    }
    sample = read_sample(x, y, options.rows, options.seed, threats[0].features).with_placeholders()
    subjects = {}
    for name, model in models.items():
        try:
            subjects[name] = _subject(stack, model, sample, threats[0], options, evaluated)
        except InputError as error:
            if len(models) == 1:
                raise
            raise InputError(f"{name}: {error}") from error
    return subjects


def _subject(
    stack: ExitStack, model: Any, sample: Sample, threat: Threat, options: Options, evaluated: bool
) -> Subject:
    device = None if options.device == "all" else options.device
    normaliser = None if options.normalize is None else Normaliser(options.normalize, sample.form.shape)
    pipeline = adapt(model, sample.form)
    work = Workload(len(sample.x), options.randomized or pipeline.randomized, evaluated, pipeline.traceable)
    query_budget.require(options.max_queries or pipeline.max_queries, work, pipeline.calls)

    space = fitted_space(threat, sample, torch.device("cpu"))
    served, as_given = serve(
        stack, model, sample, normaliser, device, options.randomized, options.max_queries, space.clip
    )
    place = choose_device(served, device)
    served.batch_size = options.batch_size or choose_batch_size(served, space.clip(sample.x[:1]).to(place))
    surrogate, control = (
        None if other is None else served_beside(stack, role, second_model(other), served, sample)
        for role, other in (("surrogate", options.surrogate), ("control", options.control))
    )
    anchors = sample.with_nan(sample.x[behaviour.anchors_of(sample, space.record())]).numpy()
    # A surrogate and a control are in no bundle, and matter only to an audit that can resume.
    for each in filter(None, (served, surrogate, control) if options.out else (served,)):
        each.behaviour = behaviour.observe(each, anchors, space.record())
    return Subject(model, sample, served, as_given, place, surrogate, control)


def open_workspace(
    stack: ExitStack, subjects: Mapping[str, Subject], threats: Sequence[Threat], options: Options
) -> Workspace:
    """To resume, the models must behave alike and all the rest must be exactly the same."""
    settings = options.effort, options.seed, options.store_inputs, options.attack_space
    sample = next(iter(subjects.values())).sample
    parts: list[object] = [settings, sample.record(options.dataset), metadata.version("claimforge")]
    parts += [options.surrogate is None, options.control is None, [(t.norm, t.eps) for t in threats]]
    models = []
    for name, subject in subjects.items():
        served, ledger = subject.served, subject.ledger(threats[0])
        domain, targets = (
            ledger.judge.space.record(),
            None if ledger.targets is None else ledger.targets.tolist(),
        )
        models += [each.record(None, domain) for each in (served, subject.surrogate, subject.control) if each]
        record = served.record(name, domain).model_dump(exclude={"sha256", "behaviour"})
        parts += [record, domain, targets, subject.device.type, served.max_queries, served.batch_size]
    identity = hashlib.sha256(repr(parts).encode()).hexdigest()
    return stack.enter_context(Workspace(options.out, identity, options.overwrite, models))


def workers_for(stack: ExitStack, subjects: Mapping[str, Subject], options: Options) -> Workers:
    gpus = torch.cuda.device_count() if options.device == "all" else 0
    return choose_workers(stack, [subject.served for subject in subjects.values()], options.scheduler, gpus)


def fitted_space(threat: Threat, sample: Sample, device: torch.device) -> Space:
    if sample.features is None:
        space = (BoxWithMissing if sample.missing else Space)(
            threat, sample.form.shape, sample.x.dtype, device
        )
    else:
        space = (TableWithMissing if sample.missing else TableSpace)(
            threat, sample.features, sample.x.dtype, device
        )
    if isinstance(space, BoxWithMissing) and sample.missing:
        space.missing = sample.missing
    if (mask := threat.mask) is not None:
        space.fit_mask(sample.cut(mask) if mask.ndim > len(space.shape) else mask, len(sample.x))
    return space


def reject_class(threat: Threat, served: ServedModel, labels: Tensor) -> int | None:
    """The column that means "no answer". It is checked against the labels and against `top_k`."""
    reader, reject, column = served.reader, threat.reject, None
    if served.pipeline.rejects_with_last_column:
        column = served.classes - 1
    elif reject is not False and reject == ABSTAIN and ABSTAIN not in (reader.names or ()):
        if reader.form not in ("labels", "one probability"):
            raise InputError(
                f"reject=-1 is for a model that answers -1. For its last column, give {served.classes - 1}"
            )
        column = ABSTAIN
    elif reject is not None and reject is not False:
        column = reader.column_of(reject, "reject")
        if (labels == column).any():
            raise InputError(
                f"y holds the reject class {reject!r}, but a rejected row is never correct: drop those rows"
            )
    usable = served.classes - (column is not None and column >= 0)
    if threat.top_k > 1 and reader.form == "labels":
        raise InputError("top_k needs a score for each class, but the model returns labels")
    if threat.top_k >= usable:
        raise InputError(
            f"the model has {usable} classes to answer with, so with top_k={threat.top_k} it is never wrong"
        )
    return column


def reported_share(reported: float | str | None) -> float | None:
    """0.45, "45%" and 45 all mean the same."""
    if reported is None:
        return None
    text = str(reported.item() if hasattr(reported, "item") else reported).strip()
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = np.nan
    if not 0 <= value <= 100:
        raise InputError(
            f"reported must be the accuracy under attack, such as 0.45 or '45%'; not {reported!r}"
        )
    return value / 100 if text.endswith("%") or value > 1 else value


def target_classes(threat: Threat, sample: Sample, served: ServedModel) -> Tensor | None:
    if threat.target is None:
        return None
    target = sample.cut(threat.target)
    if target.shape not in ((), (len(sample.x),)):
        raise InputError(
            f"target must be one class, or one for each of {len(sample.x):,} rows; its shape is "
            f"{threat.target.shape}"
        )
    targets = class_indices(np.broadcast_to(target, len(sample.x)), served.reader.names, "target")
    if ((targets < 0) | (targets >= served.classes)).any():
        raise InputError(f"target must lie among the model's classes, 0 to {served.classes - 1}")
    return targets


def served_beside(
    stack: ExitStack, role: str, model: Any, served: ServedModel, sample: Sample
) -> ServedModel:
    """A second model, which must answer the same question as the served one."""
    try:
        other = serve(stack, model, sample, served.normaliser, served.pipeline.device, clip=served.clip)[0]
    except InputError as error:
        raise InputError(f"{role}: {error}") from error
    if other.classes != served.classes:
        raise InputError(f"the {role} has {other.classes} classes, but the model has {served.classes}")
    if role == "surrogate" and (reason := other.why_no_gradient(sample.x[:2])):
        raise InputError(
            f"the surrogate must give gradients, but {reason}: pass a torch, Keras, TensorFlow or JAX "
            "model, or leave it out to have one fitted"
        )
    return other


def adapted_attack(attack: Any, model: Any, kind: Any, context: AttackContext) -> Attack | None:
    if attack is None:
        return None
    if is_art(attack, "Attack"):
        return ArtAttack(attack, kind, context)
    if not callable(attack):
        raise InputError(
            f"attack must be an ART attack or a function attack(x, y, eps), not {type(attack).__name__}"
        )
    return FunctionAttack(attack, model, kind, context)
