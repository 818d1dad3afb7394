"""`sonde view`, driven in tmux, on recordings whose figures are known."""

import os
import random
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from export_samples import AWKWARD_NAMES, awkward
from harness import WORKLOADS, build, record, sonde
from synthetic import LIBC, MS, SECOND, Frame, Recording, build_long
from terminal import sonde_line, terminal

pytestmark = pytest.mark.sanitized


@pytest.fixture
def shop():
    """Ten seconds. parse takes 100 ms in each of the first eight, and render 300 ms in each of the last two."""
    source = Path("shop.c").resolve()
    source.write_text("".join(f"\tstatement_{line}();\n" for line in range(1, 61)))
    lines = {"main": 5, "parse": 20, "render": 40}
    main, parse, render = (Frame(name, str(source), line) for name, line in lines.items())
    with Recording("shop.sonde", wall=True) as r:
        worker = r.thread("worker")
        for second in range(10):
            r.add([main, parse] if second < 8 else [main, render], cpu=(100 if second < 8 else 300) * MS)
            r.add([main, parse, Frame("memcpy", None, module=LIBC)], cpu=40 * MS)
            r.add("start;archive", thread=worker, cpu=20 * MS, wall=SECOND, allocs=2, allocated=2048, peak=2048)
            r.checkpoint()
        for thread, state, begin, end in [(1, 0, 0, 10), (worker, 1, 0, 4), (worker, 3, 4, 10)]:
            r.insert("thread_state", thread=thread, state=state, started=begin * SECOND, ended=end * SECOND,
                     time=(end - begin) * SECOND)
    return r.path


@contextmanager
def viewing(*arguments, **options):
    with terminal(sonde_line("view", *arguments), **options) as window:
        window.wait_for("q Quit")
        yield window
        window.press("C-c")
        assert window.wait_for_end() == 0


def test_the_first_screen_has_totals_the_last_interval_trends_and_keys(shop):
    with viewing(shop) as window:
        window.wait_for(r"CPU time 2\.00 s · all code · by function")
        window.wait_for(r"^▸ +800 ms +40\.0% +1\.20 s +· [▁-▇]{8}   parse")
        window.wait_for(r"^ +600 ms +30\.0% +600 ms +300 ms {9}▇▇ render")
        window.wait_for(r"14%┤")  # parse and memcpy, in a second
        window.press("2", until=r"Peak heap 20\.0 KiB")
        window.press("m", "/", "allocs", "Enter", until=r"^▸ +20 +100\.0% .* archive")
        window.press("3", until="record with --trace")
        window.press("?", until="Go to a tab")
        window.press("G", until="Trend +The same")


def test_the_selection_stays_on_its_row_when_sorted_by_key_and_by_mouse(shop):
    with viewing(shop) as window:
        window.press("j", until="^▸.* render")
        window.press(">", until=r"▾Total.*\n.* main\n.* parse\n▸.* render")
        window.click("Function", until=r"Function▴\n.* archive\n.* main\n.* memcpy\n.* parse\n▸.* render")
        window.click("Function", until=r"Function▾\n.* start\n▸.* render")
        window.click("memcpy", until="^▸.* memcpy")
        window.click("Memory", until="Peak heap")


def test_search_own_code_lines_and_pickers_narrow_the_rows(shop):
    with viewing(shop) as window:
        window.press("/", "REN", "Enter", until=r"Function\n▸.* render\n\n")
        window.press("Escape", until="memcpy")
        window.press("o", until=r"own code(.*\n)+ +1\.20 s +60\.0% .* parse")
        window.press("b", "j", "Enter", until=r"1\.20 s .* parse +shop\.c:20")
        window.press("t", "/", "worker", "Enter", until="CPU time 200 ms · thread worker")
        window.press("p", "Down", "Enter", until=r"CPU time 2\.00 s · process app")


def test_callers_source_and_flame_graph(shop):
    with viewing(shop) as window:
        window.press("Enter", until=r"caller +1\.20 s +100\.0% .* main .*\n▸.* parse .*\n callee")
        window.wait_for(r"callee +400 ms +33\.3% .* memcpy")
        window.press("k", "Enter", until=r"▸.* main .*\n.* parse .*\n callee +600 ms .* render")
        window.press("j", "s", until=r"^▸ +800 ms +1\.20 s +60\.0% +20 {5}statement_20\(\);")
        window.press("n", "a", until=r"the code of .* cannot be read here")
        window.press("f", until=r"^▏main {67}▏start\n▏parse {42}▏render")  # 90% and 60% of 80 columns
        window.press("j", "j", "l", until=r"─ render 600 ms, 30\.0%")
        window.press("h", "Enter", until=r"zoomed\n▸parse\n▏memcpy")
        window.press("i", "/", "parse", "Enter", until=r"matched 60\.0%")


