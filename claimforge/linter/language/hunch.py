"""A small linear classifier: how much a sentence reads like a verdict on a model.

The rules know the usual shapes of a verdict. This catches paraphrases that they do not know, and doubts
matches that read like something else. benchmarks/lint_train.py fits its weights.
"""

import json
import math
from functools import cache
from pathlib import Path

from claimforge.linter.language.sentences import Sentence

WEIGHTS = Path(__file__).with_name("weights.json")
TYPICAL_FEATURES = 100
REACH = 5  # words between two concepts that make a pair
SUBJECTS = {
    "THREAT": "THREAT",
    "MODEL": "MODEL",
    "PRODUCT": "MODEL",
    "we": "we",
    "SAFETY": "SAFETY",
    "MASKING": "MASKING",
}
TOO_GENERAL = {
    "FUNCTION",
    "OWN",
    "SCOPE",
    "LEARNING",
    "FIELD",
    "IDIOM",
    "LISTED",
    "NEEDED",
    "DISTORTION",
    "CAUTION",
    "DEICTIC",
    "HIT",
}


def features(sentence: Sentence, end: int | None = None) -> set[str]:
    """Words, concepts and their pairs. "Fails" is good or bad news by its subject and sign, so those count too."""
    stems = [word[:6] for word in sentence.words[:end]]
    tags: list[list[str]] = [[] for _ in stems]
    for concept, places in sentence.concepts.items():
        if concept.isupper() and concept not in TOO_GENERAL:
            for start, _ in places:
                if start < len(tags):
                    tags[start].append(concept)
    named = [(at, role) for concept, role in SUBJECTS.items() for at, _ in sentence.find(concept, 0, 6)]
    subject = min(named, default=(0, ""))[1]
    negated = {at for _, end in sentence.find("NEG") for at in range(end, end + 4)}
    found = {
        "",
        f"{subject}:",
        *(f"{first} {second}" for first, second in zip(["^", *stems], stems, strict=False)),
    }
    for at, here in enumerate(tags):
        sign = "-" * (at in negated)
        found.update(f"{who}:{sign}{what}" for who in (subject, "*") for what in (stems[at], *here))
        later = {tag for near in tags[at + 1 : at + 1 + REACH] for tag in near}
        found.update(f"{first}>{second}" for first in here for second in later)
    return found


def scale(found: set[str]) -> float:
    """Keeps a long sentence from being surer just for having more words."""
    return math.sqrt(TYPICAL_FEATURES / len(found))


@cache
def _weights() -> dict[str, int]:
    return json.loads(WEIGHTS.read_text(encoding="utf-8"))


def hunch(sentence: Sentence, end: int | None = None) -> float:
    """From 0, not a verdict, to 1. `end` stops reading at that word."""
    weights = _weights()
    found = features(sentence, end)
    logit = scale(found) * sum(weights.get(feature, 0) for feature in found) / 1000
    return (1 + math.tanh(logit / 2)) / 2
