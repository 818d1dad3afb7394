"""Programs that we did not write give the same results under Sonde as bare."""

import re
import socket
from pathlib import Path

import pytest

from harness import (PYTHON, ROOT, SONDE, WORKLOADS, folded, new_recording_path, record, record_unharmed, run, started,
                     wait_until)
from runtime_checks import notices, rows

HALF_AN_HOUR = 1800


def assert_trustworthy(recording, least_whole=0.99):
    assert not [kind for kind in notices(recording) if kind.startswith("lost")]
    assert folded(recording, "allocs").whole_share() >= least_whole


@pytest.mark.parametrize("suite", ["test_signal", "test_threading", "test_subprocess", "test_os"])
def test_cpythons_own_tests(suite):
    def outcomes(*prefix):
        output = run(*prefix, PYTHON, "-m", "test", "-v", suite, status=None, timeout=HALF_AN_HOUR).stdout
        [count] = re.findall(r"^Ran (\d+) tests", output, re.MULTILINE)
        return count, sorted(re.findall(r"^(?:FAIL|ERROR): .*|^OK.*|^FAILED.*", output, re.MULTILINE))

    recording = new_recording_path()
    assert outcomes(SONDE, "run", "-q", "-o", recording, "--") == outcomes()
    assert_trustworthy(recording)


def test_redis_under_load():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    recording, client = new_recording_path(), ["-h", "127.0.0.1", "-p", port]
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", "log"]
    with started(SONDE, "run", "-q", "-o", recording, "--", *server) as process:
        wait_until(lambda: run("redis-cli", *client, "ping", status=None).stdout == "PONG\n")
        run("redis-benchmark", *client, "-n", 50000, "-r", 10000, "-t", "set,get,incr,lpush,sadd", "-q")
        assert run("redis-cli", *client, "llen", "mylist").stdout == "50000\n"
        run("redis-cli", *client, "bgsave")
        wait_until(Path("dump.rdb").exists)
        run("redis-cli", *client, "shutdown", "nosave")
        assert process.wait() == 0
    assert rows(recording, "SELECT DISTINCT allocator FROM process") == [("jemalloc",)]
    assert_trustworthy(recording)


def test_node():
    script = """
        const {Worker} = require("worker_threads");
        let sum = 0;
        for (let i = 0; i < 300000; i++) sum += JSON.parse(JSON.stringify({i, text: "x" + i})).i;
        new Worker("console.log(require('crypto').createHash('sha1').update('a').digest('hex'))", {eval: true})
            .on("exit", () => console.log(sum, require("child_process").execSync("echo child").toString()));
    """
    assert_trustworthy(record_unharmed("node", "-e", script), least_whole=0.8)


def test_java():
    Path("Main.java").write_text("""
        import java.util.stream.*;
        public class Main {
            static int depth(int n) { return 1 + depth(n + 1); }
            public static void main(String[] arguments) throws Exception {
                System.out.println(IntStream.range(0, 3000000).parallel().mapToObj(Integer::toString)
                    .collect(Collectors.toSet()).size());
                try { depth(0); } catch (StackOverflowError error) { System.out.println("overflow"); }
                System.out.println(new ProcessBuilder("true").start().waitFor());
            }
        }
    """)
    assert_trustworthy(record_unharmed("java", "Main.java"), least_whole=0.5)


def test_git():
    script = """rm -rf copy && git init -q copy && cp -r "$0/src" copy && cd copy && git add . &&
        git -c user.name=a -c user.email=a@example.org commit -qm all && git gc -q && git rev-parse 'HEAD^{tree}'"""
    assert_trustworthy(record_unharmed("sh", "-c", script, ROOT))


def test_a_cxx_compile():
    Path("input.cc").write_text("#include <regex>\nbool f(const char *s) { return regex_match(s, std::regex(s)); }\n")
    assert_trustworthy(record_unharmed("g++", "-O2", "-S", "-o", "-", "input.cc"))


def test_a_parallel_build():
    recording = record("make", "-j2", "-C", ROOT, f"BUILD={Path.cwd() / 'build'}", timeout=HALF_AN_HOUR)
    [(compilers,)] = rows(recording, "SELECT count(*) FROM process WHERE name = 'cc1' AND status = 0")
    assert compilers > 100 and Path("build/bin/sonde").exists()
    assert_trustworthy(recording)


@pytest.mark.parametrize("command", [
    [PYTHON, WORKLOADS / "objects.py"], ["lua5.4", WORKLOADS / "trees.lua"],
    ["sqlite3", ":memory:", f".read {WORKLOADS / 'orders.sql'}"],
], ids=lambda command: Path(command[0]).name)
def test_the_benchmark_loads_agree_with_valgrind(command):
    environment = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": 0}
    summary = run("valgrind", "--undef-value-errors=no", *command, env=environment, timeout=HALF_AN_HOUR).stderr
    expected = int(re.search(r"([\d,]+) allocs", summary)[1].replace(",", ""))
    allocs = folded(record(*command, env=environment), "allocs")
    print(f"{allocs.total()} allocations, valgrind {expected}, whole {allocs.whole_share():.6f}")
    assert allocs.total() == pytest.approx(expected, rel=0.002) and allocs.whole_share() >= 0.999
