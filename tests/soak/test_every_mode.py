"""Every harm and library scenario under every combination of modes."""

import pytest

from modes import SCENARIOS, check_unharmed, every_combination, name_of


@pytest.mark.parametrize("scenario", SCENARIOS, ids=name_of)
def test_a_scenario_is_unharmed_by_every_combination(scenario):
    check_unharmed(scenario, every_combination())
