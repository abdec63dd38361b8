import pytest
from studied import small_study


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return small_study(out=tmp_path_factory.mktemp("study") / "study")
