"""Verification in full: the bundle on its own and then, given the model, a replay of its counterexamples."""

from typing import Any

from claimforge import archive
from claimforge.archive.signing import KeyPath
from claimforge.claims.wording import counted
from claimforge.errors import InputError
from claimforge.evidence.bundle import BundleLike, open_bundle


def verify(bundle: BundleLike, *, model: Any = None, key: KeyPath | None = None) -> archive.Verification:
    """Checks a bundle's files and arithmetic. The result is true when it has no `problems`.

    `model`, an object or a spec such as "model.py:net", must have the recorded fingerprint and misclassify
    every stored point; only then is torch loaded. `key` is the path of the one public key to trust.
    Passing shows that the counterexamples are real, never that none were removed.
    """
    found = archive.verify(bundle, key=key)
    if model is None:
        found.not_checked.append("the model's answers: give the model with --model to replay the points")
    elif found:
        _replay(bundle, model, found)
    else:
        found.not_checked.append("the model's answers: a bundle with problems is not replayed")
    found.not_checked.append("that no counterexample was left out: no bundle can show that")
    return found


def _replay(source: BundleLike, model: Any, found: archive.Verification) -> None:
    bundle = open_bundle(source)
    if not found.records:
        why = "its inputs were redacted" if bundle.redacted else "it holds no inputs"
        raise InputError(f"{found.bundle} cannot be replayed: {why}. Verify it without the model")

    from claimforge.judge.replay import replay

    found.problems += [archive.Problem("model", text) for text in replay(bundle, model)]
    if found:
        points = counted(int(bundle.rows["distance"].count()), "counterexample")
        found.checked.append(f"model: the fingerprint matches, and {points} replayed")
