import json

import pytest
from scipy.stats import binomtest
from synthetic import FINDINGS, make_bundle

import claimforge as cf
from claimforge.evidence.bundle import Bundle, write_bundle

BASE = make_bundle()
SURVIVORS = BASE.rows.index[BASE.rows["outcome"] == "survivor"].tolist()
BROKEN = BASE.rows.index[BASE.rows["outcome"] == "broken"].tolist()


def moved(lost, gained=0, to="broken"):
    rows = BASE.rows.copy()
    rows.loc[SURVIVORS[:lost], "outcome"] = to
    rows.loc[BROKEN[:gained], "outcome"] = "survivor"
    return Bundle(BASE.evidence, rows, {})


def test_a_bundle_does_not_differ_from_itself():
    found = cf.diff(BASE, BASE)
    assert (found.changes, found.changed_rows, found.regressed, found.comparable) == ([], {}, False, True)


@pytest.mark.parametrize(
    ("lost", "gained", "regressed"),
    [(4, 0, False), (5, 0, True), (9, 7, False), (14, 4, True), (1, 9, False)],
)
def test_the_paired_test_decides(lost, gained, regressed):
    found = cf.diff(BASE, moved(lost, gained))
    assert (found.survivors.lost, found.survivors.gained) == (SURVIVORS[:lost], BROKEN[:gained])
    assert found.survivors.p_value == pytest.approx(
        binomtest(lost, lost + gained, alternative="greater").pvalue
    )
    assert found.regressed == regressed


def test_a_small_fall_is_told_and_can_be_made_to_fail():
    assert "no more than chance" in str(cf.diff(BASE, moved(1)))
    assert cf.diff(BASE, moved(1), strict=True).regressed
    assert cf.diff(BASE, moved(2), alpha=0.3).regressed


@pytest.mark.parametrize("outcome", ["misclassified", "borderline"])
def test_every_way_of_not_surviving_counts(outcome):
    found = cf.diff(BASE, moved(6, to=outcome))
    assert found.regressed
    assert found.changed_rows == dict.fromkeys(SURVIVORS[:6], ("survivor", outcome))


def test_excluded_rows_are_not_paired():
    assert cf.diff(BASE, moved(6, to="excluded")).survivors.rows == 54


def test_a_worse_verdict_or_a_new_error_is_a_regression():
    overturned = make_bundle("overturned")
    assert cf.diff(BASE, overturned).regressed
    assert cf.diff(overturned, make_bundle("withheld")).regressed
    assert not cf.diff(overturned, BASE).regressed
    other = FINDINGS["overturned"].model_copy(update={"code": "other"})
    assert "other" in cf.diff(overturned, make_bundle(findings=[other])).regressions[0]


def threatened(**changes):
    return make_bundle(threat=BASE.evidence.threat.model_copy(update=changes))


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (make_bundle(eps=16 / 255), "eps differs (8/255 against 16/255)"),
        (make_bundle(norm="l2"), "norms differ"),
        (make_bundle(seed=1), "samples differ"),
        (make_bundle(rows=61), "samples differ"),
        (make_bundle("withheld"), "withheld"),
        (threatened(high=[255.0]), "bounds differ"),
        (threatened(access="labels"), "access differs"),
        (Bundle(BASE.evidence, BASE.rows.assign(target=1), {}), "goals differ"),
    ],
)
def test_scopes_that_cannot_be_compared(other, reason):
    found = cf.diff(BASE, other)
    assert (found.comparable, found.survivors) == (False, None)
    assert reason in str(found)
    assert "No regression" not in str(found)


def test_the_command_gates_a_release(cli, tmp_path):
    old = cf.pack(BASE, tmp_path / "old.zip", redact=True).path
    weaker = write_bundle(make_bundle(hardness=0.5), tmp_path / "weaker")
    elsewhere = write_bundle(make_bundle(seed=1), tmp_path / "elsewhere")
    assert [cli("diff", *pair).exit_code for pair in ((weaker, old), (old, weaker), (old, elsewhere))] == [
        0,
        1,
        2,
    ]
    found = json.loads(cli("diff", old, weaker, "--output-format", "json").output)
    assert found["regressed"]
    assert "model" in [change["name"] for change in found["changes"]]
    assert sorted(map(int, found["changed_rows"])) == found["survivors"]["lost"]
