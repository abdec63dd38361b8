"""`audit`: load, measure, diagnose, conclude, write."""

import time
from contextlib import ExitStack
from inspect import Parameter, Signature, signature
from typing import Any

import torch

from claimforge import recording
from claimforge.adapters.arithmetic import exact_arithmetic
from claimforge.adapters.state import seeded
from claimforge.arguments import load
from claimforge.claims.conclude import conclude
from claimforge.diagnosis.diagnose import diagnose
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle
from claimforge.ladder.runner import run_ladder
from claimforge.options import Options
from claimforge.run import Run
from claimforge.threat.declared import Threat


def audit(model: Any, x: Any, y: Any = None, *, threat: Threat, **given: Any) -> Run:
    """Audits an adversarial evaluation of `model` on `x` and `y`, or makes one if none is given.

    A fault in the evaluation is a finding; input that cannot be audited at all raises InputError.
    The model, the attack and the global random state come back as they were. docs/reference.md
    describes each argument.
    """
    started, options = time.perf_counter(), Options.checked(given)
    if not isinstance(threat, Threat):
        raise InputError(f"threat must be a claimforge.Threat, not {type(threat).__name__}")
    with (
        seeded(options.seed),
        torch.inference_mode(False),
        torch.enable_grad(),
        exact_arithmetic(),
        ExitStack() as stack,
    ):
        context = load(stack, model, x, y, threat, options)
        ladder = run_ladder(context)

        rows = recording.row_table(context, ladder)
        audited = recording.audited(context, ladder, rows)
        findings = diagnose(
            ladder.measurements | {"ladder": ladder, "threat": context.space.record(), "audited": audited}
        )

        seen = recording.observations(
            context, ladder, options, findings, audited, time.perf_counter() - started
        )
        tensors = recording.tensors(context, ladder) if options.store_inputs else {}
        run = Run(Bundle(recording.private(conclude(seen, rows), tensors), rows, tensors), options.out)

        # `on_result` comes first, so that a kill while reports are drawn still leaves a run to resume.
        try:
            if options.on_result:
                options.on_result(run)
        except Exception:
            context.workspace.finish(run.bundle)
            raise
        context.workspace.finish(run.bundle)
    return run


_OPTIONS = [
    Parameter(name, Parameter.KEYWORD_ONLY, default=f.default) for name, f in Options.model_fields.items()
]
# With this, help() and notebooks show each option by name.
vars(audit)["__signature__"] = Signature([*list(signature(audit).parameters.values())[:-1], *_OPTIONS])
