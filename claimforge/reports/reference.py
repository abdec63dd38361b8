"""The report's reference text: what each check asks, what was left out, the standards, and the glossary."""

from collections.abc import Collection

from claimforge.claims.wording import NORMS, listed
from claimforge.evidence.schema import Evidence

# name: (title, the question that the check answers)
RUNGS = {
    "preflight": ("Preflight", "Do the data, the labels, the bound and the model fit together?"),
    "forced-success": ("Forced success", "Does each attack succeed when the bound is made absurdly large?"),
    "contract": ("Contract", "Do the returned inputs stay within what the threat model allows?"),
    "controls": ("Controls", "Does the attack find counterexamples that are known to exist?"),
    "effort": ("Effort", "Would more computing have changed the answer?"),
    "without-gradients": ("Without gradients", "Do methods that use no gradient find what the others miss?"),
    "gradient-diagnostics": (
        "Gradient diagnostics",
        "Does the gradient describe how the model really responds?",
    ),
    "budget-curve": ("Budget curve", "How does the result change as the bound grows?"),
    "proof": ("Proof", "Does an exact solver find a counterexample, or show that the input has none?"),
}

ACCESS = {
    "gradients": "Full knowledge of the model, including its gradients",
    "scores": "Can query the model and see its scores",
    "labels": "Can query the model and see only its decision",
}

FORMS = {
    "art": "An attack from the Adversarial Robustness Toolbox (ART)",
    "function": "A function supplied by the user",
    "saved": "Saved output; the attack itself could not be run",
    "number": "A reported figure only; there was no output to check",
}

RATINGS = [
    (
        "Stands",
        "The required checks completed and found no error in the evaluation. Not a judgement of the model.",
    ),
    ("Overturned", "The evaluation has an error. The claim in this report replaces its figure."),
    ("Withheld", "No figure would mean anything until the cause is fixed, so none is given."),
    ("Error", "A fault that makes the evaluation’s figure wrong or unsupported."),
    (
        "Warning",
        "A weakness that did little harm here, and could do more elsewhere.",
    ),
    ("Note", "Context, advice, or a consequence of an earlier finding. It does not affect the verdict."),
]

STANDARDS_NOTE = (
    "Parts of this report are evidence that is relevant to the texts below. The report does not show that "
    "any requirement is met, and it is not a conformity assessment."
)

# (provision, its subject, the sections of a report that bear on it)
STANDARDS = [
    (
        "EU AI Act (Regulation 2024/1689), Art. 15(5)",
        "Measures, for high-risk systems, against inputs designed to make a model err (adversarial "
        "examples, or model evasion). The paragraph also covers poisoning, confidentiality attacks and "
        "model flaws, which this audit does not test.",
        "Summary; Findings; Results; Not tested",
    ),
    (
        "NIST AI 100-2, Adversarial Machine Learning",
        "A taxonomy of attacks by the attacker’s goal, capabilities and knowledge. In its terms this audit "
        "concerns evasion attacks on a predictive model at deployment time.",
        "Threat model and wrapper; Checks; Not tested",
    ),
]

GLOSSARY = [
    ("Attack", "A search for small changes to an input that make the model answer wrongly."),
    (
        "Borderline",
        "An input whose altered form was misclassified too narrowly to replay. It is not a survivor.",
    ),
    ("Bound (ε)", "The largest change that the attacker is allowed to make."),
    ("Bundle", "The folder or archive of evidence from which this report was made."),
    (
        "Counterexample",
        "An allowed change to a correctly classified input that the served model then gets wrong.",
    ),
    ("Gradient", "The direction in which a change moves the model’s scores fastest. Most attacks follow it."),
    (
        "Interval",
        "The exact (Clopper–Pearson) 95% range of a share. It allows for sampling, not for a weak search.",
    ),
    ("Norm", "The rule for measuring the size of a change."),
    ("PGD", "Projected gradient descent: an attack that follows the gradient in steps, within the bound."),
    ("Row", "One input of the sample, numbered from 0."),
    ("Survivor", "A correctly classified input for which no search in this audit found a counterexample."),
    (
        "Undefined",
        "Not measured, or without meaning, such as the mean of no values. It never stands for zero.",
    ),
    (
        "Wrapper",
        "All that surrounds the model when it is served: input range, preprocessing and decision rule.",
    ),
]


def check(name: str) -> tuple[str, str]:
    """A check's title and question. One that this page does not list is shown under its own name."""
    return RUNGS.get(name, (name.replace("-", " ").capitalize(), ""))


def not_tested(evidence: Evidence) -> list[tuple[str, str]]:
    gaps = [
        (f"{check(rung.name)[0]} ({rung.status})", rung.summary)
        for rung in evidence.rungs
        if rung.status in ("not run", "crashed")
    ]
    recorded = {rung.name for rung in evidence.rungs}
    gaps += [
        (title, "This check was not part of the audit.")
        for name, (title, _) in RUNGS.items()
        if name not in recorded
    ]
    return [*gaps, *beyond_the_audit({evidence.threat.norm})]


def beyond_the_audit(tested: Collection[str]) -> list[tuple[str, str]]:
    others = listed([name for norm, name in NORMS.items() if norm not in tested]) or "other norms"
    return [
        ("Other norms and bounds", f"Changes measured in {others}, and changes beyond the bound."),
        ("Other attack families", "Rotations, physical changes, and inputs made from scratch."),
        ("Adaptive attacks", "Attacks that a specialist designs by hand for this particular model."),
        ("Poisoning and backdoors", "Tampering with the training data or with the weights."),
        ("Privacy", "Theft of the model, and recovery of its training data."),
        ("Other data", "Inputs unlike this sample, and the system around the model."),
    ]
