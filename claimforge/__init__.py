"""Tests adversarial-robustness evaluations, keeps the evidence, and lints claims that go beyond it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from claimforge.errors import InputError

if TYPE_CHECKING:
    from claimforge.adapters.detector import WithDetector
    from claimforge.archive import diff, pack
    from claimforge.auditing import audit
    from claimforge.linter import claims, lint
    from claimforge.loaders import Endpoint, load_data, load_model
    from claimforge.reports import report
    from claimforge.run import Run, Study, load
    from claimforge.studies import study
    from claimforge.threat.declared import Threat
    from claimforge.verification import verify

__all__ = [
    "Endpoint",
    "InputError",
    "Run",
    "Study",
    "Threat",
    "WithDetector",
    "audit",
    "claims",
    "diff",
    "lint",
    "load",
    "load_data",
    "load_model",
    "pack",
    "report",
    "study",
    "verify",
]

# Loaded on first use, so that nobody waits for torch in order to lint a draft.
_HOMES = {
    "Endpoint": "loaders",
    "Run": "run",
    "Study": "run",
    "Threat": "threat.declared",
    "WithDetector": "adapters.detector",
    "audit": "auditing",
    "claims": "linter",
    "diff": "archive",
    "lint": "linter",
    "load": "run",
    "load_data": "loaders",
    "load_model": "loaders",
    "pack": "archive",
    "report": "reports",
    "study": "studies",
    "verify": "verification",
}

# Importing the package of that name binds it here, once, and would hide the function.
import_module("claimforge.claims")
del globals()["claims"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'claimforge' has no attribute {name!r}")
    return getattr(import_module(f"claimforge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
