"""What the authors say that they ran, against what the audits recorded."""

import math
import re
from collections.abc import Iterator

from claimforge.claims.wording import eps_text
from claimforge.linter.draft import Draft
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.numbers import parse
from claimforge.linter.language.scope import Mention
from claimforge.linter.results.audits import Audit
from claimforge.linter.results.prose import Statement
from claimforge.linter.results.result import ATTACKED, CLEAN, EPS_TOLERANCE, WORST, Facet, same, spelled
from claimforge.linter.results.terms import Term, read_terms
from claimforge.linter.rules.evidence import MISMATCH
from claimforge.linter.rules.rule import Flag

# The authors say what they did: "we run", "PGD was run", "Steps: 20".
DID = Lazy(
    r"(?i)\b(?:we|our \w+|experiments?|evaluation|attacks?|pgd|worst case)\b[^.;]{0,25}?\b(?:use[sd]?"
    r"|r[ua]ns?|evaluate[sd]?"
    r"|attack(?:ed)?|test(?:ed)?|consider(?:ed)?|appl(?:y|ied)|sets?|takes?|employ(?:ed)?|report|includes?|perform(?:ed)?)\b"
    r"|\b(?:is|are|was|were) (?:\w+ )?(?:used|run|evaluated|attacked|tested|applied|set|scaled|computed|measured)\b"
    r"|\b(?:images|inputs|pixels|pixel values) (?:(?:are|lie) in|(?:are|were) (?:normali[sz]|rescal)ed)\b"
    r"|^(?:\w+ )?(?:attacks?|norm|eps\w*|ε|budget|steps|iterations|size|restarts|samples|images|data ?set|range) ?[:=]"
)
NOT_DONE = Lazy(
    r"(?i)\b(?:not|never|no|future|leave|unlike|instead|consists|contains"
    r"|comprises)\b(?! (?:random )?(?:re)?starts?)|n['’]t"
)
WHOLE_SET = Lazy(
    r"(?i)(?<!from )(?<!of )\bthe (?:full|whole|entire|complete) (?:\S+ )?(?:test|validation) (?:set|split)"
)
TEST_SETS = {
    "cifar10": 10_000,
    "cifar100": 10_000,
    "mnist": 10_000,
    "fmnist": 10_000,
    "svhn": 26_032,
    "imagenet": 50_000,
}
SHARE_OF_BOUND = Lazy(r"(?i)(?:step[- ]size|α)[^.;,]{0,12}?(?P<step>[εϵ] ?/ ?(?P<parts>[1-9]\d{0,2}))\b")
EFFORT = Lazy(
    r"(?P<amounts>at least [\d,]+ median [\d,]+ and at most [\d,]+) (?P<unit>gradient steps|queries)"
)
PER_SURVIVOR = Lazy(r"(?:gradient steps|queries) per (?:surviv|input)")
FINGERPRINT = Lazy(r"sha256 ([0-9a-f]{4,64})")
NAMES = {
    "steps": "number of steps",
    "restarts": "number of restarts",
    "queries": "number of queries",
    "range": "input range",
}
FACETS: dict[Facet, str] = {"attack": "attack", "bound": "bound", "norm": "norm", "dataset": "data set"}

Fault = tuple[int, int, str]  # where in the words, and what is wrong


def check(draft: Draft) -> Iterator[Flag]:
    for statement in draft.statements if draft.audits else ():
        sentence, string = statement.sentence, statement.string
        if statement.doubt or sentence in draft.vouched:
            continue
        if statement.results:  # their attacks, bounds and data sets are checked with them
            audits = [o.audit for result in statement.results for o in draft.lookup.outcomes(result.setting)]
            terms = [term for term in statement.terms if term.facet == "attack" and _is_pooled(statement)]
        else:
            did = (sentence.block.kind == "caption" or DID.search(string)) and not NOT_DONE.search(string)
            audits, terms = draft.audits if did else [], statement.terms
        for start, end, message in _faults(
            string, terms, statement.scope, list(dict.fromkeys(audits)), draft
        ):
            yield Flag(
                MISMATCH,
                sentence.span(start, end),
                message,
                sentence=sentence,
                group=sentence if statement.results else message,
            )
    for table in draft.tables if draft.audits else ():
        for cell, phrase in table.settings():
            for _, _, message in _faults(phrase, *read_terms(phrase), draft.audits, draft):
                yield Flag(MISMATCH, cell.whole(), message, group=message)


def _is_pooled(statement: Statement) -> bool:
    """Whether it gives one figure for several attacks, all of which must then have run."""
    return all(len(result.get("attack") - {CLEAN}) != 1 for result in statement.results)


def _faults(
    string: str, terms: list[Term], scope: list[Mention], audits: list[Audit], draft: Draft
) -> Iterator[Fault]:
    if audits:
        yield from _named(terms, audits, draft)
        yield from _valued(string, scope, audits)
        yield from _worded(string, audits)


