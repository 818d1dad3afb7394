"""A terminal to drive the UI in: a tmux server of its own, with one window that runs a shell line."""

import re
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager

from harness import SONDE, WATCHDOG_SECONDS

ENVIRONMENT = {"LC_ALL": "C.UTF-8", "TERM": "screen-256color"}


def sonde_line(*arguments):
    return shlex.join(map(str, [SONDE, *arguments]))


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, words)], check=True,
                              capture_output=True, encoding="utf-8", timeout=WATCHDOG_SECONDS).stdout

    def text(self, *options):
        """The screen. With "-S", "-" also what scrolled off it; with "-e" also its colours."""
        return self.tmux("capture-pane", "-p", *options)

    def wait_for(self, pattern, *options):
        """Waits until a regular expression matches the screen, and gives the match."""
        deadline = time.monotonic() + WATCHDOG_SECONDS / 2
        while not (match := re.search(pattern, screen := self.text(*options), re.M)):
            assert time.monotonic() < deadline and "Sanitizer" not in screen, f"no {pattern!r} in:\n{screen}"
            time.sleep(0.03)
        return match

    def press(self, *keys, until=None):
        """Keys have tmux's names; any other word is typed. Press Escape last: it would join the key after it."""
        self.tmux("send-keys", "--", *keys)
        return until and self.wait_for(until)

    def click(self, word, until):
        """Clicks where a word first stands."""
        y, x = next((y, line.index(word)) for y, line in enumerate(self.text().splitlines()) if word in line)
        self.tmux("send-keys", "-H", *(f"{byte:x}" for button in (0, 3)
                                       for byte in (27, 91, 77, 32 + button, 33 + x, 33 + y)))
        return self.wait_for(until)

    def wait_for_end(self):
        """Gives the exit status, having checked that the terminal is as it was found."""
        status, modes = self.wait_for(r"status=(\d+) modes=(\w+)").groups()
        assert modes == "kept"
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{mouse_any_flag}").split() == ["0", "1", "0"]
        assert "Sanitizer" not in self.text("-S", "-")
        return int(status)


@contextmanager
def terminal(line, width=80, height=24, **environment):
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in {**ENVIRONMENT, **environment}.items())
    script = (f"export {exports}; trap : INT; before=$(stty -g); {line}; status=$?; "
              '[ "$before" = "$(stty -g)" ] && modes=kept || modes=changed; echo "status=$status modes=$modes"; '
              f"exec sleep {WATCHDOG_SECONDS}")
    with tempfile.TemporaryDirectory() as folder:  # the path of a socket must be short
        window = Terminal(f"{folder}/tmux")
        window.tmux("new-session", "-d", "-x", width, "-y", height, "sh", "-c", script)
        try:
            yield window
        finally:
            window.tmux("kill-server")
