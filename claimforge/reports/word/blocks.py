"""Walks the HTML and writes its paragraphs, lists, tables and columns."""

import re
from typing import Any, NamedTuple

from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.shared import Emu, Length, Mm, Pt, RGBColor

from claimforge.reports.word import pictures, styles
from claimforge.reports.word.styles import element, shading

INLINE = {"a", "b", "br", "code", "del", "em", "i", "img", "s", "span", "strong", "time"}
LEFT_OUT = {"nav", "style", "script", "colgroup"}  # Word's own navigation pane lists the headings
COLUMNS = {"pair", "panels"}
GUTTER, LOGO_HEIGHT, BAR_HEIGHT = Mm(5), Mm(13), Mm(3)
CELL_GAP = Mm(1.5)
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Format(NamedTuple):
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False
    colour: str = ""

    def within(self, node: Any) -> "Format":
        given = re.search(r"color: #(\w{6})", node.get("style", ""))
        colour = next((styles.COLOURS[name] for name in node.classes if name in styles.COLOURS), self.colour)
        return Format(
            self.bold
            or node.tag in ("b", "strong")
            or not {"tag", "worst", "figure"}.isdisjoint(node.classes),
            self.italic or node.tag in ("i", "em"),
            self.struck or node.tag in ("s", "del"),
            self.code or node.tag == "code",
            given[1].upper() if given else colour,
        )


