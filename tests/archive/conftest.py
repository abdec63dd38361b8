import pytest
from click.testing import CliRunner
from synthetic import make_bundle

from claimforge.archive import keygen
from claimforge.cli.main import main
from claimforge.evidence.bundle import write_bundle


@pytest.fixture
def folder(tmp_path):
    return write_bundle(make_bundle("overturned"), tmp_path / "bundle")


@pytest.fixture
def keys(tmp_path):
    return keygen(tmp_path / "lab")


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
