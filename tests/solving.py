"""The solver on its own, without the searches that would leave it only the survivors."""

from contextlib import ExitStack

import numpy as np

from claimforge.arguments import load
from claimforge.options import Options
from claimforge.proof.prover import Prover
from claimforge.proof.readers import rebuild


def solve(model, x, y, threat, **options):
    """The outcome of each row. `y` must hold the model's own answers."""
    with ExitStack() as stack:
        audit = load(stack, model, x, y, threat, Options.checked({"progress": False, **options}))
        cases = audit.ledger.cases(audit.ledger.rows)
        return np.array(Prover(audit.judge, rebuild(audit.served, cases.x[:1]), cases).settle_all(600))