def test_the_chart_zooms_and_pans_and_can_narrow_the_figures(shop):
    with viewing(shop) as window:
        window.press("+", "+", until=r"^ +8\.0s .* 10\.0s$")
        window.press("r", until=r"CPU time 720 ms · 8\.0s to 10\.0s")
        window.press("h", "h", "Left", "Left", until=r"CPU time 320 ms · 6\.0s to 8\.0s")
        window.press("0", until=r"CPU time 2\.00 s · all code")


def test_the_chart_reaches_a_day():
    build_long("long.sonde", 90_000, stacks=1)
    with viewing("long.sonde") as window:
        window.press("-", "-", "-", "-", until="^ +1:00:00 .* 25:00:00$")


def test_each_thread_has_a_lane_of_states(shop):
    with viewing(shop, width=84) as window:
        window.press("6", "j", until=r"app +1000 +100\.0% ▇{50}\n▸worker +1001 +0\.0% L{20}·{30}")
        window.wait_for(r"L lock 40\.0% +· sleep 60\.0%")
        window.press("Enter", until=r"Wall time 10\.0 s · thread worker")


def test_calls_and_the_ledger_of_a_real_program():
    path = record(build(WORKLOADS / "calls.c", "-finstrument-functions"), 1000, options=["--trace"])
    with viewing(path) as window:
        window.press("3", "/", "rotate", "Enter", until=r"^▸.* 2,000 +rotate(.*\n)+.* median .*, p99 ")
        window.press("4", until=r"resident \(RSS\) +[\d.]+ MiB(.*\n)+ +code and files")
        window.press("7", until="Trust")


def test_estimates_are_marked():
    path = record("sort", input="line\n" * 1000, options=["--heap", "sampled:4K"])
    with viewing(path, "-m", "allocated") as window:
        window.wait_for(r"Bytes allocated ~.* ±[\d.]+% \(sampled\)(.*\n)+▸ +~")


def test_without_colour_or_utf8_and_through_resizes(shop):
    with viewing(shop, LC_ALL="C", NO_COLOR="1") as window:
        for key, shown in [("1", r"^> +800 ms .* parse"), ("f", r"^\|main"), ("6", "L{10}")]:
            window.press(key, until=shown)
            screen = window.text("-e")
            assert screen.isascii() and not re.search(r"\x1b\[(\d+;)*[34][0-8][;m]", screen)
        window.press("1", "f")
        for width, height, shown in [(20, 5, "window is too"), (40, 12, "^> +800 ms"), (160, 50, r"parse +shop\.c:1")]:
            window.tmux("resize-window", "-x", width, "-y", height)
            window.wait_for(shown)


def test_awkward_names_stay_text():
    with viewing(awkward("names.sonde"), "-m", "allocs", width=120, height=40) as window:
        for keys in (["g"], ["b", "j", "j", "Enter"], ["t"]):
            window.press(*keys, until=re.escape(r"\x1b[31mred\x07"))
            for shown in (r"two\nlines\x0d", "=SUM(A1)", "cut �"):
                window.wait_for(re.escape(shown))
        window.press("q", "b", "g", "Enter", "g", until=r"^▸.* deep<…>")
        for _ in AWKWARD_NAMES:
            window.press("Enter", "s", "BSpace", "BSpace", "j")
        window.press("f", until="▏call")
        assert window.tmux("display", "-p", "#{window_bell_flag}").strip() == "0"


@pytest.mark.parametrize("size", [(80, 24), (31, 9)])
def test_any_keys_in_any_order_leave_it_working(shop, size):
    keys = [*"1234567jkhlgGfsmobtpPwrcinNI<>+-0?/", "Enter", "Enter", "BSpace", "Tab", "NPage", "PPage"]
    with viewing(shop, width=size[0], height=size[1]) as window:
        window.press(*random.Random(size[0]).choices(keys, k=600))
        window.press("BTab", "7", "?", "G", until="lighter")


@pytest.mark.parametrize("ending", ["q", signal.SIGTERM, signal.SIGHUP, signal.SIGABRT])
def test_the_terminal_is_restored_on_every_way_out(shop, ending):
    with terminal(f"ulimit -c 0; sh -c 'echo $$ >pid; exec \"$@\"' - {sonde_line('view', shop)}") as window:
        window.wait_for("q Quit")
        if ending == "q":
            window.press("q")
        else:
            os.kill(int(Path("pid").read_text()), ending)
        assert window.wait_for_end() == (0 if ending == "q" else 128 + ending)


def test_it_says_what_it_needs(shop):
    assert "needs a terminal" in sonde("view", shop, status=1).stderr
    assert "needs a terminal" in sonde("run", "--live", "--", "touch", "ran", status=125).stderr
    assert not Path("ran").exists()
    with terminal(sonde_line("view", shop), TERM="dumb") as window:
        assert window.wait_for_end() == 1
        assert "terminal of type 'dumb'" in window.text()
