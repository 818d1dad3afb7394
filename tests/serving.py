"""Starts `sonde serve` on a free loopback port, and asks it things."""

import collections
import http.client
import re
import socket
from contextlib import closing, contextmanager

from harness import SONDE, WATCHDOG_SECONDS, build, new_recording_path, started
from pprof_format import Profile

Reply = collections.namedtuple("Reply", "status headers body")


class Served:
    def __init__(self, process, path):
        self.process, self.path = process, path
        while not (match := re.search(r"serving (http://.*:(\d+))/", line := process.stderr.readline())):
            assert line, "sonde ended without serving"
        self.url, self.port = match[1], int(match[2])

    def do(self, *commands):
        """Has the launched attach_server.c carry out each command."""
        for command in commands:
            print(command, file=self.process.stdin, flush=True)
            self.pid = int(self.process.stdout.readline())

    def get(self, target, method="GET", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=WATCHDOG_SECONDS)) as connection:
            connection.request(method, target, headers=headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def connect(self, first_bytes=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), WATCHDOG_SECONDS)
        connection.sendall(first_bytes)
        return connection

    def profile(self, name):
        reply = self.get(f"/debug/pprof/{name}")
        assert (reply.status, reply.headers["Content-Type"]) == (200, "application/octet-stream"), reply.body
        assert "Content-Encoding" not in reply.headers
        return Profile(reply.body)

    def metrics(self, name):
        """A metric's values by their labels, as written."""
        lines = re.findall(rf"^{name}(?:\{{(.*)\}})? (\S+)$", self.get("/metrics").body.decode(), re.M)
        return {labels: float(value) for labels, value in lines}

    def metric(self, name):
        value, = self.metrics(name).values()
        return value

    def finish(self, status=0):
        """Ends a launched program, and gives the rest of stderr."""
        stderr = self.process.communicate(timeout=WATCHDOG_SECONDS)[1]
        assert self.process.returncode == status, stderr
        return stderr


@contextmanager
def serving(*arguments, env=None):
    path = new_recording_path()
    with started(SONDE, "serve", "-q", "-o", path, "--listen", "0", *arguments, env=env) as process:
        yield Served(process, path)


@contextmanager
def launched(*options, env=None, name=None):
    """Serves attach_server.c. Unless the test has ended it, it must then end cleanly."""
    with serving(*options, "--", build("attach_server.c", name=name), env=env) as served:
        served.pid = int(served.process.stdout.readline())
        yield served
        if served.process.returncode is None:
            served.finish()
