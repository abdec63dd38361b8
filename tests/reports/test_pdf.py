"""The PDF's pages, and that making it reads nothing else."""

import http.server
import re
import subprocess
import sys
import threading

import pypdfium2
import pytest

from claimforge import InputError
from claimforge.reports import report

MARGIN = 45  # points; the page's own is 18 mm


@pytest.fixture
def server():
    """A local server, and the list of paths that it was asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


def texts(pdf):
    return [page.get_textpage().get_text_range() for page in pdf]


@pytest.mark.usefixtures("pango")
@pytest.mark.parametrize(("paper", "size"), [("a4", (595, 842)), ("Letter", (612, 792))])
def test_pages_are_numbered_and_listed(bundles, tmp_path, paper, size):
    bundle = bundles["overturned"]
    pdf = pypdfium2.PdfDocument(report(bundle, tmp_path / "r.pdf", paper=paper))
    pages = texts(pdf)
    assert tuple(map(round, pdf[0].get_size())) == size
    assert all(f"Page {n} of {len(pages)}" in text for n, text in enumerate(pages, 1))
    assert "Run the audit again" in pages[0]
    listed = int(re.search(r"Checks[ .]+(\d+)", pages[1])[1])
    assert "5 Checks" in pages[listed - 1]
    attachment = pdf.get_attachment(0)
    assert (attachment.get_name(), bytes(attachment.get_data())) == ("evidence.json", bundle.evidence_json)


@pytest.mark.usefixtures("pango")
def test_columns_that_meet_the_end_of_a_page_appear_once(bundles, tmp_path):
    """The same two columns, pushed a little further down each page."""
    (tmp_path / "report.html").write_text(
        '{% import "html/pieces.html" as pieces %}{% set e = parts[0].evidence %}'
        '<style>{% include "css/report.css" %}'
        '{% include "css/print.css" %}</style>'
        '{% for mm in range(160, 260, 8) %}<div style="break-before: page; height: {{ mm }}mm"></div>'
        '{% include "html/threat.html" %}{% endfor %}'
    )
    text = "".join(
        texts(pypdfium2.PdfDocument(report(bundles["stands"], tmp_path / "r.pdf", templates=tmp_path)))
    )
    assert [text.count(words) for words in ("The sample", "Any wrong answer", "none excluded")] == [13] * 3


@pytest.mark.usefixtures("pango")
def test_nothing_is_clipped(hostile, hostile_text, tmp_path):
    commentary = f"```\n{'x' * 400}\n```\n\n| a | b |\n|---|---|\n| {'y' * 300} | z |"
    pdf = pypdfium2.PdfDocument(
        report(hostile, tmp_path / "r.pdf", title=hostile_text, commentary=commentary)
    )
    for page in pdf:
        text = page.get_textpage()
        for left, bottom, right, top in map(text.get_rect, range(text.count_rects())):
            assert MARGIN < left < right < page.get_width() - MARGIN
            assert 0 < bottom <= top < page.get_height()


@pytest.mark.usefixtures("pango")
def test_commentary_and_logo_fetch_nothing(bundles, tmp_path, server):
    url, asked = server
    secret, logo = tmp_path / "secret.txt", tmp_path / "logo.svg"
    secret.write_text("secret")
    logo.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><image href="{url}/in-logo"/></svg>'
    )
    commentary = (
        f'![a]({url}/a.png) <img src="{url}/b.png">\n\n<link rel="attachment" href="{secret.as_uri()}">'
    )
    pdf = pypdfium2.PdfDocument(
        report(bundles["stands"], tmp_path / "r.pdf", commentary=commentary, logo=logo)
    )
    assert asked == []
    assert pdf.count_attachments() == 1


@pytest.mark.usefixtures("pango")
def test_a_theme_that_loads_from_outside_is_refused(bundles, tmp_path, server):
    url, asked = server
    (tmp_path / "theme.css").write_text(f'@import "{url}/more.css";')
    with pytest.raises(InputError, match="loads nothing from outside"):
        report(bundles["stands"], tmp_path / "r.pdf", templates=tmp_path)
    assert asked == []


def test_a_missing_pango_gives_one_line(tmp_path):
    (tmp_path / "weasyprint.py").write_text("print('a banner')\nraise OSError('cannot load library')")
    command = [sys.executable, "-m", "claimforge", "report", "run", "--out", "r.pdf"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "apt install libpango" in done.stderr
