"""Runs sonde and programs without privileges, even when the tests run as root."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import LIBRARY, SONDE, new_recording_path, run

DROP = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []


class Home:
    """A folder that any user can reach, with a copy of Sonde. `sonde` is the start of a command line."""

    def __init__(self, folder):
        self.folder = folder
        self.install(LIBRARY.with_name("libsonde.so.1"), "lib")
        self.sonde = [*DROP, "env", f"XDG_CACHE_HOME={folder}", self.install(SONDE)]

    def install(self, file, place="bin"):
        (self.folder / place).mkdir(exist_ok=True)
        return Path(shutil.copy(file, self.folder / place))

    def new_recording_path(self):
        return self.folder / new_recording_path().name

    def record(self, *command, options=(), **run_options):
        """Gives the recording's path, and what the command printed."""
        path = self.new_recording_path()
        result = run(*self.sonde, "run", "-q", "-o", path, *options, "--", *command, cwd=self.folder, **run_options)
        return path, result.stdout


@contextmanager
def ordinary_home():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Home(Path(name))
