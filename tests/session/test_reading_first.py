"""No write erases a text, or acts on a pull request, that the model has not been shown."""

import json
import re
import time

import pytest
from steps import Pull, create, edit, new_branch, page_text, put, unique, write_page

from gitea_mcp_py.config.settings import validate
from gitea_mcp_py.setup import shell

pytestmark = pytest.mark.slow

LONG = "".join(f"Line {number} of a text that takes several pages to read.\n" for number in range(858))


@pytest.fixture(scope="module")
def project(new_project):
    return new_project(auto_init=True)


class Text:
    """One kind of text: how a colleague sets it, and how the model reads and replaces it."""

    def __init__(self, kind, project, mcp):
        self.mcp = mcp
        if kind in ("issue", "api", "comment", "pull"):
            number = Pull(project).number if kind == "pull" else project.issue()
            path, self.read = (
                f"/issues/{number}",
                ("get_pull_request" if kind == "pull" else "get_issue", {"number": number}),
            )
        if kind == "comment":
            comment = project.comment(number, "First")
            path = f"/issues/comments/{comment}"
        if kind == "release":
            tag = unique("v")
            path = f"/releases/{project.api('POST', '/releases', {'tag_name': tag})['id']}"
            self.read = ("list_releases", {"tag": tag})
        if kind == "wiki":
            title = unique("Page").replace("-", "")
            self.read = ("get_wiki_page", {"title": title})
            self.set, self.get = lambda text: write_page(project, title, text), lambda: page_text(project, title)
        else:
            self.set, self.get = (
                lambda text: project.api("PATCH", path, {"body": text}),
                lambda: project.get(path)["body"],
            )
        self.replace = {
            "issue": lambda text: mcp.call("update_issues", numbers=[number], body=text),
            "pull": lambda text: mcp.call("update_pull_request", number=number, body=text),
            "comment": lambda text: mcp.call("update_comment", comment_id=comment, body=text),
            "release": lambda text: mcp.call("update_release", tag=tag, body=text),
            "wiki": lambda text: mcp.call("write_wiki_page", title=title.lower(), content=text),
            "api": lambda text: mcp.call(
                "api_write", method="PATCH", path=f"/repos/{project.name}{path}", body={"body": text}
            ),
        }[kind]


@pytest.mark.parametrize("kind", ["issue", "pull", "comment", "release", "wiki", "api"])
def test_a_text_is_replaced_only_as_it_was_read(project, mcp, kind):
    text = Text(kind, project, mcp)
    tool, arguments = text.read
    text.set("Plan")
    mcp.succeeds(tool, **arguments)
    assert not text.replace("New plan").failed
    assert not text.replace("Newer plan").failed

    text.set("Newer plan\nA colleague's line")
    refusal = text.replace("Newest plan").text
    assert refusal.startswith("CONFLICT") and "A colleague's line" in refusal and "edits" in refusal
    assert text.get() == "Newer plan\nA colleague's line"
    assert not text.replace("Newest plan").failed

    text.set(LONG)
    mcp.succeeds(tool, **arguments)
    assert "following each Next line" in text.replace("Short").text
    assert text.get() == LONG
    list(mcp.pages(tool, **arguments))
    assert "someone has added lines" in text.replace("Short").text
    assert not text.replace("Short").failed and text.get() == "Short"


@pytest.mark.parametrize("kind", ["issue", "pull", "comment", "release", "wiki", "api"])
def test_lines_that_came_between_two_reads_are_dropped_only_after_a_refusal(project, mcp, kind):
    text = Text(kind, project, mcp)
    tool, arguments = text.read
    for version in ("Plan\nStep one", "Plan\nStep one\nA colleague's line"):
        text.set(version)
        mcp.succeeds(tool, **arguments)
    assert not text.replace("Plan\nStep 1\nA colleague's line").failed
    mcp.succeeds(tool, **arguments)
    assert text.replace("Plan\nStep 2").text.endswith("\n```\nA colleague's line\n```")
    assert not text.replace("Plan\nStep 2").failed and text.get() == "Plan\nStep 2"


