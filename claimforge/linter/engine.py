"""Runs the rules over a document."""

from collections.abc import Collection
from dataclasses import replace

from claimforge.linter.diagnostic import Diagnostic
from claimforge.linter.document import Document
from claimforge.linter.language.reading import Reading
from claimforge.linter.rules import RULES, VERDICTS
from claimforge.linter.rules.rule import Flag, Rule
from claimforge.linter.suppression import Found, suppress

ALL = frozenset(rule.code for rule in RULES)


def check(
    document: Document,
    evidence: Collection[object] = (),
    *,
    strict: bool = False,
    codes: Collection[str] = ALL,
) -> list[Diagnostic]:
    """The diagnostics with these codes, in order of position. `strict` makes every warning an error."""
    reading = Reading(document)
    found = _verdicts(reading)
    found += [
        (rule, flag) for rule in RULES if rule.check and rule not in VERDICTS for flag in rule.check(reading)
    ]
    found = suppress(found, document.comments, set(codes))
    diagnostics = {
        _diagnostic(rule, replace(flag, severity="error") if strict else flag)
        for rule, flag in found
        if rule.code in codes
    }
    return sorted(diagnostics, key=lambda d: (d.path, d.line, d.column, d.code, d.message))


def _verdicts(reading: Reading) -> Found:
    chosen: dict[object, tuple[Rule, Flag]] = {}
    for rule in VERDICTS:
        for flag in rule.check(reading) if rule.check else ():
            earlier = chosen.get(flag.statement)
            if earlier is None or (earlier[1].severity, flag.severity) == ("warning", "error"):
                chosen[flag.statement] = rule, flag
    return list(chosen.values())


def _diagnostic(rule: Rule, flag: Flag) -> Diagnostic:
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
        severity=flag.severity,
        message=flag.message,
        help=rule.help,
        suggestion=flag.suggestion,
        unit=source.unit,
        span=flag.span,
        fix=flag.fix,
    )
