"""Every harm and library scenario under every combination of modes."""

import pytest

from injecting import needs_injection
from modes import (INJECTABLE, SCENARIOS, check_unharmed, check_unharmed_by_injection, every_combination, name_of,
                   pairwise_combinations)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=name_of)
def test_a_scenario_is_unharmed_by_every_combination(scenario):
    check_unharmed(scenario, every_combination())


@needs_injection
@pytest.mark.parametrize("index", range(len(INJECTABLE)), ids=map(name_of, INJECTABLE))
def test_a_scenario_is_unharmed_by_injection_in_each_mode(index):
    check_unharmed_by_injection(INJECTABLE[index], pairwise_combinations(index))
