"""The frame that all commands share: usage errors, help, completions and the manual."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import BUILD, SONDE, run, sonde

pytestmark = pytest.mark.sanitized


def commands():
    return re.findall(r"^## sonde (\S+)$", sonde("manual").stdout, re.M)


def test_version():
    assert re.fullmatch(r"sonde \d+\.\d+\.\d+\n", sonde("--version").stdout)


def test_every_command_is_listed_and_has_help_that_fits_the_terminal():
    overview = sonde("--help").stdout
    for command in commands():
        assert re.search(rf"^  {command}  +[A-Z]", overview, re.M)
        text = sonde(command, "--help", env={"COLUMNS": 80}).stdout
        assert f"sonde {command}" in text
        assert [line for line in text.splitlines() if len(line) > 80 and not re.match("  (#|.*sonde )", line)] == []


@pytest.mark.parametrize("arguments, message", [
    ([], "no command given"),
    (["compeltions"], "Did you mean 'sonde completions'?"),
    (["./a.out"], "sonde run -- ./a.out"),
    (["app.sonde"], "sonde report app.sonde"),
    (["--frobnicate"], "unknown option '--frobnicate'"),
    (["completions"], "missing operand"),
    (["completions", "bash", "zsh"], "unexpected operand 'zsh'"),
    (["completions", "tcsh"], "bash, zsh or fish"),
    (["run"], "missing operand"),
    (["run", "--froce", "true"], "Did you mean --force?"),
    (["run", "-force", "true"], "Did you mean --force?"),
    (["run", "--force=yes", "true"], "--force takes no value"),
    (["run", "-o", "--", "true"], "--output needs a value"),
    (["run", "--cpu", "fast", "true"], "It takes HZ|off"),
    (["run", "-qd-5s", "true"], "--duration: '-5s' is negative"),
    (["top", "--sort=totl"], "Did you mean 'total'?"),
    (["\x1b]0;title\x07"], r"\x1b]0;title\x07"),
])
def test_bad_usage_is_explained(arguments, message):
    result = sonde(*arguments, status=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("options", [["-qoa.sonde"], ["-q", "-o=a.sonde", "--"], ["--output=a.sonde", "--cpu=OFF"]])
def test_options_end_where_the_program_starts(options):
    assert sonde("run", *options, "echo", "-q", "--help", "--").stdout == "-q --help --\n"
    assert Path("a.sonde").exists()


def test_a_full_stdout_is_a_failure():
    with open("/dev/full", "w") as full:
        assert "stdout" in sonde("--help", stdout=full, status=1).stderr


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    assert sonde("--help", stdout=writer, status=-signal.SIGPIPE, restore_signals=False).stderr == ""
    os.close(writer)


def test_colour_is_only_for_those_who_want_it():
    assert "\x1b[" not in sonde("--help").stdout
    assert "\x1b[" in sonde("--help", env={"CLICOLOR_FORCE": 1}).stdout
    assert "\x1b[" not in sonde("--help", env={"CLICOLOR_FORCE": 1, "NO_COLOR": 1}).stdout


def complete_in_bash(line):
    script = 'source <("$0" completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _sonde; echo ${COMPREPLY[@]}'
    return run("bash", "-c", script, SONDE, *line.split(" ")).stdout.split()


def complete_in_fish(line):
    script = f"sonde completions fish | source; complete -C'{line}'"
    variables = {"PATH": f"{SONDE.parent}:/usr/bin", "XDG_CONFIG_HOME": Path.cwd(), "XDG_DATA_HOME": Path.cwd()}
    output = run("fish", "-c", script, env=variables).stdout
    offers = [offer.split("\t")[0] for offer in output.splitlines()]
    if "version 3.1." in run("fish", "--version").stdout:  # It also offers what matches only loosely.
        offers = [offer for offer in offers if offer.startswith(line.split(" ")[-1])]
    return offers


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish])
@pytest.mark.parametrize("line, offers", [
    ("sonde comp", ["completions"]),
    ("sonde completions z", ["zsh"]),
    ("sonde help comp", ["completions"]),
    ("sonde top --thres", ["--threshold"]),
    ("sonde top -m pe", ["peak"]),
    ("sonde top ap", ["app.sonde"]),
])
def test_completion(complete, line, offers):
    Path("app.sonde").touch()
    assert complete(line) == offers


ZSH_SESSION = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "autoload compinit; compinit -u -D; source $1; sonde() { print -r -- got: \$* :end }"
zpty -w shell "$2"
zpty -r shell output '*got: [a-z]* :end*'
print -r -- $output
"""


@pytest.mark.parametrize("typed, completed", [("sonde comp\t", "completions"), ("sonde top -m pe\t", "top -m peak")])
def test_completion_in_zsh(typed, completed):
    Path("script").write_text(sonde("completions", "zsh").stdout)
    assert f"got: {completed} :end" in run("zsh", "-f", "-c", ZSH_SESSION, "zsh", "script", typed, timeout=30).stdout


def test_man_pages_render_without_warnings():
    pages = [BUILD / f"share/man/man1/{name}.1" for name in ["sonde", *(f"sonde-{name}" for name in commands())]]
    rendered = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", *pages)
    assert rendered.stderr == ""
    assert "--metric" in rendered.stdout
