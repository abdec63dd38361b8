"""`audit`: checks its arguments, sets up the bench, climbs the ladder and writes the bundle."""

import hashlib
import os
import time
from collections.abc import Callable, Sized
from contextlib import ExitStack, suppress
from importlib import metadata
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.errors import InputError
from claimforge.evidence.schema import Settings
from claimforge.evidence.workspace import Workspace
from claimforge.judge.judge import Judge
from claimforge.ladder import record, spending
from claimforge.ladder.bench import SCALE, Bench
from claimforge.ladder.climb import climb
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.progress import Progress
from claimforge.run import Run
from claimforge.search.accelerate import choose_batch_size
from claimforge.search.workers import choose_workers
from claimforge.subjects.art_attack import ArtAttack
from claimforge.subjects.attack import Attack, FunctionAttack, Setting
from claimforge.subjects.identity import identify
from claimforge.subjects.normaliser import Normaliser
from claimforge.subjects.opening.models import opened, second_model
from claimforge.subjects.pipelines import adapt, is_art
from claimforge.subjects.sample import Sample, class_indices, read_sample
from claimforge.subjects.served import Served
from claimforge.subjects.serving import choose_device, serve
from claimforge.subjects.state import exact_arithmetic, seeded
from claimforge.threat.declared import Threat, positive
from claimforge.threat.space import Space
from claimforge.threat.table import TableSpace


def audit(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    threat: Threat,
    attack: Any = None,
    attack_kind: str | None = None,
    attack_kwargs: dict[str, Any] | None = None,
    attack_space: str = "raw",
    attack_timeout: float | None = None,
    x_adv: Any = None,
    reported: float | str | None = None,
    normalize: Any = None,
    randomized: bool = False,
    name: str | None = None,
    dataset: str | None = None,
    store_inputs: bool = True,
    surrogate: Any = None,
    control: Any = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    rows: int | None = None,
    effort: str = "standard",
    seed: int = 0,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    max_queries: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    on_result: Callable[[Run], object] | None = None,
) -> Run:
    """Audits an adversarial evaluation of `model` on `x` and `y`, or makes one if none is given.

    A fault in the evaluation is a finding; input that cannot be audited at all raises InputError.
    The model, the attack and the global random state come back as they were. docs/reference.md
    describes each argument.
    """
    started = time.perf_counter()
    if not isinstance(threat, Threat):
        raise InputError(f"threat must be a claimforge.Threat, not {type(threat).__name__}")
    _one_of("effort", effort, *SCALE)
    _one_of("attack_space", attack_space, "raw", "normalized")
    _one_of("attack_kind", attack_kind or "bounded", "bounded", "minimum-norm")
    _whole("seed", seed, 0)
    _whole("rows", 1 if rows is None else rows, 1)
    _whole("batch_size", 1 if batch_size is None else batch_size, 1)
    _whole("max_queries", 1 if max_queries is None else max_queries, 1)
    if attack_space == "normalized" and normalize is None:
        raise InputError("attack_space='normalized' needs normalize=(mean, std)")

    with ExitStack() as stack:
        for context in (seeded(seed), torch.inference_mode(False), torch.enable_grad(), exact_arithmetic()):
            stack.enter_context(context)
        signature = "" if out is None else identify(attack, attack_kwargs, attack_space)
        gpus, device = (torch.cuda.device_count(), None) if device == "all" else (0, device)
        model = opened(model, threat, normalize is not None)
        surrogate, control = second_model(surrogate), second_model(control)
        sample = read_sample(x, y, rows, seed, threat.features)
        normaliser = None if normalize is None else Normaliser(normalize, sample.form.shape)
        pipeline = adapt(model, sample.form)
        spending.require(
            max_queries or pipeline.max_queries,
            len(sample.x),
            randomized=randomized,
            evaluation=any(given is not None for given in (attack, x_adv, reported)),
            traceable=pipeline.traceable,
            calls=pipeline.calls,
        )
        served, as_given = serve(stack, model, sample, normaliser, device, randomized, max_queries)
        space = _space(threat, sample, choose_device(served, device))
        domain = space.record().model_dump(include={"low", "high", "grid"})
        served.batch_size = batch_size or choose_batch_size(served, sample.x[:1].to(space.device))
        labels = class_indices(sample.y, served.reader.names)
        targets = _targets(threat, sample, served)
        setting = Setting(
            sample,
            labels,
            targets,
            served.classes,
            threat.eps,
            normaliser,
            attack_space == "normalized",
            attack_kwargs or {},
        )
        x_adv = sample.cut(x_adv)
        if isinstance(x_adv, Sized) and len(x_adv) != len(sample.x):
            raise InputError(f"x_adv has {len(x_adv):,} rows but x has {len(sample.x):,}")
        audited = _attack(attack, model, attack_kind, setting)
        as_given.include(audited.modules() if audited else [])
        others = [
            None if other is None else _beside(stack, role, other, served, sample)
            for role, other in (("surrogate", surrogate), ("control", control))
        ]

        settings = {
            "effort": effort,
            "seed": seed,
            "device": space.device.type,
            "max_queries": served.max_queries,
        }
        settings |= {"store_inputs": store_inputs, "attack_space": attack_space}
        data_record = sample.record(dataset)
        identity = [
            served.record(name, domain),
            data_record,
            space.record(),
            settings,
            served.batch_size,
            targets,
            served.first_scores,
            metadata.version("claimforge"),
        ]
        identity += [other and other.first_scores for other in others]
        workspace = stack.enter_context(Workspace(out, _digest(identity), overwrite))

        evaluation = None
        if audited or x_adv is not None or reported is not None:
            kind = audited.kind if audited else "minimum-norm" if attack_kind == "minimum-norm" else "bounded"
            timeout = None if attack_timeout is None else positive("attack_timeout", attack_timeout)
            evaluation = Evaluation(
                setting,
                audited,
                x_adv,
                _share(reported),
                kind,
                timeout,
                as_given,
                workspace,
                seed,
                signature=signature,
            )
        bar = stack.enter_context(Progress(served, progress))
        bench = Bench(
            sample,
            labels,
            targets,
            Judge(served, space),
            evaluation,
            others[0],
            others[1],
            effort,
            seed,
            workspace,
            choose_workers(stack, served, scheduler, gpus),
            bar,
        )
        climb(bench)

        rough = hasattr(bench, "arsenal") and bench.arsenal.rough is not None and bench.path == "exact"
        precision = "bfloat16 screening, then " * rough + str(
            served.pipeline.dtype or space.dtype
        ).removeprefix("torch.")
        bundle = record.bundle(
            bench,
            store_inputs,
            threat=space.record(),
            model=served.record(name, domain),
            data=data_record,
            settings=Settings.model_validate(
                settings | {"batch_size": served.batch_size, "precision": precision, "cohort": bench.cohort}
            ),
            seconds=round(time.perf_counter() - started, 3),
        )
        run = Run(bundle, out)
        try:
            # Before the bundle is sealed, so that a kill while reports are drawn still leaves a run to
            # resume.
            if on_result:
                on_result(run)
        except Exception:
            workspace.finish(bundle)
            raise
        workspace.finish(bundle)
    return run


