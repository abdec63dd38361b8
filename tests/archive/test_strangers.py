"""Bundles that are unsafe or are no bundles, all made here inside the test's own folder."""

import os
import stat
import zipfile

import pytest
from archive.tampering import reseal, said
from synthetic import make_bundle

import claimforge as cf
from claimforge.evidence import layout

FILES = make_bundle(rows=4).files()


def zipped(tmp_path, extra, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for name, content in [*FILES.items(), *extra]:
            archive.writestr(name, content)
    return tmp_path / "a.zip"


def assert_refused(path, reason):
    for opener in (cf.load, cf.verify):
        with pytest.raises(cf.InputError, match=reason):
            opener(path)


@pytest.mark.parametrize("name", ["../x", "data/../../x", "/x", "..\\x", "C:x", "\\\\host\\x"])
def test_paths_that_escape(tmp_path, name):
    assert_refused(zipped(tmp_path, [(name, b"")]), "leads out")


def test_a_manifest_that_points_outside(folder):
    with (folder / layout.MANIFEST).open("a") as manifest:
        manifest.write(f"{'0' * 64}  data/../../outside\n")
    assert "leads out" in said(cf.verify(folder))
    with pytest.raises(cf.InputError, match="leads out"):
        cf.load(folder)


def test_a_link_in_a_zip(tmp_path):
    link = zipfile.ZipInfo("data/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert_refused(zipped(tmp_path, [(link, b"rows.csv")]), "data/link is a link")


@pytest.mark.parametrize("name", ["data", layout.ROWS])
def test_a_link_in_a_folder(folder, tmp_path, name):
    (folder / name).symlink_to((folder / name).rename(tmp_path / "moved"))
    assert_refused(folder, f"{name} is a link")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_for(folder):
    os.mkfifo(folder / "pipe")
    assert_refused(folder, "special file")
    assert_refused(folder / "pipe", "neither")


def test_a_zip_that_expands_too_far(tmp_path):
    assert_refused(zipped(tmp_path, [("data/zeros", bytes(layout.FREE_EXPANSION))]), "past the limit")


def test_compression_without_a_bound(tmp_path):
    assert_refused(zipped(tmp_path, [], zipfile.ZIP_BZIP2), "other than deflate")


def test_too_many_entries(tmp_path):
    assert_refused(zipped(tmp_path, [(str(i), b"") for i in range(layout.MAX_ENTRIES)]), "1,000 entries")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_one_name_twice(tmp_path):
    assert_refused(zipped(tmp_path, [(layout.EVIDENCE, b"{}")]), "twice")


def test_an_oversized_file_is_not_read(folder):
    os.truncate(folder / layout.EVIDENCE, 65 * layout.MIB)
    assert "evidence.json: is larger than the limit of 64 MiB" in said(cf.verify(folder))


def test_deep_nesting(folder):
    (folder / layout.EVIDENCE).write_text("[" * 100_000)
    reseal(folder)
    assert "recursion limit" in said(cf.verify(folder))


def test_a_file_name_cannot_write_to_the_terminal(tmp_path):
    assert "\x1b" not in str(cf.verify(zipped(tmp_path, [("\x1b[2J", b"")])))


def test_what_is_no_bundle_is_told_so(folder, tmp_path):
    whole = zipped(tmp_path, [])
    whole.write_bytes(whole.read_bytes()[:-200])
    assert_refused(whole, "nor a readable zip")
    assert_refused(tmp_path / "nowhere", "does not exist")
    assert_refused(folder / layout.EVIDENCE, "give the folder")
    assert_refused(7, "not int")


def test_converted_line_endings_are_named(folder):
    manifest = folder / layout.MANIFEST
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert "Windows line endings" in said(cf.verify(folder))
