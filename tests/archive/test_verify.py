import json
import shutil
from contextlib import contextmanager
from functools import reduce

import numpy as np
import pytest
from archive.tampering import forged_evidence, forged_rows, forged_tensors, reseal, said
from hypothesis import given, settings
from hypothesis import strategies as st
from linear import linear_problem
from synthetic import make_bundle

import claimforge as cf
from claimforge.archive import keygen
from claimforge.claims.conclude import conclude
from claimforge.evidence import layout
from claimforge.evidence.bundle import Bundle, write_bundle
from claimforge.evidence.schema import Feature

seeded = settings(derandomize=True, deadline=None, max_examples=12)


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    """For each file of the format, a signed bag that has it."""
    root = tmp_path_factory.mktemp("bags")
    private, _ = keygen(root / "lab")
    proved = cf.audit(*linear_problem(8), threat=cf.Threat("linf", 0.02, (0, 1)), effort="quick")
    for name in ("whole", "redacted", "proved"):
        bundle = proved if name == "proved" else make_bundle(rows=8)
        packed = cf.pack(bundle, root / f"{name}.zip", sign=private, redact=name == "redacted")
        shutil.unpack_archive(packed.path, root / name)
        assert cf.verify(root / name)
    homes = {layout.REDACTED_FROM: "redacted", layout.TENSORS["proved"]: "proved"}
    return {name: root / homes.get(name, "whole") for name in layout.FILES}


@contextmanager
def restoring(path):
    original = path.read_bytes()
    try:
        yield bytearray(original)
    finally:
        path.write_bytes(original)


@pytest.mark.parametrize("name", layout.FILES)
@seeded
@given(where=st.floats(0, 1, exclude_max=True), change=st.integers(1, 255))
def test_any_changed_byte_fails_with_the_file_named(bags, name, where, change):
    with restoring(bags[name] / name) as content:
        content[int(where * len(content))] ^= change
        (bags[name] / name).write_bytes(content)
        assert name in said(cf.verify(bags[name]))


def test_no_byte_of_the_tag_manifest_is_spare(bags):
    """No checksum covers this file, so try the changes that a lenient parser would forgive."""
    name = layout.TAG_MANIFEST
    with restoring(bags[name] / name) as content:
        for at, byte in list(enumerate(content))[-86:]:
            for other in {*b" \t\r\n*", *bytes([byte]).upper()} - {byte} if at % 8 == 0 or byte < 48 else ():
                (bags[name] / name).write_bytes(content[:at] + bytes([other]) + content[at + 1 :])
                assert name in said(cf.verify(bags[name]))


@pytest.mark.parametrize("name", layout.FILES)
@pytest.mark.parametrize("harm", ["removed", "emptied", "shortened", "lengthened"])
def test_any_removed_or_resized_file_fails_with_the_file_named(bags, name, harm):
    path = bags[name] / name
    with restoring(path) as content:
        path.unlink()
        if harm != "removed":
            path.write_bytes({"emptied": b"", "shortened": content[:-1], "lengthened": content + b"\n"}[harm])
        assert name in said(cf.verify(bags[name]))


@settings(seeded, max_examples=30)
@given(
    st.sampled_from(["", "data/", "data/more/", ".git/"]),
    st.sampled_from([".DS_Store", "fetch.txt", layout.REDACTED_FROM, *layout.PROGRESS])
    | st.text("abé_-1", min_size=1),
    st.binary(max_size=9),
)
def test_any_added_file_fails_with_the_file_named(bags, where, name, content):
    path = bags[layout.ROWS] / where / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    try:
        assert where + name in said(cf.verify(bags[layout.ROWS]))
    finally:
        path.unlink()


@settings(seeded, max_examples=150)
@given(st.data())
def test_a_changed_byte_of_a_zip_fails_unless_it_changes_no_file(bags, data):
    path = bags[layout.ROWS].with_suffix(".zip")
    files = cf.load(path).bundle.files()
    with restoring(path) as content:
        at = data.draw(st.integers(-900, 200) | st.integers(0, len(content) - 1))  # mostly in the headers
        content[at] ^= data.draw(st.integers(1, 255))
        path.write_bytes(content)
        try:
            ok = cf.verify(path).ok
        except cf.InputError:
            ok = False
        assert not ok or cf.load(path).bundle.files() == files


