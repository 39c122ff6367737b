"""These tests have a Gitea of their own, in a network with nothing else in it."""

import itertools
import shutil
import sys
from contextlib import ExitStack

import pytest

from lab.browser import running_chromium
from lab.editors.claude_code import ClaudeCode
from lab.editors.codex import Codex
from lab.editors.gemini_cli import GeminiCli
from lab.editors.model import running_model
from lab.editors.network import only_loopback
from lab.editors.opencode import Opencode
from lab.editors.zed import Zed
from lab.project import Project
from lab.server import running_gitea


@pytest.fixture(scope="session")
def _installed():
    if sys.platform != "linux" or not shutil.which("ip"):
        pytest.fail("These tests need Linux and `ip`. On Debian: apt-get install iproute2", pytrace=False)
    for kind in (Zed, Codex, ClaudeCode, GeminiCli, Opencode):
        kind.install()


@pytest.fixture(scope="module")
def gitea(_installed):
    with only_loopback(), running_gitea() as server:
        yield server


@pytest.fixture(scope="module")
def new_checkout(gitea):
    """A repository with one issue, which bears its name. Its clone has it as `origin`."""
    numbers = itertools.count(1)

    def make():
        project = Project(gitea, f"app-{next(numbers)}")
        project.push({"README.md": "Hello\n"})
        project.git("remote", "add", "origin", f"{gitea.url}/{project.name}.git")
        project.issue(f"About {project.name}", body="Words of a user")
        return project

    return make


@pytest.fixture
def project(new_checkout):
    return new_checkout()


@pytest.fixture
def editor(request, gitea, tmp_path_factory):
    """The client that the test names, knowing nothing of us yet."""
    home = tmp_path_factory.mktemp("home")  # short, since Zed binds a socket below it
    with running_model() as model, ExitStack() as cleanup:
        yield request.param(home, gitea, model, cleanup)


@pytest.fixture(scope="module")
def chromium(gitea):
    with running_chromium() as window:
        yield window
