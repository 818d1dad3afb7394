"""A stand-in for Pyroscope's /ingest on loopback. What the real one would silently drop or rewrite, it refuses."""

import collections
import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from harness import Folded
from pprof_format import Profile

Push = collections.namedtuple("Push", "service labels kind profile headers")


def parse_push(target, headers, body):
    url = urlsplit(target)
    query = dict(parse_qsl(url.query, strict_parsing=True))
    assert (url.path, query["format"], headers["Content-Type"]) == ("/ingest", "pprof", "application/octet-stream")
    assert query.get("spyName") not in ("pyspy", "rbspy", "scripting", "dotnetspy")
    service, pairs = re.fullmatch(r"([A-Za-z0-9_./-]+)\{([^{}]*)\}", query["name"]).groups()
    labels = dict(re.fullmatch(r"([A-Za-z0-9_.]{1,1024})=([^=]{1,2048})", pair).groups() for pair in pairs.split(","))
    assert len(labels) == len(pairs.split(",")) <= 30

    profile = Profile(body)
    assert len(profile.samples) <= 16000 and profile.size <= 2_000_000
    assert not profile.label_keys & {"thread", "tid", "process", "pid", "phase"}
    assert all(re.fullmatch(r"[A-Za-z]\w*", key) for key in profile.label_keys)
    assert not any("-" in name for name in profile.types)
    assert all(min(values.values()) >= 0 and any(values.values()) for _, values in profile.samples)
    assert all(0 < len(stack) <= 1000 for stack, _ in profile.samples)
    assert time.time() - 3600 < profile.time / 1e9 < time.time() + 600
    assert int(query["from"]) * 10**9 <= profile.time <= profile.time + profile.duration <= int(query["until"]) * 10**9
    kind, = {"wall", "cpu", "alloc_space"} & set(profile.types)
    return Push(service, labels, kind, profile, headers)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.requests += 1
        server.is_answering.wait()
        status = server.status
        try:
            if server.unprocessable and server.unprocessable in Profile(body).types:
                status = 422
            if status == 200:
                server.pushes.append(parse_push(self.path, self.headers, body))
        except Exception as fault:
            server.faults.append(fault)
            status = 422
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(b"" if status == 200 else json.dumps({"code": "stand-in", "message": "as told"}).encode())

    def log_message(self, *arguments):
        pass


class Pyroscope(ThreadingHTTPServer):
    """Answers with `status`, and not at all while `is_answering` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.requests, self.pushes, self.faults = 200, 0, [], []
        self.unprocessable = None  # a sample type whose profiles get 422
        self.is_answering = threading.Event()
        self.is_answering.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.is_answering.set()
        self.shutdown()
        self.server_close()

    def profiles(self, sample_type):
        return [push.profile for push in self.pushes if sample_type in push.profile.types]

    def sum(self, sample_type):
        stacks = collections.Counter()
        for profile in self.profiles(sample_type):
            stacks.update(profile[sample_type])
        return Folded(stacks)
