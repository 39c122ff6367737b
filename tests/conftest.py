"""Tests call tools through an MCP client, as a member who is no admin, against a real Gitea."""

import gc
import itertools
import logging
import os
import re
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from lab.profiles import Profile
from lab.programs import gitea_binary
from lab.project import Project
from lab.proxy import running_proxy
from lab.server import running_gitea
from lab.session import in_memory, plain_environment

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

NUMBERS = itertools.count(1)
ODD_SETTINGS = """
[api]
MAX_RESPONSE_ITEMS = 7
DEFAULT_GIT_TREES_PER_PAGE = 5
ENABLE_SWAGGER = false
[service]
REQUIRE_SIGNIN_VIEW = true
"""


def pytest_sessionstart():
    os.environ.setdefault("GOGC", "400")  # Gitea starts itself three times for each push, and is quicker so
    gitea_binary()  # installed once, before the workers start


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_developer():
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - plain_environment().keys():
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def gitea():
    with running_gitea() as server:
        yield server


@pytest.fixture(scope="session")
def odd_gitea():
    """Tiny pages, no API description, nothing public, and a time zone far from UTC."""
    with running_gitea(ODD_SETTINGS, time_zone="Pacific/Auckland") as server:
        yield server


@pytest.fixture(scope="session")
def new_project(gitea):
    return lambda server=gitea, **options: Project(server, f"app-{next(NUMBERS)}", **options)


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def connect(tmp_path):
    """Connects to a project's Gitea, with that project as the default repository."""
    with ExitStack() as sessions:

        def open_session(project, user="member", **settings):
            defaults = {
                "host": project.gitea.host,
                "access_token": project.gitea.tokens[user],
                "default_repo": project.name,
                "cache_dir": tmp_path / "cache",
            }
            return sessions.enter_context(in_memory(**defaults | settings))

        yield open_session


@pytest.fixture
def mcp(connect, project):
    return connect(project)


@pytest.fixture
def proxy(gitea):
    with running_proxy(gitea.port) as running:
        yield running


@pytest.fixture
def proxied(connect, project, proxy):
    return connect(project, host=proxy.url)


@pytest.fixture
def play(connect, project, proxy):
    """Connects to the project through a proxy that has these behaviours of another server."""

    def open_session(*behaviours, **settings):
        proxy.rule = Profile(proxy, project.gitea, *behaviours)
        return connect(project, host=proxy.url, **settings)

    return open_session


@pytest.fixture(scope="session")
def steady():
    """A result without what differs from run to run, for snapshots."""
    varying = {
        r"https?://127\.0\.0\.1:\d+": "HOST",
        r"app-\d+": "app",
        r"\b[0-9a-f]{8}-[0-9a-f-]{27}\b": "UUID",
        r"\b[0-9a-f]{40}\b": "SHA",
        r"\b[0-9a-f]{10}\b": "sha",
        r"\b202[5-9]-\d\d-\d\d( \d\d:\d\d)?": "DATE",
        r"(?i)(comment[ -]|review |job_id |run_id |reply_to )\d+": r"\1ID",
    }

    def replace(text):
        for pattern, stand_in in varying.items():
            text = re.sub(pattern, stand_in, text)
        return text

    return replace


@pytest.fixture(autouse=True)
def _process_state_is_restored():
    """`main` sets up logging and pauses the collector for the life of a process."""
    handlers = logging.root.handlers[:]
    yield
    logging.root.handlers[:] = handlers
    gc.enable()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, for this process and those that it starts."""
    home = tmp_path / "home"
    home.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    for name in ("APPDATA", "LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(home / name))
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def signed_in(home, project, monkeypatch):
    """A shell in which the host and the member's token are set."""
    monkeypatch.setenv("GITEA_HOST", project.gitea.host)
    monkeypatch.setenv("GITEA_ACCESS_TOKEN", project.gitea.tokens["member"])
