"""Starts Gitea on loopback with SQLite, with one organisation and a user for each role."""

import json
import os
import secrets
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from lab.abilities import has_ability, is_forgejo, series_of, server_name
from lab.programs import gitea_binary, gitea_search_path, gitea_version

ORGANISATION = "acme"
SITE_ADMIN = "siteadmin"
# None of these is a site admin: Gitea hides the text of its errors from them.
USERS = ("owner", "member", "reader", "outsider")
UNITS = [f"repo.{unit}" for unit in ("code", "issues", "pulls", "releases", "wiki", "actions", "packages")]

GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Owner",
    "GIT_AUTHOR_EMAIL": "owner@example.com",
    "GIT_COMMITTER_NAME": "Owner",
    "GIT_COMMITTER_EMAIL": "owner@example.com",
}

CONFIGURATION = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {database}
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository]
DISABLE_MIGRATIONS = true
[webhook]
ALLOWED_HOST_LIST = loopback
[actions]
DEFAULT_ACTIONS_URL = self
ENABLED = true
[quota]
ENABLED = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class LabGitea:
    def __init__(self, home: Path, extra_configuration: str = "", time_zone: str = "UTC") -> None:
        self.home = home
        self.database = home / "gitea.db"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.host = self.url
        """The address that the product is given. The lab's own REST and git go straight to `url`."""
        self.password = secrets.token_hex(8)
        self.tokens: dict[str, str] = {}
        self.version = gitea_version()
        self.transport: httpx.BaseTransport | None = None
        self.http = self.new_client("/api/v1")
        self._command = [gitea_binary(), "--work-path", str(home), "--config", str(home / "app.ini")]
        self._environment = {**os.environ, "TZ": time_zone, "PATH": gitea_search_path()}
        configuration = CONFIGURATION.format(port=self.port, database=self.database) + extra_configuration
        (home / "app.ini").write_text(configuration, encoding="utf-8")

    def __str__(self) -> str:
        return server_name(self.version)

    @property
    def series(self) -> str:
        return series_of(self.version)

    @property
    def is_forgejo(self) -> bool:
        return is_forgejo(self.version)

    def can(self, ability: str) -> bool:
        return has_ability(self.version, ability)

    def new_client(self, path: str = "") -> httpx.Client:
        return httpx.Client(base_url=self.url + path, transport=self.transport, timeout=300, trust_env=False)

    def install(self) -> None:
        self._run("migrate")
        account = [f"--username={SITE_ADMIN}", f"--password={self.password}", "--email=admin@example.com"]
        self._run("admin", "user", "create", "--admin", "--must-change-password=false", *account)

    def start(self) -> None:
        with (self.home / "web.log").open("ab") as log:
            self.process = subprocess.Popen([*self._command, "web"], stdout=log, stderr=log, env=self._environment)
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.TransportError):
                self.http.get("/version")
                return
            time.sleep(0.05)
        self.stop()
        raise RuntimeError("Gitea did not start:\n" + (self.home / "web.log").read_text(encoding="utf-8")[-2000:])

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def populate(self) -> None:
        self.tokens[SITE_ADMIN] = self.new_token(SITE_ADMIN, "all")
        for user in USERS:
            account = {"username": user, "email": f"{user}@example.com", "password": self.password}
            self.api("POST", "/admin/users", {**account, "must_change_password": False}, user=SITE_ADMIN)
            self.tokens[user] = self.new_token(user, "all")
        self.api("POST", "/orgs", {"username": ORGANISATION})
        for user, permission in (("member", "write"), ("reader", "read")):
            team = {"name": f"{user}s", "permission": permission, "includes_all_repositories": True, "units": UNITS}
            self.api("PUT", f"/teams/{self.api('POST', f'/orgs/{ORGANISATION}/teams', team)['id']}/members/{user}")
        self.api("POST", f"/orgs/{ORGANISATION}/labels", {"name": "security", "color": "#b60205"})

    def new_token(self, user: str, *scopes: str) -> str:
        wanted = {"name": secrets.token_hex(4), "scopes": scopes}
        answer = self.http.post(f"/users/{user}/tokens", json=wanted, auth=(user, self.password))
        return answer.raise_for_status().json()["sha1"]

    def request(
        self, method: str, path: str, body: object = None, *, user: str = "owner", **more: Any
    ) -> httpx.Response:
        headers = {"Authorization": f"token {self.tokens[user]}"}
        if body is not None:  # escaped, since Gitea garbles raw UTF-8 in a long body
            more["content"], headers["Content-Type"] = json.dumps(body), "application/json"
        return self.http.request(method, path, headers=headers, **more)

    def api(self, method: str, path: str, body: object = None, *, user: str = "owner", **more: Any) -> Any:
        answer = self.request(method, path, body, user=user, **more)
        if not answer.is_success:
            raise RuntimeError(f"{method} {path}: {answer.status_code} {answer.text[:300]}")
        return answer.json() if answer.content and "json" in answer.headers["content-type"] else answer.content

    def run_git(self, folder: Path, *arguments: str, check: bool = True) -> str:
        command = ["git", "-c", "core.quotePath=false", *arguments]
        done = subprocess.run(command, cwd=folder, env={**os.environ, **GIT_ENVIRONMENT}, capture_output=True)
        if check and done.returncode:
            raise RuntimeError(f"git {arguments[0]}: {done.stderr.decode(errors='replace')}")
        return done.stdout.decode(errors="backslashreplace")

    def flush_queues(self) -> None:
        """Wait until the server has done all its background work, such as starting the runs for a push."""
        self._run("manager", "flush-queues")

    def sql(self, statement: str, *values: object) -> list[sqlite3.Row]:
        """Run a statement on the server's database, for a state that no API can set up."""
        with closing(sqlite3.connect(self.database, timeout=30, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            return database.execute(statement, values).fetchall()

    @contextmanager
    def browser(self, user: str) -> Iterator[httpx.Client]:
        """Sign in to the web pages, for what the API cannot do or show."""
        with self.new_client() as client:
            client.get("/user/login")
            form = {"user_name": user, "password": self.password, "_csrf": client.cookies.get("_csrf", "")}
            client.post("/user/login", data=form)
            client.get("/user/settings").raise_for_status()  # renews the CSRF cookie
            client.headers["X-Csrf-Token"] = client.cookies.get("_csrf", "")
            yield client

    def _run(self, *arguments: str) -> None:
        subprocess.run([*self._command, *arguments], check=True, stdout=subprocess.DEVNULL, env=self._environment)


@contextmanager
def running_gitea(extra_configuration: str = "", time_zone: str = "UTC") -> Iterator[LabGitea]:
    with tempfile.TemporaryDirectory(prefix="gitea-lab-", ignore_cleanup_errors=True) as home:
        gitea = LabGitea(Path(home), extra_configuration, time_zone)
        with gitea.http:
            gitea.install()
            gitea.start()
            try:
                gitea.populate()
                yield gitea
            finally:
                gitea.stop()