@settings(seeded, max_examples=25)
@given(
    verdict=st.sampled_from(["stands", "overturned", "withheld"]),
    rows=st.integers(1, 150),
    norm=st.sampled_from(["linf", "l2", "l1"]),
    eps=st.none() | st.floats(1e-4, 3),
    audited=st.booleans(),
    store_inputs=st.booleans(),
)
def test_an_honest_bundle_passes(**options):
    assert cf.verify(make_bundle(**options)).problems == []


def numbers(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers(item, (*path, key))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield path


DOCUMENT = json.loads(make_bundle("overturned").evidence_json)
DERIVED = [
    *numbers({name: DOCUMENT[name] for name in ("result", "scope")}),
    *numbers(DOCUMENT["budget_curve"][20], ("budget_curve", 20)),
    *[
        ("audited", name)
        for name in ("accuracy", "claimed_successes", "valid_successes", "unmoved", "mean_distance")
    ],
    ("threat", "eps"),
    ("threat", "limit"),
    ("data", "rows"),
]


@pytest.mark.parametrize("path", DERIVED, ids=lambda path: ".".join(map(str, path)))
def test_an_edited_number_fails_though_the_manifest_was_rebuilt(folder, path):
    with forged_evidence(folder) as evidence:
        holder = reduce(lambda value, key: value[key], path[:-1], evidence)
        holder[path[-1]] += 1 if isinstance(holder[path[-1]], int) else 1e-4
    assert path[0] in said(cf.verify(folder))


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda e: e.update(verdict="stands"), 'verdict is "stands"'),
        (lambda e: e.update(claim="The model is robust."), "claim is"),
        (lambda e: e.update(findings=[]), "verdict"),
        (lambda e: e.update(audited=None), "audited records no output"),
        (lambda e: e["audited"].update(invalid={"over budget": 3}), "audited.invalid.over budget is 3"),
        (lambda e: e["budget_curve"].pop(), "budget_curve"),
        (lambda e: e["rungs"][1].update(status="crashed"), "withheld"),
        (lambda e: e["result"].update(survivors="38"), "schema (result.survivors"),
        (lambda e: e.update(extra=1), "schema (extra"),
        (lambda e: e.pop("format"), "no format number"),
        (lambda e: e.update(seconds=float("nan")), "not valid JSON"),
        (lambda e: e["threat"].update(low=[]), "do not fit together"),
        (lambda e: e["settings"].update(store_inputs=False), "holds inputs"),
    ],
)
def test_edited_evidence_fails(folder, edit, named):
    with forged_evidence(folder) as evidence:
        edit(evidence)
    assert named in said(cf.verify(folder))


def test_rounding_by_other_libraries_is_no_forgery(folder):
    with forged_evidence(folder) as evidence:
        evidence["result"]["interval"][0] += 1e-10
        evidence["result"]["mean_distance"] *= 1 + 1e-14
        evidence["budget_curve"][5]["eps"] *= 1 + 1e-15
    with forged_rows(folder) as rows:
        rows.loc[0, "distance"] = repr(float(rows.loc[0, "distance"]) * (1 + 1e-14))
    assert cf.verify(folder).problems == []


def test_a_key_given_twice_fails(folder):
    path = folder / layout.EVIDENCE
    path.write_bytes(path.read_bytes().replace(b'"verdict"', b'"verdict": "stands", "verdict"'))
    reseal(folder)
    assert "'verdict' twice" in said(cf.verify(folder))


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ({"outcome": "survivor"}, "outcome does not follow"),
        ({"distance": "0.001"}, "not at the distance"),
        ({"distance": "-1"}, "negative"),
        ({"source": "oracle"}, "source disagree"),
        ({"broken_by": "oracle"}, "unknown source"),
        ({"broken_by": ""}, "broken_by disagree"),
        ({"adversarial_class": "9"}, "beyond the model's"),
        ({"row": "59"}, "out of order"),
        ({"target": "1"}, "threat has none"),
        ({"label": "cat"}, "rows.csv: cannot be read"),
        ({"tie": ""}, "rows.csv: cannot be read"),
        ({"note": "x"}, "header"),
    ],
)
def test_an_edited_row_fails(folder, cells, named):
    with forged_rows(folder) as rows:
        rows.loc[rows["outcome"].eq("broken").idxmax(), list(cells)] = list(cells.values())
    assert named in said(cf.verify(folder))


