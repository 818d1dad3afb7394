"""The sampled heap: over many seeds its estimates are unbiased, and their intervals hold the truth."""

import statistics

import pytest
from harness import build, record, sonde, sonde_json

MEAN = 4000
SEEDS = range(30)
TRUTH = {
    "allocs": {"mixed": 40000, "tick": 400, "tock": 400, "kept": 5000, "once_a_thread": 300},
    "allocated": {"mixed": 39960 * 16 + (40 << 20), "tick": 100 * MEAN, "tock": 300 * MEAN, "kept": 500000,
                  "once_a_thread": 30 * MEAN},
    "live": {"kept": 500000},
}


@pytest.fixture(scope="module")
def recordings():
    options = ["--cpu", "off", "--heap", f"sampled:{MEAN}"]
    return [record(build("memory_sampling.c"), MEAN, options=options, env={"SONDE_SEED": seed}) for seed in SEEDS]


@pytest.fixture(scope="module")
def estimates(recordings):
    """For each metric, each seed's rows by function."""
    return {metric: [{row["name"]: row for row in sonde_json("top", path, "-m", metric)["rows"]} for path in recordings]
            for metric in TRUTH}


@pytest.mark.parametrize("metric, site", [(metric, site) for metric in TRUTH for site in TRUTH[metric]])
def test_estimates_are_unbiased(estimates, metric, site):
    values = [rows[site]["self"] for rows in estimates[metric]]
    assert 0 < statistics.stdev(values)
    assert abs(statistics.mean(values) - TRUTH[metric][site]) <= 3 * statistics.stdev(values) / len(values) ** 0.5


def test_intervals_cover_the_truth_about_95_times_in_100(estimates):
    covered = [rows[site]["self_low"] <= truth <= rows[site]["self_high"]
               for metric in TRUTH for site, truth in TRUTH[metric].items() for rows in estimates[metric]]
    print(f"coverage: {statistics.mean(covered):.3f} of {len(covered)}")
    assert 0.91 <= statistics.mean(covered) <= 0.99


def test_freed_blocks_leave_nothing_live(estimates):
    assert not any({"mixed", "tick", "tock", "once_a_thread"} & set(rows) for rows in estimates["live"])


def test_process_totals_stay_exact(recordings):
    exact = record(build("memory_sampling.c"), MEAN, options=["--cpu", "off"])
    totals = [sonde_json("query", path, "SELECT allocs, allocated FROM processes")["rows"]
              for path in (exact, *recordings[:3])]
    assert totals == totals[:1] * 4


@pytest.mark.parametrize("command", ["leaks", "sites"])
def test_views_mark_estimates(recordings, command):
    text = sonde(command, recordings[0]).stdout
    assert "~" in text and "±" in text
