"""The report's pictures as PNG files, since not every Word can show an SVG."""

import base64
import io
import re
from typing import Any

from PIL import Image, ImageDraw

from claimforge.errors import InputError
from claimforge.reports import pdf

BAR_PIXELS = 30
BAR_COLOURS = {"clean": "#bcc7d6", "reported": "#e08a4c", "free": "#0b8578"}


def embedded(src: str) -> Image.Image:
    if not (found := re.fullmatch(r"data:image/([\w+]+);base64,([\w+/=]*)", src)):
        raise InputError("a report loads nothing from outside; use a data: URL instead")
    return _rastered(src) if found[1] == "svg+xml" else Image.open(io.BytesIO(base64.b64decode(found[2])))


def _rastered(src: str) -> Image.Image:
    import pypdfium2

    try:
        weasyprint = pdf.load_weasyprint()
    except pdf.PdfUnavailable:
        raise InputError("without Pango, a Word report needs its logo as PNG or JPEG") from None
    page = (
        f'<style>@page {{ size: 300px 80px; margin: 0 }}</style><img src="{src}" style="position: absolute; '
    )
    page += 'width: 300px; height: 80px; object-fit: contain; object-position: left">'
    fetcher = weasyprint.urls.URLFetcher(allowed_protocols={"data"})
    with pypdfium2.PdfDocument(weasyprint.HTML(string=page, url_fetcher=fetcher).write_pdf()) as drawn:
        return drawn[0].render(scale=4).to_pil().copy()


def bar(node: Any, aspect: float) -> Image.Image:
    """As the style sheet draws it."""
    width, height = round(aspect * BAR_PIXELS), BAR_PIXELS // (2 if "thin" in node.classes else 1)
    pen = ImageDraw.Draw(picture := Image.new("RGB", (width, height), "#f4f6f9"))
    fill = next((BAR_COLOURS[name] for name in node.classes if name in BAR_COLOURS), "#1b5aa6")
    for part in node:
        shares = dict(re.findall(r"(left|width): ([\d.]+)%", part.get("style", "")))
        left, length = (float(shares.get(name, 0)) * width / 100 for name in ("left", "width"))
        if "interval" in part.classes:
            pen.rectangle((left - 2, 0.33 * height, left + length + 2, 0.67 * height), "#17212f", "white", 2)
        elif length:
            pen.rectangle((left, 0, left + length, height), fill if "fill" in part.classes else "#bcc7d6")
    return picture


def as_file(picture: Image.Image) -> io.BytesIO:
    picture.save(content := io.BytesIO(), "PNG", compress_level=3)
    return content
