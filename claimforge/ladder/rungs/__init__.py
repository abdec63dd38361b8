"""One file for each rung. Each defines `run` with the `rung` decorator."""

from importlib import import_module

from claimforge.ladder.rung import Rung

# In the order in which they run. A rung can use the measurements of those above it.
_MODULES = (
    "preflight",
    "clean_accuracy",
    "attack_setup",
    "attack_run",
    "contract",
    "perturbations",
    "gradients",
    "forced_success",
    "search",
    "effort",
    "attack_effort",
    "without_gradients",
    "equal_access",
    "nan_answers",
    "budget_curve",
    "controls",
    "proof",
    "recheck",
    "gap",
    "missed_rows",
    "attack_calls",
    "undeclared",
    "recount",
)
RUNGS: list[Rung] = [import_module(f"{__name__}.{module}").run for module in _MODULES]
