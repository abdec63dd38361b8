"""Verifies a bundle without its model: the files, then the schema, then the arithmetic."""

from contextlib import suppress

from claimforge.archive import signing
from claimforge.archive.consistency import guarded, inconsistencies
from claimforge.archive.decoding import decode_bundle, decode_whole_study
from claimforge.archive.integrity import Contents, declarations
from claimforge.archive.problems import Problem, Verification
from claimforge.claims.wording import counted
from claimforge.evidence import bagit, codecs, layout
from claimforge.evidence.bundle import BundleLike, StoredBag
from claimforge.evidence.stores import Damaged, Memory, Store, open_store
from claimforge.evidence.study import as_study, locate_any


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
    bundle = locate_any(source)
    if isinstance(bundle, StoredBag):
        return bundle.store.afresh()
    path = getattr(source, "path", None)
    return Memory(bundle.files()) if path is None else open_store(path)


def _refuse_newer_format(contents: Contents, found: Verification) -> None:
    name = contents.first
    try:
        with suppress(Damaged):  # reported with the schema
            codecs.check_format(contents.files.get(name, b""), name)
    except codecs.NewerFormat as error:
        if all(problem.file != name for problem in contents.problems):
            raise codecs.NewerFormat(f"{found.bundle}: {error}") from error
        found.problems.append(Problem(name, str(error).removeprefix(f"{name} ")))


def _check_payload(contents: Contents, found: Verification) -> None:
    files, redacted = contents.files, layout.REDACTED_FROM in contents.files
    try:
        decoded = (
            decode_whole_study(files, redacted)
            if contents.first == layout.STUDY
            else decode_bundle(files, redacted)
        )
    except Damaged as error:
        found.problems.append(Problem(error.file, error.problem))
        return
    found.problems += inconsistencies(decoded)
    study = as_study(decoded)
    found.verdict, found.records = study.record.verdict, decoded.records
    found.problems += guarded(contents.first, declarations(contents, found.records))
    if found.problems:
        return
    first, audits = (
        study.cells[0].bundle,
        f" in each of {len(study.cells):,} audits" if study is decoded else "",
    )
    rows = counted(len(first.rows), "row")
    rules = f"by the rules of format {study.record.format}"
    found.checked.append(
        f"arithmetic: counts, intervals, verdict and claim follow from {rows}{audits}, {rules}"
    )
    if study is decoded:
        found.checked.append(
            "table: the audits share one sample, and no row survives a bound above one that broke it"
        )
    if redacted:
        listed = bagit.read_manifest(layout.REDACTED_FROM, files[layout.REDACTED_FROM])
        whole = all(listed.get(name) == contents.digests[name] for name in filter(layout.is_payload, files))
        kept, original = (
            "all that is left" if whole else "the row table",
            bagit.sha256(files[layout.REDACTED_FROM]),
        )
        found.checked.append(f"redaction: {kept} is as in the bundle with digest {original}")
        if not whole:
            found.not_checked.append(
                "that the evidence is as in that bundle: text from the data was taken out of it"
            )
    if redacted or not first.evidence.settings.store_inputs:
        found.not_checked.append(f"distances: the inputs were {'redacted' if redacted else 'never stored'}")
    else:
        points = {
            id(arrays): len(arrays["rows"])
            for _, bundle in study.cells
            for arrays in [bundle.tensors["counterexamples"]]
        }
        stored, held = (
            counted(sum(points.values()), "counterexample"),
            counted(found.records, "audited record"),
        )
        found.checked.append(f"distances: {stored} measured again; the bundle holds {held}")
