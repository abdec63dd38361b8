from hypothesis import given, settings
from hypothesis import strategies as st

from claimforge.diagnosis.blame import Harm, blame
from claimforge.diagnosis.catalogue import CATALOGUE
from claimforge.diagnosis.symptom import ERROR, FATAL, FAULT, SUSPECT, Certainty, Diagnosis, Symptom

MATERIAL, SLIGHT = Harm("weak", True, "Rows were missed."), Harm("weak", False, "A row was missed.")


def cause(code, rank, **traits):
    def function():
        """A title.

        Why it matters.

        Remedy: Mend it.
        """

    function.__name__ = code
    return Diagnosis(function, "gradient", "preflight", rank, **{"explains": ("weak",)} | traits)


ROOT, LATER = cause("root", 1), cause("later", 2)


def severities(symptoms, *harms):
    given = {entry: s if isinstance(s, Symptom) else Symptom(s, "Seen.") for entry, s in symptoms.items()}
    return [(finding.code, finding.severity) for finding in blame(given, harms)]


def test_without_harm_only_plainly_wrong_wiring_is_an_error():
    assert severities({ROOT: FAULT, LATER: ERROR}) == [("later", "error"), ("root", "warning")]


def test_a_fault_answers_for_any_harm_and_a_suspect_only_for_material_harm():
    assert severities({ROOT: SUSPECT, LATER: FAULT}, SLIGHT) == [("later", "error"), ("root", "warning")]
    assert severities({ROOT: SUSPECT}, SLIGHT) == [("root", "warning")]
    assert severities({LATER: SUSPECT, ROOT: SUSPECT}, MATERIAL) == [("root", "error"), ("later", "warning")]


def test_a_symptom_answers_only_for_harm_that_it_explains():
    assert severities({ROOT: FAULT}, Harm("miscount", True, "")) == [("root", "warning")]


def test_a_cause_that_an_experiment_ruled_out_is_passed_over():
    cleared = Symptom(FAULT, "Seen.", ruled_out=True)
    assert severities({ROOT: cleared, LATER: SUSPECT}, MATERIAL) == [("later", "error"), ("root", "note")]


def test_consequences_and_vague_symptoms_are_notes_beside_their_cause():
    symptoms = {
        ROOT: ERROR,
        cause("effect", 0, follows=("root",)): ERROR,
        cause("vague", 3, vague=True): FAULT,
    }
    assert severities(symptoms, MATERIAL) == [("root", "error"), ("effect", "note"), ("vague", "note")]


def test_a_cause_can_name_its_own_consequences():
    assert severities({ROOT: ERROR, cause("new", 9, causes=("root",)): ERROR}) == [
        ("new", "error"),
        ("root", "note"),
    ]


def test_wrong_data_voids_everything_else():
    assert severities({ROOT: ERROR, cause("data", 5, voids=True): FATAL}) == [
        ("data", "error"),
        ("root", "note"),
    ]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.dictionaries(st.sampled_from(sorted(CATALOGUE)), st.sampled_from(Certainty), max_size=6),
    st.lists(st.sampled_from([MATERIAL, SLIGHT]), max_size=1),
)
def test_order_never_matters_and_an_error_never_vanishes(seen, harms):
    symptoms = {CATALOGUE[code]: certainty for code, certainty in seen.items()}
    found = severities(symptoms, *harms)
    assert found == severities(dict(reversed(symptoms.items())), *harms)
    assert sorted(code for code, _ in found) == sorted(seen)
    if any(certainty >= ERROR for certainty in seen.values()):
        assert found[0][1] == "error"
