"""The crate, `cargo sonde` and the manual's page for Rust, with Debian's cargo and crates and no network.

SONDE_RUST names a folder with another cargo and rustc to try.
"""

import fcntl
import hashlib
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from consumers import pprof_total
from harness import BUILD, PROGRAMS, ROOT, SONDE, folded, record, run, sonde, sonde_json, wait_until
from recording_tables import value

CRATE = ROOT / "bindings/rust"
TOOLS = os.environ.get("SONDE_RUST", "/usr/bin")
WORK = BUILD / "cargo" / hashlib.sha256(TOOLS.encode()).hexdigest()[:8]
INSTALLED = {"PATH": f"{SONDE.parent}:{TOOLS}:/usr/bin:/bin"}
NOT_INSTALLED = {"SONDE_COMMAND": "/nowhere/bin/sonde"}
CONFIGURATION = """
[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "/usr/share/cargo/registry"
[build]
incremental = false
"""

needs_tokio = pytest.mark.skipif(any(Path("/usr/share/cargo/registry").glob("tokio-0.1.*")),
                                 reason="this system's tokio is older than async and await")


def cargo(*arguments, name, env=None, **options):
    """Runs cargo. Builds are kept between runs of the tests, in a folder for each `name`."""
    home = Path.cwd() / "cargo-home"
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(CONFIGURATION)
    variables = {**INSTALLED, "CARGO_HOME": home, "CARGO_NET_OFFLINE": "true", "CARGO_TARGET_DIR": WORK / name}
    return run("cargo", *arguments, env={**variables, **(env or {})}, timeout=500, **options)


def manifest(package):
    return f"--manifest-path={PROGRAMS / 'rust' / package / 'Cargo.toml'}"


