"""The user's own table, as people save it, and what only a table shows."""

import pandas as pd
import pytest
from click.testing import CliRunner
from studied import exact, noise, problem, small_study, threats

import claimforge as cf
from claimforge.claims.table_findings import MANUALS
from claimforge.cli.main import main
from claimforge.options import Options
from claimforge.studies.plan import Place, make_plan
from claimforge.studies.reported import read_reported

PLAN = make_plan(
    {"PGD-AT": None, "Ours": None},
    threats(("2/255", "8/255")),
    {"FGSM": exact, "PGD-20": exact},
    None,
    Options(),
)
LONG = pd.DataFrame(
    [
        (model, eps, attack, round(0.605 - 0.1 * m - 0.2 * t - 0.05 * a, 3))
        for m, model in enumerate(PLAN.models)
        for t, eps in enumerate(("2/255", "8/255"))
        for a, attack in enumerate(PLAN.attacks)
    ],
    columns=["model", "eps", "attack", "accuracy"],
)
FIGURES = {Place(m, int(eps == "8/255"), a): value for m, eps, a, value in LONG.itertuples(index=False)}
WIDE = LONG.pivot_table("accuracy", "model", ["attack", "eps"])
TEXTS = {
    "by bound": "Method,ε,FGSM,PGD-20\nPGD-AT,2/255,60.5,55.5\n,8/255,40.5,35.5\n"
    "Ours,2/255,50.5,45.5\n,8/255,30.5,25.5",
    "european": "\ufeffModel;eps;FGSM (%);PGD 20 (%)\r\npgd-at;2;60,5;55,5\r\npgd-at;8;40,5;35,5\r\n"
    "ours;2;50,5;45,5\r\nours;8;30,5;25,5\r\n",
    "paper": "Table 1,,,,\n,FGSM,,PGD-20,\n,2/255,8/255,2/255,8/255\n"
    "PGD-AT,60.5 ± 0.2,40.5 ± 0.1,55.5%,35.5*\nOurs,50.5,30.5,45.5,25.5\n",
    "latex": "Model,FGSM@0.0078,FGSM@0.031,PGD-20@0.0078,PGD-20@0.031\n"
    "PGD-AT,\\textbf{60.5},$40.5 \\pm 0.1$,**55.5**,35.5\\%\nOurs,50.5,30.5,45.5,25.5\n",
    "models across": "attack\teps\tPGD-AT\tOurs\nFGSM\t2/255\t6.05E-01\t.505\nFGSM\t8/255\t.405\t.305\n"
    "PGD-20\t2/255\t.555\t.455\nPGD-20\t8/255\t.355\t.255\n",
}


@pytest.mark.parametrize("frame", [LONG, WIDE, 100 * WIDE.T, LONG.set_index(["model", "eps", "attack"])])
@pytest.mark.parametrize("saved", [None, "to_csv", "to_excel"])
def test_a_frame_and_what_pandas_saves_of_it(frame, saved, tmp_path):
    path = tmp_path / ("table.csv" if saved == "to_csv" else "table.xlsx")
    if saved:
        getattr(frame, saved)(path)
    assert read_reported(path if saved else frame, PLAN) == (pytest.approx(FIGURES), {})


@pytest.mark.parametrize("name", TEXTS)
def test_a_table_typed_by_hand(name, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(TEXTS[name].encode())
    assert read_reported(path, PLAN) == (pytest.approx(FIGURES), {})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (LONG.replace("Ours", "Our"), "none of the models.*Ours"),
        (LONG.replace("8/255", "4/255"), "one of the study's bounds"),
        (LONG.replace(0.605, 160), "no accuracy"),
        (LONG.rename(columns={"accuracy": "success rate"}), "accuracies only"),
        (pd.concat([LONG, LONG.assign(accuracy=0.1)]), "two figures"),
        (LONG.assign(clean="84.1 pct"), "no accuracy"),
        (0.45, "DataFrame"),
    ],
)
def test_a_figure_that_has_no_place_is_refused(change, said):
    with pytest.raises(cf.InputError, match=said):
        read_reported(change, PLAN)


def test_each_cell_is_judged_and_the_table_as_a_whole(study):
    truth = study.table().query("attack == 'Exact'").set_index(["model", "eps"])["accuracy"]
    assert truth["Base", 0.02] > truth["Ours", 0.02]
    reported = pd.DataFrame({"FGSM": truth, "PGD": truth, "clean": 1.0})
    reported.loc[("Ours", 0.02), ["FGSM", "PGD"]] = 0.9
    reported.loc[("Base", 0.08), "PGD"] = truth["Base", 0.04] + 0.1
    found = small_study(attacks={"FGSM": exact, "PGD": exact}, reported=reported)
    wrong = found.table().query("verdict != 'stands'")
    assert set(zip(wrong["model"], wrong["eps"], wrong["attack"], strict=True)) == {
        ("Ours", 0.02, "FGSM"),
        ("Ours", 0.02, "PGD"),
        ("Base", 0.08, "PGD"),
    }
    assert {finding.code for finding in found.findings if finding.of_table} == {
        "rises-with-bound",
        "one-step-beats-many",
        "ranking-reversed",
        "clean-misreported",
    }


def test_a_true_table_raises_nothing():
    first = small_study(attacks={"FGSM": noise, "PGD": exact}, threats=threats((0.02, 0.08)))
    reported = first.table().query("attack == 'PGD'")[["model", "eps", "attack", "accuracy"]]
    models, x, y = problem()
    alone = cf.study(models, x, y, threats=threats((0.02, 0.08)), reported=reported, effort="quick")
    assert alone.verdict == "stands"
    assert not [finding for each in (first, alone) for finding in each.findings if finding.of_table]


@pytest.mark.parametrize("code", MANUALS)
def test_explain_knows_the_tables_findings(code):
    assert MANUALS[code][2] in CliRunner().invoke(main, ["explain", code]).output
