"""The Word file around the content: page, header, footer and properties, in a zip that never varies."""

import io
import zipfile
from datetime import datetime
from typing import Any

import docx
from docx.enum.text import WD_TAB_ALIGNMENT
from docx.shared import Mm
from lxml import html

from claimforge.evidence.stamps import BLANK
from claimforge.reports.word.blocks import Flow
from claimforge.reports.word.styles import define_styles, element

PAGES = {"A4": (Mm(210), Mm(297)), "letter": (Mm(215.9), Mm(279.4))}
MARGIN = Mm(18)
LONGEST_PROPERTY = 255


def to_word(page: str, paper: str, created: datetime) -> bytes:
    """It holds a blank stamp, as the zip's comment."""
    root, document = html.document_fromstring(page), docx.Document()
    define_styles(document)
    section = document.sections[0]
    section.page_width, section.page_height = PAGES[paper]
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = MARGIN
    section.footer_distance = Mm(9)
    width, title = PAGES[paper][0] - 2 * MARGIN, root.findtext("head/title") or ""
    Flow(document, document, width).add_children(root.body)
    _footer(section.footer.paragraphs[0], title[:100], width)
    properties = document.core_properties
    properties.title, properties.comments = title[:LONGEST_PROPERTY], ""
    properties.author = root.xpath("string(head/meta[@name='author']/@content)")[:LONGEST_PROPERTY]
    properties.created = properties.modified = created
    # Without this, Word opens the file in the compatibility mode of 2010.
    for setting in document.settings.element.xpath("w:compat/w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(next(name for name in setting.attrib if name.endswith("}val")), "15")
    document.save(saved := io.BytesIO())
    return _repacked(saved)


def _footer(paragraph: Any, title: str, width: int) -> None:
    paragraph.style.paragraph_format.tab_stops.clear_all()
    paragraph.style.paragraph_format.tab_stops.add_tab_stop(width, WD_TAB_ALIGNMENT.RIGHT)
    for text, field in ((f"{title}\tPage ", "PAGE"), (" of ", "NUMPAGES")):
        paragraph.add_run(text)
        paragraph._p.append(number := element("fldSimple", instr=field))
        number.append(paragraph.add_run("1")._r)


def _repacked(saved: io.BytesIO) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(packed, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
        target.comment = BLANK.encode()
    return packed.getvalue()