def _space(threat: Threat, sample: Sample, device: torch.device) -> Space:
    if sample.features is None:
        return Space(threat, sample.form.shape, sample.x.dtype, device)
    return TableSpace(threat, sample.features, sample.x.dtype, device)


def _one_of(name: str, value: object, *allowed: str) -> None:
    if value not in allowed:
        raise InputError(f"unknown {name} {value!r}: use {', '.join(map(repr, allowed))}")


def _whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}; not {value!r}")


def _share(reported: float | str | None) -> float | None:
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


def _targets(threat: Threat, sample: Sample, served: Served) -> Tensor | None:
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


def _beside(stack: ExitStack, role: str, model: Any, served: Served, sample: Sample) -> Served:
    """A second model, which must answer the same question as the served one."""
    try:
        other = serve(stack, model, sample, served.normaliser, served.pipeline.device)[0]
    except InputError as error:
        raise InputError(f"{role}: {error}") from error
    if other.classes != served.classes:
        raise InputError(f"the {role} has {other.classes} classes, but the model has {served.classes}")
    point = sample.x[:2].to(served.pipeline.device, copy=True).requires_grad_()
    with suppress(Exception):  # whatever it raises, it gave no gradient
        if role != "surrogate" or (other.pipeline.traceable and other.trace(point).requires_grad):
            return other
    raise InputError(
        "the surrogate must give gradients: pass a torch module, or leave it out to have one fitted"
    )


def _attack(attack: Any, model: Any, kind: Any, setting: Setting) -> Attack | None:
    if attack is None:
        return None
    if is_art(attack, "Attack"):
        return ArtAttack(attack, kind, setting)
    if not callable(attack):
        raise InputError(
            f"attack must be an ART attack or a function attack(x, y, eps), not {type(attack).__name__}"
        )
    return FunctionAttack(attack, model, kind, setting)


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            np.asarray(part).tobytes() if isinstance(part, np.ndarray | Tensor) else repr(part).encode()
        )
    return digest.hexdigest()
