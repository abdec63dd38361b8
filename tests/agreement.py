"""Holds the numbers that an audit's sentences and charts give against its row table."""

import re

from claimforge.claims.wording import percent


def numbers(pattern, text):
    """Each match of a pattern in which # stands for a count."""
    found = re.finditer(pattern.replace("#", r"([\d,]+)"), text)
    return [[int(group.replace(",", "")) for group in match.groups()] for match in found]


def check_that_the_numbers_agree(run):
    result, audited, evidence, table = run.result, run.audited, run.evidence, run.table()
    text = " ".join(
        [*(f"{f.message} {f.remedy}" for f in run.findings), *(rung.summary for rung in run.rungs)]
    )
    if not result.examples:
        return
    for said in re.findall(r"Clean accuracy is ([\d.]+%)", text):
        assert said == percent(result.clean_correct / result.examples)
    for said in re.findall(r"Report ([\d.]+%): the per-row worst case", text):
        assert said == percent(result.survivors / result.examples)
    for rejected, rows in numbers("The model rejects # of # clean rows", text):
        assert (rejected, rows) == (result.rejected, result.examples)
    for broken, rows in numbers("Our search broke # of # correct row", text):
        assert broken <= result.broken and rows == result.clean_correct
    for held, _ in numbers("# of # verified points held", text):
        assert held == table["distance"].count()
    for points, invalid, unmoved in numbers("attack's # points, # are not allowed and # are unchanged", text):
        assert (points, unmoved) == (result.examples, audited.unmoved)
        assert max(audited.invalid.values(), default=0) <= invalid <= sum(audited.invalid.values())

    beyond = sum(count for (count,) in numbers("its attacker broke another #,", text)[:1])
    by_attack = table["broken_by"].str.contains("audited").sum()
    for own, more, rows in numbers(
        "validly broke # rows?, and we verified counterexamples for # more rows? of #", text
    ):
        assert (own, rows) == (audited.valid_successes, result.examples)
        assert result.broken <= own + more + beyond <= result.broken + own - by_attack
    for room, more in numbers("room for # broken rows?, and we verified counterexamples for # more", text):
        assert room + more + beyond == result.broken
    if "Its zero is refuted" in text:
        assert result.broken and not audited.claimed_successes

    for curve in evidence.effort_curves:
        assert max(hits for _, hits in curve.points) <= curve.rows <= result.clean_correct
        if curve.source != "audited":
            assert curve.points[-1][1] == table["broken_by"].str.replace("audited", "").ne("").sum()
            assert curve.unit == run.scope.effort.unit
    for point in evidence.budget_curve:
        if point.rows == result.examples and point.eps == evidence.threat.eps:
            assert point.survivors == result.survivors
    if run.claim:
        assert f" {result.survivors:,} of {result.examples:,} " in run.claim
