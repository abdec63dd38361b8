"""Verification in full: the bundle on its own, then against the data and the model where they are given."""

from typing import Any

from claimforge import archive
from claimforge.archive.signing import KeyPath
from claimforge.claims.wording import counted
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle, BundleLike, open_bundle


def verify(
    bundle: BundleLike,
    *,
    model: Any = None,
    data: Any = None,
    labels: str | None = None,
    key: KeyPath | None = None,
) -> archive.Verification:
    """Checks a bundle's files and arithmetic. The result is true when it has no `problems`.

    `model`, an object or a spec such as "model.py:net", must behave as the audited one did and misclassify every
    stored point, and proved rows are proved again.
    `data`, as (x, y) or a spec with its `labels`, must be what was audited. Only these two load torch.
    `key` is the path of the one public key to trust. Passing never shows that no counterexample was removed.
    """
    found = archive.verify(bundle, key=key)
    if found:
        check_against(open_bundle(bundle), found, model, data, labels)
    elif model is not None or data is not None:
        found.not_checked.append("the model and the data: a bundle with problems is not held against them")
    if found.problems:
        found.checked.clear()
    found.not_checked.append("that no counterexample was left out: no bundle can show that")
    return found


def check_against(
    bundle: Bundle, found: archive.Verification, model: Any, data: Any, labels: str | None
) -> None:
    if model is not None:
        if data is None and not bundle.records:
            why = "its inputs were redacted" if bundle.redacted else "it holds no inputs"
            raise InputError(
                f"{found.bundle} cannot be replayed: {why}. Give the data too, or leave out the model"
            )
        from claimforge.judge.replay import reopened

        model = reopened(bundle.evidence, model)
    sample = None
    if data is None:
        found.not_checked.append(f"the originals: {_unchecked_originals(bundle)}; give the data with --data")
    else:
        from claimforge.judge.originals import check_data

        sample = check_data(bundle, found, model, data, labels)
    if model is None:
        found.not_checked.append("the model's answers: give the model with --model to replay the points")
        if bundle.evidence.result.proved:
            found.not_checked.append("the proofs: give the model with --model to prove those rows again")
    elif found:
        from claimforge.judge.replay import replay
        from claimforge.proof.again import prove_again

        replayed = replay(bundle, model, sample, prove_again)
        found.problems += [archive.Problem("model", text) for text in replayed.problems]
        found.checked += [f"model: {text}" for text in replayed.checked]
        found.not_checked += replayed.not_checked


def _unchecked_originals(bundle: Bundle) -> str:
    text = "that the inputs and labels are those of the audited data"
    if excluded := bundle.evidence.result.excluded:
        text += f", and that {counted(excluded, 'row')} had to be excluded"
    originals = bundle.tensors.get("counterexamples", {}).get("originals", ())
    if (distinct := len({hash(row.tobytes()) for row in originals})) < len(originals):
        text += f" (the {len(originals):,} stored originals are copies of {counted(distinct, 'input')})"
    return text
