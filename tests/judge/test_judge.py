"""The judge and the ledger, on a model that answers class 1 where its first input is above one half."""

import ast
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from torch import nn

import claimforge as cf
from claimforge import arguments
from claimforge.judge import voting
from claimforge.judge.result import SearchResult
from claimforge.options import Options

X = torch.tensor([[0.45, 0.5], [0.45, 0.0], [0.3, 0.5], [0.9, 0.5]])
LABELS = torch.zeros(4, dtype=torch.int64)


class Threshold(nn.Module):
    def __init__(self, noise=0.0):
        super().__init__()
        self.noise, self.asked = noise, 0

    def forward(self, x):
        self.asked += len(x)
        first = x[:, 0] + self.noise * torch.randn(len(x))
        return torch.stack([1 - first, first], 1) * 8


@pytest.fixture
def ledger_of():
    def load(model=None, randomized=False, **threat):
        threat = cf.Threat("linf", 0.1, (0, 1), **threat)
        ledger = arguments.load(
            stack, model or Threshold(), X, LABELS, threat, Options(progress=False, randomized=randomized)
        ).ledger
        ledger.classify_clean_rows()
        return ledger

    with ExitStack() as stack:
        yield load


def submit(ledger, row, point, eps=0.1):
    cases = ledger.cases(torch.tensor([row]))
    result = SearchResult.empty(cases)
    ledger.judge.submit(result, cases, torch.tensor([0]), torch.tensor([point]), torch.tensor([eps]))
    return cases.rows, result


@pytest.mark.parametrize(
    ("row", "point", "accepted"),
    [
        (0, [0.54, 0.5], [0.54, 0.5]),
        (0, [0.49, 0.5], None),
        (0, [0.9, 0.5], [0.55, 0.5]),
        (1, [0.54, -0.05], [0.54, 0.0]),
        (2, [0.9, 0.5], None),
        (0, [0.54, torch.nan], None),
    ],
    ids=["wrong", "right", "beyond eps", "outside the box", "wrong only beyond eps", "not a number"],
)
def test_only_an_allowed_and_wrong_point_is_accepted(ledger_of, row, point, accepted):
    _, result = submit(ledger_of(), row, point)
    assert result.found.item() == (accepted is not None)
    if accepted:
        assert result.points[0].tolist() == pytest.approx(accepted)
        assert result.distance.item() <= 0.1


def test_a_masked_value_is_put_back_before_the_model_is_asked(ledger_of):
    assert not submit(ledger_of(mask=[False, True]), 0, [0.54, 0.55])[1].found.item()


def test_a_near_tie_is_pushed_on_or_left_borderline(ledger_of):
    tie = 0.5 + 1e-7
    assert submit(ledger_of(), 0, [tie, 0.5])[1].points[0, 0] > 0.50005
    _, result = submit(ledger_of(), 0, [tie, 0.5], eps=0.0500002)
    assert (result.found.item(), result.tie.item()) == (False, True)


def test_the_ledger_keeps_the_nearest_point_and_credits_every_finder(ledger_of):
    ledger = ledger_of()
    assert ledger.standing.tolist() == [0, 1, 2]
    for source, value in (("first", 0.54), ("second", 0.52), ("third", 0.53)):
        ledger.enter(*submit(ledger, 0, [value, 0.5]), source)
    columns = ledger.columns()
    assert (columns["source"][0], columns["broken_by"][0]) == ("second", "first;second;third")
    assert columns["distance"][0] == pytest.approx(0.07)
    assert ledger.standing.tolist() == [1, 2]


def test_a_point_beyond_eps_breaks_no_row(ledger_of):
    ledger = ledger_of()
    ledger.enter(*submit(ledger, 2, [0.6, 0.5], eps=0.4), "curve", at_eps=False)
    assert (ledger.with_point.tolist(), ledger.standing.tolist()) == ([2], [0, 1, 2])
    assert not ledger.by().any()


def test_a_point_that_does_not_replay_is_withdrawn_and_leaves_its_row_borderline(ledger_of):
    ledger = ledger_of()
    for row in (0, 1):
        ledger.enter(*submit(ledger, row, [0.54, X[row, 1].item()]), "search")
    ledger.points[0][0] = 0.36  # as far from the row, on the side where the model is right
    assert ledger.recheck() == 1
    assert (ledger.broken.tolist(), ledger.tie.tolist()) == (
        [False, True, False, False],
        [True, False, False, False],
    )


def test_a_random_model_is_judged_by_a_vote_that_stops_when_decided(ledger_of):
    torch.manual_seed(0)
    model = Threshold(noise=0.02)
    ledger = ledger_of(model, randomized=True)
    cases, before = ledger.cases(torch.tensor([0, 0])), model.asked
    ruling = ledger.judge.rule(cases, torch.tensor([[0.6, 0.5], [0.4, 0.5]]))
    assert (ruling.classes.tolist(), ruling.decisive.tolist()) == ([1, 0], [True, False])
    assert model.asked - before <= 2 * 20
    even = ledger.judge.rule(ledger.cases(torch.zeros(200, dtype=torch.int64)), torch.full((200, 2), 0.5))
    assert even.decisive.float().mean() < 0.1  # 60 of 101 fair coins: 3.6%


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.55, 0.6, 0.7, 0.9])
def test_stopping_early_all_but_never_changes_a_vote(rate):
    hits = (torch.rand(20_000, voting.DRAWS, generator=torch.Generator().manual_seed(0)) < rate).cumsum(1)
    stops = torch.stack([voting.decided(turn + 1)[hits[:, turn]] for turn in range(voting.DRAWS)], 1)
    stops[:, -1] = True
    turn = stops.int().argmax(1)
    early = hits.gather(1, turn[:, None])[:, 0] / (turn + 1)
    full = hits[:, -1] / voting.DRAWS
    for share in (0.5, voting.DECISIVE_HITS / voting.DRAWS - 1e-6):
        assert ((early > share) != (full > share)).float().mean() < 0.003


def test_only_the_judge_writes_to_a_ledger():
    package, writes = Path(cf.__file__).parent, []
    for path in set(package.rglob("*.py")) - set(package.glob("judge/*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                owners = ast.unparse(node.value).split("[")[0].split(".")
                writes += [f"{path.name}:{node.lineno}"] * ("ledger" in owners)
    assert writes == []
