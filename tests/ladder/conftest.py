import pytest

import claimforge as cf
from claimforge.gallery.base import digits_base


@pytest.fixture(scope="session")
def base():
    return digits_base(50)


@pytest.fixture
def audit(base):
    """Audits the base model, with any argument replaced."""

    def run(of=base, **options):
        setup = of.setup(**options)
        return cf.audit(setup.model, setup.x, setup.y, threat=setup.threat, device="cpu", **setup.options)

    return run
