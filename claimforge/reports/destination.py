"""Where a report may be written: over nothing but a report that is still as claimforge wrote it."""

import re
from pathlib import Path

from claimforge.errors import InputError
from claimforge.evidence import stamps
from claimforge.evidence.durable import replacing
from claimforge.reports import pdf

FORMATS = {
    ".html": "html",
    ".htm": "html",
    ".pdf": "pdf",
    ".docx": "docx",
    ".md": "md",
    ".markdown": "md",
    ".tex": "tex",
}
LARGEST = 200_000_000  # bytes; no report comes near it
# Release 0.1.0 wrote no stamp, so its reports are known by how they begin and end.
_UNSTAMPED = (
    (rb"<!DOCTYPE html>\n", rb"Made from the evidence alone by claimforge 0\.1\.0\.</footer>\n</body>\n</html>"),
    (rb"# .*\n\n.* \xc2\xb7 claimforge 0\.1\.0\n", rb"input range, preprocessing and decision rule\."),
    (rb"% Written by claimforge 0\.1\.0 from the evidence", rb"\n\\end\{table\*\}\}"),
)  # fmt: skip


class Occupied(InputError):
    """The report's name is taken by a file that holds someone's own work."""


def check_output(path: Path, overwrite: bool = False) -> str:
    """The format of `path`, if a report may be written there."""
    if (format := FORMATS.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: a report's name must end in .html, .pdf, .docx, .md or .tex")
    if path.is_dir():
        raise Occupied(f"{path} is a folder")
    if bag := next((folder for folder in path.resolve().parents if (folder / "bagit.txt").is_file()), None):
        raise InputError(f"{path} is inside the bundle {bag.name}, which would then fail verification")
    if not overwrite and (reason := why_kept(path)):
        raise Occupied(
            f"{path} {reason}, so it is left alone: choose another name, or replace it with `claimforge report "
            "--overwrite` (overwrite=True in Python)"
        )
    if format == "pdf":
        pdf.load_weasyprint()
    return format


def why_kept(path: Path) -> str | None:
    """None if nothing would be lost by replacing it."""
    if not path.exists():
        return None
    if path.is_file() and path.stat().st_size <= LARGEST:
        content = path.read_bytes()
        if stamps.has_stamp(content):
            return None if stamps.unedited(content) else "was changed after claimforge wrote it"
        if not content or _from_first_release(content):
            return None
    return "is not a report as claimforge wrote it"


def _from_first_release(content: bytes) -> bool:
    if content.startswith(b"%PDF"):
        return pdf.made_by(content, "claimforge 0.1.0")
    text = content.replace(b"\r\n", b"\n")
    return any(re.match(start, text) and re.search(end + rb"\n$", text[-200:]) for start, end in _UNSTAMPED)


def write(path: Path, content: bytes, overwrite: bool) -> None:
    """`content` holds a blank stamp."""
    check_output(path, overwrite)  # again, since drawing the report took a while
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(stamps.stamped(content))
