"""Verifies a bundle without its model: the files, then the schema, then the arithmetic."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from claimforge.archive import signing
from claimforge.archive.integrity import Contents, declarations
from claimforge.archive.problems import Problem, Verification
from claimforge.claims.wording import counted
from claimforge.errors import InputError, one_line
from claimforge.evidence import bagit, codecs, layout
from claimforge.evidence.bundle import Bundle, BundleLike, StoredBundle, Tensors, count_records, locate
from claimforge.evidence.schema import Evidence
from claimforge.evidence.stores import Damaged, Memory, Store, open_store

if TYPE_CHECKING:
    import pandas as pd


def verify(bundle: BundleLike, *, key: signing.KeyPath | None = None) -> Verification:
    """Damage is returned as problems. InputError: it is no bundle, is unsafe to open, or has a newer format.

    With `key`, the path of a public key, the bundle must have been signed by that key and no other.
    """
    public = None if key is None else signing.public_key(key)
    store = _store(bundle)
    contents = Contents(store)
    found = Verification(str(store.path), contents.digests.get(layout.MANIFEST))
    _refuse_newer_format(contents, found)
    found.problems += contents.problems
    found.checked.append(f"files: all {len(contents.files)} match their checksums; none is missing or added")
    if contents.payload_intact:
        _check_payload(contents, found)
    if public is not None:
        found.problems += signing.check(contents, public)
        found.checked.append(f"signature: made by the key given ({signing.key_id(public)[:16]})")
    elif layout.SIGNATURE in contents.files:
        covers = signing.covers(contents.files)
        why = "give the signer's public key with --key" if covers else "it was not made for these files"
        found.not_checked.append(f"the signature: {why}")
    else:
        found.not_checked.append("who made it: the bundle is not signed")
    if found.problems:
        found.checked.clear()
    return found


def _store(source: BundleLike) -> Store:
    """What is on disk now, for anything that is on disk."""
    bundle = locate(source)
    if isinstance(bundle, StoredBundle):
        return bundle.store.afresh()
    path = getattr(source, "path", None)
    return Memory(bundle.files()) if path is None else open_store(path)


def _refuse_newer_format(contents: Contents, found: Verification) -> None:
    try:
        with suppress(Damaged):  # reported with the schema
            codecs.check_format(contents.files.get(layout.EVIDENCE, b""))
    except codecs.NewerFormat as error:
        if all(problem.file != layout.EVIDENCE for problem in contents.problems):
            raise codecs.NewerFormat(f"{found.bundle}: {error}") from error
        found.problems.append(Problem(layout.EVIDENCE, str(error).removeprefix(f"{layout.EVIDENCE} ")))


def _check_payload(contents: Contents, found: Verification) -> None:
    try:
        for problem in _payload_problems(contents, found):
            found.problems.append(problem)
    except Damaged as error:
        found.problems.append(Problem(error.file, error.problem))
    except (ArithmeticError, LookupError, ValueError) as error:
        # Values of the right types that no audit writes, such as bounds that do not fit the inputs.
        found.problems.append(
            Problem(layout.EVIDENCE, f"has values that do not fit together ({one_line(error)})")
        )


def _payload_problems(contents: Contents, found: Verification) -> Iterator[Problem]:
    from claimforge.archive import points

    files = contents.files
    evidence = codecs.decode_evidence(files[layout.EVIDENCE])
    json.loads(files[layout.EVIDENCE], object_pairs_hook=_refuse_repeats)
    rows = codecs.decode_rows(files[layout.ROWS], evidence.format)
    tensors = {
        group: codecs.decode_tensors(name, files[name])
        for group, name in layout.TENSORS.items()
        if name in files
    }
    points.check_shapes(evidence, tensors)
    found.verdict, found.records = evidence.verdict, count_records(tensors)
    redacted = layout.REDACTED_FROM in files
    yield from inconsistencies(evidence, rows, tensors, redacted)
    yield from declarations(contents, found.records)

    found.checked.append(
        f"arithmetic: counts, intervals, verdict and claim follow from {counted(len(rows), 'row')}"
    )
    if redacted:
        original = bagit.sha256(files[layout.REDACTED_FROM])
        listed = bagit.read_manifest(layout.REDACTED_FROM, files[layout.REDACTED_FROM])
        whole = listed.get(layout.EVIDENCE) == contents.digests[layout.EVIDENCE]
        kept = "all that is left" if whole else "the row table"
        found.checked.append(f"redaction: {kept} is as in the bundle with digest {original}")
        if not whole:
            found.not_checked.append(
                "that evidence.json is as in that bundle: text from the data was taken out of it"
            )
    if redacted or not evidence.settings.store_inputs:
        found.not_checked.append(f"distances: the inputs were {'redacted' if redacted else 'never stored'}")
    else:
        stored = counted(int(rows["distance"].count()), "counterexample")
        held = counted(found.records, "audited record")
        found.checked.append(f"distances: {stored} measured again; the bundle holds {held}")


def inconsistencies(
    evidence: Evidence, rows: pd.DataFrame, tensors: Tensors, redacted: bool
) -> Iterator[Problem]:
    """Where the parts of a bundle contradict each other. The tensors must have their shapes."""
    from claimforge.archive import arithmetic, points

    yield from (faults := list(arithmetic.check_rows(evidence, rows)))
    if not faults:
        yield from arithmetic.check_conclusions(evidence, rows)
        yield from points.check_points(evidence, rows, tensors, redacted)


def require_consistent(bundle: Bundle) -> None:
    """A number that was edited on disk must not come out in print, even with its checksum put right."""
    from claimforge.archive.points import check_shapes

    try:
        check_shapes(bundle.evidence, bundle.tensors)
        problem: object = next(
            inconsistencies(bundle.evidence, bundle.rows, bundle.tensors, bundle.redacted), None
        )
    except Damaged as error:
        problem = error
    except InputError:
        raise
    except (ArithmeticError, LookupError, ValueError) as error:
        problem = f"its values do not fit together ({one_line(error)})"
    if problem:
        raise InputError(f"{bundle.path} fails verification: {problem}")


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    """Readers disagree on which of two values counts, so a person could be shown the one not verified."""
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise Damaged(layout.EVIDENCE, f"gives {name!r} twice")
