"""Line comments stand where they were put. Forgejo stores them under other numbers, and Gitea misquotes a rename."""

import pytest
from samples import numbered
from steps import Pull

from lab.project import eventually
from lab.proxy import Answer

everywhere = pytest.mark.recorded("gitea-1.27", "forgejo-16")
TEXT = numbered(20)


def open_pull(project, files):
    project.commit({"a.txt": TEXT})
    project.push(files, branch="change")
    project.pull("change")
    eventually(lambda: project.get("/pulls/1")["mergeable"])


def comment_on(mcp, *lines, path="a.txt", side="new", event="comment"):
    comments = [{"path": path, "line": line, "side": side, "body": f"On {line}"} for line in lines]
    return mcp.call("review_pull_request", number=1, event=event, body="See.", comments=comments)


def stored_comments(project):
    """Return each comment's body, with the last line that the server itself quotes for it."""
    reviews = project.get("/pulls/1/reviews", user="member")
    found = [c for review in reviews for c in project.get(f"/pulls/1/reviews/{review['id']}/comments", user="member")]
    return {comment["body"]: comment for comment in found}


def quoted_lines(project):
    return {body: comment["diff_hunk"].rpartition("\n")[2][1:] for body, comment in stored_comments(project).items()}


def threads(mcp):
    return sorted(row for row in mcp.rows("get_pull_request", number=1) if row.startswith("Open thread"))


@everywhere
@pytest.mark.parametrize("change", ["added", "removed"])
def test_comments_on_neighbouring_lines_each_stand_on_their_own(project, mcp, change):
    text = ("new\n" + TEXT if change == "added" else TEXT.removeprefix("line 1\n")).replace("line 19\n", "nineteen\n")
    lines = text.split("\n")
    open_pull(project, {"a.txt": text})
    changed = lines.index("nineteen") + 1
    numbers = [changed - 1, changed - 2, changed - 3]
    result = comment_on(mcp, *numbers)
    assert not result.failed and "with 3 line comments" in result.text, result.text
    assert quoted_lines(project) == {f"On {number}": lines[number - 1] for number in numbers}
    assert threads(mcp) == [f"Open thread on a.txt:{number}: {lines[number - 1]}" for number in sorted(numbers)]


@everywhere
@pytest.mark.parametrize(("side", "numbers"), [("new", (14, 15)), ("old", (15, 16))], ids=["new", "old"])
def test_a_reply_stands_in_its_own_thread(project, mcp, side, numbers):
    open_pull(project, {"a.txt": "new\n" + TEXT.replace("line 16\n", "sixteen\n")})
    assert not comment_on(mcp, *numbers, side=side).failed
    for number in numbers:
        mcp.add_comment(number=1, body=f"Reply {number}", reply_to=stored_comments(project)[f"On {number}"]["id"])
    quoted = quoted_lines(project)
    assert [quoted[f"Reply {number}"] for number in numbers] == [quoted[f"On {number}"] for number in numbers]
    assert len(threads(mcp)) == 2


@everywhere
def test_a_comment_on_a_last_line_without_a_newline_is_a_success(project, mcp):
    project.commit({"b.txt": TEXT.rstrip()})
    open_pull(project, {"b.txt": TEXT + "more"})
    assert not comment_on(mcp, 20, 21, path="b.txt").failed
    assert threads(mcp) == ["Open thread on b.txt:20: line 20", "Open thread on b.txt:21: more"]


@everywhere
def test_a_comment_on_the_old_side_of_a_renamed_file_quotes_the_old_line_or_is_refused(project, mcp):
    open_pull(project, {"a.txt": None, "b.txt": TEXT.replace("line 10\n", "ten\n")})
    result = comment_on(mcp, 10, path="b.txt", side="old", event="request_changes")
    if project.gitea.is_forgejo:
        assert (
            result.text.startswith("UNSUPPORTED: Nothing was posted")
            and project.get("/pulls/1/reviews", user="member") == []
        )
    else:
        assert threads(mcp) == ["Open thread on b.txt:10 (old side): line 10"]


def test_a_review_that_fails_halfway_leaves_no_draft(project, proxied, proxy):
    open_pull(project, {"a.txt": TEXT.replace("line 10\n", "ten\n")})

    def fail_halfway(seen):
        if seen.method != "POST":
            return None
        seen.body = seen.body.replace(b"REQUEST_CHANGES", b"PENDING")
        proxy.forward(seen)
        return Answer.of({"message": ""}, 500)

    proxy.rule = fail_halfway
    result = comment_on(proxied, 10, event="request_changes")
    assert result.failed and "Nothing was posted, and no draft is left." in result.text
    assert project.get("/pulls/1/reviews", user="member") == []


@everywhere
def test_a_thread_from_before_a_push_names_the_head_for_which_its_line_holds(project, mcp):
    project.push({"a": "1"})
    pull = Pull(project)
    pull.remark(2, "Why?")
    first_head = pull.sha
    pull.push({pull.file: "new\n" * 5 + "one\ntwo\nthree\n"})
    assert threads(mcp) == [f"Open thread on {pull.file}:2 at the earlier head {first_head[:10]}: two"]


@pytest.mark.recorded("gitea-1.27")
@pytest.mark.needs("resolve threads")
def test_a_thread_is_resolved_and_opened_again(project, mcp):
    project.push({"a": "1"})
    pull = Pull(project)
    pull.remark(2, "Why?")
    reply = pull.remark(2, "Because.", "member")
    assert "(thread resolved)" in mcp.update_comment(comment_id=reply, number=1, resolved=True)
    assert stored_comments(project)["Why?"]["resolver"]["login"] == "member"
    assert "(thread open)" in mcp.update_comment(comment_id=reply, resolved=False)
    assert not stored_comments(project)["Why?"]["resolver"]