def test_a_refusal_inside_a_batch_counts_as_a_read_only_if_it_is_shown(project, mcp):
    number = project.issue(body="Plan")
    edit = {"method": "PATCH", "path": f"/repos/{project.name}/issues/{number}", "body": {"body": "New"}}
    invalid = {"method": "POST", "path": f"/repos/{project.name}/labels", "body": {"colour": "red"}}
    mcp.get_issue(number=number)
    project.api("PATCH", f"/issues/{number}", {"body": "Plan\nA colleague's line"})
    assert "A colleague's line" in mcp.fails("api_write", requests=[edit])
    mcp.api_write(requests=[edit])

    for body in ("Second plan", "Second plan\nA later line"):
        project.api("PATCH", f"/issues/{number}", {"body": body})
        mcp.get_issue(number=number)
    assert "A later line" not in mcp.fails("api_write", requests=[edit, invalid])
    assert "A later line" in mcp.fails("api_write", requests=[edit])


def test_a_read_counts_only_in_its_own_conversation(project, connect, tmp_path):
    number = project.issue(body="Plan")
    first, second = (connect(project, state_dir=tmp_path / "state") for _ in range(2))
    first.get_issue(number=number)
    project.api("PATCH", f"/issues/{number}", {"body": "Plan\nA colleague's line"})
    second.get_issue(number=number)
    assert "A colleague's line" in first.fails("update_issues", numbers=[number], body="New plan")
    third = connect(project, state_dir=tmp_path / "state")
    assert "A colleague's line" in third.fails("update_issues", numbers=[number], body="New plan")


def test_a_read_in_the_shell_counts_for_an_hour(project, tmp_path, monkeypatch, capsys):
    number, now = project.issue(body="Plan"), time.time
    account = {"host": project.gitea.host, "access_token": project.gitea.tokens["member"], "default_repo": project.name}
    settings = validate(account | {"state_dir": tmp_path})
    assert shell.call(settings, "get_issue", [f"number={number}"]) == 0
    assert shell.call(settings, "update_issues", [f"numbers={number}", "body=Second"]) == 0
    monkeypatch.setattr(time, "time", lambda: now() + 3601)
    assert shell.call(settings, "update_issues", [f"numbers={number}", "body=Third"]) == 1
    assert "not read in full" in capsys.readouterr().err


def test_adding_to_a_text_needs_no_read_and_does_not_count_as_one(project, mcp):
    number = project.issue(body="Unread")
    mcp.update_issues(numbers=[number], body="Before\nUnread")
    assert project.get(f"/issues/{number}")["body"] == "Before\nUnread"

    number = project.issue(body="Also unread")
    mcp.update_issues(numbers=[number], append="After")
    assert project.get(f"/issues/{number}")["body"] == "Also unread\nAfter"
    assert "Also unread" in mcp.fails("update_issues", numbers=[number], clear=["body"])


def overwrite(mcp, branch, path, shown, content):
    change = {"action": "overwrite", "path": path, "sha": re.search(r"sha (\w+)", shown)[1], "content": content}
    return mcp.call("commit_files", message="M", branch=branch, files=[change], allow_shrink=True)


def test_a_file_is_overwritten_only_once_all_of_it_was_read(project, mcp):
    branch, short = new_branch(project), "".join(LONG.splitlines(keepends=True)[:90])
    put(project, {"long.txt": LONG, "short.txt": short}, branch)
    for path, part in (("long.txt", {}), ("short.txt", {"end_line": 10})):
        shown = mcp.get_file_contents(path=path, ref=branch, **part)
        assert overwrite(mcp, branch, path, shown, "Line 0\n").text.startswith("CONFLICT")
    assert project.read("long.txt", branch).decode() == LONG

    shown, *_ = mcp.pages("get_file_contents", path="long.txt", ref=branch)
    assert not overwrite(mcp, branch, "long.txt", shown, "Line 0\n").failed
    assert project.read("long.txt", branch) == b"Line 0\n"


def test_what_a_read_shows_in_place_of_bytes_is_not_written_back(project, mcp):
    branch, token = new_branch(project), project.gitea.tokens["member"]
    old = "Größe und Höhe für die Straße\nzwei\n".encode("cp1252")
    put(project, {"old.txt": old, "token.txt": f"token={token}\nzwei\n"}, branch)
    for path in ("old.txt", "token.txt"):
        shown = mcp.get_file_contents(path=path, ref=branch)
        lines = [line.partition("\t")[2] for line in shown.split("\n")[1:]]
        overwrite(mcp, branch, path, shown, f"{lines[0]}\ndrei\n")
    assert project.read("old.txt", branch) == old.replace(b"zwei", b"drei")
    assert project.read("token.txt", branch).decode() == f"token={token}\nzwei\n"


