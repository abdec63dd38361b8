"""One row and one way to reach the goal, as a mixed-integer program (Kantchelian, Tygar and Joseph, 2016).

It has a flag for each cut and a variable for each leaf within reach. A column that has a slope, or is in a
constraint, also has its change as a variable. Whatever is inexact allows the attacker more, so a program
without a solution is a proof.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from claimforge.proof.domain import WIDER
from claimforge.proof.highs import Program, Terms, Unsettled
from claimforge.proof.region import OVERDRAFT, Region

# Added to every scaled limit. It covers the solver's tolerance, and the entries below 1e-9 that it drops.
SLACK = 1e-6
# How far inside each limit a cautious point stays, so that rounding and repair cannot undo it.
INSET = 1e-4
MOST_STEPS = 10_000  # a whole number with more values than this within reach is solved as a real one
FIRST_TANGENTS = (1, 0.5, 0.25, 0.1, 0.03)
MOST_ROUNDS = 40


class Encoding:
    def __init__(self, region: Region, leads: Sequence[tuple[int, int]], cautious: bool = False) -> None:
        """Looks for a point where, of each pair in `leads`, the first class does not lead the second.

        A `cautious` program keeps clear of every limit. Its points replay, but it proves nothing.
        """
        self.region, self.domain, self.program, self.cautious = region, region.domain, Program(), cautious
        self.budget = 1 if cautious else 1 + OVERDRAFT
        self.caution = 1 + INSET * cautious * (self.domain.step == 0)
        """For each column, how much larger its change is taken to be. Whole steps need no care."""
        signs = np.zeros((len(region.base), len(leads)))
        for index, (first, second) in enumerate(leads):
            signs[first, index], signs[second, index] = 1, -1
        values, jumps, slopes = region.values @ signs, region.jumps @ signs, region.slopes @ signs

        # Each tree's least value moves into the constant, which leaves out the trees that make no difference.
        _, starts, tree = np.unique(region.model.trees.tree[region.leaves], True, True)
        least = np.minimum.reduceat(values, starts) if len(starts) else values
        values, constant = values - least[tree], region.base @ signs + least.sum(0)
        kept = np.isin(tree, tree[values.any(1)])
        self._declare(self._add_trees(kept, tree[kept]) | jumps.any(1), slopes.any(1))
        if kept.any():
            self.program.require(
                [(self.leaves, self._paths), (self.flags, -self._opening[:, self.used])], high=self._open
            )
        self._order_flags()
        self._tie_changes()
        self._add_rules()
        self._add_budget()

        parts = (
            (self.leaves, values[kept]),
            (self.flags, jumps[self.used]),
            (self.changes, slopes[self.moving] * self.unit[:, None]),
        )
        size = max(max(np.abs(matrix).max(initial=0) for _, matrix in parts), 1e-12)
        allowed = np.array([region.allowance(*pair) for pair in leads])
        if cautious and not region.vote:
            allowed = -2 * allowed - INSET * size
        slack = SLACK + 1e-9 * len(self.program.low)
        self.program.require(
            [(v, matrix.T / size) for v, matrix in parts], high=(allowed - constant) / size + slack
        )
        self.margin: Terms = [(variables, matrix.sum(1) / size) for variables, matrix in parts]

    def _add_trees(self, kept: np.ndarray, tree: np.ndarray) -> np.ndarray:
        """One leaf of each tree, and only through open branches. Returns which flags that needs."""
        region = self.region
        self.leaves = self.program.variables(len(tree))
        if not len(tree):
            return np.zeros(len(region.column), bool)
        tree = np.unique(tree, return_inverse=True)[1]
        self.program.require(
            [(self.leaves, sparse.coo_array((np.ones(len(tree)), (tree, np.arange(len(tree))))))], 1, 1
        )
        paths = region.paths[:, np.flatnonzero(kept)]
        branches = np.flatnonzero(np.diff(paths.indptr))
        self._paths, self._open, self._opening = (
            paths[branches],
            region.open[branches],
            region.opening[branches],
        )
        return np.isin(np.arange(len(region.column)), self._opening.indices)

    def _declare(self, used: np.ndarray, sloped: np.ndarray) -> None:
        region, domain = self.region, self.domain
        self.used = np.flatnonzero(used)
        self.column, self.sign = region.column[self.used], region.sign[self.used]
        self.flags = self.program.variables(len(self.used), whole=True)
        if self.cautious:  # the limits were widened, and a real value at the very end may be beyond eps
            start, real = region.origin[self.column], domain.step[self.column] == 0
            distance = np.abs(region.landing[self.used] - start) / domain.scale[self.column]
            self.program.high[self.flags[real & (distance > domain.limit * (1 - WIDER))]] = 0

        self.rules = [rule for rule in domain.linear if not np.isnan(region.origin[rule.columns]).any()]
        ruled = np.isin(np.arange(domain.size), [column for rule in self.rules for column in rule.columns])
        self.moving = moving = np.flatnonzero((sloped | ruled) & (region.low < region.high))
        low, high = (end[moving] - region.origin[moving] for end in (region.low, region.high))
        step = domain.step[moving]
        whole = (step > 0) & (high - low <= MOST_STEPS * step)
        self.unit = np.where(whole, step, np.maximum(-low, high))
        self.low, self.high = (
            np.where(whole, (end / self.unit).round(), end / self.unit) for end in (low, high)
        )
        care = self.caution[moving]
        self.changes = self.program.variables(len(moving), self.low / care, self.high / care, whole)

    def _order_flags(self) -> None:
        """A point above one cut is above every lower cut of that column."""
        lower = np.flatnonzero(self.column[1:] == self.column[:-1])
        above = sparse.diags_array(self.sign, format="csr") if len(self.sign) else None
        if above is not None and len(lower):
            self.program.require(
                [(self.flags, above[lower + 1] - above[lower])],
                high=(self.sign < 0)[lower] & (self.sign > 0)[lower + 1],
            )

    def _tie_changes(self) -> None:
        """A column's change lies between the cuts that its flags say."""
        region = self.region
        for place in np.flatnonzero(np.isin(self.moving, self.column)):
            column, unit = self.moving[place], self.unit[place]
            at = np.flatnonzero(self.column == column)
            starts = np.append(region.low[column], region.above[self.used[at]]) - region.origin[column]
            ends = np.append(region.below[self.used[at]], region.high[column]) - region.origin[column]
            here, slack = int((self.sign[at] < 0).sum()), SLACK
            if self.program.whole[self.changes[place]]:
                starts, ends = (starts / unit).round() * unit, (ends / unit).round() * unit
            elif self.cautious:
                inset = np.minimum(INSET * unit, (ends - starts) / 2)
                starts, ends, slack = starts + inset, ends - inset, 0
                starts[here], ends[here] = min(starts[here], 0), max(ends[here], 0)
            for side, edges in ((-1, starts / unit), (1, ends / unit)):
                terms = [
                    (self.changes[[place]], [side]),
                    (self.flags[at], -side * np.diff(edges) * self.sign[at]),
                ]
                self.program.require(terms, high=side * edges[here] + slack)

    def _add_rules(self) -> None:
        region = self.region
        for rule in self.rules:
            weights = np.zeros(self.domain.size)
            weights[rule.columns] = rule.weights
            row = weights[self.moving] * self.unit
            if not row.any():
                continue
            size, gap = np.abs(row).max(), rule.constant + rule.weights @ region.origin[rule.columns]
            extent = np.abs(rule.weights) * np.maximum(-region.low, region.high)[rule.columns]
            slack = extent @ (self.domain.rounding[rule.columns] + 1e-14) / size + SLACK
            if self.cautious:
                slack = -INSET if rule.relation == "<" else 0
            least = -gap / size - slack if rule.relation == "==" else -np.inf
            self.program.require([(self.changes, row / size)], least, -gap / size + slack)

    def _add_budget(self) -> None:
        """A column costs what its furthest crossed cut does, and no less than its change."""
        self.costs = self.program.variables(len(self.moving) * (not self.domain.norm.separable), 0, 2)
        if self.domain.norm.separable:
            return
        cost, index = self.region.cost[self.used], np.arange(len(self.used))
        inner = (index - self.sign.astype(int)).clip(0, max(len(index) - 1, 0))
        chained = (inner != index) & (self.column[inner] == self.column) & (self.sign[inner] == self.sign)
        extra, tied = cost - cost[inner] * chained, np.isin(self.column, self.moving)
        self._untied = extra * ~tied
        self.spent: Terms = [
            (self.flags, self._untied * self.caution[self.column]),
            (self.costs, self.caution[self.moving]),
        ]
        self.program.require(self.spent, high=self.budget)
        if tied.any():
            place = np.searchsorted(self.moving, self.column[tied])
            by_column = sparse.coo_array((extra[tied], (place, index[tied])), (len(self.moving), len(index)))
            self.program.require(
                [(self.flags, by_column), (self.costs, -sparse.eye_array(len(self.costs)))], high=0
            )
        for share in FIRST_TANGENTS if self.domain.norm.order > 1 else (1,):
            self._add_tangents(share * self.low)
            self._add_tangents(share * self.high)

    def _add_tangents(self, changes: np.ndarray) -> None:
        """The cost of a change is convex, so its tangents bound it from below."""
        if len(at := np.flatnonzero(np.abs(changes) > 1e-9)):
            cost, power = self.domain.cost(self.moving, changes * self.unit)[at], self.domain.norm.order
            slope = sparse.diags_array(power * cost / changes[at])
            terms = [(self.changes[at], slope), (self.costs[at], -sparse.eye_array(len(at)))]
            self.program.require(terms, high=(power - 1) * cost)

    def solve(self, deadline: float) -> np.ndarray | None:
        """A point, or None if the program has no solution."""
        self.program.variables(int(not len(self.program.low)))  # HiGHS needs one
        for _ in range(MOST_ROUNDS):
            # The first solution will do, but a cautious point should also survive the repair of other rules.
            solution = self.program.solve(self.margin, 0.3 if self.cautious else np.inf, deadline)
            if solution is None:
                return None
            for _ in range(MOST_ROUNDS):
                if self._affordable(solution):
                    return self._point(solution)
                self._add_tangents(solution[self.changes])
                if (solution := self.program.solve(self.spent, 0, deadline, like=solution)) is None:
                    break
        raise Unsettled

    def _affordable(self, solution: np.ndarray) -> bool:
        if not len(self.costs):
            return True
        cost = self.domain.cost(self.moving, solution[self.changes] * self.unit).sum()
        return cost + self._untied @ solution[self.flags].round() <= self.budget + (
            SLACK if self.cautious else INSET
        )

    def _point(self, solution: np.ndarray) -> np.ndarray:
        region, crossed = self.region, solution[self.flags] > 0.5
        point, low, high = region.origin.copy(), region.low.copy(), region.high.copy()
        changes = solution[self.changes]
        point[self.moving] += np.where(np.abs(changes) > 10 * SLACK, changes, 0) * self.unit
        above = crossed == (self.sign > 0)
        with np.errstate(invalid="ignore"):
            np.maximum.at(low, self.column[above], region.above[self.used[above]])
            np.minimum.at(high, self.column[~above], region.below[self.used[~above]])
        # Adding a change to the row can lose its last digit, so a real value goes a little past its cut.
        inset = np.minimum(WIDER / 2 * self.domain.limit * self.domain.scale, (high - low) / 2)
        inset *= self.domain.step == 0
        point = point.clip(low + inset * (low > region.origin), high - inset * (high < region.origin))
        return np.where(point == region.origin, point, self.domain.rounded(point)).clip(low, high)
