"""The Word report's styles. They are named, so that changing one restyles the whole document."""

from typing import Any, NamedTuple

from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor

INK, BRAND, ACCENT, MUTED, RULE, WASH = "17212F", "14294B", "1B5AA6", "566274", "DDE2E9", "F4F6F9"
RED, AMBER = "A81F28", "7D5400"
# The colours that classes of the HTML give to text, and to what lies behind it.
COLOURS = {
    **dict.fromkeys(("muted", "clean", "label"), MUTED),
    **dict.fromkeys(("error", "failed", "crashed", "overturned"), RED),
    **dict.fromkeys(("warning", "withheld"), AMBER),
    **dict.fromkeys(("number", "worst", "passed"), ACCENT),
}
FILLS = {"overturned": "FCF0F0", "withheld": "FCF6E4"}
VERDICT_FILL = "EDF3FB"


class Look(NamedTuple):
    size: float
    colour: str = INK
    bold: bool = False
    before: float = 0
    after: float = 4
    with_next: bool = False
    fill: str = ""


LOOKS = {
    "Normal": Look(9),
    "Title": Look(20, BRAND, True, after=2),
    "Subtitle": Look(12, BRAND, after=2),
    "Heading 1": Look(13.5, BRAND, True, 18, 5, True),
    "Heading 2": Look(10, BRAND, True, 10, 3, True),
    "Heading 3": Look(9, BRAND, True, 8, 2, True),
    "Caption": Look(8, MUTED, before=3),
    "Footer": Look(7.5, MUTED, after=0),
    "List Bullet": Look(9, after=2),
    "List Number": Look(9, after=2),
    "Headline": Look(13.5, bold=True),
    "Eyebrow": Look(8, bold=True, before=5, after=1),
    "Lead": Look(9, MUTED, with_next=True),
    "Intro": Look(9, with_next=True),
    "Claim": Look(9, before=3, after=6, fill=WASH),
    "Table Text": Look(8.5, before=1.5, after=1.5),
    "Table Heading": Look(8, MUTED, True, 1.5, 1.5, True),
    "Code Block": Look(8, fill=WASH),
    "Spacer": Look(2, after=0),
}
BY_CLASS = {
    "subject": "Subtitle",
    "headline": "Headline",
    "eyebrow": "Eyebrow",
    "title": "Heading 3",
    "intro": "Intro",
    **dict.fromkeys(("lead", "question", "about"), "Lead"),
    **dict.fromkeys(("caption", "meta", "tallies"), "Caption"),
    **dict.fromkeys(("claim", "short-claim", "remedy"), "Claim"),
}
BY_TAG = {
    "h1": "Title",
    "h2": "Heading 1",
    "h3": "Heading 2",
    **dict.fromkeys(("h4", "h5", "h6"), "Heading 3"),
    "blockquote": "Quote",
    "pre": "Code Block",
    "footer": "Caption",
    "caption": "Table Heading",
}
FONT, MONO = "Arial", "Courier New"


def element(name: str, **attributes: object) -> Any:
    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): str(value) for key, value in attributes.items()})


def shading(fill: str) -> Any:
    return element("shd", val="clear", color="auto", fill=fill)


def define_styles(document: Any) -> None:
    styles = document.styles
    styles.add_style("Code", WD_STYLE_TYPE.CHARACTER).font.name = MONO
    for name, look in LOOKS.items():
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
        style = styles[name]
        for preset in style.element.xpath("w:rPr | w:pPr/w:pBdr"):  # the theme's fonts would win over ours
            preset.getparent().remove(preset)
        if look.fill:
            style.element.get_or_add_pPr().append(shading(look.fill))
        font, format = style.font, style.paragraph_format
        font.name, font.size = MONO if name == "Code Block" else FONT, Pt(look.size)
        font.bold, font.color.rgb = look.bold, RGBColor.from_string(look.colour)
        format.space_before, format.space_after = Pt(look.before), Pt(look.after)
        format.line_spacing, format.keep_with_next = 1.1, look.with_next
    styles["Eyebrow"].font.all_caps = True