class Flow:
    """Fills the document, or one cell of a table in it, from the top down."""

    def __init__(self, document: Any, holder: Any, width: int, style: str = "Normal") -> None:
        self.document, self.holder, self.width, self.style = document, holder, width, style
        self.format, self.right, self.new_page = Format(), False, False
        self.open: Any = None
        self.unused = None if holder is document else holder.paragraphs[0]

    def add_children(self, node: Any, style: str | None = None) -> None:
        self._text(node.text, style, self.format)
        for child in node:
            if child.tag in INLINE:
                self._inline(child, style, self.format)
            elif isinstance(child.tag, str) and child.tag not in LEFT_OUT:
                self.open = None
                self._block(child, style)
                self.open = None
            self._text(child.tail, style, self.format)

    def _block(self, node: Any, style: str | None) -> None:
        self.new_page |= "opens-part" in node.classes
        named = next((styles.BY_CLASS[name] for name in node.classes if name in styles.BY_CLASS), None)
        style = named or styles.BY_TAG.get(node.tag, style)
        if node.tag == "table":
            self._table(node)
        elif node.tag in ("ul", "ol"):
            self._list(node)
        elif node.tag == "pre":
            self._paragraph(style).add_run(NOT_XML.sub("", node.text_content().rstrip("\n")))
        elif "verdict" in node.classes:
            self._verdict(node)
        elif "bar" in node.classes:
            self._picture(pictures.bar(node, self.width / BAR_HEIGHT), self.width, "", style)
        elif "triple" in node.classes:
            self._triple(node)
        elif not COLUMNS.isdisjoint(node.classes):
            self._columns(node)
        else:
            outer, self.format = (
                self.format,
                Format(colour=styles.RED) if "alarm" in node.classes else self.format,
            )
            self.add_children(node, style)
            self.format = outer
        self.new_page |= node.tag == "section" and "summary" in node.classes

    def _paragraph(self, style: str | None) -> Any:
        if self.open is None:
            self.open, self.unused = self.unused or self.holder.add_paragraph(), None
            # By its id: looking a style up by name takes longer than all the rest.
            self.open._p.style = (style or self.style).replace(" ", "")
            if self.right:
                self.open.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if self.new_page:
                self.open.paragraph_format.page_break_before, self.new_page = True, False
            self.after_space = True
        return self.open

    def _text(self, text: str | None, style: str | None, format: Format) -> Any:
        text = re.sub(r"[ \t\r\n]+", " ", NOT_XML.sub("", text or ""))
        if not (text := text.lstrip(" ") if self.open is None or self.after_space else text):
            return
        run = self._paragraph(style).add_run(text)
        self.after_space = text.endswith(" ")
        if format.code:
            run._r.style = "Code"
        for name, on in (("bold", format.bold), ("italic", format.italic), ("strike", format.struck)):
            if on:
                setattr(run.font, name, True)
        if format.colour:
            run.font.color.rgb = RGBColor.from_string(format.colour)

    def _inline(self, node: Any, style: str | None, format: Format) -> None:
        if node.tag == "br":
            self._paragraph(style).add_run().add_break()
            self.after_space = True
        elif node.tag == "img":
            picture = pictures.embedded(node.get("src", ""))
            natural = LOGO_HEIGHT * picture.width // picture.height if "logo" in node.classes else self.width
            self.open = None
            self._picture(picture, min(natural, self.width), node.get("alt", ""), style)
            self.open.paragraph_format.keep_with_next, self.open = True, None
        else:
            format, address = format.within(node), node.get("href", "")
            outside = bool(re.match("https?://|mailto:", address, re.IGNORECASE))
            before = len(self._paragraph(style).runs) if outside else 0
            format = format._replace(colour=styles.ACCENT) if outside else format
            self._text(node.text.upper() if "tag" in node.classes else node.text, style, format)
            for child in node.iterchildren("*"):
                self._inline(child, style, format)
                self._text(child.tail, style, format)
            if outside and self.open is not None:
                self._link(address, self.open.runs[before:])
            if "key" in node.classes or not {"about", "meta"}.isdisjoint(node.getparent().classes):
                self._text("\u2003", style, self.format)

    def _link(self, address: str, runs: list[Any]) -> None:
        link = element("hyperlink")
        link.set(qn("r:id"), self.document.part.relate_to(address, RELATIONSHIP_TYPE.HYPERLINK, True))
        self.open._p.append(link)
        link.extend(run._r for run in runs)

    def _picture(self, picture: Any, width: int, description: str, style: str | None) -> None:
        shape = self._paragraph(style).add_run().add_picture(pictures.as_file(picture), Emu(width))
        shape._inline.attrib.update(dict.fromkeys(("distT", "distB", "distL", "distR"), "0"))
        shape._inline.docPr.set("descr", NOT_XML.sub("", description))

    def _triple(self, node: Any) -> None:
        """Clean input, change and altered input, with their names in one line beneath."""
        for image in node.iter("img"):
            picture = pictures.embedded(image.get("src", ""))
            share = 0.31 * min(1, 2 * picture.width / picture.height)
            self._picture(picture, round(share * self.width), image.get("alt", ""), None)
            self.open.add_run(" ")
        self.open = None
        self._text(" · ".join(part.text_content() for part in node), "Caption", self.format)

    def _list(self, node: Any) -> None:
        style, number = ("List Bullet", None) if node.tag == "ul" else ("List Number", self._numbering(node))
        depth = sum(1 for _ in node.iterancestors("li"))
        for item in node.iterchildren("li"):
            self.open = None
            first = self._paragraph(style)
            if number is not None:
                first._p.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = number
            if depth:
                first.paragraph_format.left_indent = Pt(18 * (depth + 1))
            if len(item) and item[0].tag == "p" and not (item.text or "").strip():
                item[0].tag = "span"  # the first paragraph is the one with the bullet
            self.add_children(item, "List Continue")

    def _numbering(self, node: Any) -> int:
        """Each list counts for itself."""
        numbering = self.document.part.numbering_part.element
        shared = numbering.num_having_numId(self.document.styles["List Number"].element.pPr.numPr.numId.val)
        own = numbering.add_num(shared.abstractNumId.val)
        own.add_lvlOverride(0).add_startOverride(int(node.get("start", 1)))
        return own.numId

    def _grid(self, widths: list[int], rows: int, gap: Length = CELL_GAP) -> Any:
        holder = self.holder
        if holder is self.document:
            if self.new_page:
                self._paragraph("Spacer")
            table = holder.add_table(rows, len(widths))
        else:
            table = holder.add_table(rows, len(widths))
            holder._tc.remove(holder.paragraphs[-1]._p)
            if self.unused is not None:
                holder._tc.remove(self.unused._p)
        table.autofit, self.open, self.unused = False, None, None
        margins = element("tblCellMar")
        margins.extend([element("left", w=0, type="dxa"), element("right", w=gap.twips, type="dxa")])
        table._tbl.tblPr.insert_element_before(margins, "w:tblLook")
        for column, width in zip(table.columns, widths, strict=True):
            column.width = Emu(width)
        for row in table.rows:
            row._tr.get_or_add_trPr().append(element("cantSplit"))
            for cell, width in zip(row._tr.tc_lst, widths, strict=True):
                cell.width = Emu(width)
        self._paragraph("Spacer")  # Word joins tables that touch, and a cell must end in a paragraph
        self.open = None
        return table

    def _columns(self, node: Any) -> None:
        if columns := list(node.iterchildren("*")):
            width = self.width // len(columns)
            cells = self._grid([width] * len(columns), 1, GUTTER).rows[0].cells
            style = "Table Text" if "panels" in node.classes else self.style
            for cell, column in zip(cells, columns, strict=True):
                Flow(self.document, cell, width - GUTTER, style).add_children(column)

    def _verdict(self, node: Any) -> None:
        cell = self._grid([self.width], 1).cell(0, 0)
        fill = next(
            (styles.FILLS[name] for name in node.classes if name in styles.FILLS), styles.VERDICT_FILL
        )
        margins = element("tcMar")
        margins.extend(element(side, w=160, type="dxa") for side in ("left", "right"))
        cell._tc.get_or_add_tcPr().extend([shading(fill), margins])
        Flow(self.document, cell, self.width - Mm(6)).add_children(node)

    def _table(self, node: Any) -> None:
        for caption in node.iterchildren("caption"):
            self.add_children(caption, "Table Heading")
            self.open = None
        if not (rows := [row.xpath("th | td") for row in node.xpath("tr | */tr")]):
            return
        widths = _widths(rows, self.width)
        for number, (row, sources) in enumerate(zip(self._grid(widths, len(rows)).rows, rows, strict=True)):
            heading = bool(sources) and sources[0].getparent().getparent().tag == "thead"
            if heading:
                row._tr.get_or_add_trPr().append(element("tblHeader"))
            cells, place = row.cells, 0
            for source in sources:
                span = _span(source)
                cell = cells[place].merge(cells[place + span - 1]) if span > 1 else cells[place]
                width, place = sum(widths[place : place + span]) - Mm(2), place + span
                flow = Flow(self.document, cell, width, "Table Heading" if heading else "Table Text")
                flow.fill_cell(source, node, rule=styles.MUTED if heading else styles.RULE)
                # A short table stays on one page.
                for paragraph in cell.paragraphs if len(rows) <= 12 and number < len(rows) - 1 else ():
                    paragraph.paragraph_format.keep_with_next = True

    def fill_cell(self, source: Any, table: Any, rule: str) -> None:
        borders = element("tcBorders")
        borders.append(element("bottom", val="single", sz=4, color=rule))
        fills = [shading(styles.FILLS[name]) for name in source.classes if name in styles.FILLS]
        self.holder._tc.get_or_add_tcPr().extend([borders, *fills])
        if "bars" in table.classes or "track" in source.classes:
            self.holder._tc.tcPr.append(element("vAlign", val="center"))
        self.right = not {"n", "figure"}.isdisjoint(source.classes) or "right" in source.get("style", "")
        listing = "counts" in table.classes or table.find("colgroup") is not None
        self.right |= listing and source.tag == "td" and _span(source) == 1
        self.format = Format(code="hashes" in table.classes and source.tag == "td").within(source)
        if "sheet" in table.classes and source.tag == "th":
            self.format = self.format._replace(colour=styles.MUTED)
        self.add_children(source)
        if self.unused is not None:
            self._paragraph(None)


def _span(cell: Any) -> int:
    return int(cell.get("colspan", 1))


def _widths(rows: list[list[Any]], total: int) -> list[int]:
    """Each column gets room for its longest word, and a share of the rest that follows its longest text."""
    count = max(sum(map(_span, row)) for row in rows)
    least, most = [3.0] * count, [3.0] * count
    for row in rows:
        for place, cell in enumerate(row if len(row) == count else ()):
            words = cell.text_content().split() or [""]
            least[place] = max(least[place], min(max(map(len, words)), 20) + 2)
            most[place] = max(most[place], least[place], min(len(" ".join(words)), 70) + 2)
            if "track" in cell.classes:
                least[place], most[place] = 20, max(most[place], 45)
    room = total / Pt(5)  # in characters
    spare = max(room - sum(least), 0) / max(sum(most) - sum(least), 1)
    shares = [low + min(spare, 1) * (high - low) for low, high in zip(least, most, strict=True)]
    return [round(total * share / sum(shares)) for share in shares]
