"""Finds the equalities that a search can satisfy by construction."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from claimforge.threat.tabular.conditions import Condition, Predicate
from claimforge.threat.tabular.rules import Rules


def one_hot_groups(rules: Rules, parts: list[Condition]) -> list[np.ndarray]:
    """The declared groups, and those written as "a + b + c == 1" over flags."""
    groups = list(rules.groups.values())
    flags = rules.whole & ~rules.nominal & (rules.low >= 0) & (rules.high <= 1)
    for gap in (rule.gap for rule in _equalities(parts)):
        columns = np.array([column for column, _ in gap.linear], int)
        is_sum = len(columns) > 1 and not gap.others and all(w == -gap.constant for _, w in gap.linear)
        if is_sum and flags[columns].all() and not any(np.isin(columns, group).any() for group in groups):
            groups.append(columns)
    return groups


def derived_fields(rules: Rules, parts: list[Condition], taken: np.ndarray) -> dict[int, Predicate]:
    """For each equality, a feature that can be computed from the others, in an order that allows it.

    That is the one which stands alone on its side, if it may change: so with a frozen total, a part gives way.
    """
    fields: dict[int, Predicate] = {}
    order: list[int] = []
    usable = (rules.may_rise | rules.may_fall) & ~taken
    for rule in _equalities(parts):
        signs = [weight > 0 for _, weight in rule.gap.linear]
        for column, _ in sorted(rule.gap.solvable, key=lambda pair: signs.count(pair[1] > 0)):
            if usable[column] and column not in fields and (longer := _order(fields | {column: rule})):
                fields[column], order = rule, longer
                break
    return {column: fields[column] for column in order}


def _equalities(parts: list[Condition]) -> list[Predicate]:
    return [part for part in parts if isinstance(part, Predicate) and part.relation == "=="]


def _order(fields: dict[int, Predicate]) -> list[int]:
    """Empty when the fields depend on each other in a circle."""
    needs = {column: sorted(rule.columns & fields.keys() - {column}) for column, rule in fields.items()}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        return []
