"""The auditor's own files: commentary and logo."""

import io
from pathlib import Path
from xml.etree import ElementTree

from claimforge.errors import InputError
from claimforge.reports.canvas import data_uri

LARGEST_COMMENTARY = 1_000_000
LARGEST_LOGO = 5_000_000
SVG, XLINK = "{http://www.w3.org/2000/svg}", "{http://www.w3.org/1999/xlink}"
LOGO_PIXELS = (900, 240)


def _read(path: Path, what: str, largest: int) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: no such {what} file")
    if path.stat().st_size > largest:
        raise InputError(f"{path}: a {what} file may have at most {largest // 1_000_000} MB")
    return path.read_bytes()


def read_commentary(path: Path) -> str:
    try:
        return _read(path, "commentary", LARGEST_COMMENTARY).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: commentary must be Markdown, saved as UTF-8") from None


def read_logo(path: Path) -> str:
    """As a data URI for an <img>, where an SVG can run no script and load nothing."""
    from PIL import Image, ImageOps

    content = _read(path, "logo", LARGEST_LOGO)
    if path.suffix.lower() == ".svg" and b"<svg" in content:
        return data_uri("image/svg+xml", _drawing_only(content, path))
    png = io.BytesIO()
    try:
        # Written anew, so that no camera or author metadata reaches the client.
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])).convert(
            "RGBA"
        )
        picture.thumbnail(LOGO_PIXELS)
        picture.save(png, "PNG")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(f"{path}: the logo must be a PNG, JPEG or SVG picture") from None
    return data_uri("image/png", png.getvalue())


def _drawing_only(svg: bytes, path: Path) -> bytes:
    """Without comments, metadata and an editor's own notes, which name people and folders."""
    try:
        root = ElementTree.fromstring(svg)
    except ElementTree.ParseError:
        raise InputError(f"{path}: the logo must be a PNG, JPEG or SVG picture") from None
    for element in root.iter():
        element[:] = [
            child for child in element if child.tag.startswith(SVG) and child.tag != f"{SVG}metadata"
        ]
        element.attrib = {k: v for k, v in element.attrib.items() if k[0] != "{" or k.startswith(XLINK)}
    return ElementTree.tostring(root)
