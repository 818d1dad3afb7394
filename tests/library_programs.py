"""Building and running the programs that call libsonde."""

from pathlib import Path

from harness import BUILD, SONDE, Folded, build, run

LINK = (f"-L{BUILD / 'lib'}", "-lsonde", f"-Wl,-rpath,{BUILD / 'lib'}")

# Who holds the region: no one, `sonde run`, or a detached recorder. Nothing is switched on.
HOMES = ["alone", "run", "detached"]


def linked(source, *flags):
    return build(source, *flags, *LINK)


def play(source, *arguments, home="alone", env=None):
    """Runs a scenario to its end. A recorder writes home.sonde."""
    command = [linked(source), *arguments]
    env = {"SONDE_COMMAND": SONDE, **(env or {})}
    if home == "run":
        heap = env.pop("SONDE_HEAP", "off")
        command = [SONDE, "run", "-q", "-o", "home.sonde", "--cpu", "off", "--heap", heap, "--", *command]
    elif home == "detached":
        env = {"SONDE_OUTPUT": "home.sonde", "SONDE_CPU": "off", **env}
    done = run(*command, env=env)
    assert done.stdout.endswith("done\n")
    return done


def dumped(name):
    return Folded.parse(Path(f"{name}.folded").read_text())
