"""The life of a pull request from a fork, for its author and for the maintainer."""

import pytest
from samples import b64
from steps import Pull

from lab.project import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def project(new_project):
    project = new_project(private=False)
    project.push({"a": "a\n"})
    fork = project.api("POST", "/forks", {}, user="outsider")["full_name"]
    project.add_to_fork = lambda path, **where: project.gitea.request(
        "POST", f"/repos/{fork}/contents/{path}", {"content": b64("new\n"), **where}, user="outsider"
    )
    eventually(lambda: project.add_to_fork("b", new_branch="topic").is_success)
    project.pull("outsider:topic", user="outsider")
    return project


def test_its_author_can_ask_for_a_review(project, connect):
    connect(project, "outsider").update_pull_request(number=1, add_reviewers=["Owner"])
    assert [user["login"] for user in project.get("/pulls/1")["requested_reviewers"]] == ["owner"]


def test_it_returns_to_the_inbox_after_a_push(project, mcp):
    project.api("POST", "/pulls/1/reviews", {"event": "REQUEST_CHANGES", "body": "More."}, user="member")
    assert mcp.rows("get_inbox", repo=project.name) == []
    project.add_to_fork("c", branch="topic").raise_for_status()
    eventually(lambda: "pushed to since your review" in mcp.get_inbox(repo=project.name))


def test_it_counts_as_merged_although_its_branch_stays(project, mcp):
    own = Pull(project)
    mcp.get_pull_request_diff(numbers=[1, own.number])
    text = mcp.fails("merge_pull_request", pulls=["#1", f"#{own.number}"], delete_branch=True)
    assert "2 of 2 merged" in text and "Nothing was merged" not in text and project.get("/pulls/1")["merged"]
