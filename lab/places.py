"""The places where the product must work. Each yields a populated Gitea, whose `host` is the address to use."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lab.nginx import SUB_PATH, running_nginx
from lab.postgres import Postgres, running_postgres
from lab.server import LabGitea, free_port, running_gitea

PUBLIC_ADDRESS = "https://git.public.example"
SSH_DOMAIN = "ssh.public.example"
CUSTOM_SETTINGS = f"""
[server]
ROOT_URL = {PUBLIC_ADDRESS}/
SSH_DOMAIN = {SSH_DOMAIN}
[api]
DEFAULT_PAGING_NUM = 4
MAX_RESPONSE_ITEMS = 7
[repository.pull-request]
WORK_IN_PROGRESS_PREFIXES = Draft:
"""


@contextmanager
def on_postgres(postgres: Postgres | None = None) -> Iterator[LabGitea]:
    """Pass a running PostgreSQL to reach the tables too."""
    with ExitStack() as stack:
        postgres = postgres or stack.enter_context(running_postgres())
        yield stack.enter_context(running_gitea(postgres.gitea_settings))


@contextmanager
def behind_nginx() -> Iterator[LabGitea]:
    """On a sub-path, behind a proxy that decodes %2F."""
    port = free_port()
    host = f"http://127.0.0.1:{port}{SUB_PATH}"
    with running_gitea(f"[server]\nROOT_URL = {host}/\n") as gitea, running_nginx(port, gitea.port):
        gitea.host = host
        yield gitea


@contextmanager
def customised() -> Iterator[LabGitea]:
    """Small pages, `Draft:` as the only draft prefix, and a ROOT_URL at which nothing answers."""
    with running_gitea(CUSTOM_SETTINGS) as gitea:
        yield gitea
