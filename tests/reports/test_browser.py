"""The HTML report in Chromium, on a phone and on a desk."""

import pytest

from claimforge.reports import report

OVERFLOWING = """() => [...document.querySelectorAll('body *')]
    .filter(e => !e.closest('.scroll') && e.getBoundingClientRect().right > innerWidth)
    .map(e => e.outerHTML)"""
BROKEN_LINKS = "() => [...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length"
HEADINGS = "() => [...document.querySelectorAll('h1,h2,h3,h4,h5,h6')].map(h => +h.tagName[1])"
LEAST_CONTRAST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(v => v / 255)
        .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
        .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
    const behind = e => { const c = getComputedStyle(e).backgroundColor;
        return c === 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : c; };
    return Math.min(...[...document.querySelectorAll('body *:not([aria-hidden])')]
        .filter(e => [...e.childNodes].some(n => n.nodeType === 3 && n.data.trim()))
        .map(e => light(getComputedStyle(e).color) / light(behind(e))).map(r => Math.max(r, 1 / r)));
}"""


@pytest.fixture(scope="module")
def browser(program):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    def open_report(runs, width, **options):
        page = browser.new_page(viewport={"width": width, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        address = report(runs, tmp_path / "r.html", **options).as_uri()
        page.goto(address)
        assert [url for url in requests if not url.startswith("data:")] == [address]
        return page

    return open_report


@pytest.mark.parametrize("width", [360, 1366])
def test_the_page_fits_and_is_accessible(visit, bundles, tabular, width):
    page = visit([*bundles.values(), tabular], width, client="A client", commentary="# Notes\n\nSome text.")
    assert page.evaluate(OVERFLOWING) == []
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && i.alt > '')").count(False) == 0
    assert page.locator(".chart img").count() >= 12
    assert page.evaluate(BROKEN_LINKS) == 0
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    levels = page.evaluate(HEADINGS)
    assert all(level <= before + 1 for before, level in zip([0, *levels], levels, strict=False))
    page.get_by_role("navigation").get_by_role("link", name="B5").click()
    assert 0 <= page.locator("#checksB").bounding_box()["y"] < 100


@pytest.mark.parametrize("width", [360, 1366])
def test_names_and_commentary_stay_text(visit, hostile, hostile_text, width):
    page = visit(hostile, width, title=hostile_text, client=hostile_text, commentary=hostile_text)
    assert page.locator("script").count() == 0
    assert page.locator("img:not([src^='data:'])").count() == 0
    assert page.locator("h1").text_content() == hostile_text
    assert "<script>" in page.locator("#commentary").text_content()
    assert page.evaluate(OVERFLOWING) == []
