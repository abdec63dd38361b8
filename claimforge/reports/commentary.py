"""The auditor's own Markdown: checked against the evidence, then written out safely.

Raw HTML is shown as text, an image as its description, and only web and mail links stay links.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup

from claimforge.reports import escaping
from claimforge.reports.escaping import Written

LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
FIRST_HEADING = 3
"""The report's own title and section headings are levels 1 and 2."""


@dataclass(frozen=True)
class Commentary:
    text: str

    def html(self) -> Markup:
        parser = _parser()
        return Markup(parser.renderer.render(self._tokens(), parser.options, {}))

    def markdown(self) -> Written:
        return Written(_blocks(SyntaxTreeNode(self._tokens()).children))

    def _tokens(self) -> list[Token]:
        tokens = _parser().parse(escaping.visible(self.text))
        headings = [token for token in tokens if token.type.startswith("heading_")]
        levels = sorted({token.tag for token in headings})
        for token in headings:
            token.tag = f"h{min(6, FIRST_HEADING + levels.index(token.tag))}"
        for token in tokens:
            for child in token.children or []:
                if child.type == "image":
                    child.type, child.content, child.children = "text", f"[image: {child.content}]", None
        return tokens


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.validateLink = lambda url: bool(LINK.match(url))  # type: ignore[method-assign]
    return parser


def _blocks(nodes: Sequence[SyntaxTreeNode]) -> str:
    return "\n\n".join(map(_block, nodes))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "heading":
            return f"{'#' * int(node.tag[1])} {_inline(node)}"
        case "blockquote":
            return textwrap.indent(_blocks(node.children), "> ", lambda _: True)
        case "bullet_list" | "ordered_list":
            start = int(node.attrs.get("start", 1))
            markers = (
                f"{n}." if node.type == "ordered_list" else "-"
                for n in range(start, start + len(node.children))
            )
            return "\n".join(_item(marker, item) for marker, item in zip(markers, node.children, strict=True))
        case "fence" | "code_block":
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", node.content))])
            return f"{fence}\n{node.content.rstrip()}\n{fence}"
        case "table":
            head, *body = (
                [_inline(cell) for cell in row.children] for row in node.walk() if row.type == "tr"
            )
            return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *body))
        case "hr":
            return "***"
    return _inline(node)


def _item(marker: str, item: SyntaxTreeNode) -> str:
    return marker + textwrap.indent(_blocks(item.children), " " * (len(marker) + 1))[len(marker) :]


def _inline(node: SyntaxTreeNode) -> str:
    inner = "".join(map(_inline, node.children))
    match node.type:
        case "text":
            # A "!" before a link would make an image of it.
            return re.sub("!$", r"\\!", escaping.markdown(node.content))
        case "code_inline":
            return escaping.markdown_code(node.content)
        case "softbreak" | "hardbreak":
            return " "
        case "em" | "strong" | "s":
            return f"{node.markup}{inner}{node.markup}"
        case "link":
            return f"[{inner}](<{node.attrs['href']}>)"
    return inner
