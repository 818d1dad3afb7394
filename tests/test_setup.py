"""scripts/deps, against stand-ins for dpkg and apt, and the limits that benchmarks run under."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from harness import PYTHON, ROOT, run, wait_until

sys.path.insert(0, str(ROOT))
from bench import limits  # noqa: E402

STAND_INS = {
    "dpkg-query": "seq -f 'installed filler-package-%g' 20000; echo 'installed have provided (= 1), other'",
    "apt-cache": 'shift; for name; do echo "$name:"; case $name in new*) v=1 ;; *) v="(none)" ;; esac;'
                 ' echo "  Candidate: $v"; done',
    "apt-get": 'case $1 in install) echo "$@" >"$INSTALLED"; exit "${APT_STATUS:-0}" ;; indextargets) echo x ;; esac',
    "sudo": 'exec "$@"',
}


def deps(entries, status=0, **env):
    """Runs a copy of the script on a list of these entries, and gives the names that it installed and its messages."""
    for folder in "bin", "scripts", "packaging/deps":
        os.makedirs(folder)
    for name, script in STAND_INS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    Path("packaging/deps/some.txt").write_text(f"# A comment\n{entries}\n")
    installed = Path.cwd() / "installed"
    installed.touch()
    result = run(shutil.copy(ROOT / "scripts/deps", "scripts"), "some", status=status,
                 env={"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}", "INSTALLED": installed, **env})
    return [word for word in installed.read_text().split() if word.startswith(("new", "old"))], result.stderr


def test_deps_installs_what_is_missing_on_a_machine_with_many_packages():
    installed, messages = deps("have provided new1 old1|new2|new3 new4|other old2? new5?")
    assert sorted(installed) == ["new1", "new2", "new5"] and "lacks: old2" in messages


def test_deps_fails_on_a_package_that_apt_does_not_have():
    installed, messages = deps("new1 old1|old2", status=1)
    assert installed == [] and "no package for: old1|old2" in messages


def test_deps_fails_when_apt_does():
    assert "could not install: new1" in deps("new1", status=1, APT_STATUS=100)[1]


def test_a_benchmark_that_overruns_is_logged_and_killed_with_its_children():
    with pytest.raises(limits.Failure, match="killed after 1 s"):
        with limits.started(["sh", "-c", "sleep 100 & echo $! >child; wait"], Path("log"), seconds=1) as process:
            assert "sleep 100" in Path("log").read_text()
            process.wait()
    child = Path("child").read_text().strip() if Path("child").exists() else ""
    wait_until(lambda: "(sleep) S" not in run("cat", f"/proc/{child}/stat", status=None).stdout, timeout=20)


@pytest.mark.parametrize("mebibytes, status", [(10, 0), (1000, 1)])
def test_a_benchmark_cannot_take_more_than_its_memory(mebibytes, status):
    with limits.started([PYTHON, "-c", f"bytearray({mebibytes} << 20)"], Path("log"), memory=200 << 20) as process:
        assert process.wait() == status
