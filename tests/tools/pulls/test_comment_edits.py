import pytest
from steps import Pull, at_write

from lab.proxy import Fault

FIX = [{"old_string": "teh", "new_string": "the"}]


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1"})
    return project


def line_comments(pull):
    return [comment for review in pull.get("/reviews") for comment in pull.get(f"/reviews/{review['id']}/comments")]


def test_a_comment_is_corrected(project, mcp):
    number = project.issue()
    comment = project.comment(number, "See teh log.", "member")
    assert mcp.update_comment(comment_id=comment, edits=FIX).startswith(f"Updated comment {comment} by @member")
    assert project.get(f"/issues/comments/{comment}")["body"] == "See the log."
    link = f"{project.gitea.url}/{project.name}/issues/{number}#issuecomment-{comment}"
    mcp.get_issue(number=number)
    mcp.update_comment(repo=link, body="New.")
    assert project.get(f"/issues/comments/{comment}")["body"] == "New."
    assert mcp.update_comment(comment_id=comment, body="New.").startswith("No change")


@pytest.mark.parametrize(
    ("user", "arguments", "code"),
    [
        ("member", {"edits": [{"old_string": "absent", "new_string": ""}]}, "CONFLICT"),
        ("member", {"edits": [{"old_string": "Text.", "new_string": ""}]}, "INVALID"),
        ("member", {"body": "New.", "number": 999}, "INVALID"),
        ("member", {"body": "New.", "comment_id": 10**9}, "NOT_FOUND"),
        pytest.param(
            "member", {"body": "New.", "resolved": True}, "UNSUPPORTED", marks=pytest.mark.lacks("resolve threads")
        ),
        pytest.param(
            "member", {"body": "New.", "resolved": True}, "INVALID", marks=pytest.mark.needs("resolve threads")
        ),
        ("member", {}, "INVALID"),
        ("reader", {"body": "New."}, "FORBIDDEN"),
    ],
)
def test_what_is_refused_changes_nothing(project, connect, user, arguments, code):
    comment = project.comment(project.issue(), "Text.", "member")
    mcp = connect(project, user)
    mcp.api_read(path=f"/repos/{project.name}/issues/comments/{comment}")
    assert mcp.fails("update_comment", **{"comment_id": comment} | arguments).startswith(code)
    assert project.get(f"/issues/comments/{comment}")["body"] == "Text."


def test_a_comment_in_a_review_is_found_by_its_id_alone(project, mcp):
    pull = Pull(project)
    comment = pull.remark(2, "Fix teh name.", "member")
    assert f"#{pull.number} " in mcp.update_comment(comment_id=comment, edits=FIX)
    assert [found["body"] for found in line_comments(pull)] == ["Fix the name."]


def test_a_lost_answer_is_settled_by_reading(project, proxied, proxy):
    comment = project.comment(project.issue(), "See teh log.", "member")
    done = at_write(proxy, lambda _: Fault.LOST_ANSWER)
    assert proxied.update_comment(comment_id=comment, edits=FIX).startswith("Updated") and done.is_set()
    assert project.get(f"/issues/comments/{comment}")["body"] == "See the log."


def test_a_comment_that_is_deleted_meanwhile_is_not_called_updated(project, proxied, proxy):
    comment = project.comment(project.issue(), "See teh log.", "member")

    def delete(_):
        project.api("DELETE", f"/issues/comments/{comment}")

    done = at_write(proxy, delete)
    assert proxied.fails("update_comment", comment_id=comment, edits=FIX).startswith("NOT_FOUND") and done.is_set()


def test_a_team_is_asked_to_review(project, connect):
    # Forgejo answers 500 if anyone but the author changes only the teams.
    mcp, pull = connect(project), Pull(project, user="member")

    def teams(number):
        return [review["team"]["name"] for review in project.get(f"/pulls/{number}/reviews") if review["team"]]

    assert "@acme/readers" in mcp.update_pull_request(number=pull.number, add_reviewers=["@acme/Readers", "reader"])
    assert teams(pull.number) == ["readers"]
    mcp.update_pull_request(number=pull.number, remove_reviewers=["acme/readers"], state="closed")
    assert teams(pull.number) == []
    assert "Nearest: acme/readers" in mcp.fails(
        "create_pull_request", head=pull.branch, title="T", reviewers=["acme/reader"]
    )
    mcp.create_pull_request(head=pull.branch, title="Again", reviewers=["acme/readers"])
    assert teams(pull.number + 1) == ["readers"]
