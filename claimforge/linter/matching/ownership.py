"""Numbers that need no bundle: those of other models, and those that the text itself rejects."""

import re

from claimforge.linter.language.attacks import ARCHITECTURE, ATTACK
from claimforge.linter.language.patterns import Patterns
from claimforge.linter.language.results import Result
from claimforge.linter.language.tables import read_label
from claimforge.linter.matching.comparing import plain
from claimforge.linter.matching.facts import Facts

GENERIC_NAMES = {"model", "net", "network", "classifier", "function", "sequential", "module", "predict"}
NAME = re.compile(
    r"\b(?!CIFAR|MNIST|ImageNet|SVHN|ART\b|ASR|CI\b|L\d)[A-Z][a-z]*[A-Z][\w-]*|(?<=for )[A-Z]\w+|(?<=by )[A-Z]\w+"
)
REJECTED = Patterns(
    "not ?the|a # ", "instead|rather of|than ?the #", "down|corrected|revised from #", "not the ~3 #"
)
REPORTED = "reported|reports|suggested|gave|showed|left|found|said|measured|alone|only|own|original|first|weak|weaker"


def names_model(result: Result, facts: Facts) -> bool:
    name = plain(facts.model)
    text = (
        result.statement.string if result.statement and not ARCHITECTURE.all(result.label) else result.label
    )
    return (
        len(name) > 2
        and name not in GENERIC_NAMES
        and bool(re.search(rf"{re.escape(name)}(?!\d)", plain(text)))
    )


def belongs_elsewhere(result: Result, bundles: list[Facts], our_rows: set[str], *, beside_ours: bool) -> bool:
    """`our_rows` are the table's rows that say "ours", or else those that hold some bundle's number."""
    label = read_label(result.label if result.statement else result.row)
    if any(names_model(result, facts) for facts in bundles) and not label.has("BASELINE"):
        return False
    owners = label.find("SELF|BASELINE|OTHERS")
    if owners:
        return not label.has("SELF", owners[-1][0], owners[-1][1]) and not _is_backdrop(result)
    if result.statement is None:
        return bool(result.row and our_rows) and result.row not in our_rows
    statement = result.statement
    if statement.has("BASELINE", 0, 4) and not statement.has("SELF"):
        return True
    unattacked = ATTACK.compiled.sub("", result.label)
    other_architecture = ARCHITECTURE.all(unattacked) and all(ARCHITECTURE.all(f.model) for f in bundles)
    compared = beside_ours or statement.has("comparison|compared|reference|contrast|leaderboard|published")
    return bool(other_architecture and "sha256" not in statement.string) or (
        compared and bool(NAME.search(unattacked) or ARCHITECTURE.all(unattacked))
    )


def _is_backdrop(result: Result) -> bool:
    """In "Unlike the baseline, it keeps 60%", the baseline is not the subject."""
    return bool(
        re.match(
            r"(?i)\s*(?:unlike|in contrast to|compared (?:to|with)|against|beating|improving on)\b[^,]{1,60},",
            result.label,
        )
    )


def is_refuted(result: Result, *, corrected: bool, overturned: bool) -> bool:
    """`corrected`: the paragraph also gives the supported number. `overturned`: this is the audited one."""
    statement = result.statement
    if statement is None:
        return read_label(result.label).has("DISOWNED|reported|audited")
    word = statement.word_at(result.percent.start)
    if REJECTED.covers(statement, word):
        return True
    start, end = statement.statement(word)
    if overturned:
        after = statement.following
        audits = statement.has("audited") and statement.has("reported|claims|submitted")
        return (
            corrected or audits or statement.has("DISOWNED") or (after is not None and after.has("DISOWNED"))
        )
    label = read_label(result.label)
    return (label.has("DISOWNED") and not label.has("corrected|correction")) or (
        corrected and statement.has(REPORTED, start, end) and statement.has("CONTRAST")
    )