def test_a_broken_row_cannot_be_turned_into_a_survivor_while_its_point_is_stored():
    honest = make_bundle(audited=False)
    rows = honest.rows.copy()
    row = rows["outcome"].eq("broken").idxmax()
    rows.loc[row, ["outcome", "distance", "broken_by"]] = ["survivor", 0.5, ""]
    forged = Bundle(conclude(honest.evidence, rows), rows, honest.tensors)
    assert forged.evidence.result.survivors == honest.evidence.result.survivors + 1
    assert f"not at the distance that data/rows.csv gives, in row {row}" in said(cf.verify(forged))


@pytest.mark.parametrize(
    ("group", "edit", "named"),
    [
        ("counterexamples", lambda a: a["points"][3].__iadd__(0.01), "not at the distance"),
        ("counterexamples", lambda a: a["points"][3].fill(np.nan), "not at the distance"),
        ("counterexamples", lambda a: a.update({k: v[1:] for k, v in a.items()}), "lacks the point"),
        (
            "counterexamples",
            lambda a: a.update({k: v[[0, *range(len(v))]] for k, v in a.items()}),
            "two points",
        ),
        ("counterexamples", lambda a: a["rows"].put(0, 1000), "does not list"),
        ("counterexamples", lambda a: a.pop("rows"), "needs an array 'rows'"),
        ("counterexamples", lambda a: a.update(more=a["points"].copy()), "'more'"),
        ("forced", lambda a: a["originals"].fill(0), "original differs"),
        ("forced", lambda a: a.update(search=a["search"][1:]), "needs an array 'search'"),
    ],
)
def test_edited_tensors_fail(folder, group, edit, named):
    with forged_tensors(folder, group) as arrays:
        edit(arrays)
    assert named in said(cf.verify(folder))


@pytest.mark.parametrize("content", [b"", b"\xff" * 40, b"\x80\x04N."])
def test_tensors_are_safetensors_or_nothing(folder, content):
    (folder / layout.TENSORS["forced"]).write_bytes(content)
    reseal(folder)
    assert "forced.safetensors: cannot be read" in said(cf.verify(folder))


def test_removing_the_points_is_not_redaction(folder):
    (folder / layout.TENSORS["counterexamples"]).unlink()
    reseal(folder)
    assert "is not redacted" in said(cf.verify(folder))


def under(**changes):
    threat = make_bundle().evidence.threat.model_copy(update=changes)
    return make_bundle(threat=threat)


def test_points_must_lie_in_the_domain():
    assert "outside the threat's bounds" in said(cf.verify(under(high=[0.6])))
    assert "outside the threat's bounds" in said(
        cf.verify(under(low=[0.0] * 7 + [0.4], high=[1.0] * 8, bounds_shape=[8]))
    )
    assert "off the threat's grid" in said(cf.verify(under(grid=1 / 255)))
    assert cf.verify(under(low=[None], high=[None]))


def test_a_table_is_measured_in_scaled_features():
    features = [Feature(name=f"f{i}", type="real", mutable="yes", min=0, max=4) for i in range(64)]
    bundle = under(features=features, high=[4.0])
    assert "not at the distance" in said(cf.verify(bundle))
    for arrays in bundle.tensors.values():
        arrays.update({name: 4 * array for name, array in arrays.items() if array.dtype.kind == "f"})
    assert cf.verify(bundle).problems == []


def test_the_command_exits_0_1_or_2(cli, folder, tmp_path):
    passed = cli("verify", folder)
    assert passed.exit_code == 0
    assert "no counterexample was left out" in passed.output
    (folder / layout.ROWS).unlink()
    failed = cli("verify", folder, "--output-format", "json")
    assert failed.exit_code == 1
    assert json.loads(failed.output)["problems"] == [{"file": layout.ROWS, "message": "is missing"}]
    wrong = cli("verify", tmp_path)
    assert (wrong.exit_code, "there is one in bundle/" in wrong.output) == (2, True)


def test_a_run_is_verified_as_it_now_lies_on_disk(tmp_path):
    bundle = make_bundle()
    run = cf.Run(bundle, write_bundle(bundle, tmp_path / "run"))
    (run.path / "notes.txt").touch()
    assert "notes.txt" in said(cf.verify(run))
