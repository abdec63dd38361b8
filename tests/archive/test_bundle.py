import json
import shutil
import subprocess
import sys
from pathlib import Path

import bagit
import jsonschema
import numpy as np
import pandas as pd
import pytest
from archive.tampering import forged_evidence
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import FINDINGS, make_bundle, predict

import claimforge as cf
from claimforge.evidence import codecs, layout
from claimforge.evidence.bundle import open_bundle, write_bundle
from claimforge.evidence.rows import COLUMNS

PUBLISHED = Path(__file__).parents[2] / "docs/evidence.schema.json"


@pytest.mark.parametrize("kind", ["folder", "zip", "zipped by hand"])
def test_what_is_written_is_read_back(tmp_path, kind):
    bundle = make_bundle()
    path = write_bundle(bundle, tmp_path / "a folder é")
    if kind == "zip":
        path = cf.pack(path, tmp_path / "a.zip").path
    elif kind == "zipped by hand":
        path = shutil.make_archive(tmp_path / "a", "zip", tmp_path, path.name)
    opened = open_bundle(path)
    assert (opened.evidence, opened.digest) == (bundle.evidence, bundle.digest)
    pd.testing.assert_frame_equal(opened.rows, bundle.rows, check_exact=True)
    np.testing.assert_equal(opened.tensors, bundle.tensors)
    assert cf.verify(path)


def test_other_tools_accept_the_bag(folder, keys, tmp_path):
    shutil.unpack_archive(cf.pack(folder, tmp_path / "a.zip", sign=keys[0], redact=True).path, tmp_path / "b")
    for bag in (folder, tmp_path / "b"):
        assert bagit.Bag(str(bag)).is_valid()
        if shutil.which("sha256sum"):
            command = ["sha256sum", "--strict", "-c", "manifest-sha256.txt", "tagmanifest-sha256.txt"]
            subprocess.run(command, cwd=bag, check=True, capture_output=True)


def test_an_archivist_may_add_metadata_with_their_own_tools(folder):
    bag = bagit.Bag(str(folder))
    bag.info["Source-Organization"] = "The archive"
    bag.save(manifests=True)
    assert cf.verify(folder).problems == []


def test_the_published_schema_is_current():
    """To refresh it: python tests/archive/fixtures/regenerate.py schema"""
    assert json.loads(PUBLISHED.read_bytes()) == json.loads(codecs.json_schema())


def test_every_column_and_file_is_documented():
    page = PUBLISHED.with_name("bundle.md").read_text(encoding="utf-8")
    assert [name for name in (*COLUMNS, *layout.FILES) if f"| `{name}` |" not in page] == []


def test_the_evidence_fits_the_published_schema(folder):
    document, schema = (
        json.loads((folder / "data/evidence.json").read_bytes()),
        json.loads(PUBLISHED.read_bytes()),
    )
    assert next(iter(document)) == "format"
    jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"verdict": "robust"}, schema)


ONE_ROW = make_bundle(rows=1).rows


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(["NA", "nan", "007", " a ", "'", "=1+1"]) | st.text("'\"=+-@,;\t\r\n aé∞"),
    st.floats(),
)
def test_any_cell_survives_the_csv(text, number):
    rows = ONE_ROW.assign(audited_invalid=text, audited_distance=number)
    pd.testing.assert_frame_equal(codecs.decode_rows(codecs.encode_rows(rows)), rows, check_exact=True)


def test_text_is_no_formula_to_a_spreadsheet():
    assert b",'=1+1," in codecs.encode_rows(ONE_ROW.assign(audited_invalid="=1+1"))


def test_a_transposed_array_is_not_scrambled():
    arrays = {"a": np.arange(6.0).reshape(2, 3).T}
    np.testing.assert_equal(codecs.decode_tensors("a", codecs.encode_tensors(arrays)), arrays)


def test_a_newer_format_is_refused_by_name(folder):
    with forged_evidence(folder) as evidence:
        evidence.update(format=99, novelty=True)
    for opener in (cf.load, cf.verify):
        with pytest.raises(cf.InputError, match=r"format 99.*upgrade"):
            opener(folder)


def test_a_changed_file_is_not_loaded(folder):
    path = folder / "data/evidence.json"
    path.write_bytes(path.read_bytes().replace(b'"overturned"', b'"stands"'))
    with pytest.raises(cf.InputError, match=r"evidence\.json: does not match"):
        cf.load(folder)


def test_writing_never_replaces_anything(folder):
    with pytest.raises(cf.InputError, match="already exists"):
        write_bundle(make_bundle(), folder)


def test_a_run_can_be_read_after_a_change_of_directory(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    run = cf.load(folder.name)
    monkeypatch.chdir(folder)
    assert len(run.table()) == 60
    assert cf.verify(run)


def test_opening_is_light_and_nothing_here_loads_torch(folder, tmp_path):
    script = (
        "import sys, claimforge as cf; path, out = sys.argv[1:]; str(cf.load(path));"
        "assert not {'pandas', 'scipy'} & set(sys.modules);"
        "assert cf.verify(cf.pack(path, out)); cf.diff(path, out); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, folder, tmp_path / "a.zip"], check=True)


def test_counterexamples_are_those_within_eps(folder):
    run = cf.load(folder)
    rows, points = run.counterexamples()
    table = run.table().set_index("row").loc[rows]
    assert len(rows) == run.result.broken < len(run.bundle.tensors["counterexamples"]["rows"])
    assert (table["distance"] <= run.scope.bound).all()
    assert (predict(points) != table["label"]).all()


def test_counterexamples_that_were_not_stored_are_not_passed_off_as_none():
    with pytest.raises(cf.InputError, match="store_inputs=False"):
        cf.Run(make_bundle(store_inputs=False)).counterexamples()
    rows, points = cf.Run(make_bundle(store_inputs=False, eps=1e-5)).counterexamples()
    assert (rows.shape, points.shape) == ((0,), (0, 1, 8, 8))


def test_the_summary_sets_reported_against_verified(folder):
    run = cf.load(folder)
    for part in (run.claim, "Reported: 83.3%", "Verified: 63.3%", "Remedy: Raise the step size"):
        assert part in str(run)


def test_a_withheld_summary_has_no_headline_number():
    run = cf.Run(make_bundle("withheld"))
    for text in (str(run), repr(run), run._repr_html_()):
        assert "withheld" in text
        assert "%" not in text
        assert str(run.result.survivors) not in text


def test_a_strangers_text_stays_text():
    hostile = "<script>\x1b[2J"
    finding = FINDINGS["overturned"].model_copy(
        update=dict.fromkeys(("code", "title", "message", "remedy"), hostile)
    )
    run = cf.Run(make_bundle(name=hostile, findings=[finding]))
    assert "<script>" not in run._repr_html_()
    assert "\x1b" not in str(run)
