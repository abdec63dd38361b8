"""Users' text stays text in Markdown."""

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from claimforge.reports import escaping
from claimforge.reports.commentary import Commentary

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PARSER.validateLink = lambda url: True
PIECES = [
    *"\\`*_[]()<>|~#$&!-+=.:1a \n",
    "```",
    "<b>",
    "&amp;",
    "![a](http://a)",
    "[a](http://a)",
    "[a](javascript:a)",
    "1. ",
    "\n\n",
]
markup = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def kinds(text):
    return {token.type for block in PARSER.parse(text) for token in (block, *(block.children or []))}


@settings(derandomize=True, max_examples=400, deadline=None)
@given(markup)
def test_escaped_text_reads_back_as_itself(text):
    written = escaping.markdown(text)
    assert kinds(written) <= {"paragraph_open", "inline", "text", "paragraph_close"}
    read = "".join(child.content for block in PARSER.parse(written) for child in block.children or [])
    assert read.split() == text.split()


@settings(derandomize=True, max_examples=400, deadline=None)
@given(markup)
def test_neither_commentary_nor_code_spans_make_html_or_images(text):
    for written in (Commentary(text).markdown(), escaping.markdown_with_code(text)):
        assert not kinds(written) & {"html_inline", "html_block", "image"}
        assert 'href="javascript' not in PARSER.render(written)


def test_names_make_no_markup(hostile, hostile_text, render):
    text = render([hostile, hostile], "md", title=hostile_text, client=hostile_text)
    assert not kinds(text) & {"html_inline", "html_block", "image", "link_open"}
    assert PARSER.render(text).count("<h1>") == 1
    assert PARSER.render(text).count("<td>") == 12


def test_commentary_keeps_its_structure():
    source = "# Scope\n\nSee **this** [page](https://example.org).\n\n1. one\n   - `two`\n\n"
    source += "| a | b |\n|---|---|\n| 1 | 2 |"
    assert Commentary(source).markdown() == (
        "### Scope\n\nSee **this** [page](https://example.org).\n\n1. one\n   - `two`\n\n"
        "| a   | b   |\n| --- | --- |\n| 1   | 2   |"
    )
