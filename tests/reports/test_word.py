"""The Word report holds the content of the HTML one, as parts that Word can edit."""

import re
import subprocess
import zipfile

import docx
import pypdfium2
import pytest
from lxml import html

from claimforge import InputError
from claimforge.reports import report


def text_of(path):
    return " ".join("".join(p.xpath(".//w:t/text()")) for p in docx.Document(path).element.xpath("//w:p"))


@pytest.mark.parametrize("kind", ["audit", "comparison", "table", "study", "hostile"])
def test_no_word_of_the_html_is_lost(bundles, tabular, small, hostile, render, tmp_path, kind):
    runs = {"audit": bundles["overturned"], "comparison": list(bundles.values())[1:], "table": tabular}
    runs = (runs | {"study": small, "hostile": hostile})[kind]
    body = html.document_fromstring(render(runs, "html")).body
    body.find(".//nav").drop_tree()
    rest = re.sub(r"[\s·]", "", text_of(report(runs, tmp_path / "r.docx"))).lower()
    assert rest == re.sub(r"[\s·]", "", body.text_content()).lower()


def test_headings_lists_links_and_pictures_are_words_own(bundles, tmp_path):
    commentary = (
        "# Scope\n\n3. *three*\n   - inner\n\nSee [our terms](https://example.org/t).\n\n```\na\n b\n```"
    )
    path = report(
        bundles["stands"], tmp_path / "r.docx", commentary=commentary, auditor="Firm", paper="letter"
    )
    document = docx.Document(path)
    styles = {paragraph.text.strip(): paragraph.style.name for paragraph in document.paragraphs}
    wanted = {"1 Findings": "Heading 1", "Scope": "Heading 2", "three": "List Number", "a\n b": "Code Block"}
    assert wanted.items() <= styles.items()
    assert [link.url for p in document.paragraphs for link in p.hyperlinks] == ["https://example.org/t"]
    assert (document.core_properties.author, round(document.sections[0].page_height.inches)) == ("Firm", 11)
    assert any(alt.startswith("Step chart") for alt in document.element.xpath("//wp:docPr/@descr"))
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(path).namelist() if "media" in name} == {
        "png"
    }


def test_it_repeats_and_an_edited_one_is_kept(bundles, tmp_path):
    first = report(bundles["withheld"], path := tmp_path / "r.docx").read_bytes()
    assert report(bundles["withheld"], path).read_bytes() == first
    (document := docx.Document(path)).add_paragraph("My own conclusion.")
    document.save(path)
    with pytest.raises(InputError, match="left alone"):
        report(bundles["withheld"], path)


@pytest.mark.usefixtures("pango")
def test_an_office_program_opens_it_with_the_summary_on_page_one(small, program, tmp_path):
    (logo := tmp_path / "logo.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><rect width="9" height="9"/></svg>'
    )
    report(small, tmp_path / "r.docx", logo=logo)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [program("soffice"), "--headless", profile, "--convert-to", "pdf", "r.docx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    pages = [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(tmp_path / "r.pdf")]
    assert "Root causes" in pages[0] and pages[1].startswith("1 Findings")
