"""LaTeX, with its macros expanded and its `\\input` files followed.

Maths is read as text and nothing waits for a closing `$`, so a slip in the markup hides no prose.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from claimforge.linter.document import Block, Document, Kind, Source, Text
from claimforge.linter.readers import latex_commands as known
from claimforge.linter.readers.files import columns_spanned, load
from claimforge.linter.readers.latex_macros import Macro, built_in, read_definition
from claimforge.linter.readers.latex_tokens import Stream, Token, spelled, tokenize

LIGATURES = {"``": "“", "''": "”", "---": "—", "--": "–"}
LIGATURE = re.compile("(``|''|---|--)")
MARKS = {"~": " ", "{": "", "}": "", "$": "", "_": "", "&": " "}
EXPORTED = re.compile(r"\\cf[A-Z]")
INLINE_INPUT = 200  # a file this short holds a value, and is read as part of the sentence around it


def read(source: Source, values: Mapping[str, str] | None = None) -> Document:
    reader = _Reader(source, values or {})
    document = reader.read()
    exported = {
        name[1:]: macro
        for name, macro in reader.macros.items()
        if EXPORTED.match(name) and not macro.arguments
    }
    document.macros = {name: plain_text(spelled(macro.body)) for name, macro in exported.items()}
    return document


def plain_text(markup: str) -> str:
    return " ".join(block.text.string.strip() for block in _Reader(Source("", markup), {}).read().blocks)


class _Reader:
    def __init__(self, source: Source, values: Mapping[str, str]) -> None:
        self.document = Document()
        self.values = values
        self.stream = Stream()
        self.macros: dict[str, Macro] = {}
        self.seen = {Path(source.path).resolve()} if source.path else set()
        self.kind: Kind = "prose"
        self.text = Text(source)
        self.interrupted: list[tuple[Kind, Text]] = []  # by a heading, caption or footnote
        self.rows: list[list[Text]] = []
        self.tabulars = 0  # how many are open
        self.span = 1  # of the cell being read
        self.float_start = 0
        self.stream.feed(self._tokens(source))

    def read(self) -> Document:
        while self.stream:
            token = self.stream.take()
            getattr(self, f"_on_{token.kind}")(token)
        self._close_table()
        self._flush()
        return self.document

    def _tokens(self, source: Source) -> list[Token]:
        source.format = "latex"
        tokens = tokenize(source)
        self.document.sources.append(source)
        self.document.comments += [token.span for token in tokens if token.kind == "comment"]
        return tokens

    def _write(self, string: str, token: Token) -> None:
        if token.source is not self.text.source:
            self._flush(self.kind)
            self.text = Text(token.source)
        self.text.add(string, token.start, token.end)

    def _flush(self, kind: Kind = "prose") -> None:
        self.document.add(self.kind, self.text)
        self.kind, self.text = kind, Text(self.text.source)

    def _on_text(self, token: Token) -> None:
        if not LIGATURE.search(token.text) or len(token.text) != token.end - token.start:
            return self._write(LIGATURE.sub(lambda found: LIGATURES[found[0]], token.text), token)
        start = token.start
        for part in LIGATURE.split(token.text):
            self._write(LIGATURES.get(part, part), token._replace(start=start, end=start + len(part)))
            start += len(part)
        return None

    def _on_newline(self, token: Token) -> None:
        self._write(" ", token)

    def _on_par(self, token: Token) -> None:
        if not self.tabulars:
            self._flush("quote" if self.kind == "quote" else "prose")

    def _on_comment(self, token: Token) -> None:
        """Comments leave nothing, nor do addresses and stray parameters."""

    _on_url = _on_parameter = _on_comment

    def _on_code(self, token: Token) -> None:
        self._write(f"`{token.text[token.text.index(token.text[-1]) + 1 : -1]}`", token)

    def _on_verbatim(self, token: Token) -> None:
        if not token.text.startswith("\\begin{comment}"):
            self.document.add("code", Text(token.source, token.text, token.start))

    def _on_mark(self, token: Token) -> None:
        if token.text == "&" and self.tabulars == 1:
            self._close_cell()
        else:
            self._write(MARKS.get(token.text, token.text), token)

    def _on_resume(self, token: Token) -> None:
        if self.interrupted:
            self._flush()
            self.kind, self.text = self.interrupted.pop()

    def _on_command(self, token: Token) -> None:
        name = token.text.removesuffix("*")
        if name in ("\\begin", "\\end"):
            (self._begin if name == "\\begin" else self._end)(spelled(self.stream.group() or []), token)
        elif name in known.HEADINGS or name in ("\\caption", "\\footnote"):
            self._aside(
                token, "heading" if name in known.HEADINGS else "caption" if "caption" in name else "prose"
            )
        elif macro := built_in(name) or self.macros.get(name):
            macro.expand(token, self.stream)
        elif name[1:] in self.values:
            self._write(self.values[name[1:]], token)
        elif name in known.SYMBOLS:
            self._write(known.SYMBOLS[name], token)
        elif name in known.DEFINITIONS:
            self.macros.update(filter(None, [read_definition(self.stream)]))
        elif name in known.INPUTS:
            self._input(token)
        else:
            self._structure(name, token)

    def _structure(self, name: str, token: Token) -> None:
        if name in ("\\\\", "\\tabularnewline"):
            self._line_break(token)
        elif name == "\\item":
            self._flush("item")
        elif name == "\\par":
            self._on_par(token)
        elif name == "\\multicolumn":
            self.span = columns_spanned(spelled(self.stream.argument()))
            self.stream.argument()
        elif name in ("\\makecell", "\\shortstack", "\\thead"):
            self._one_cell()
        elif name == "\\cmidrule":
            if self.stream.peek().startswith("("):
                self.stream.take()
            self.stream.group()
        elif name == "\\iffalse":
            self._skip_conditional(token)
        elif self.stream.peek() != "{":
            self._write(name[1:], token)  # defined elsewhere: `\ours` and `\linf` say what they mean
        elif (group := self.stream.group(long=True)) is not None:
            self.stream.push(group or [token.saying(name[1:])])

    def _aside(self, token: Token, kind: Kind) -> None:
        self.stream.option()
        self.stream.push([*self.stream.argument(long=True), token._replace(kind="resume", text="")])
        if kind == "heading":
            self._flush()
        self.interrupted.append((self.kind, self.text))
        self.kind, self.text = kind, Text(token.source)

    def _skip_conditional(self, token: Token) -> None:
        skipped = []
        while self.stream and self.stream.peek() not in ("\\fi", "\\else"):
            skipped.append(self.stream.take())
        if not self.stream:
            self.stream.push(skipped)

    def _begin(self, name: str, token: Token) -> None:
        title = self.stream.option() if self.stream.peek() == "[" else None
        bare = name.removesuffix("*")
        if name in known.TABULARS or name == "array":
            for _ in range(known.TABULARS.get(name, 1)):
                self.stream.group()
        if name in known.TABULARS:
            if not self.tabulars:
                self._flush()
                self.rows = [[]]
            self.tabulars += 1
        elif bare not in known.EQUATIONS and not self.tabulars:
            self._flush("quote" if bare in ("quote", "quotation") else "prose")
            if bare in known.FORMAL:
                self.stream.push([token.saying(f"{bare.title()} "), *(title or []), token.saying(": ")])
            elif "table" in bare:
                self.float_start = len(self.document.blocks)

    def _end(self, name: str, token: Token) -> None:
        if name in known.TABULARS and self.tabulars > 1:
            self.tabulars -= 1
        elif name in known.TABULARS:
            self._close_table()
        elif name.removesuffix("*") not in known.EQUATIONS and not self.tabulars:
            self._flush()
            if "table" in name:
                _attach_caption(self.document.blocks[self.float_start :])
                self.float_start = len(self.document.blocks)

    def _line_break(self, token: Token) -> None:
        if self.stream.peek() == "[":
            self.stream.option()
        if self.tabulars == 1:
            self._close_cell()
            self.rows.append([])
        else:
            self._write(" " if self.tabulars else "\n", token)

    def _one_cell(self) -> None:
        self.stream.option()
        self.stream.push([t.saying(" ") if t.text == "\\\\" else t for t in self.stream.argument()])

    def _close_cell(self) -> None:
        self.rows[-1] += [self.text] * self.span
        self.text, self.span = Text(self.text.source), 1

    def _close_table(self) -> None:
        if self.tabulars:
            self._close_cell()
            self.document.add_table(self.rows, Text(self.text.source))
            self.tabulars = 0

    def _input(self, token: Token) -> None:
        group = self.stream.group()
        name = spelled([self.stream.take()] if group is None and self.stream else group or [])
        call = token._replace(end=max(token.end, self.stream.end))
        path = self._find(name, token.source)
        if path is None:
            self.document.unread.append((call.span, f"{name} was not found, so it was not read"))
        elif path.stat().st_size < INLINE_INPUT and not _has_prose(source := load(path)):
            Macro(0, tokenize(source)).expand(call, self.stream)
        elif path.resolve() not in self.seen:
            self.seen.add(path.resolve())
            self.stream.feed(self._tokens(load(path)))

    def _find(self, name: str, parent: Source) -> Path | None:
        """TeX looks beside the main file. A section linted alone has that file a folder up."""
        main = Path(self.document.sources[0].path)
        folders = (main.parent, Path(parent.path).parent, main.parent / "..") if self.seen else ()
        paths = (os.path.normpath(folder / file) for folder in folders for file in (f"{name}.tex", name))
        return next((Path(path) for path in paths if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)


def _has_prose(source: Source) -> bool:
    return len(source.text.split()) > 2 or "\\input" in source.text


def _attach_caption(blocks: list[Block]) -> None:
    caption = next((block.text for block in blocks if block.kind == "caption"), None)
    for block in blocks:
        if caption and block.kind == "table":
            block.text = caption
