"""These tests have a server of their own, since a read across repositories would see those of other tests."""

import pytest
from scenes import prepare

from lab.server import running_gitea
from lab.session import in_memory


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as server:
        yield server


@pytest.fixture(scope="module")
def stage(gitea):
    return prepare(gitea)


@pytest.fixture
def open_session(stage, proxy, tmp_path_factory):
    """Gives a session through the proxy that has been shown nothing yet. Use it in a `with` statement."""
    files = tmp_path_factory.mktemp("uploads")
    (files / "local.txt").write_text("A local file.\n", encoding="utf-8")

    def connect(user):
        token = stage.project.gitea.tokens[user]
        return in_memory(host=proxy.url, access_token=token, cache_dir=stage.cache, upload_dir=files)

    return connect
