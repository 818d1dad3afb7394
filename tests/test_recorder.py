"""The recorder stays small while threads come and go."""

import pytest

from thread_churn import memory_for_threads


@pytest.mark.parametrize("frees", [False, True])
def test_an_ended_thread_with_a_live_block_costs_far_less_than_a_page(frees):
    for few, many in zip(*memory_for_threads(100, 5000, frees=frees)):
        assert many - few < 5000 * 1024
