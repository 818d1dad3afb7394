"""What the tests of `attach` and `ctl` share: a server that obeys its stdin, redis, and an attach that is under way."""

import re
import signal
import socket
from contextlib import contextmanager
from pathlib import Path

from harness import (LIBRARY, SONDE, WATCHDOG_SECONDS, build, folded, new_recording_path, run, sonde, sonde_json,
                     started, wait_until)

SPIN = 200e6
ALL_OFF = {"cpu_hz": 0, "heap": "off", "leaks": False, "trace": False, "recorder_pid": None}


class Server:
    """tests/programs/attach_server.c. `pid` is that of the last process below the one that was started."""

    def __init__(self, process):
        self.process = process
        assert process.stdout.readline(), process.stderr.read()
        self.pid = process.pid
        while children := Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
            self.pid = int(children[0])

    def tell(self, command):
        print(command, file=self.process.stdin, flush=True)

    def do(self, *commands):
        """Gives the pid that answered the last one."""
        for command in commands:
            self.tell(command)
            answer = self.process.stdout.readline()
            assert answer, self.process.stderr.read()
        return int(answer)

    def ctl(self, *arguments, **options):
        return sonde("ctl", self.pid, *arguments, **options)


@contextmanager
def server(*prefix, runtime=LIBRARY, program=None, **variables):
    settings = [f"{name}={value}" for name, value in {"LD_PRELOAD": runtime or "", **variables}.items()]
    with started(*prefix, "env", *settings, program or build("attach_server.c")) as process:
        yield Server(process)


def switches(pid):
    status = sonde_json("ctl", pid, "status")
    return {name: status[name] for name in ALL_OFF}


@contextmanager
def attached(*arguments, path=None, prefix=(SONDE,)):
    """Records for as long as the block lasts. The process that it gives has `path`, and afterwards `report`."""
    path = path or new_recording_path()
    with started(*prefix, "attach", "-o", path, *arguments) as process:
        process.path, process.report = path, ""
        while "recording until" not in process.report:
            line = process.stderr.readline()
            assert line, process.report
            process.report += line
        yield process
        process.send_signal(signal.SIGINT)
        process.report += process.stderr.read()
        assert process.wait(WATCHDOG_SECONDS) == 0, process.report


def attach_to_redis_under_load(cycles, runtime):
    """Attaches and detaches while redis-benchmark runs, and checks every request, every recording, and what is left."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        client = ["-h", "127.0.0.1", "-p", unused.getsockname()[1]]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", client[-1], "--save", "", "--logfile", "log"]

    def info(name):
        text = run("redis-cli", *client, "info", "everything", status=None).stdout
        return int((re.search(rf"^{name}(\d+)", text, re.MULTILINE) or [0, 0])[1])

    def footprint():
        maps = Path(f"/proc/{redis.pid}/maps").read_text()
        return maps.count("/SYSV"), len(list(Path(f"/proc/{redis.pid}/task").iterdir()))

    with started(*command, env={"LD_PRELOAD": LIBRARY if runtime else None}) as redis:
        wait_until(lambda: info("process_id:"))
        with open("benchmark", "w") as log, started("redis-benchmark", *client, "-l", "-q", "-c", 8, "-r", 10000, "-t",
                                                    "set,get,incr", stdout=log, stderr=log) as benchmark:
            wait_until(lambda: info("cmdstat_set:calls="))
            before = footprint()
            for _ in range(cycles):
                with attached(redis.pid, "--heap", "sampled:4KiB") as attach:
                    enough = info("total_commands_processed:") + 10000
                    wait_until(lambda: info("total_commands_processed:") > enough)
                cpu = folded(attach.path, "cpu")
                assert in_redis_loop(cpu) > 0.8 * cpu.total() > 0
                assert not runtime or in_redis_loop(folded(attach.path, "allocated")) > 0
                attach.path.unlink()
            assert benchmark.poll() is None, "it ends at the first failed request"
        assert not re.search("error|fail|refused", Path("benchmark").read_text(), re.IGNORECASE)
        assert (info("process_id:"), info("total_error_replies:"), info("rejected_connections:")) == (redis.pid, 0, 0)
        wait_until(lambda: footprint() == before)
        assert not runtime or switches(redis.pid) == ALL_OFF


def in_redis_loop(profile, *frames):
    """Each of the two functions of Redis's event loop is inlined in some release of Debian."""
    return max(profile.total(loop, *frames) for loop in ("aeMain", "aeProcessEvents"))
