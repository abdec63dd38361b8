"""A report replaces nothing but a report that nobody has edited."""

import os

import pytest

import claimforge as cf
from claimforge.evidence import stamps

SUFFIXES = ["html", "md", "tex", "pdf"]


@pytest.fixture(params=SUFFIXES)
def path(request, tmp_path):
    if request.param == "pdf":
        request.getfixturevalue("pango")
    return tmp_path / f"paper.{request.param}"


def test_only_an_unedited_report_is_replaced(bundles, path):
    path.write_text("My own text, about claimforge 0.1.0.\n")
    with pytest.raises(cf.InputError, match="is not a report"):
        cf.report(bundles["stands"], path)
    assert path.read_text().startswith("My own")

    first = cf.report(bundles["withheld"], path, overwrite=True).read_bytes()
    second = cf.report(bundles["stands"], path).read_bytes()
    assert first != second

    middle = len(second) // 2
    for edited in (b"Mine\n" + second, second + b"Mine\n", second[:middle] + b"Mine" + second[middle:]):
        path.write_bytes(edited)
        with pytest.raises(cf.InputError, match="was changed after"):
            cf.report(bundles["stands"], path)
        assert path.read_bytes() == edited


@pytest.mark.parametrize("suffix", ["html", "md", "tex"])
def test_removing_the_stamp_is_an_edit_and_converting_line_endings_is_none(bundles, tmp_path, suffix):
    path = cf.report(bundles["stands"], tmp_path / f"r.{suffix}", title=stamps.BLANK)
    content = path.read_bytes()
    path.write_bytes(content.replace(b"\n", b"\r\n"))
    lines = cf.report(bundles["stands"], path).read_bytes().splitlines()
    path.write_bytes(b"\n".join(lines[:-1]).rstrip() + b"\n")
    with pytest.raises(cf.InputError, match="is not a report"):
        cf.report(bundles["stands"], path)


def test_a_report_of_the_first_release_is_replaced_unless_it_was_added_to(bundles, tmp_path):
    old = "% Written by claimforge 0.1.0 from the evidence; write it again\n\\end{table*}}\n"
    (path := tmp_path / "r.tex").write_text(old + "\\newcommand{\\mine}{}\n")
    with pytest.raises(cf.InputError):
        cf.report(bundles["stands"], path)
    path.write_text(old)
    assert "cfClaim" in cf.report(bundles["stands"], path).read_text()


@pytest.mark.skipif(os.name == "nt", reason="needs links and permissions")
def test_an_empty_file_is_filled_and_keeps_its_link_and_permissions(bundles, tmp_path):
    (target := tmp_path / "private.md").touch(0o600)
    (link := tmp_path / "link.md").symlink_to(target)
    cf.report(bundles["stands"], link)
    assert link.is_symlink()
    assert (target.stat().st_size > 0, target.stat().st_mode & 0o777) == (True, 0o600)