def test_a_push_after_the_read_stops_a_review_and_a_merge_until_it_is_read(project, mcp):
    pull = Pull(project)
    assert "You have not read" in mcp.fails("merge_pull_request", number=pull.number)
    assert "You have not read" in mcp.fails("review_pull_request", number=pull.number, event="approve")
    mcp.get_pull_request_diff(number=pull.number)
    pull.push({pull.file: "zero\none\ntwo\nthree\n"})
    mcp.get_pull_request(number=pull.number)  # once the diff has been read, this does not move the head

    comments = [{"path": pull.file, "line": 2, "body": "Why?"}]
    refusals = {
        mcp.fails("review_pull_request", number=pull.number, event="approve"),
        mcp.fails("review_pull_request", number=pull.number, event="comment", comments=comments),
        mcp.fails("merge_pull_request", number=pull.number),
    }
    [refusal] = refusals
    assert pull.sha[:10] not in refusal and pull.get("/reviews") == []

    assert "+zero" in mcp.get_pull_request_diff(**json.loads(refusal.partition("get_pull_request_diff ")[2]))
    mcp.commit_files(message="Ours", branch=pull.branch, files=[edit(pull.file, "two", "2")])
    mcp.review_pull_request(number=pull.number, event="approve")
    mcp.merge_pull_request(number=pull.number)
    assert pull.get()["merged"]


def test_only_a_diff_that_covers_a_push_moves_a_head(project, mcp):
    pull = Pull(project, base=new_branch(project))
    mcp.get_pull_request_diff(number=pull.number)
    pull.push({"unread.txt": "x\n"})
    second = pull.sha
    pull.push({pull.file: "zero\n"})
    for tool, arguments in (
        ("get_pull_request", {"number": pull.number}),
        ("get_pull_request", {"number": pull.number, "wait_seconds": 1}),
        ("list_pull_requests", {"status": True, "head": pull.branch}),
        ("get_ci_status", {"pull_number": pull.number}),
        ("get_pull_request_diff", {"number": pull.number, "glob": "nothing"}),
        ("get_pull_request_diff", {"number": pull.number, "glob": pull.file}),
        ("get_pull_request_diff", {"number": pull.number, "since": second}),
    ):
        assert mcp.succeeds(tool, **arguments).startswith(f"Someone has pushed to #{pull.number}")
        assert "Someone has pushed" in mcp.fails("review_pull_request", number=pull.number, event="approve")
    refusal = mcp.fails("merge_pull_request", number=pull.number, head_sha=pull.sha)

    assert "unread.txt" in mcp.get_pull_request_diff(**json.loads(refusal.partition("get_pull_request_diff ")[2]))
    assert mcp.get_pull_request(number=pull.number).startswith(project.name)
    pull.push({pull.file: "the user names this head\n"})
    mcp.review_pull_request(number=pull.number, event="approve", head_sha=pull.sha)
    mcp.merge_pull_request(number=pull.number, head_sha=pull.sha)


def test_without_a_diff_only_the_overview_moves_a_head(project, mcp):
    pull = Pull(project, base=new_branch(project))
    mcp.list_pull_requests(status=True, head=pull.branch)
    pull.push({pull.file: "zero\n"})
    mcp.list_pull_requests(status=True, head=pull.branch)
    mcp.get_pull_request(number=pull.number, wait_seconds=1)
    assert "Someone has pushed" in mcp.fails("merge_pull_request", number=pull.number)
    mcp.get_pull_request(number=pull.number)
    mcp.merge_pull_request(number=pull.number)


def test_a_long_diff_covers_a_push_only_with_its_last_page(project, mcp):
    pull = Pull(project, base=new_branch(project))
    mcp.get_pull_request_diff(number=pull.number)
    pull.push({"long.txt": LONG})
    mcp.get_pull_request_diff(number=pull.number)
    assert "Someone has pushed" in mcp.fails("merge_pull_request", number=pull.number)
    list(mcp.pages("get_pull_request_diff", number=pull.number))
    mcp.merge_pull_request(number=pull.number)


