"""CPU sampling: it is accurate, and the program's signals, system calls and errno are as they are without it."""

import math
import resource

import pytest

from harness import build, folded, new_recording_path, record, record_unharmed, sonde, with_bare_libc
from recording_tables import rows
from runtime_checks import MS, TICK, near_ms, notices

RATES = [250, 4000]


def signals(*arguments, hz=250, **options):
    return record_unharmed(build("signals.c"), *arguments, options=["--cpu", hz], **options)


@pytest.mark.parametrize("hz", [100, 1000, 4000])
def test_threads_are_within_five_percent_of_their_clocks(hz):
    recording = record(build("signals.c"), "unequal_threads", 500, 1000, options=["--cpu", hz])
    for milliseconds in (500, 1000):
        burnt = folded(recording, "cpu", "--thread", f"burn-{milliseconds}").total("burn")
        assert burnt == pytest.approx(milliseconds * MS, rel=0.05)
    [(true, own, source)] = rows(recording, "SELECT cpu_time, own_cpu, cpu_source FROM process")
    assert folded(recording, "cpu").total() + own == pytest.approx(true, rel=0.05)
    [(samples,)] = rows(recording, "SELECT sum(cpu_samples) FROM change")
    assert samples > 0.5 * 1.5 * (hz if source == "perf" else 50)


@pytest.mark.parametrize("ticks_in_period", [1, 2])
def test_threads_shorter_than_a_period_get_their_share(ticks_in_period):
    """Each runs for a quarter of a tick. A busy machine runs such threads between its ticks more often than chance
    would have it, so the samples are held against the ticks that found them, which the program has counted."""
    recording, options = new_recording_path(), ["--cpu", round(1e9 / TICK / ticks_in_period)]
    result = sonde("run", "-q", "-o", recording, *options, "--", build("signals.c"), "short_threads", 1000, TICK // 4)
    ticks = float(result.stderr.split()[0]) / TICK
    [(true,)] = rows(recording, "SELECT sum(cpu_time) FROM thread WHERE id > 1")
    assert true > 250 * TICK and ticks > 10
    # Each of those ticks is a sample by the toss of a coin, or for certain. The coin favours samples by an eighth.
    chance = 5 * math.sqrt(ticks * (ticks_in_period - 1)) + ticks * (ticks_in_period - 1) / 8
    assert folded(recording, "cpu").total("short_work") / TICK == pytest.approx(ticks, abs=chance + 0.05 * ticks + 4)


def time_in_the_kernel(hz, stretch_ms):
    """What the samples say, and what the program measured."""
    recording, program = new_recording_path(), build("signals.c")
    printed = sonde("run", "-q", "-o", recording, "--cpu", hz, "--", program, "half_in_kernel", stretch_ms).stderr
    return folded(recording, "cpu").total("in_kernel"), int(printed.split()[0])


@pytest.mark.parametrize("hz", RATES)
def test_time_in_the_kernel_goes_to_the_system_call(hz):
    found, true = time_in_the_kernel(hz, 100)
    assert near_ms(found, true / MS, stretches=3)


def test_brief_stays_in_the_kernel_get_their_share():
    """Each of the ticks in 600 ms falls in the kernel by the toss of a coin. The bound is five standard deviations."""
    found, true = time_in_the_kernel(4000, 1)
    assert found == pytest.approx(true, abs=5 * math.sqrt(600 * MS / TICK) / 2 * TICK)


@pytest.mark.parametrize("libc", ["with debug information", "bare"])
def test_each_system_call_keeps_its_own_time_in_the_kernel(libc):
    program = build("kernel_time.c")
    cpu = folded(record(*(with_bare_libc(program) if libc == "bare" else []), program), "cpu")
    assert cpu.leaf("read") > 0.8 * cpu.total("load") > 0
    assert cpu.leaf("write") > 0.8 * cpu.total("store") > 0


def test_threads_without_a_timer_are_reported():
    recording = signals("unequal_threads", 20, 20, hz=1000,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_SIGPENDING, (0, 0)))
    assert notices(recording)["unsampled-threads"] == 3


@pytest.mark.parametrize("hz", RATES)
def test_threads_that_block_every_signal_are_sampled(hz):
    assert near_ms(folded(signals("all_blocked", hz=hz), "cpu").total("burn"), 300, stretches=3)


def test_a_program_may_own_sigprof_and_reset_every_handler():
    recording = signals("own_sigprof")
    [(true,)] = rows(recording, "SELECT cpu_time FROM process")
    assert near_ms(folded(recording, "cpu").total("own_sigprof"), true / MS)


@pytest.mark.parametrize("hz", RATES)
def test_no_signal_outlives_an_exec_and_sampling_outlives_a_failed_one(hz):
    recording = signals("exec_without_runtime", 40, hz=hz)
    [(pid,)] = rows(recording, "SELECT pid FROM process WHERE id = 1")
    assert near_ms(folded(recording, "cpu", "--process", pid).total("burn"), 100)


@pytest.mark.parametrize("hz", RATES)
def test_no_system_call_is_interrupted(hz):
    assert near_ms(folded(signals("no_eintr", hz=hz), "cpu").total("burn"), 400)


def test_errno_is_kept():
    assert folded(signals("errno_is_kept", hz=4000), "cpu").total("errno_is_kept") > 100 * MS


def test_threads_can_be_cancelled_and_sampling_goes_on():
    assert near_ms(folded(signals("cancellation"), "cpu").total("burn"), 100)


def test_threads_that_libc_starts_are_sampled():
    cpu = folded(signals("libc_threads"), "cpu")
    assert near_ms(cpu.total("burn"), 200, stretches=2) and cpu.whole_share() == 1


def test_a_thread_that_replaces_its_thread_pointer_is_left_alone_meanwhile():
    assert near_ms(folded(signals("own_thread_pointer"), "cpu").total("burn"), 100)
