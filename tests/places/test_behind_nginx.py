"""Behind a proxy that decodes %2F, a route with a slash in a value is unknown. That must not read as "absent"."""

import pytest
from samples import b64

from lab import places
from lab.project import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def place():
    with places.behind_nginx() as gitea:
        yield gitea


@pytest.fixture
def project(new_project, place):
    project = new_project(place)
    project.push({"src/app/core/a.py": "one\n"})
    return project


def test_the_proxy_decodes_slashes(project, place):
    route = f"/api/v1/repos/{project.name}/git/commits/refs%2Fheads%2Fmain"
    assert place.request("GET", place.url + route).status_code == 200
    assert place.request("GET", place.host + route).text == "404 page not found\n"


def test_the_default_branch_and_its_deep_files_are_found(project, mcp):
    assert "1\tone" in mcp.get_file_contents(path="src/app/core/a.py", ref="main")
    assert "src" in mcp.get_repo()
    edit = {"action": "edit", "path": "src/app/core/a.py", "edits": [{"old_string": "one", "new_string": "two"}]}
    mcp.commit_files(message="Count on", branch="main", files=[edit])
    assert project.read("src/app/core/a.py") == b"two\n"


def test_a_protected_branch_is_not_said_to_be_deleted(project, mcp):
    sha = project.push({"b": "1"}, branch="release/1")
    project.api("POST", "/branch_protections", {"rule_name": "release/*"})
    project.pull("release/1")
    eventually(lambda: project.get("/pulls/1")["mergeable"])
    text = mcp.call("merge_pull_request", number=1, head_sha=sha, delete_branch=True).text
    assert project.get("/pulls/1")["merged"] and project.head("release/1") == sha
    assert "was deleted" not in text and "protected" in text


def test_a_wiki_page_with_a_slash_in_its_title_is_not_said_to_be_absent(project, mcp):
    project.api("POST", "/wiki/new", {"title": "Guides/Setup", "content_base64": b64("A walrus")})
    result = mcp.call("get_wiki_page", title="Guides/Setup")
    # The page's address holds %2F, so naming the cause is right too.
    assert ("proxy" if result.failed else "A walrus") in result.text
    assert not result.text.startswith("NOT_FOUND")
