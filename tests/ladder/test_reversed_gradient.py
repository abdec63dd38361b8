import pytest
from torch import nn

from claimforge.gallery.scripts import loop


class Reversed(nn.Module):
    def forward(self, x):
        return 2 * x.detach() - x


@pytest.mark.parametrize("where", [0, 1])
def test_a_gradient_that_points_the_wrong_way_is_blamed_on_the_model(where, base, audit):
    layers = [base.model]
    layers.insert(where, Reversed())
    model = nn.Sequential(*layers).eval()
    run = audit(model=model, attack=loop(model))
    assert [finding.code for finding in run.findings if finding.severity == "error"] == [
        "misleading-gradient"
    ]
    assert run.result.survivors <= audit().result.survivors + 1
