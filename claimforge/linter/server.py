"""A language server: diagnostics as one types, the basis of a number on hover, and the safe fixes as actions."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path

from claimforge.errors import InputError
from claimforge.linter.diagnostic import Diagnostic
from claimforge.linter.document import Document, Span
from claimforge.linter.engine import Review
from claimforge.linter.readers import SUFFIXES
from claimforge.linter.readers.files import UNSAVED

# Reads a file and reviews it. It gives the documents read, or raises InputError.
Reviewer = Callable[[Path], tuple[list[Document], Review]]

PAUSE = 0.02  # seconds to wait, so that keystrokes that are already on their way are linted together
EDITABLE = {"markdown", "latex", "text", "html", "rst", "typst"}


class Server(LanguageServer):
    def __init__(self, reviewer: Reviewer, version: str) -> None:
        super().__init__("claimforge", version)
        self._reviewer = reviewer
        self._mains: dict[Path, Path] = {}  # the LaTeX file that inputs each section
        self._reviews: dict[Path, Review] = {}
        self._waiting: dict[str, asyncio.TimerHandle] = {}

    def path(self, uri: str) -> Path:
        return Path(self.workspace.get_text_document(uri).path).resolve()

    def changed(self, uri: str) -> None:
        if SUFFIXES.get(self.path(uri).suffix.lower()) in EDITABLE:
            UNSAVED[self.path(uri)] = self.workspace.get_text_document(uri).source
            self._reviews.pop(self.path(uri), None)
            if waiting := self._waiting.get(uri):
                waiting.cancel()
            self._waiting[uri] = asyncio.get_running_loop().call_later(PAUSE, self._lint, uri)

    def closed(self, uri: str) -> None:
        if waiting := self._waiting.pop(uri, None):
            waiting.cancel()
        for known in (UNSAVED, self._reviews, self._mains):
            known.pop(self.path(uri), None)
        self._publish(uri, [])

    def _lint(self, uri: str) -> None:
        path = self.path(uri)
        try:
            documents, review = self._review(path)
        except (InputError, OSError) as error:  # an unreadable draft must not look clean
            start = lsp.Position(0, 0)
            self._publish(
                uri,
                [
                    lsp.Diagnostic(
                        lsp.Range(start, start), str(error), lsp.DiagnosticSeverity.Error, source="claimforge"
                    )
                ],
            )
            return
        paths = {Path(source.path).resolve() for document in documents for source in document.sources}
        uris = {self.path(each): each for each in self.workspace.text_documents}
        for each in (paths | {path}) & UNSAVED.keys():
            self._reviews[each] = review
            own = uris.get(each) or from_fs_path(str(each)) or uri
            self._publish(
                own, [self._diagnostic(found) for found in review.diagnostics if Path(found.path) == each]
            )

    def _review(self, path: Path) -> tuple[list[Document], Review]:
        """A LaTeX section is linted as part of the nearest main file that inputs it."""
        candidates = [self._mains[path]] if path in self._mains else []
        if not candidates and path.suffix == ".tex" and "\\documentclass" not in UNSAVED[path]:
            files = (file for folder in path.parents[:3] for file in sorted(folder.glob("*.tex")))
            candidates = [file for file in files if file != path and b"\\documentclass" in file.read_bytes()]
        for main in candidates:
            documents, review = self._reviewer(main)
            if any(Path(source.path) == path for document in documents for source in document.sources):
                self._mains[path] = main
                return documents, review
        self._mains[path] = path
        return self._reviewer(path)

    def _publish(self, uri: str, diagnostics: list[lsp.Diagnostic]) -> None:
        version = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics, version))

    def _range(self, span: Span) -> lsp.Range:
        def position(offset: int) -> lsp.Position:
            line, column = span.source.locate(offset)
            return lsp.Position(
                line - 1,
                self.workspace.position_codec.client_num_units(
                    span.source.text[offset - column + 1 : offset]
                ),
            )

        return lsp.Range(position(span.start), position(span.end))

    def _diagnostic(self, found: Diagnostic) -> lsp.Diagnostic:
        severity = (
            lsp.DiagnosticSeverity.Error if found.severity == "error" else lsp.DiagnosticSeverity.Warning
        )
        advice = (
            f"Try: {found.suggestion}" if found.suggestion and found.code.startswith("CL1") else found.help
        )
        return lsp.Diagnostic(
            self._range(found.span), f"{found.message}\n{advice}", severity, found.code, source="claimforge"
        )

    def _touches(self, span: Span, uri: str, asked: lsp.Range) -> bool:
        if Path(span.source.path) != self.path(uri):
            return False
        own = self._range(span)
        return own.start <= asked.end and asked.start <= own.end

    def hover(self, uri: str, position: lsp.Position) -> lsp.Hover | None:
        claims = self._reviews.get(self.path(uri), Review()).claims
        here = [
            c
            for c in claims
            if c.line <= position.line + 1 <= c.end_line
            and self._touches(c.span, uri, lsp.Range(position, position))
        ]
        if not here:
            return None
        claim = min(here, key=lambda claim: claim.span.end - claim.span.start)
        text = f"{claim.status} {claim.kind}: {claim.basis}"
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, text), self._range(claim.span))

    def actions(self, uri: str, asked: lsp.Range) -> list[lsp.CodeAction]:
        return [
            lsp.CodeAction(
                f"Change {found.fix.span.text} to {found.fix.text}, as in the evidence",
                lsp.CodeActionKind.QuickFix,
                [self._diagnostic(found)],
                is_preferred=True,
                edit=lsp.WorkspaceEdit({uri: [lsp.TextEdit(self._range(found.fix.span), found.fix.text)]}),
            )
            for found in self._reviews.get(self.path(uri), Review()).diagnostics
            if found.fix and self._touches(found.span, uri, asked)
        ]


def serve(reviewer: Reviewer, version: str) -> None:
    server = Server(reviewer, version)

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: lsp.DidOpenTextDocumentParams | lsp.DidChangeTextDocumentParams) -> None:
        server.changed(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: lsp.DidCloseTextDocumentParams) -> None:
        server.closed(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_HOVER)
    def hover(params: lsp.HoverParams) -> lsp.Hover | None:
        return server.hover(params.text_document.uri, params.position)

    @server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix]))
    def actions(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        return server.actions(params.text_document.uri, params.range)

    server.start_io()
