import pytest

# Sync and async share the code that prunes, so a test that takes both arguments runs once with each value.
PAIRS = [pytest.param("stream", False, id="stream-whole"), pytest.param("astream", True, id="astream-pruned")]


def pytest_generate_tests(metafunc):
    if "prune_state" in metafunc.fixturenames:
        metafunc.parametrize(("how", "prune_state"), PAIRS)
    elif "how" in metafunc.fixturenames:
        metafunc.parametrize("how", ["stream", "astream"])