def _differs(part: str, written: str, recorded: str) -> str:
    return f"the {part} is {written} here but {recorded} in the evidence"


def _named(terms: list[Term], audits: list[Audit], draft: Draft) -> Iterator[Fault]:
    """Every attack must have run. A bound, norm or data set is wrong when the draft never gives the audited one."""
    ran = {name for audit in audits for name in audit.attacks}
    for term in terms:
        if term.facet == "attack" and term.value not in {*ran, ATTACKED, CLEAN, WORST}:
            if all(audit.knows_attacks and not audit.is_export for audit in audits):
                yield term.start, term.end, f"{str(term.value).upper()} never ran in the evidence"
        elif term.facet in ("bound", "norm", "dataset"):
            recorded = frozenset(value for audit in audits for value in audit.setting.get(term.facet, ()))
            here = {each.value for each in terms if each.facet == term.facet}
            # A second data set or bound may be that of results which have no bundle.
            used = {v for result in draft.results if result.only(term.facet) for v in result.get(term.facet)}
            said = (
                here
                if len(draft.stated[term.facet]) == 1 or here.isdisjoint(used)
                else draft.stated[term.facet]
            )
            if recorded and not any(same(term.facet, a, b) for a in said for b in recorded):
                written = spelled(term.facet, frozenset(here))
                yield (
                    term.start,
                    term.end,
                    _differs(FACETS[term.facet], written, spelled(term.facet, recorded)),
                )


def _valued(string: str, scope: list[Mention], audits: list[Audit]) -> Iterator[Fault]:
    for part in ("sample", "steps", "step size", "restarts", "queries", "range"):
        found = [mention for mention in scope if mention.part == part and mention.numbers]
        recorded = {value for audit in audits for value in audit.setup.get(part, ())}
        searched = set.intersection(*(audit.effort.get(part, set()) for audit in audits))
        if PER_SURVIVOR.search(string):  # claimforge's own search, of which a study gives the range
            searched = set.union(*(audit.effort.get(part, set()) for audit in audits))
        if not found or not (recorded or (searched and not any(audit.has_audited for audit in audits))):
            continue
        recorded = recorded or searched
        allowed = recorded | searched
        if part == "sample":  # a sentence may count the inputs that were correct, survived or were broken
            outcomes = (o for audit in audits for o in audit.outcomes if o.kind != "search")
            allowed |= {
                count for o in outcomes for result in o.results for count in result.figure.tally or ()
            }
        tolerance = EPS_TOLERANCE if part in ("step size", "range") else 0
        fits = [
            all(any(math.isclose(n.value, a, rel_tol=tolerance) for a in allowed) for n in m.numbers)
            for m in found
        ]
        if not any(fits):
            write = eps_text if part == "step size" else "{:,g}".format
            joint = " to " if part == "range" else " or "
            written, known = (
                joint.join(map(write, sorted(v)[:4])) for v in ({n.value for n in found[0].numbers}, recorded)
            )
            yield found[0].start, found[0].end, _differs(NAMES.get(part, part), written, known)


def _worded(string: str, audits: list[Audit]) -> Iterator[Fault]:
    if found := EFFORT.search(string):
        part = "steps" if "steps" in found["unit"] else "queries"
        spent = {value for audit in audits for value in audit.effort.get(part, ())}
        written = [number.value for number in parse(found["amounts"])]
        if not any(audit.is_export for audit in audits) and not spent.issuperset(written):
            yield *found.span(), f"the evidence records another effort than {found[0]}"
    wholes = [
        audit.drawn_from or TEST_SETS.get(str(min(audit.setting.get("dataset", [""])))) for audit in audits
    ]
    partial = all(whole and audit.examples < whole for audit, whole in zip(audits, wholes, strict=True))
    if partial and (found := WHOLE_SET.search(string)):
        yield *found.span(), _differs("sample", "the whole set", f"{audits[0].examples:,} of {wholes[0]:,}")
    shares = {
        round(float(min(a.setting["bound"])) / step, 2)
        for a in audits
        for step in a.setup.get("step size", ())
        if step
    }
    if shares and (found := SHARE_OF_BOUND.search(string)) and int(found["parts"]) not in shares:
        yield *found.span("step"), _differs("step size", f"ε/{found['parts']}", f"ε/{min(shares):g}")
    known = [audit.sha256 for audit in audits if audit.sha256]
    if known and (found := FINGERPRINT.search(string)) and not any(sha.startswith(found[1]) for sha in known):
        yield *found.span(), _differs("model", f"{found[1]}…", f"{known[0][:6]}…")
    if re.search(r"(?i)\btargeted (?:counterexample|goal|success)|\btarget class", string) and not any(
        a.targeted for a in audits
    ):
        yield 0, len(string), _differs("goal", "targeted", "untargeted")
