"""A real PostgreSQL on loopback, with a throwaway database."""

import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.daemon import running_daemon
from lab.programs import CACHE, POSTGRES, SHARED_CACHE, conda_program
from lab.server import free_port

USER = "gitea"
DATABASE = "postgres"


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str

    @property
    def gitea_settings(self) -> str:
        return (
            f"[database]\nDB_TYPE = postgres\nHOST = 127.0.0.1:{self.port}\n"
            f"NAME = {DATABASE}\nUSER = {USER}\nPASSWD = {self.password}\n"
        )

    def sql(self, statement: str) -> str:
        done = self._psql(statement)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    def is_ready(self) -> bool:
        return self._psql("SELECT 1").returncode == 0

    def _psql(self, statement: str) -> subprocess.CompletedProcess[str]:
        address = f"host=127.0.0.1 port={self.port} user={USER} dbname={DATABASE}"
        command = [self.programs / "psql", "--no-psqlrc", "--tuples-only", "--no-align", "-c", statement, address]
        return subprocess.run(command, capture_output=True, text=True, env={"PGPASSWORD": self.password})


@contextmanager
def running_postgres() -> Iterator[Postgres]:
    # PostgreSQL refuses to run as root. No other user can reach root's own cache, and an installation cannot be moved.
    is_root = os.geteuid() == 0
    programs = Path(conda_program(POSTGRES, "postgres", SHARED_CACHE if is_root else CACHE)).parent
    with tempfile.TemporaryDirectory(prefix="postgres-lab-") as folder:
        home = Path(folder)
        options: dict[str, Any] = {"cwd": home, "env": {"PATH": os.defpath}}
        if is_root:
            options |= _hand_to_nobody(home)
        postgres = Postgres(programs, free_port(), secrets.token_hex(8))
        _create_cluster(postgres, home, options)
        settings = ["--listen_addresses=127.0.0.1", f"--port={postgres.port}", "--unix_socket_directories="]
        command = [str(postgres.programs / "postgres"), "-D", "data", "--fsync=off", *settings]
        with running_daemon(command, home / "postgres.log", postgres.is_ready, **options):
            yield postgres


def _create_cluster(postgres: Postgres, home: Path, options: dict[str, Any]) -> None:
    (home / "password").write_text(postgres.password, encoding="utf-8")
    account = [f"--username={USER}", "--pwfile=password", "--auth=password"]
    command = [postgres.programs / "initdb", "data", "--no-sync", "--encoding=UTF8", "--locale=C", *account]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


def _hand_to_nobody(home: Path) -> dict[str, Any]:
    import pwd  # Windows has none, and this module is imported there too

    nobody = pwd.getpwnam("nobody")
    os.chown(home, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
