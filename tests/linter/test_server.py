"""`claimforge server`, through a language client on its standard input and output."""

import asyncio
import sys

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from synthetic import make_bundle

from claimforge.evidence.bundle import write_bundle

SECTION = "😀 Our model is robust.\n\nOur model keeps 64.0\\% robust accuracy.\n"


async def edit(folder):
    client, published = LanguageClient("test", "1"), asyncio.Queue()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
        lambda params: published.put_nowait(params.diagnostics)
    )
    await client.start_io(
        sys.executable, "-m", "claimforge", "server", "--reader", "stock", "--evidence", str(folder / "run")
    )
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    client.initialized(lsp.InitializedParams())
    try:
        uri = (folder / "parts" / "results.tex").as_uri()
        name = lsp.TextDocumentIdentifier(uri)
        client.text_document_did_open(
            lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "latex", 1, SECTION))
        )
        verdict, mismatch = await published.get()  # and no missing scope: the main file has it
        assert (verdict.code, verdict.range.start, mismatch.code) == ("CL101", lsp.Position(0, 13), "CL401")

        hover = await client.text_document_hover_async(lsp.HoverParams(name, lsp.Position(2, 17)))
        assert "126 of 200" in hover.contents.value
        (action,) = await client.text_document_code_action_async(
            lsp.CodeActionParams(name, mismatch.range, lsp.CodeActionContext([]))
        )
        (fix,) = action.edit.changes[uri]
        assert fix.new_text == "63.0"

        change = lsp.TextDocumentContentChangePartial(fix.range, fix.new_text)
        client.text_document_did_change(
            lsp.DidChangeTextDocumentParams(lsp.VersionedTextDocumentIdentifier(2, uri), [change])
        )
        assert [each.code for each in await published.get()] == ["CL101"]
        client.text_document_did_close(lsp.DidCloseTextDocumentParams(name))
        assert not await published.get()
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


def test_an_unsaved_section_is_linted_with_its_paper_and_fixed(tmp_path):
    write_bundle(make_bundle("stands", 200), tmp_path / "run")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "results.tex").write_text("Nothing is written yet, on disk.")
    setup = r"We attack 200 test images in $[0,1]$ with 240-step PGD at $\ell_\infty$ $\epsilon=8/255$."
    (tmp_path / "main.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{setup}\input{{parts/results}}\end{{document}}"
    )
    asyncio.run(asyncio.wait_for(edit(tmp_path), 120))
