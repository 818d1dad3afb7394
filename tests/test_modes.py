"""Every harm and library scenario under the modes, pairwise. tests/soak/test_every_mode.py runs all combinations."""

import itertools

import pytest

from injecting import needs_injection
from modes import (INJECTABLE, MODES, SCENARIOS, check_unharmed, check_unharmed_by_injection, name_of,
                   pairwise_combinations)


@pytest.mark.parametrize("index", range(len(SCENARIOS)), ids=map(name_of, SCENARIOS))
def test_a_scenario_is_unharmed_by_each_mode(index):
    check_unharmed(SCENARIOS[index], pairwise_combinations(index))


@needs_injection
@pytest.mark.parametrize("index", range(len(INJECTABLE)), ids=map(name_of, INJECTABLE))
def test_a_scenario_is_unharmed_by_injection(index):
    check_unharmed_by_injection(INJECTABLE[index], [pairwise_combinations(index)[index % 3]])


def test_every_two_values_of_different_modes_meet():
    def has(row, values, value):
        def holds(words):
            return any(row[i:i + len(words)] == words for i in range(len(row)))
        return holds(value) if value else not any(holds(other) for other in values if other)

    rows = {row for index in range(len(SCENARIOS)) for row in pairwise_combinations(index)}
    for first, second in itertools.combinations(MODES.values(), 2):
        for a, b in itertools.product(first, second):
            assert any(has(row, first, a) and has(row, second, b) for row in rows), (a, b)