def app(*flags):
    """Builds the program as its Cargo.toml says, and so stripped."""
    WORK.mkdir(parents=True, exist_ok=True)
    with open(WORK / "app.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cargo("build", "--release", manifest("app"), *flags, name="app")
        return shutil.copy(WORK / "app/release/app", Path.cwd() / "app")


def cargo_sonde(subcommand, *arguments, **options):
    return cargo("sonde", subcommand, manifest("app"), *arguments, name="cargo-sonde", **options)


def of_rows(path, metric):
    return folded(path, metric, "--label", "step=rows").total()


def test_the_crates_own_tests():
    cargo("test", f"--manifest-path={CRATE / 'Cargo.toml'}", name="crate")


@needs_tokio
def test_the_manuals_examples():
    Path("examples/src").mkdir(parents=True)
    page = (ROOT / "docs/reference/rust.md").read_text()
    dependencies = re.search(r"```toml\n(.*?)```", page, re.S)[1].replace("/usr/local/share/sonde/rust", str(CRATE))
    tokio = (PROGRAMS / "rust/service/Cargo.toml").read_text().split("\ntokio")[1]  # so that it is built once
    Path("examples/Cargo.toml").write_text(f'[package]\nname = "examples"\nversion = "0.1.0"\nedition = "2021"\n'
                                           f'{dependencies}tokio{tokio}')
    Path("examples/src/lib.rs").write_text(f'#![doc = include_str!("{ROOT}/docs/reference/rust.md")]\n')
    output = cargo("test", "--doc", "--manifest-path=examples/Cargo.toml", name="tokio").stdout
    assert f"{page.count('```rust')} passed" in output


@pytest.mark.parametrize("flags", [(), ("--features=bump",)], ids=["over malloc", "over its own memory"])
def test_the_allocator_counts_each_block_once_in_a_stripped_build(flags):
    path = record(app(*flags), options=("--leaks",))
    assert [of_rows(path, metric) for metric in ("allocs", "allocated", "frees")] == [102, 103_000, 102]
    assert sonde_json("top", path, "-m", "allocs")["standing"]["kind"] == "exact"
    report = run(SONDE, "run", "-q", app(*flags), "leaks").stdout
    assert report.startswith("2 lost\n"), report


def test_the_totals_of_a_sampled_heap_count_each_block_once_too():
    program = app()
    exact, sampled = (sonde_json("report", record(program, options=("--heap", heap)))["metrics"]["allocs"]["total"]
                      for heap in ("exact", "sampled"))
    assert exact == sampled


@pytest.mark.parametrize("where", [INSTALLED, NOT_INSTALLED], ids=["installed", "not installed"])
def test_counts_are_the_same_with_and_without_sonde(where):
    assert "allocs: 102, allocated: 103000, frees: 1 " in run(app(), "count", env=where).stdout


def test_a_program_runs_where_sonde_is_not_installed():
    assert not re.search("PATH|sonde", run("readelf", "-d", app()).stdout)
    done = run(app(), "profiler", env=NOT_INSTALLED)
    assert done.stdout == "100 rows\n" and "not profiling" in done.stderr
    assert "SONDE_COMMAND" in run(app(), "metrics", env=NOT_INSTALLED, status=1).stderr


def test_the_macro_records_even_a_crash():
    program = app()
    name = run(program, "profiler", env=INSTALLED).stderr.split()[-1]
    assert re.fullmatch(r"app\.\d+\.sonde", name) and of_rows(name, "allocs") == 102
    run(program, "killed", env=INSTALLED, status=-signal.SIGABRT)
    wait_until(lambda: not Path("killed.sonde-wal").exists())
    assert of_rows("killed.sonde", "live") == 102_400


def test_the_macro_leaves_the_recording_to_sonde_run():
    done = sonde("run", "-q", "-o", "outer.sonde", app(), "profiler")
    assert done.stderr == "" and list(Path().glob("*.sonde")) == [Path("outer.sonde")]


def test_without_its_feature_the_macro_is_nothing():
    program = app("--no-default-features")
    assert run(program, "profiler", env=INSTALLED).stderr == "" and b"SONDE_OUTPUT" not in program.read_bytes()


def test_a_dump_opens_in_pprof_and_a_snapshot_in_prometheus():
    metrics = run(app(), "metrics", env=INSTALLED).stdout
    assert pprof_total("own.pb.gz", "-tagfocus=step=rows") == 102
    assert 'sonde_memory_ledger_bytes{part="stacks"}' in metrics
    run("promtool", "check", "metrics", input=metrics)


def build_service(*options):
    """The copy takes the lock file, which names the versions that this system has."""
    shutil.copytree(PROGRAMS / "rust/service", "service")
    text = Path("service/Cargo.toml").read_text()
    Path("service/Cargo.toml").write_text(text.replace("../../../../bindings/rust", str(CRATE)))
    cargo("build", "--manifest-path=service/Cargo.toml", *options, name="tokio")


@needs_tokio
def test_a_task_that_blocks_its_executor_is_found():
    def found(*arguments):
        path = record(WORK / "tokio/debug/examples/blocking", *arguments, options=["--wall", 200])
        return [item["name"] for item in sonde_json("report", path)["findings"] if item["kind"] == "async-blocking"]

    build_service("--example=blocking")
    assert (found(), found("wrongly")) == ([], ["blocking::sleeps_in_task"])


@needs_tokio
def test_two_routes_of_a_tokio_service_are_told_apart():
    build_service()
    output = run(WORK / "tokio/debug/service", env={**INSTALLED, "SONDE_CPU": 1000}).stdout
    spent = dict(line.split() for line in output.splitlines())
    for route, steps in ("/a", 8), ("/b", 16):
        assert folded("service.sonde", "allocs", f"--label=route={route}").total("service::step") == 10 * steps
        cpu = folded("service.sonde", "cpu", f"--label=route={route}").total()
        assert cpu == pytest.approx(int(spent[route]), rel=0.05)


def test_cargo_sonde_run_records_the_program_alone_with_its_lines():
    done = cargo_sonde("run", "--cpu", "off", "--release", "-o", "a b.sonde", "--", "fail", status=7)
    assert "Peak heap" in done.stderr
    assert cargo_sonde("run", "--release", "-q", "--force", "-oa b.sonde").stdout == "100 rows\n"
    assert value("a b.sonde", "SELECT group_concat(name) FROM processes") == "app"
    rows = sonde_json("top", "a b.sonde", "-m", "allocs", "--own", "--label", "step=rows")["rows"]
    assert [(row["name"], Path(row["file"]).name) for row in rows if row["self"]] == [("app::make_rows", "main.rs")]


def test_cargo_sonde_test_makes_one_recording_with_whole_test_names():
    for options in [], ["--force"]:
        cargo_sonde("test", "-o", "tests.sonde", *options, "--", "--test-threads=2")
    assert value("tests.sonde", "SELECT count(*) FROM processes") == 2
    rows = sonde_json("top", "tests.sonde", "-m", "allocs", "--by", "thread", "--focus", "helper::row")["rows"]
    assert {row["name"]: row["self"] for row in rows} == {
        "tests::makes_the_rows_once": 100, "tests::makes_the_rows_twice": 200, "asks_the_helper_for_a_row": 1}
    assert "--force" in cargo_sonde("test", "-o", "tests.sonde", status=125).stderr


@pytest.mark.parametrize("arguments, status, words", [
    (["build"], 2, "run, test or bench"), (["run", "--heap", "al"], 2, "heap mode"), (["run", "--help"], 0, "--leaks"),
    (["test", "--no-run"], 125, "nothing was recorded"), (["bench", "--no-such"], 1, "--no-such")])
def test_cargo_sonde_explains_a_mistake(arguments, status, words):
    done = cargo_sonde(*arguments, status=status)
    assert words in done.stderr + done.stdout
