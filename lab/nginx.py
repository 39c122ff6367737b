"""A real nginx on loopback that serves Gitea under a sub-path."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.daemon import running_daemon
from lab.programs import NGINX, conda_program

SUB_PATH = "/git"

# With a path in proxy_pass, nginx passes on the decoded address, so %2F reaches Gitea as a slash.
# Without a master process there is no worker that would run as another user.
CONFIGURATION = """\
daemon off;
master_process off;
pid {home}/nginx.pid;
events {{}}
http {{
    access_log off;
    client_max_body_size 512m;
    client_body_temp_path {home}/body;
    proxy_temp_path {home}/proxy;
    fastcgi_temp_path {home}/fastcgi;
    scgi_temp_path {home}/scgi;
    uwsgi_temp_path {home}/uwsgi;
    server {{
        listen 127.0.0.1:{port};
        location {sub_path}/ {{ proxy_pass http://127.0.0.1:{upstream_port}/; }}
    }}
}}
"""


@contextmanager
def running_nginx(port: int, upstream_port: int) -> Iterator[None]:
    program = conda_program(NGINX, "nginx")
    # As root, nginx looks for a group called nobody, which Debian lacks.
    account = ["-g", "user root;"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(prefix="nginx-lab-") as home:
        file = Path(home, "nginx.conf")
        text = CONFIGURATION.format(home=home, port=port, upstream_port=upstream_port, sub_path=SUB_PATH)
        file.write_text(text, encoding="utf-8")
        command = [program, "-c", str(file), "-e", "stderr", *account]
        with running_daemon(command, Path(home, "nginx.log"), lambda: _is_listening(port)):
            yield


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
