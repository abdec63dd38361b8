"""Comments that switch a rule off, with a reason: for a line, between two comments, or for a file."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from claimforge.linter.document import Source, Span
from claimforge.linter.rules import matching
from claimforge.linter.rules.housekeeping import BAD_SUPPRESSION, UNUSED_SUPPRESSION
from claimforge.linter.rules.rule import Flag

DIRECTIVE = re.compile(r"(?s)\W{1,20}claimforge:\s*(?P<verb>[\w-]*)(?P<rest>.*)")
REASON = re.compile(r"\s(?:--|—|–)\s|:\s")
VERBS = ("ignore", "ignore-file", "disable", "enable")
NOT_BLANK = re.compile(r"\S")


@dataclass
class _Suppression:
    comment: Span
    selectors: list[str]
    start: int
    end: int
    only: str = ""  # the flagged text must start with this, which picks out one cell of a row
    used: set[str] = field(default_factory=set)


def suppress(found: list[Flag], comments: list[Span], active: set[str]) -> list[Flag]:
    """Drop what the comments suppress, and add their own faults. `active` holds the codes that were checked."""
    suppressions, faults = _read(comments)
    on_line: dict[tuple[Source, int], list[_Suppression]] = defaultdict(list)
    for each in suppressions:
        source = each.comment.source
        first, last = source.locate(each.start)[0], source.locate(max(each.start, each.end - 1))[0]
        for line in range(first, last + 1) if each.start < each.end else ():
            on_line[source, line].append(each)
    kept: list[Flag] = []
    for flag in found:
        span = flag.sentence.span() if flag.sentence else flag.span
        lines = range(span.source.locate(span.start)[0], span.source.locate(span.end)[0] + 1)
        covering = [
            s
            for line in lines
            for s in on_line[span.source, line]
            if s.start < span.end and span.start < s.end and flag.span.text.startswith(s.only)
        ]
        hits = [
            (each, name) for each in covering for name in each.selectors if flag.rule.code in matching(name)
        ]
        for each, name in hits:
            each.used.add(name)
        if not hits:
            kept.append(flag)
    for each in suppressions:
        if unused := [name for name in each.selectors if name not in each.used and matching(name) & active]:
            message = f"nothing here is flagged by {', '.join(unused)}"
            faults.append(Flag(UNUSED_SUPPRESSION, each.comment, message, "warning"))
    return kept + faults


def _read(comments: list[Span]) -> tuple[list[_Suppression], list[Flag]]:
    suppressions: list[_Suppression] = []
    faults: list[Flag] = []
    in_force: dict[Source, dict[str, _Suppression]] = defaultdict(dict)
    for whole in comments:
        comment = Span(whole.source, whole.start, whole.start + len(whole.text.rstrip()))
        directive = DIRECTIVE.match(comment.text.removesuffix("-->"))
        if not directive:
            continue
        names, *reason = REASON.split(directive["rest"], maxsplit=1)
        names, _, only = names.partition(" at ")
        verb, selectors = directive["verb"], re.findall(r"\w[\w-]*", names)
        if verb == "enable":
            for key in [key for key in in_force[comment.source] if key.startswith("disable")]:
                in_force[comment.source].pop(key).end = comment.start
        elif problem := _problem(verb, selectors, "".join(reason)):
            faults.append(Flag(BAD_SUPPRESSION, comment, problem))
        else:
            key = " ".join([verb, *selectors, only]) if verb != "ignore" else ""
            repeats = key in in_force[comment.source]  # then it covers nothing new, and is reported as unused
            start, end = (0, 0) if repeats else _reach(verb, comment)
            suppressions.append(_Suppression(comment, selectors, start, end, only.strip()))
            if key and not repeats:
                in_force[comment.source][key] = suppressions[-1]
    return suppressions, faults


def _problem(verb: str, selectors: list[str], reason: str) -> str | None:
    if verb not in VERBS:
        return f"{verb!r} is not one of {', '.join(VERBS)}"
    if unknown := [name for name in selectors if not matching(name)]:
        return f"there is no rule called {unknown[0]}"
    if not selectors:
        return "this suppression names no rule"
    return None if re.search(r"\w", reason) else "this suppression gives no reason"


def _reach(verb: str, comment: Span) -> tuple[int, int]:
    """`ignore` covers the line that it shares with prose, or else the next line that has any."""
    source = comment.source
    if verb != "ignore":
        return 0 if verb == "ignore-file" else comment.end, len(source.text)
    start, end = source.line_span(source.locate(comment.start)[0])
    following = NOT_BLANK.search(source.text, comment.end)
    if NOT_BLANK.search(source.text, start, comment.start) or not following:
        return start, end
    return source.line_span(source.locate(following.start())[0])
