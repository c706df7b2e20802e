from tests.gate.conftest import _pool, bench  # noqa: F401
