"""`verify --data`, and what `verify`, `pack` and `report` say without it."""

import shutil

import numpy as np
import pytest
from archive.subject import data, model
from archive.tampering import forged_rows, reseal, said
from synthetic import make_bundle

import claimforge as cf
from claimforge.claims.conclude import conclude
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.rows import ABSENT, COLUMNS, outcomes

X, Y = data(60)
THREAT = cf.Threat("linf", 0.03, (0, 1))


@pytest.fixture(scope="module")
def run():
    return cf.audit(model, X, Y, threat=THREAT, effort="quick", rows=50)


def forged(honest, rows, tensors, **seen):
    rows = rows.assign(outcome=outcomes(rows, THREAT.eps))
    return Bundle(conclude(honest.evidence.model_copy(update=seen), rows), rows, tensors)


def test_the_audited_data_passes_and_other_data_does_not(run):
    assert "the originals" in " ".join(cf.verify(run).not_checked)
    for given in ((X, Y), X, (X.astype(float), np.eye(4)[Y])):
        found = cf.verify(run, data=given, model=model)
        assert found.problems == []
        assert "the originals" not in " ".join(found.not_checked)
        assert ("the labels" in " ".join(found.not_checked)) == (given is X)
    assert "another hash" in said(cf.verify(run, data=(X[::-1], Y)))
    assert "has 10 rows" in said(cf.verify(run, data=(X[:10], Y[:10])))
    assert "label is not the data's" in said(cf.verify(run, data=(X, (Y + 1) % 4)))


def test_one_counterexample_copied_to_other_rows(run):
    stored, rows = run.bundle.tensors["counterexamples"], run.table().set_index("row")
    alike = rows.loc[stored["rows"], "label"].to_numpy() == rows.loc[stored["rows"][0], "label"]
    copied = {name: values.copy() for name, values in stored.items()}
    for name in ("originals", "points"):
        copied[name][alike] = stored[name][0]
    columns = ["distance", "source", "adversarial_class", "broken_by"]
    rows.loc[stored["rows"][alike], columns] = rows.loc[stored["rows"][0], columns].tolist()
    bundle = forged(run, rows.reset_index(), {"counterexamples": copied})
    assert "are copies of" in " ".join(cf.verify(bundle).not_checked)
    assert "the original is not the data's" in said(cf.verify(bundle, data=(X, Y)))


def test_broken_rows_cannot_be_marked_as_excluded(run):
    rows, tensors = run.table(), run.bundle.tensors
    gone = rows.index[rows["outcome"] == "broken"][:2]
    rows.loc[gone, "excluded"] = "outside the box"
    assert "an excluded row was attacked" in said(cf.verify(forged(run, rows, tensors)))

    for name in ("distance", "source", "adversarial_class", "broken_by", "on_curve", "tie"):
        rows.loc[gone, name] = ABSENT[COLUMNS[name].dtype]
    rows.loc[gone, ["gradient_steps", "queries"]] = 0
    kept = ~np.isin(tensors["counterexamples"]["rows"], rows.loc[gone, "row"])
    tensors = {"counterexamples": {name: values[kept] for name, values in tensors["counterexamples"].items()}}
    assert "but preflight found 0" in said(cf.verify(forged(run, rows, tensors)))

    rungs = [
        r.model_copy(update={"measurements": r.measurements | {"rows_outside_domain": 2}}) for r in run.rungs
    ]
    thorough = forged(run, rows, tensors, rungs=rungs)
    assert "that 2 rows had to be excluded" in " ".join(cf.verify(thorough).not_checked)
    assert "though it lies in the domain" in said(cf.verify(thorough, data=(X, Y)))


def test_a_wrong_row_cannot_be_passed_off_as_a_survivor(run):
    rows = run.table()
    wrong = rows["outcome"] == "misclassified"
    rows.loc[wrong, "prediction"] = rows["label"]
    bundle = forged(run, rows, run.bundle.tensors)
    assert "clean input is misclassified" in said(cf.verify(bundle, data=(X, Y), model=model))


def test_a_file_is_prepared_as_the_bundle_records_even_for_a_redacted_one(cli, tmp_path):
    np.savez(file := tmp_path / "bytes.npz", x=(X * 255).astype(np.uint8), y=Y)
    audited = cf.audit(
        model, cf.load_data(file, bounds=(0, 1), rows=30, seed=5), threat=THREAT, effort="quick"
    )
    packed = cf.pack(audited, tmp_path / "a.zip", redact=True)
    done = cli("verify", packed.path, "--data", file)
    assert (done.exit_code, "30 inputs have the recorded hash" in done.output) == (0, True)
    assert "points away from the data" in " ".join(cf.verify(packed, data=file, model=model).checked)


def test_another_bundles_signature_is_not_called_one(folder, keys, tmp_path):
    other = cf.pack(make_bundle(seed=1), tmp_path / "other.zip", sign=keys[0])
    again = cf.pack(other, tmp_path / "again.zip")
    assert (again.signed, again.earlier_signature) == (False, "kept")
    assert cf.verify(again, key=keys[1])

    shutil.unpack_archive(other.path, tmp_path / "other")
    shutil.copy(tmp_path / "other/signature.dsse.json", folder)
    reseal(folder)
    assert "not made for these files" in " ".join(cf.verify(folder).not_checked)
    packed = cf.pack(folder, tmp_path / "a.zip")
    assert (packed.signed, "(not signed: " in str(packed)) == (False, True)


@pytest.mark.parametrize("column", ["outcome", "distance"])
def test_a_report_refuses_edited_rows_even_where_the_counts_agree(folder, tmp_path, column):
    with forged_rows(folder) as rows:
        first, second = (
            rows.index[rows["outcome"] == "broken"][0],
            rows.index[rows["outcome"] == "survivor"][0],
        )
        rows.loc[[first, second], column] = rows.loc[[second, first], column].tolist()
    with pytest.raises(cf.InputError, match="outcome does not follow"):
        cf.report(folder, tmp_path / "r.md")
