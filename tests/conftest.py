"""Tests call tools through an MCP client, as a member who is no admin, against a real Gitea."""

import gc
import itertools
import logging
import os
import re
from contextlib import ExitStack
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, settings

from lab.abilities import has_ability, series_of, server_name
from lab.browser import NotingBrowser
from lab.programs import gitea_binary, gitea_git_version, gitea_version
from lab.project import Project
from lab.proxy import running_proxy
from lab.recordings.files import FOLDER
from lab.recordings.recorder import recording
from lab.recordings.replay import replaying
from lab.server import running_gitea
from lab.session import NO_BROWSER, in_memory, plain_environment
from lab.woodpecker import REPLAYED, Pipelines, running_woodpecker

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

LIVE = "live"
NUMBERS = itertools.count(1)
LONGEST_FILES = {"test_packaging", "test_faults", "test_developers_loop", "test_merge_queue", "test_model"}
"""These start first, so that no worker is left alone with one of them at the end."""
ODD_SETTINGS = """
[api]
MAX_RESPONSE_ITEMS = 7
DEFAULT_GIT_TREES_PER_PAGE = 5
ENABLE_SWAGGER = false
[service]
REQUIRE_SIGNIN_VIEW = true
"""


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="save the answers of GITEA_BIN for the `recorded` tests")


def pytest_generate_tests(metafunc):
    if mark := metafunc.definition.get_closest_marker("recorded"):
        replays = () if metafunc.config.getoption("record") else mark.args
        metafunc.parametrize("project", [pytest.param(LIVE, marks=pytest.mark.slow), *replays], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)
    for item in items:
        needs_server = {"gitea", "odd_gitea"} & set(item.fixturenames)
        needs_project = "project" in item.fixturenames and not _is_replay(item)
        if not (needs_server or needs_project or any(map(item.get_closest_marker, ("slow", "exhaustive", "editors")))):
            item.add_marker("no_server")


def pytest_runtest_setup(item):
    """Skip a test if the server lacks what it `needs`, or has what it `lacks`. A replay has what was recorded."""
    if item.config.getoption("record") and not _is_recorded_here(item):
        pytest.skip("--record runs only the tests that are recorded on this server")
    if "pipelines" in item.fixturenames and not _is_replay(item) and "WOODPECKER_DIR" not in os.environ:
        pytest.skip("WOODPECKER_DIR does not name Woodpecker's programs")
    for mark in () if _is_replay(item) else item.iter_markers():
        for ability in mark.args if mark.name in ("needs", "lacks") else ():
            server, has_it = server_name(gitea_version()), has_ability(gitea_version(), ability)
            if mark.name == "needs" and not has_it:
                pytest.skip(f"{server} cannot {ability}")
            if mark.name == "lacks" and has_it:
                pytest.skip(f"This tests a server that cannot {ability}, and {server} can")


def _is_replay(item):
    return hasattr(item, "callspec") and item.callspec.params.get("project", LIVE) != LIVE


def _is_recorded_here(item):
    mark = item.get_closest_marker("recorded")
    return mark is not None and series_of(gitea_version()) in mark.args


def pytest_sessionstart(session):
    os.environ.setdefault("GOGC", "400")  # Gitea starts itself three times for each push, and is quicker so
    if session.config.getoption("markexpr") != "no_server":
        gitea_binary()  # installed once, before the workers start


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_the_developer(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        for name in os.environ.keys() - plain_environment().keys():
            patch.delenv(name)
        patch.setenv("BROWSER", NO_BROWSER["BROWSER"])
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
def project(request, tmp_path):
    """A new repository. In a test that is marked `recorded`, it may be the replay of one."""
    source = getattr(request, "param", None)
    if source is not None:  # the remotes of the developer's own checkout would add a request
        request.getfixturevalue("monkeypatch").chdir(tmp_path)
    if source is None:
        yield request.getfixturevalue("new_project")()
    elif source == LIVE:
        yield from _recorded_project(request)
    else:
        with replaying(_recording_file(request, source), tmp_path) as replayed:
            yield Project(replayed, replayed.project_name)
        if replayed.unrecorded:
            pytest.fail(
                "\n".join([*replayed.unrecorded, "Record the test again with -m slow --record."]), pytrace=False
            )


def _recorded_project(request):
    gitea, name = request.getfixturevalue("gitea"), f"app-{next(NUMBERS)}"
    is_for_saving, earlier_failures = request.config.getoption("record"), request.session.testsfailed
    with recording(gitea, name, is_for_saving) as (view, recorder):
        yield Project(view, name)
    if request.session.testsfailed > earlier_failures:  # a failed run must not replace a good recording
        return
    if gitea.series in request.node.get_closest_marker("recorded").args:
        file = _recording_file(request, gitea.series)
        if is_for_saving:
            recorder.save(file)
        assert recorder.differences_from(file) == []


def _recording_file(request, series):
    case = [part for part in request.node.callspec.id.replace(series, LIVE).split("-") if part != LIVE]
    name = re.sub(r"\W+", "_", "_".join([request.node.originalname.removeprefix("test_"), *case]))
    return FOLDER / series / f"{name}.json"


@pytest.fixture(scope="session")
def real_woodpecker(gitea):
    with running_woodpecker(gitea) as running:
        yield running


@pytest.fixture
def pipelines(request, project, monkeypatch):
    """The project in Woodpecker, for a test that is marked `recorded`. The live run needs WOODPECKER_DIR."""
    if _is_replay(request.node):
        monkeypatch.setattr("gitea_mcp_py.gitea.woodpecker.LOG_DELAY", timedelta())
        return Pipelines(REPLAYED, project)
    woodpecker = request.getfixturevalue("real_woodpecker")
    project.gitea.proxy.woodpecker_port = woodpecker.port
    return Pipelines(woodpecker, project)


@pytest.fixture
def sha256_project(new_project):
    if gitea_git_version() < (2, 42):
        pytest.skip("The server cannot make SHA-256 repositories, since its git is older than 2.42")
    return new_project(object_format_name="sha256")


@pytest.fixture
def browser(tmp_path, monkeypatch):
    """The user's browser. A server opens it only if it has the setting `browser=True`."""
    noting = NotingBrowser(tmp_path)
    monkeypatch.setenv("BROWSER", noting.command)
    return noting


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
def archives_everywhere(monkeypatch):
    """A first search downloads the archive on Forgejo too, as it does for a large repository."""
    monkeypatch.setattr("gitea_mcp_py.toolkit.snapshots.BYTES_BY_SHA", 0)


@pytest.fixture(scope="session")
def steady():
    """A result without what differs from run to run, for snapshots."""
    varying = {
        r"https?://127\.0\.0\.1:\d+": "HOST",
        r"(Gitea|Forgejo) \d+\.\d+\.\d[\w+-]*": "SERVER",
        r"app-\d+": "app",
        r"\b[0-9a-f]{8}-[0-9a-f-]{27}\b": "UUID",
        r"\b[0-9a-f]{40}\b": "SHA",
        r"\b[0-9a-f]{10}\b": "sha",
        r"\b202[5-9]-\d\d-\d\d( \d\d:\d\d)?": "DATE",
        # Forgejo's own wording.
        r"cannot close this issue because": "cannot close this issue or pull request because",
        r"not allowed to merge \[reason: (.*?)\]": r"\1",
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
