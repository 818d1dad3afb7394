"""Growth in Debian's own servers is found under load, with no restart, by root and by their ordinary owner."""

import os
import shutil
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from attaching import in_redis_loop
from harness import Folded, folded, started
from injecting import AS_NOBODY, YAMA, connect, free_port, injected, needs_injection, public_copy

pytestmark = needs_injection

VALUE = b"x" * 10000


@contextmanager
def memcached(folder, port, as_owner):
    """Its items lie in slabs of a megabyte. The binary is stripped, so the stacks have no names to look for."""
    def load():
        with closing(connect(port)) as client, client.makefile("rb") as answers:
            for key in range(1000):
                client.sendall(b"set key%d 0 0 %d\r\n%s\r\n" % (key, len(VALUE), VALUE))
                assert answers.readline() == b"STORED\r\n"

    with started(*as_owner, "memcached", "-l", "127.0.0.1", "-p", port, "-U", 0, "-t", 2) as server:
        yield server, load, Folded.total, 9e6


@contextmanager
def redis(folder, port, as_owner):
    def load():
        with closing(connect(port)) as client, client.makefile("rb") as answers:
            for key in range(1000):
                client.sendall(b"set key%d %s\r\n" % (key, VALUE))
                assert answers.readline() == b"+OK\r\n"

    with started(*as_owner, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=folder) as server:
        yield server, load, in_redis_loop, 10e6


@contextmanager
def nginx(folder, port, as_owner):
    """Its workers keep a buffer for each request that has begun, so requests that never end make it grow."""
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; worker_processes 2; pid {folder}/pid; error_log {folder}/errors; events {{}}
        http {{ access_log off; {temporary} client_header_buffer_size 16k;
                server {{ listen 127.0.0.1:{port}; return 200 ok; }} }}""")
    clients = []

    def load():
        for _ in range(100):
            clients.append(connect(port))
            clients[-1].sendall(b"GET / HTTP/1.1\r\nHost: here\r\n\r\nGET / HTTP/1.1\r\n")
            assert clients[-1].recv(1000).startswith(b"HTTP/1.1 200")

    with started(*as_owner, shutil.which("nginx", path="/usr/sbin:/usr/bin"), "-c", folder / "nginx.conf") as server:
        children = Path(f"/proc/{server.pid}/task/{server.pid}/children")
        yield server, load, lambda live: live.total("ngx_process_events_and_timers"), 100 * 16384
        assert len(children.read_text().split()) == 2 and "exited" not in (folder / "errors").read_text()
    for client in clients:
        client.close()


@pytest.mark.parametrize("user", ["root", "owner"])
@pytest.mark.parametrize("serve", [memcached, redis, nginx], ids=lambda serve: serve.__name__)
def test_growth_is_found(serve, user):
    is_root = os.geteuid() == 0
    if user == "root" and not is_root or user == "owner" and YAMA.exists() and int(YAMA.read_text()):
        pytest.skip("this user may not trace here")
    as_owner, port = AS_NOBODY * is_root, free_port()
    with public_copy() as folder, serve(folder, port, as_owner) as (server, load, grown, least):
        connect(port).close()
        prefix = [*as_owner * (user == "owner"), "env", f"XDG_CACHE_HOME={folder}/cache", folder / "bin/sonde"]
        with injected(server.pid, "--children", "--heap", "exact", path=folder / "run.sonde", prefix=prefix) as attach:
            load()
        load()
        assert server.poll() is None and "warning" not in attach.report, attach.report
        live = folded(attach.path, "live")
        # The newest Redis holds each value in 16 KiB, as its own used_memory confirms.
        assert least <= grown(live) <= 1.7 * least and live.whole_share() == 1
