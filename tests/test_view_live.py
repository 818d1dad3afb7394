"""--live, driven in tmux: the program's streams, and every way that the view, the program and sonde can end."""

import os
import signal
from pathlib import Path

import pytest

from harness import LIBRARY, build, sonde_json, started, wait_until
from terminal import sonde_line, terminal

# It says who its recorder is, and then waits for a file to appear.
UNTIL_TOLD = "echo $PPID >recorder; echo before; until [ -e go ]; do sleep 0.05; done; echo after; touch done; exit 7"


def live(script, *options):
    return sonde_line("run", "--live", "-i", "100ms", "-o", "live.sonde", *options, "--", "sh", "-c", script)


def lines_of(window):
    return window.text("-S", "-").splitlines()


def pid_in(name):
    return int(wait_until(lambda: Path(name).exists() and Path(name).read_text()))


def only_child(pid):
    """Its child that is sonde too: the recorder's keeps the terminal, and that one's is the view."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return next(int(child) for child in children if Path(f"/proc/{child}/comm").read_text() == "sonde\n")


@pytest.mark.sanitized
def test_output_is_shown_in_its_tab_and_written_out_afterwards():
    script = r"[ -t 1 ] && seq 1500; printf '\033[K\033[31mred\033[m\n1%%\r100%%\n' >&2; exit 3"
    with terminal(live(script)) as window:
        window.wait_for(r"exited with status 3 .*\n.*\n.* Output\*")
        assert "1500" not in lines_of(window)
        window.press("8", until=r"^1500\nred\n100%$")
        window.press("g", until=r"^1\n2\n3$")
        window.press("q")
        assert window.wait_for_end() == 3
        assert lines_of(window)[:1502] == [*map(str, range(1, 1501)), "red", "100%"]
        assert "sonde view live.sonde" in window.text()


def test_redirected_streams_stay_the_programs_own():
    with terminal("echo given | " + live("cat; echo complaint >&2", "-q") + " >out") as window:
        window.wait_for("exited with status 0")
        window.press("q")
        assert window.wait_for_end() == 0
        assert lines_of(window)[0] == "complaint"
    assert Path("out").read_text() == "given\n"


def test_the_program_reads_what_is_typed_in_the_view_and_after_it():
    with terminal(live('while read line; do echo "got $line"; done', "-q")) as window:
        window.wait_for("● live")
        window.press("8", "i", "quiet", "Enter", until="^got quiet")
        window.press("Escape", until="q Quit")
        window.press("q", until="still recording")
        window.press("more", "Enter", until="^more\ngot more")
        window.press("C-d")
        assert window.wait_for_end() == 0


def test_pause_holds_the_screen_while_recording_goes_on():
    with terminal(live(UNTIL_TOLD, "-q")) as window:
        window.wait_for(r"● live [1-9]")
        paused = window.press("Space", until="PAUSED at .*").group()
        Path("go").touch()
        wait_until(lambda: sonde_json("query", "live.sonde", "SELECT ended FROM run WHERE ended")["rows"])
        window.press("2", until=rf"{paused}(.*\n)+ Live heap")
        window.press("Space", until="exited with status 7")


@pytest.mark.parametrize("ending", ["quit", "UI killed", "recorder killed"])
def test_the_program_and_its_output_outlive_the_view(ending):
    with terminal(live(UNTIL_TOLD, "-q") + '; kept=$?; until [ -e done ]; do sleep 0.05; done; (exit $kept)') as window:
        window.wait_for(r"Output\*")
        if ending == "quit":
            window.press("q")
        else:
            recorder = pid_in("recorder")
            os.kill(only_child(only_child(recorder)) if ending == "UI killed" else recorder, signal.SIGKILL)
        window.wait_for("^before$")
        Path("go").touch()
        window.wait_for("^after$")
        assert window.wait_for_end() == (137 if ending == "recorder killed" else 7)


def test_a_stopped_view_holds_up_neither_the_program_nor_the_recorder():
    with terminal(live(UNTIL_TOLD.replace("echo after", "seq 100000"), "-q")) as window:
        window.wait_for("● live")
        view = only_child(only_child(pid_in("recorder")))
        os.kill(view, signal.SIGSTOP)
        try:
            Path("go").touch()
            wait_until(lambda: sonde_json("query", "live.sonde", "SELECT ended FROM run WHERE ended")["rows"])
        finally:
            os.kill(view, signal.SIGCONT)
        window.press("8", until="^100000$")


@pytest.mark.parametrize("ending, status", [("C-c", 130), (signal.SIGTERM, 143)])
def test_interrupting_ends_the_program_and_the_view(ending, status):
    with terminal(live(UNTIL_TOLD)) as window:
        window.wait_for(r"Output\*")
        if ending == "C-c":
            window.press(ending)
        else:
            os.kill(pid_in("recorder"), ending)
        assert window.wait_for_end() == status
        assert any(line.endswith("before") for line in lines_of(window))
        assert "sonde view live.sonde" in window.text()


def test_a_program_that_cannot_start_opens_no_view():
    with terminal(sonde_line("run", "--live", "--", "./absent")) as window:
        assert window.wait_for_end() == 127
        assert "absent" in window.text()


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_attach_shows_a_running_process_and_leaves_it_running(key):
    with started(build("run_service.c"), env={"LD_PRELOAD": LIBRARY}) as service:
        service.stdout.readline()
        line = sonde_line("attach", service.pid, "--live", "--heap", "exact", "-i", "100ms", "-o", "live.sonde")
        with terminal(line) as window:
            window.wait_for("● live [1-9]")
            window.press("2", "m", "/", "allocs", "Enter", until=r"^▸.* respond")
            window.press(key)
            assert window.wait_for_end() == 0
            assert "sonde view live.sonde" in window.text()
        assert service.poll() is None
