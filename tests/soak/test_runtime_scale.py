"""The runtime's tests at full size."""

from harness import build, folded, record, record_unharmed
from runtime_checks import notices, rows


def test_ten_million_live_blocks():
    recording = record(build("heap_counts.c"), "many_blocks", 10_000_000)
    assert folded(recording, "peak").total("bulk") == 7_500_000 * 24 + 2_500_000 * 400
    assert folded(recording, "live").total("bulk") == 10_000 * 400
    [(own_memory,)] = rows(recording, "SELECT own_memory FROM process")
    assert own_memory <= 24 * 10_000_000 and notices(recording) == {}


def test_a_million_distinct_stacks():
    allocs = folded(record(build("heap_counts.c"), "many_stacks", 20), "allocs", "--focus", "^bulk$")
    assert len(allocs) == 2**20 and set(allocs.values()) == {1}


def test_ten_thousand_threads_in_turn():
    recording = record_unharmed(build("heap_counts.c"), "key_destructors", 10_000)
    assert (folded(recording, "allocs").total("brief"), folded(recording, "live").total("brief")) == (80_000, 0)


def test_five_hundred_forks_beside_allocating_threads():
    assert folded(record_unharmed(build("confined.c"), "forks", "fork", 500), "allocs").total("child_only") == 500


def test_a_thousand_execs_without_the_runtime():
    recording = record_unharmed(build("signals.c"), "exec_without_runtime", 1000, options=["--cpu", 10000])
    assert rows(recording, "SELECT count(*) FROM process WHERE ending = 'exec'") == [(1000,)]