@pytest.mark.parametrize("kind", ["comment", "review", "approval", "line comment"])
def test_a_comment_after_the_first_read_stops_a_merge_once(project, mcp, kind):
    pull = Pull(project, base=new_branch(project))
    project.comment(pull.number, "An earlier remark")
    pull.api("POST", "/reviews", {"event": "COMMENT", "body": "An earlier review"}, user="reader")
    mcp.get_pull_request_diff(number=pull.number)
    if kind == "comment":
        project.comment(pull.number, "Do not merge")
    elif kind == "line comment":
        pull.remark(1, "Do not merge")
    else:
        review = {"event": "APPROVED" if kind == "approval" else "COMMENT", "body": "Do not merge"}
        pull.api("POST", "/reviews", review, user="reader")

    refusal = mcp.fails("merge_pull_request", number=pull.number)
    assert "```\nDo not merge\n```" in refusal and "earlier" not in refusal and not pull.get()["merged"]
    mcp.merge_pull_request(number=pull.number)


def test_an_edited_comment_stops_a_merge_and_a_long_one_must_be_read(project, mcp):
    pull = Pull(project, base=new_branch(project))
    comment = project.comment(pull.number, "Fine")
    mcp.get_pull_request(number=pull.number)
    project.api("PATCH", f"/issues/comments/{comment}", {"body": "Fine. " * 1_000 + "No, stop."})
    for _ in range(2):
        assert "Read all of that" in mcp.fails("merge_pull_request", number=pull.number)
    mcp.get_pull_request(number=pull.number)
    mcp.merge_pull_request(number=pull.number)


def test_a_refusal_does_not_open_the_way_for_a_call_that_was_made_beside_it(project, mcp):
    number, pull = project.issue(body="Precious"), Pull(project, base=new_branch(project))
    mcp.get_pull_request(number=pull.number)
    project.comment(pull.number, "Stop")
    calls = [mcp.start("update_issues", numbers=[number], body=body) for body in ("One", "Two")]
    calls += [mcp.start("merge_pull_request", number=pull.number) for _ in range(2)]
    assert all(call.result().failed for call in calls)
    assert project.get(f"/issues/{number}")["body"] == "Precious" and not pull.get()["merged"]


def test_deleting_and_creating_one_path_is_an_overwrite(project, mcp):
    branch = new_branch(project)
    put(project, {"a.txt": "A colleague's line\n"}, branch)
    commit = {
        "message": "M",
        "branch": branch,
        "files": [{"action": "delete", "path": "a.txt"}, create("a.txt", "New\n")],
    }
    assert "A colleague's line" in mcp.fails("commit_files", **commit)
    mcp.commit_files(**commit)
    assert project.read("a.txt", branch) == b"New\n"


def test_a_comment_during_the_wait_stops_the_merge(project, mcp):
    pull = Pull(project, base=new_branch(project))
    project.api("POST", f"/statuses/{pull.sha}", {"context": "ci", "state": "pending"}, user="siteadmin")
    mcp.get_pull_request(number=pull.number)
    call = mcp.start("merge_pull_request", number=pull.number, wait_seconds=40)
    time.sleep(1)
    project.comment(pull.number, "Do not merge")
    project.api("POST", f"/statuses/{pull.sha}", {"context": "ci", "state": "success"}, user="siteadmin")
    assert "Do not merge" in call.result().text and not pull.get()["merged"]


def test_comments_that_were_shown_or_say_nothing_new_stop_no_merge(project, mcp):
    pull = Pull(project, base=new_branch(project))
    mcp.get_pull_request(number=pull.number)
    project.comment(pull.number, "Read afterwards", user="reader")
    mcp.get_issue(number=pull.number)
    mcp.add_comment(number=pull.number, body="Our own")
    pull.api("POST", "/reviews", {"event": "APPROVED"}, user="reader")
    project.status(pull.sha, "coverage", "success")
    project.comment(pull.number, "Coverage is 90%")
    mcp.merge_pull_request(number=pull.number)


def test_a_request_for_changes_on_a_row_that_was_left_out_was_not_shown(new_project, connect):
    project = new_project(auto_init=True)
    older, _, mcp = Pull(project), Pull(project), connect(project)
    older.remark(1, "No.", event="REQUEST_CHANGES")
    assert f"#{older.number} " not in mcp.list_pull_requests(status=True, limit=1)
    merge = {"number": older.number, "head_sha": older.sha, "ignore_reviews": True}
    assert "which you have not seen" in mcp.fails("merge_pull_request", **merge)


