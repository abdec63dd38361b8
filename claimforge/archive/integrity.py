"""Whether a bag has exactly the files, and the bytes, that its manifests list."""

from collections.abc import Iterator

from claimforge.archive.problems import Problem
from claimforge.evidence import bagit, layout, privacy
from claimforge.evidence.stores import Damaged, Store

UNFINISHED = (
    "belongs to an audit that has not finished here. Run it again to finish it, or delete this file to keep "
    "the bundle as it is"
)


class Contents:
    """Reads each file once, so that the bytes that are hashed are the bytes that are examined."""

    def __init__(self, store: Store) -> None:
        self.sizes = store.sizes
        self.files: dict[str, bytes] = {}
        self.problems: list[Problem] = []
        self.required = layout.required(store.sizes)
        self.first = layout.STUDY if layout.is_study(store.sizes) else layout.EVIDENCE
        """The file that gives the format."""
        for name in dict.fromkeys([*self.required, *layout.known(store.sizes)]):
            try:
                self.files[name] = store.read(name)
            except Damaged as error:
                self.problems.append(Problem(error.file, error.problem))
        self.digests = {name: bagit.sha256(content) for name, content in self.files.items()}
        self.problems += self._strangers()
        self.problems += self._against(layout.MANIFEST, payload=True)
        self.problems += self._against(layout.TAG_MANIFEST, payload=False)
        if self.files.get(layout.DECLARATION, b"BagIt-Version: ")[:15] != b"BagIt-Version: ":
            self.problems.append(Problem(layout.DECLARATION, "does not declare a BagIt version"))

    @property
    def payload_intact(self) -> bool:
        return layout.MANIFEST in self.files and not any(
            layout.is_payload(p.file) and layout.kind(p.file) for p in self.problems
        )

    def _strangers(self) -> Iterator[Problem]:
        for name in sorted(self.sizes.keys() - set(layout.known(self.sizes))):
            if name == layout.PROGRESS[0]:
                yield Problem(name, UNFINISHED)
            else:
                yield Problem(name, "was added: it is no part of a bundle")

    def _against(self, manifest: str, payload: bool) -> Iterator[Problem]:
        if manifest not in self.files:
            return
        try:
            listed = bagit.read_manifest(manifest, self.files[manifest])
        except Damaged as error:
            yield Problem(error.file, error.problem)
            return
        covered = {name for name in self.files if layout.is_payload(name) == payload} - {layout.TAG_MANIFEST}
        for name in sorted(covered - listed.keys()):
            yield Problem(name, f"is not listed in {manifest}")
        for name, digest in listed.items():
            if name not in self.sizes and name not in self.required:
                yield Problem(name, f"is listed in {manifest} but missing")
            elif name in self.files and self.digests[name] != digest:
                yield Problem(name, f"does not match its checksum in {manifest}")


def declarations(contents: Contents, records: int) -> Iterator[Problem]:
    """What the tag files say of an intact payload."""
    if layout.INFO in contents.files:
        stated = bagit.read_info(contents.files[layout.INFO])
        sizes = {name: len(content) for name, content in contents.files.items()}
        for label, value in {bagit.OXUM: bagit.oxum(sizes), bagit.RECORDS: str(records)}.items():
            if stated.get(label) != value:
                yield Problem(layout.INFO, f"{label} is {stated.get(label)}, but the payload gives {value}")
    if layout.REDACTED_FROM in contents.files:
        original = bagit.read_manifest(layout.REDACTED_FROM, contents.files[layout.REDACTED_FROM])
        for name in filter(layout.is_payload, contents.files):
            if layout.holds_inputs(name):
                yield Problem(
                    name, f"is present although {layout.REDACTED_FROM} marks the bundle as redacted"
                )
            elif original.get(name) != contents.digests[name] and not _rewritten(name, contents.files[name]):
                yield Problem(name, f"differs from the original that {layout.REDACTED_FROM} describes")


def _rewritten(name: str, content: bytes) -> bool:
    return layout.kind(name) == layout.EVIDENCE and privacy.may_be_rewritten(content)
