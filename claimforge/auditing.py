"""`audit`: sets up the bench, climbs the ladder and writes the bundle."""

import hashlib
import os
import time
from collections.abc import Callable, Sized
from contextlib import ExitStack
from importlib import metadata
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge import arguments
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
from claimforge.subjects.attack import Setting
from claimforge.subjects.identity import identify
from claimforge.subjects.normaliser import Normaliser
from claimforge.subjects.opening.models import opened, second_model
from claimforge.subjects.pipelines import adapt
from claimforge.subjects.sample import class_indices, read_sample
from claimforge.subjects.serving import choose_device, serve
from claimforge.subjects.state import exact_arithmetic, seeded
from claimforge.threat.declared import Threat, positive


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
    arguments.one_of("effort", effort, *SCALE)
    arguments.one_of("attack_space", attack_space, "raw", "normalized")
    arguments.one_of("attack_kind", attack_kind or "bounded", "bounded", "minimum-norm")
    arguments.whole("seed", seed, 0)
    arguments.whole("rows", 1 if rows is None else rows, 1)
    arguments.whole("batch_size", 1 if batch_size is None else batch_size, 1)
    arguments.whole("max_queries", 1 if max_queries is None else max_queries, 1)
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
        space = arguments.fitted_space(threat, sample, choose_device(served, device))
        domain = space.record().model_dump(include={"low", "high", "grid"})
        served.batch_size = batch_size or choose_batch_size(served, sample.x[:1].to(space.device))
        labels = class_indices(sample.y, served.reader.names)
        targets = arguments.target_classes(threat, sample, served)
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
        audited = arguments.adapted_attack(attack, model, attack_kind, setting)
        as_given.include(audited.modules() if audited else [])
        others = [
            None if other is None else arguments.served_beside(stack, role, other, served, sample)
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
                arguments.reported_share(reported),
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


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            np.asarray(part).tobytes() if isinstance(part, np.ndarray | Tensor) else repr(part).encode()
        )
    return digest.hexdigest()
