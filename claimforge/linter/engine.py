"""Runs the rules over a document."""

from collections.abc import Collection, Iterable

from claimforge.linter.diagnostic import Diagnostic
from claimforge.linter.document import Document
from claimforge.linter.language.reading import Reading
from claimforge.linter.matching.loading import Shelf
from claimforge.linter.rules import RULES, VERDICTS, evidence
from claimforge.linter.rules.paraphrase import paraphrases
from claimforge.linter.rules.rule import Flag, Rule
from claimforge.linter.rules.verdicts import candidates
from claimforge.linter.suppression import Found, suppress

ALL = frozenset(rule.code for rule in RULES)


def check(
    document: Document, shelf: Shelf, *, strict: bool = False, codes: Collection[str] = ALL
) -> list[Diagnostic]:
    """The diagnostics with these codes, in order of position. `strict` makes every warning an error."""
    reading = Reading(document)
    found = _verdicts(reading)
    for rule in RULES:
        if rule.check and rule not in VERDICTS:
            found += [(rule, flag) for flag in rule.check(reading)]
    checked = set(codes)
    if shelf.facts:
        found = _with_evidence(found, reading, shelf)
    else:
        checked -= {rule.code for rule in evidence.RULES}
    found = suppress(found, document.comments, checked)
    return in_order(_diagnostic(rule, flag, strict) for rule, flag in found if rule.code in codes)


def _with_evidence(found: Found, reading: Reading, shelf: Shelf) -> Found:
    from claimforge.linter.matching.judging import Judge  # a lint without evidence need not wait for it

    judge = Judge(reading, shelf.facts)
    return [*((rule, flag) for rule, flag in found if not judge.vouches_for(flag.statement)), *judge.flags()]


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(set(diagnostics), key=lambda d: (d.path, d.line, d.column, d.code, d.message))


def _verdicts(reading: Reading) -> Found:
    chosen: dict[object, tuple[Rule, Flag]] = {}
    for rule in VERDICTS:
        for flag in rule.check(reading) if rule.check else ():
            earlier = chosen.get(flag.statement)
            if earlier is None or (earlier[1].severity, flag.severity) == ("warning", "error"):
                chosen[flag.statement] = rule, flag
    return [*chosen.values(), *paraphrases(reading, [s for s in candidates(reading) if s not in chosen])]


def _diagnostic(rule: Rule, flag: Flag, strict: bool) -> Diagnostic:
    source = flag.span.source
    line, column = source.locate(flag.span.start)
    end_line, last_column = source.locate(max(flag.span.start, flag.span.end - 1))
    return Diagnostic(
        path=source.path,
        line=line,
        column=column,
        end_line=end_line,
        end_column=last_column + 1,
        code=rule.code,
        name=rule.name,
        severity="error" if strict else flag.severity,
        message=flag.message,
        help=rule.help,
        suggestion=flag.suggestion,
        unit=source.unit,
        span=flag.span,
        fix=flag.fix,
    )
