"""Verification in full: the bundle on its own, then against the data and the model where they are given."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from claimforge import archive
from claimforge.archive.signing import KeyPath
from claimforge.claims.wording import counted
from claimforge.errors import InputError, suggestion
from claimforge.evidence.bundle import Bundle, BundleLike, open_bundle
from claimforge.evidence.study import WORST_CASE, StudyBundle, open_any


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
    stored point, and proved rows are proved again. For a study it is a dict by name.
    `data`, as (x, y) or a spec with its `labels`, must be what was audited. Only these two load torch.
    `key` is the path of the one public key to trust. Passing never shows that no counterexample was removed.
    """
    found = archive.verify(bundle, key=key)
    if found and isinstance(opened := open_any(bundle), StudyBundle):
        _check_study(opened, found, model, data, labels)
    elif found:
        check_against(open_bundle(bundle), found, model, data, labels)
    elif model is not None or data is not None:
        found.not_checked.append("the model and the data: a bundle with problems is not held against them")
    if found.problems:
        found.checked.clear()
    found.not_checked.append("that no counterexample was left out: no bundle can show that")
    return found


def _check_study(
    study: StudyBundle, found: archive.Verification, model: Any, data: Any, labels: str | None
) -> None:
    """Each distinct set of points is checked once, on the worst case that holds it."""
    names = list(dict.fromkeys(cell.model for cell in study.record.cells))
    models, seen = _by_name(model, names), set()
    for record, bundle in study.cells:
        points = record.model, record.tensors.get("counterexamples"), record.tensors.get("proved")
        if record.attack == WORST_CASE and points not in seen:
            seen.add(points)
            part = archive.Verification(found.bundle)
            check_against(bundle, part, models.get(record.model), data, labels)
            about = f"{record.model}: " if model is not None else ""
            found.problems += [
                archive.Problem(each.file, f"{each.message} ({record.model})") for each in part.problems
            ]
            for said, lines in ((found.checked, part.checked), (found.not_checked, part.not_checked)):
                named = [about + line if "model" in line.partition(":")[0] else line for line in lines]
                said += [line for line in named if line not in said]


def _by_name(model: Any, names: list[str]) -> dict[str, Any]:
    if isinstance(model, str | os.PathLike) and os.fspath(model).lower().endswith(".toml"):
        from claimforge.config.keys import Config
        from claimforge.config.reading import read_file
        from claimforge.loaders.models import configured_models

        if (config := Config.model_validate(read_file(Path(model).expanduser()))).models:
            model = configured_models(config)
    if not isinstance(model, Mapping):
        if model is not None and len(names) > 1:
            raise InputError(
                f"the study has {len(names)} models: give each by name, as in --model '{names[0]}=MODEL'"
            )
        return {names[0]: model}
    for name in model.keys() - set(names):
        raise InputError(f"the study has no model {name!r}{suggestion(name, names)}")
    from claimforge.loaders.models import require_one_host

    require_one_host(model.values())
    return dict(model)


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
