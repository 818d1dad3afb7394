"""A real server is attached to and left many times under load, and no request fails."""

import pytest

from attaching import attach_to_redis_under_load


@pytest.mark.parametrize("runtime", [True, False], ids=["with the runtime", "from outside"])
def test_redis_a_hundred_times(runtime):
    attach_to_redis_under_load(100, runtime)
