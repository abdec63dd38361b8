"""The auditor's own Markdown: checked against the evidence, then written out safely.

Raw HTML is shown as text, an image as its description, and only web and mail links stay links.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from claimforge.errors import InputError
from claimforge.evidence.bundle import BundleLike
from claimforge.reports import escaping
from claimforge.reports.escaping import Written

LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
COMMENT = re.compile(r"<!--(.*?)(?:-->|\Z)", re.DOTALL)
SUPPRESSION = re.compile(r"\W+claimforge:")
SCOPE_RULES = ("missing-scope", "partial-scope", "unscoped-comparison")
"""The report around the commentary states all six parts, so the commentary need not."""
FIRST_HEADING = 3
"""The report's own title and section headings are levels 1 and 2."""


@dataclass(frozen=True)
class Commentary:
    text: str

    def html(self) -> Markup:
        parser = _parser()
        return Markup(parser.renderer.render(self._tokens(), parser.options, {}))

    def markdown(self) -> Written:
        from mdformat.plugins import PARSER_EXTENSIONS
        from mdformat.renderer import MDRenderer

        options = {
            "mdformat": {"number": True},
            "parser_extension": [PARSER_EXTENSIONS[n] for n in ("gfm", "tables")],
        }
        return Written(MDRenderer().render(self._tokens(), options, {}).strip("\n"))

    def _tokens(self) -> list[Token]:
        tokens = _parser().parse(escaping.visible(self.text))
        headings = [token for token in tokens if token.type.startswith("heading_")]
        levels = sorted({token.tag for token in headings})
        for token in headings:
            level = min(6, FIRST_HEADING + levels.index(token.tag))
            token.tag, token.markup = f"h{level}", "#" * level
        for token in tokens:
            if token.children:
                token.children = [_as_text(child) for child in token.children]
        return [plain for token in tokens for plain in _as_paragraph(token)]


def checked(text: str, name: str, evidence: Sequence[BundleLike]) -> Commentary:
    """Raises InputError, with each place and reason, if the linter finds an error in `text`."""
    from claimforge.linter import lint

    diagnostics = lint(text, evidence=evidence, reader="offline")
    errors = [found for found in diagnostics if found.severity == "error" and found.name not in SCOPE_RULES]
    if errors:
        places = "".join(f"\n  {replace(error, path=name)}" for error in errors)
        raise InputError(
            f"the commentary claims more than the evidence supports; no report was written:{places}"
        )
    return Commentary(text)


def _without_comments(html: str) -> str:
    """A comment is private, unless it switches a lint rule off: the reader is owed that, and its reason."""
    return COMMENT.sub(lambda found: f"[{found[1].strip()}]" if SUPPRESSION.match(found[0]) else "", html)


def _as_text(token: Token) -> Token:
    if token.type == "image":
        return Token("text", "", 0, content=f"[image: {token.content}]")
    if token.type in ("html_inline", "html_block"):
        return Token("text", "", 0, content=_without_comments(token.content))
    return token


def _as_paragraph(token: Token) -> list[Token]:
    if token.type != "html_block":
        return [token]
    text = _as_text(token)
    text.content = text.content.strip()
    inline = Token("inline", "", 0, children=[text])
    return (
        [Token("paragraph_open", "p", 1), inline, Token("paragraph_close", "p", -1)] if text.content else []
    )


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.validateLink = lambda url: bool(LINK.match(url))  # type: ignore[method-assign]
    return parser
