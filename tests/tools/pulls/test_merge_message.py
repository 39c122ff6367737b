"""Without a message, a merge stores the one that Gitea's own form offers."""

import pytest
from steps import Pull, new_branch, put
from web_pages import offered_message

from lab.project import eventually

pytestmark = pytest.mark.slow

TEMPLATE = "Land ${PullRequestTitle} (${PullRequestReference})\n\nWhy: ${PullRequestDescription}\nFrom: ${HeadBranch}\n"


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1\n"})
    return project


def by_two_authors(project):
    pull = Pull(project, base=new_branch(project), body="Retries hid the error.\n\nSo they go.")
    pull.sha = put(project, {"b": "2\n"}, pull.branch, author={"name": "Ada", "email": "ada@example.com"})
    eventually(lambda: len(pull.get("/commits")) == 2)
    return pull


def stored_message(mcp, pull, **arguments):
    mcp.merge_pull_request(number=pull.number, head_sha=pull.sha, **arguments)
    return pull.project.get(f"/git/commits/{pull.get()['merge_commit_sha']}")["commit"]["message"]


def assert_stored_as_offered(mcp, pull, style, part):
    offered = eventually(lambda: pull.get()["mergeable"] and offered_message(pull.project, pull.number, style), 15)
    assert part in offered
    stored = stored_message(mcp, pull, style=style)
    if pull.project.gitea.is_forgejo:  # its form has one more blank line before a template's body
        offered = offered.replace(">\n\nWhy", ">\nWhy")
    assert stored[: len(offered)] == offered
    # Gitea itself credits the poster of a squash that someone else merges.
    assert all("owner" in line for line in stored[len(offered) :].split("\n") if line)


def test_a_squash_keeps_the_description_and_the_second_author(project, mcp):
    assert_stored_as_offered(mcp, by_two_authors(project), "squash", "Co-authored-by: Ada")


def test_a_merge_commit_names_its_reviewers(project, mcp):
    pull = Pull(project, base=new_branch(project))
    pull.api("POST", "/reviews", {"event": "APPROVED"}, user="member")
    assert_stored_as_offered(mcp, pull, "merge", "Reviewed-by: member")


@pytest.mark.parametrize("style", ["squash", "merge"])
def test_the_body_of_a_template_is_kept(new_project, connect, style):
    project = new_project()
    project.push({f".gitea/default_merge_message/{style.upper()}_TEMPLATE.md": TEMPLATE})
    assert_stored_as_offered(connect(project), by_two_authors(project), style, "Why: Retries")


def test_a_given_message_replaces_the_default(project, mcp):
    stored = stored_message(mcp, by_two_authors(project), style="squash", title="Drop retries", message="Mine.")
    assert stored.startswith("Drop retries\n\nMine.") and "Retries hid" not in stored
