"""`audit`: load, measure, diagnose, conclude, write."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar

import torch

from claimforge import recording
from claimforge.adapters.arithmetic import exact_arithmetic
from claimforge.adapters.defaults import cpu_by_default
from claimforge.adapters.state import seeded
from claimforge.arguments import load
from claimforge.claims.conclude import conclude
from claimforge.diagnosis.diagnose import diagnose
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle, Tensors
from claimforge.evidence.workspace import Workspace
from claimforge.ladder.context import AuditContext
from claimforge.ladder.runner import Ladder, run_ladder
from claimforge.options import Options
from claimforge.run import Run, Study
from claimforge.threat.declared import Threat

Finished = TypeVar("Finished", Run, Study)


def audit(model: Any, x: Any, y: Any = None, *, threat: Threat, **given: Any) -> Run:
    """Audits an adversarial evaluation of `model` on `x` and `y`, or makes one if none is given.

    A fault in the evaluation is a finding; input that cannot be audited at all raises InputError.
    The model, the attack and the global random state come back as they were. docs/reference.md
    describes each argument.
    """
    started, options = time.perf_counter(), Options.checked(given)
    if not isinstance(threat, Threat):
        raise InputError(f"threat must be a claimforge.Threat, not {type(threat).__name__}")
    with audit_state(options.seed) as stack:
        context = load(stack, model, x, y, threat, options)
        ladder = run_ladder(context)
        tensors = recording.tensors(context, ladder) if options.store_inputs else {}
        bundle = bundle_of(context, ladder, options, tensors, time.perf_counter() - started)
        return seal(Run(bundle, options.out), context.workspace, options)


@contextmanager
def audit_state(seed: int) -> Iterator[ExitStack]:
    """The global state that an audit runs in. What is pushed on the stack is undone first."""
    with (
        seeded(seed),
        torch.inference_mode(False),
        torch.enable_grad(),
        exact_arithmetic(),
        cpu_by_default(),
        ExitStack() as stack,
    ):
        yield stack


def bundle_of(
    context: AuditContext, ladder: Ladder, options: Options, tensors: Tensors, seconds: float
) -> Bundle:
    """Diagnoses the measurements, and concludes."""
    rows = recording.row_table(context, ladder)
    audited = recording.audited(context, ladder, rows)
    findings = diagnose(
        ladder.measurements | {"ladder": ladder, "threat": context.space.record(), "audited": audited}
    )
    seen = recording.observations(context, ladder, options, findings, audited, seconds)
    return Bundle(recording.private(conclude(seen, rows), tensors), rows, tensors)


def seal(result: Finished, workspace: Workspace, options: Options) -> Finished:
    """`on_result` comes first, so that a kill while reports are drawn still leaves something to resume."""
    try:
        if options.on_result:
            options.on_result(result)
    except Exception:
        workspace.finish(result.bundle)
        raise
    workspace.finish(result.bundle)
    return result


_OPTIONS = [
    Parameter(name, Parameter.KEYWORD_ONLY, default=f.default) for name, f in Options.model_fields.items()
]
# With this, help() and notebooks show each option by name.
vars(audit)["__signature__"] = Signature([*list(signature(audit).parameters.values())[:-1], *_OPTIONS])
