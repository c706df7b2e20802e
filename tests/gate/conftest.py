import pytest

from tests.gate.suite import Bench


@pytest.fixture(scope="session")
def _pool(tmp_path_factory):
    return tmp_path_factory.mktemp("pictures")


@pytest.fixture
def bench(tmp_path, _pool):
    return Bench(tmp_path, _pool)