def test_a_request_for_changes_stops_a_merge_until_it_is_seen_and_ignored(project, mcp):
    pull = Pull(project, base=new_branch(project))
    mcp.get_pull_request(number=pull.number)
    pull.remark(1, "No.", event="REQUEST_CHANGES")
    assert "which you have not seen" in mcp.fails("merge_pull_request", number=pull.number, ignore_reviews=True)

    pull.api("POST", "/requested_reviewers", {"reviewers": ["reader"]})
    assert "changes requested by @reader (it waits for their new review)" in mcp.get_pull_request(number=pull.number)
    assert "@reader requested changes" in mcp.fails("merge_pull_request", number=pull.number)
    mcp.merge_pull_request(number=pull.number, ignore_reviews=True)
    assert pull.get()["merged"]


def test_a_new_base_stops_a_merge(project, mcp):
    pull = Pull(project)
    mcp.get_pull_request(number=pull.number)
    pull.api("PATCH", "", {"base": new_branch(project)})
    assert "has changed from main" in mcp.fails("merge_pull_request", number=pull.number, head_sha=pull.sha)
    assert not pull.get()["merged"]


def test_ignore_checks_covers_only_the_failures_that_were_shown(project, mcp):
    pull = Pull(project, base=new_branch(project))
    project.status(pull.sha, "lint", "failure")
    project.status(pull.sha, "tests", "pending")
    mcp.get_pull_request(number=pull.number)
    project.status(pull.sha, "tests", "failure")

    assert "lint, tests" in mcp.fails("merge_pull_request", number=pull.number, ignore_checks=True)
    assert not pull.get()["merged"]
    mcp.merge_pull_request(number=pull.number, ignore_checks=True)
    assert pull.get()["merged"]


def test_replacing_another_accounts_status_needs_permission(project, mcp):
    sha = project.head()
    project.status(sha, "tests", "failure")

    def post(context):
        body = {"context": context, "state": "success"}
        return mcp.call("api_write", method="POST", path=f"/repos/{project.name}/statuses/{sha}", body=body)

    assert "the status failure that @owner reported" in post("tests").text
    assert not post("mine").failed and not post("mine").failed
    assert [status["status"] for status in project.get(f"/statuses/{sha}") if status["context"] == "tests"] == [
        "failure"
    ]


def test_settings_that_change_nothing_are_not_sent(new_project, connect):
    project = new_project()
    tracker = {"external_tracker_url": "https://tracker.example", "external_tracker_style": "numeric"}
    project.api("PATCH", "", {"has_issues": True, "external_tracker": tracker})
    mcp, units = connect(project, "owner"), {"has_actions": project.get()["has_actions"], "has_issues": True}

    assert "No change" in mcp.api_write(method="PATCH", path=f"/repos/{project.name}", body=units)
    mcp.api_write(method="PATCH", path=f"/repos/{project.name}", body=units | {"default_merge_style": "squash"})
    stored = project.get()
    assert stored["default_merge_style"] == "squash"
    assert stored["external_tracker"]["external_tracker_url"] == "https://tracker.example"


def test_api_write_gives_the_old_value_and_applies_the_tools_checks(project, connect):
    mcp, path = connect(project, "owner"), f"/repos/{project.name}"
    project.api("POST", "/actions/variables/MODE", {"value": "was-fast"})
    project.api("PUT", "/topics", {"topics": ["was-python"]})
    milestone = project.api("POST", "/milestones", {"title": "M", "description": "was-planned"})["id"]
    assert "was-fast" in mcp.api_write(method="PUT", path=f"{path}/actions/variables/MODE", body={"value": "slow"})
    assert "was-python" in mcp.api_write(method="PUT", path=f"{path}/topics", body={"topics": ["go"]})
    assert "was-planned" in mcp.api_write(
        method="PATCH", path=f"{path}/milestones/{milestone}", body={"description": "x"}
    )

    branch = unique("spike")
    put(project, {"spike": "1"}, new_branch=branch)
    assert "is not merged" in mcp.fails("api_write", method="DELETE", path=f"{path}/branches/{branch}")
    number = project.pull(branch, user="member")
    rebase = connect(project).fails("api_write", method="POST", path=f"{path}/pulls/{number}/update?style=rebase")
    assert rebase.startswith("BLOCKED") and "the commits of @owner" in rebase
