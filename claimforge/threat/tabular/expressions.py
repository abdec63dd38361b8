"""Reads a constraint such as "(ip <= 0) | (digits > 0)". Only the listed syntax is understood; nothing is run."""

import ast
import re
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from claimforge.errors import InputError, suggestion
from claimforge.evidence.schema import Feature
from claimforge.text import plain
from claimforge.threat.tabular.conditions import Condition, FunctionCall, Junction, Predicate, Relation, Sum

LONGEST = 20_000  # characters
DEEPEST = 40


def _least(*values: np.ndarray) -> np.ndarray:
    return reduce(np.minimum, values)


def _most(*values: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, values)


def _round(values: np.ndarray, digits: np.ndarray | float = 0.0) -> np.ndarray:
    return np.rint(values * 10.0**digits) / 10.0**digits


# name: (function, fewest arguments, most)
FUNCTIONS: dict[str, tuple[Callable[..., np.ndarray], int, int]] = {
    **{name: (getattr(np, name), 1, 1) for name in ("abs", "floor", "ceil", "sqrt", "log", "exp")},
    "round": (_round, 1, 2),
    "min": (_least, 2, LONGEST),
    "max": (_most, 2, LONGEST),
}
OPERATORS: dict[type, Callable[..., np.ndarray]] = {
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
# operator: (relation of the gap to zero, sign of the left side in the gap)
RELATIONS: dict[type, tuple[Relation, int]] = {
    ast.LtE: ("<=", 1),
    ast.Lt: ("<", 1),
    ast.GtE: ("<=", -1),
    ast.Gt: ("<", -1),
    ast.Eq: ("==", 1),
    ast.NotEq: ("!=", 1),
}
# As in pandas, & and | bind more loosely than a comparison.
SPELLINGS = {"&": " and ", "|": " or ", "~": " not ", "≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "\n": " "}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|([&|])\2?|[~≤≥≠−\n]""")


class _Refused(Exception):
    pass


def parse(text: str, features: Sequence[Feature]) -> Condition:
    """Names match in any case; one that is no identifier goes in backticks."""
    if len(text) > LONGEST:
        raise InputError(f"a constraint has {len(text):,} characters; the most is {LONGEST:,}")
    reader = _Parser(features)
    try:
        return reader.condition(ast.parse(_TOKEN.sub(reader.respell, text).strip(), mode="eval").body, 0)
    except (SyntaxError, ValueError):
        single = re.search(r"(?<![<>=!])=(?!=)", text)
        why = "write == for equality" if single else "it is not an expression; put odd names in `backticks`"
    except (RecursionError, MemoryError, OverflowError):
        why = "it is too large, or nested too deeply"
    except _Refused as refusal:
        why = str(refusal)
    raise InputError(f"cannot read the constraint {text[:200]!r}: {why}")


class _Parser:
    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.columns = {plain(f.name): i for i, f in enumerate(features)}
        self.columns |= {f.name: i for i, f in enumerate(features)}
        self.quoted: dict[str, str] = {}

    def respell(self, token: re.Match[str]) -> str:
        if token[1] is None:
            return SPELLINGS.get(token[2] or token[0], token[0])
        self.quoted[stand_in := f"_quoted_{len(self.quoted)}_"] = token[1]
        return f" {stand_in} "

    def column(self, node: ast.Name) -> int:
        name = self.quoted.get(node.id, node.id)
        column = self.columns.get(name, self.columns.get(plain(name)))
        if column is None:
            raise _Refused(f"{name!r} is not a feature{suggestion(name, (f.name for f in self.features))}")
        return column

    def condition(self, node: ast.expr, depth: int) -> Condition:
        if depth > DEEPEST:
            raise RecursionError
        match node:
            case ast.BoolOp(op, values):
                return Junction(tuple(self.condition(v, depth + 1) for v in values), isinstance(op, ast.And))
            case ast.UnaryOp(ast.Not(), operand):
                return self.condition(operand, depth + 1).negated()
            case ast.Compare(left, ops, rights):
                links = zip([left, *rights], ops, rights, strict=False)
                return Junction(tuple(self.comparison(*link, depth + 1) for link in links), True)
            case ast.Name() if depth:  # a flag
                return Predicate(self.number(node, depth), "!=")
        raise _Refused(f"{self.shown(node)} is not a comparison")

    def comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Condition:
        if isinstance(op, ast.In | ast.NotIn) and getattr(right, "elts", None):
            options = (self.comparison(left, ast.Eq(), each, depth) for each in right.elts)  # type: ignore[attr-defined]
            among = Junction(tuple(options), False)
            return among if isinstance(op, ast.In) else among.negated()
        if type(op) not in RELATIONS:
            raise _Refused("compare with <, <=, ==, !=, >=, > or in [a list]")
        relation, sign = RELATIONS[type(op)]
        first, second = (
            self.category(left, right, relation)
            or self.category(right, left, relation)[::-1]
            or (self.number(left, depth), self.number(right, depth))
        )
        return Predicate(Sum.of([first.times(sign), second.times(-sign)]), relation)

    def category(self, name: ast.expr, value: ast.expr, relation: Relation) -> tuple[Sum, ...]:
        """A feature with named values, and the code of one of them. Empty for anything else."""
        if not (isinstance(name, ast.Name) and isinstance(value, ast.Constant)):
            return ()
        feature, word = self.features[column := self.column(name)], str(value.value)
        if feature.categories is None:
            return ()
        if word not in feature.categories:
            raise _Refused(f"{feature.name} has no category {word!r}{suggestion(word, feature.categories)}")
        if feature.type == "cat" and relation not in ("==", "!="):
            raise _Refused(f"the categories of {feature.name} have no order")
        return Sum(linear=((column, 1.0),)), Sum(float(feature.categories.index(word)))

    def number(self, node: ast.expr, depth: int) -> Sum:
        if depth > DEEPEST:
            raise RecursionError
        terms = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):  # a long sum is deep
            terms.append(self.number(node.right, depth + 1).times(-1 if isinstance(node.op, ast.Sub) else 1))
            node = node.left
        return Sum.of([self.term(node, depth + 1), *reversed(terms)])

    def term(self, node: ast.expr, depth: int) -> Sum:
        match node:
            case ast.Constant(int() | float() as value):
                return Sum(float(value))
            case ast.Name():
                feature = self.features[column := self.column(node)]
                if feature.categories is not None:
                    raise _Refused(f"{feature.name} is a category: compare it with one of its values")
                return Sum(linear=((column, 1.0),))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, operand):
                return self.number(operand, depth).times(-1 if isinstance(op, ast.USub) else 1)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return _combine(op, self.number(left, depth), self.number(right, depth))
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
                function, fewest, most = FUNCTIONS[name]
                if not fewest <= len(arguments) <= most:
                    raise _Refused(f"{name} cannot take {len(arguments)} arguments")
                return _call(function, *(self.number(argument, depth) for argument in arguments))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):  # counts as 0 or 1
                return _call(np.asarray, self.condition(node, depth))
        raise _Refused(
            f"{self.shown(node)} is not allowed; use features, numbers, + - * / // % ** and {', '.join(FUNCTIONS)}"
        )

    def shown(self, node: ast.expr) -> str:
        return repr(re.sub(r"_quoted_\d+_", lambda m: self.quoted.get(m[0], m[0]), ast.unparse(node))[:60])


def _call(function: Callable[..., np.ndarray], *arguments: Sum | Condition) -> Sum:
    return Sum(others=((1.0, FunctionCall(function, arguments)),))


def _combine(op: ast.operator, left: Sum, right: Sum) -> Sum:
    if isinstance(op, ast.Mult) and (left.is_constant or right.is_constant):
        return right.times(left.constant) if left.is_constant else left.times(right.constant)
    if isinstance(op, ast.Div) and right.is_constant and right.constant:
        return left.times(1 / right.constant)
    return _call(OPERATORS[type(op)], left, right)
