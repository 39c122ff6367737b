import json
from types import SimpleNamespace

import pytest
from inline_snapshot import snapshot
from samples import b64, numbered

from lab.project import eventually
from lab.proxy import Answer

pytestmark = pytest.mark.slow

CHANGED = numbered(20).replace("line 10\n", "ten\n")


@pytest.fixture
def pull(project):
    """#1, by the owner, replaces line 10 of 20."""
    project.push({"a.txt": numbered(20)})
    sha = project.push({"a.txt": CHANGED}, branch="change")
    project.pull("change", "Spell ten", body="Why not.")
    return SimpleNamespace(sha=sha)


def review(project, event, *comments, user="member", body="Because."):
    return project.api(
        "POST", "/pulls/1/reviews", {"event": event, "body": body, "comments": list(comments)}, user=user
    )


def verdict(mcp):
    return mcp.get_pull_request(number=1).split("\n")[0].partition("#1 ")[2]


def stored_comments(project):
    return sorted(
        (
            comment["path"],
            comment["position"],
            comment["original_position"],
            comment["body"],
            bool(comment["diff_hunk"]),
        )
        for found in project.get("/pulls/1/reviews", user="member")
        for comment in project.get(f"/pulls/1/reviews/{found['id']}/comments", user="member")
    )


def test_a_pull_request_reads_whole(project, pull, mcp, steady):
    rules = {"required_approvals": 1, "enable_status_check": True, "status_check_contexts": ["build", "deploy/*"]}
    project.api("POST", "/branch_protections", {"rule_name": "main", **rules})
    project.status(pull.sha, "build", "pending")
    project.status(pull.sha, "build", "failure", description="2 tests failed", target_url="https://ci.example.com/7")
    project.status(pull.sha, "lint", "success")
    review(
        project,
        "REQUEST_CHANGES",
        {"path": "a.txt", "new_position": 10, "body": "A digit?"},
        {"path": "a.txt", "old_position": 10, "body": "Was fine."},
    )
    review(project, "COMMENT", {"path": "a.txt", "new_position": 10, "body": "No."}, user="owner", body="")
    project.api("POST", "/pulls/1/requested_reviewers", {"reviewers": ["reader"]})
    project.comment(1, "Any news?", user="reader")
    eventually(lambda: project.get("/pulls/1")["mergeable"])
    assert steady(mcp.get_pull_request(number=1)) == snapshot("""\
acme/app#1 is not ready: failing checks: build; required checks that have not reported: deploy/*; 0 of 1 required approvals; changes requested by @member.
Title: Spell ten
change into main, head_sha SHA
Opened by @owner DATE:
```
Why not.
```
1 file, +1 -1: a.txt +1 -1
Commits: sha Change files
Checks: failing (1 failed, 1 passed; not reported yet: deploy/*)
failure build (https://ci.example.com/7): 2 tests failed
Review requested from @reader
Review ID @member requested changes DATE at sha:
```
Because.
```
Open thread on a.txt:10: ten
Thread comment ID @member DATE:
```
A digit?
```
Thread comment ID @owner DATE:
```
No.
```
Open thread on a.txt:10 (old side): line 10
Thread comment ID @member DATE:
```
Was fine.
```
Comment ID @reader DATE:
```
Any news?
```\
""")
    assert steady(mcp.get_pull_request_diff(number=1)) == snapshot("""\
acme/app#1 at sha, 1 file, +1 -1
A "-" line has its old number (side: old); other lines have their new one.
File a.txt +1 -1
@@ line 6
7 line 7
8 line 8
9 line 9
10-line 10
10+ten
11 line 11
12 line 12
13 line 13\
""")


def test_the_verdict_follows_the_pull_request(project, pull, mcp):
    eventually(lambda: verdict(mcp) == "is ready to merge.")
    review(project, "REQUEST_CHANGES")
    review(project, "COMMENT")
    assert verdict(mcp) == "is not ready: changes requested by @member."
    review(project, "APPROVED")
    project.api("PATCH", "/pulls/1", {"title": "WIP: Spell ten"})
    assert verdict(mcp) == "is not ready: it is a draft."
    project.api("PATCH", "/pulls/1", {"title": "Spell ten"})
    project.push({"a.txt": CHANGED.replace("ten", "zehn")})
    eventually(lambda: "a conflict with main" in verdict(mcp))
    project.api("PATCH", "/pulls/1", {"state": "closed"})
    project.api("DELETE", "/branches/change")
    assert verdict(mcp) == "is closed, not merged."
    assert f"change (deleted) into main, head_sha {pull.sha}" in mcp.get_pull_request(number=1)
    assert "10+ten" in mcp.get_pull_request_diff(number=1)


def test_resolved_threads_come_last(project, pull, proxied, proxy):
    """Gitea 1.25 can resolve a thread only in its web pages, so the field is set here."""
    review(project, "COMMENT", *({"path": "a.txt", "new_position": line, "body": "Hm."} for line in (9, 10)))

    def resolve_first(seen):
        if seen.path.endswith("/comments"):
            comments = json.loads(proxy.forward(seen).body)
            return Answer.of(
                [
                    comment | {"resolver": {"login": "owner"} if comment["position"] == 9 else None}
                    for comment in comments
                ]
            )
        return None

    proxy.rule = resolve_first
    threads = [row for row in proxied.rows("get_pull_request", number=1) if " thread " in row]
    assert threads == ["Open thread on a.txt:10: ten", "Resolved thread (by @owner) on a.txt:9: line 9"]


def test_a_failure_on_a_later_page_of_statuses_counts(new_project, odd_gitea, connect):
    project = new_project(odd_gitea)
    project.push({"a": "1"})
    sha = project.push({"a": "2"}, branch="change")
    project.pull("change")
    for number in range(20):
        project.status(sha, f"check {number}", "failure" if number == 9 else "success")
    mcp = connect(project)
    assert "failing checks: check 9" in verdict(mcp)
    assert "failing (1 failed, 19 passed)" in mcp.get_ci_status(pull_number=1)
    assert "failing checks: check 9" in mcp.fails("merge_pull_request", number=1, head_sha=sha)


def test_sixty_long_comments_each_come_once(project, pull, mcp):
    for number in range(50):
        project.comment(1, f"<{number}>" + "x" * 3000)
    review(
        project,
        "COMMENT",
        *({"path": "a.txt", "new_position": 10, "body": f"<{number}>" + "x" * 3000} for number in range(50, 60)),
    )
    whole = "".join(mcp.pages("get_pull_request", number=1))
    assert [whole.count(f"<{number}>") for number in range(60)] == [1] * 60


def test_source_comes_before_a_lock_file(project, mcp, connect):
    project.push({"src/z.py": "a\n"})
    project.push({"Cargo.lock": numbered(5000, "package"), "src/z.py": "b\nc\n"}, branch="change")
    project.pull("change")
    first = mcp.call("get_pull_request_diff", number=1, full=True)
    assert first.text.split("\n")[2:-1] == [
        "File src/z.py +2 -1",
        "@@",
        "1-a",
        "1+b",
        "2+c",
        "Left for later: Cargo.lock",
    ]
    assert [row for row in mcp.rows("get_pull_request_diff", number=1, full=True) if "+package" in row] == [
        f"{n}+package {n}" for n in range(1, 5001)
    ]

    project.push({"src/z.py": "moved on\n"}, branch="change")
    assert (
        connect(project)
        .fails(first.following[0], **first.following[1])
        .startswith("CONFLICT: Someone has pushed to #1")
    )
    assert "1+moved on" in mcp.get_pull_request_diff(number=1)


def test_an_issue_is_not_a_pull_request(project, pull, mcp):
    assert "an issue is read with get_issue" in mcp.fails("get_pull_request", number=project.issue())


def test_list(project, pull, mcp, steady):
    bug, docs = project.label("bug", "docs")
    project.push({"b": "b"}, branch="other")
    project.pull("other", "WIP: Another", user="member", labels=[bug, docs])
    project.pull("other", "Stacked", base="change", labels=[bug])
    project.api("POST", "/pulls/3/requested_reviewers", {"reviewers": ["member"]})

    def numbers(**filters):
        return [
            row.split()[0].removeprefix(project.name)
            for row in mcp.rows("list_pull_requests", **filters)
            if row.startswith(("#", f"{project.name}#"))
        ]

    assert steady(mcp.list_pull_requests()) == snapshot("""\
Open pull requests in acme/app: 3
#3 [bug], author @owner, other into change: Stacked
#2 [bug, docs], author @member, other into main: WIP: Another
#1 author @owner, change into main: Spell ten\
""")
    for everywhere in ("", "*"):
        assert numbers(repo=everywhere, labels=["bug", "Docs"]) == numbers(repo=everywhere, author="@me") == ["#2"]
        assert numbers(repo=everywhere, review_requested=True) == ["#3"]
    assert numbers(base="change") == ["#3"]
    assert numbers(state="closed") == []
    for wrong in ({"base": "mian"}, {"labels": ["bgu"]}, {"author": "nobody"}):
        mcp.fails("list_pull_requests", **wrong)


def test_create(project, mcp, steady):
    project.push({"a": "1"})
    project.git("branch", "idle")
    project.push({"a": "2"}, branch="fix/a")
    wrong = [
        {"head": "fix/b"},
        {"head": "idle"},
        {"base": "mian"},
        {"head": "reader:fix/a"},
        {"reviewers": ["outsider"]},
        {"labels": ["bgu"]},
    ]
    errors = [mcp.fails("create_pull_request", **{"head": "fix/a", "title": "T"} | arguments) for arguments in wrong]
    assert project.get("/pulls") == []
    text = mcp.create_pull_request(
        head="fix/a", title="Fix", body="B", draft=True, reviewers=["Owner"], labels=["security"]
    )
    stored = project.get("/pulls/1")
    assert (
        stored["title"],
        stored["draft"],
        stored["body"],
        stored["labels"][0]["name"],
        stored["requested_reviewers"][0]["login"],
    ) == ("WIP: Fix", True, "B", "security", "owner")
    assert steady(
        "\n".join([*errors, text, mcp.fails("create_pull_request", head="fix/a", title="Again")])
    ) == snapshot("""\
NOT_FOUND: acme/app has no branch "fix/b". Nearest: fix/a. Choices: fix/a, idle, main. A local branch must be pushed first. A fork's branch is written owner:branch.
INVALID: idle has no commit that main lacks. Commit to it first.
NOT_FOUND: acme/app has no branch "mian". Nearest: main. Choices: fix/a, idle, main.
NOT_FOUND: There is no fork owned by "reader". There are none.
NOT_FOUND: There is no possible reviewer "outsider". Choices: member, owner, reader.
NOT_FOUND: There is no label "bgu". Choices: security. To create it, set create_missing.
Created acme/app#1 (draft, fix/a into main, head_sha sha, [security], review requested from @owner) HOST/acme/app/pulls/1
CONFLICT: #1 is already open for these branches. Update that one.\
""")


def test_a_pull_request_from_a_fork(project, connect, steady):
    project.push({"a": "1"})
    fork = project.api("POST", "/forks", {"name": project.name.split("/")[1] + "-fork"}, user="reader")["full_name"]
    project.gitea.api("POST", f"/repos/{fork}/contents/b", {"content": b64("b\n"), "new_branch": "idea"}, user="reader")
    connect(project, "reader").create_pull_request(head="reader:idea", title="From outside")
    mcp, sha = connect(project), project.get("/pulls/1")["head"]["sha"]
    assert f"reader:idea into main, head_sha {sha}" in mcp.get_pull_request(number=1)
    assert "1+b" in mcp.get_pull_request_diff(number=1)
    assert steady(mcp.fails("merge_pull_request", number=1, head_sha=sha, delete_branch=True)) == snapshot("""\
PARTIAL: Merged acme/app#1 into main (merge) as sha. Checks: no checks, which is not the same as passing. The branch idea may still be there, in a fork that you cannot read. HOST/acme/app/pulls/1
Not done: deleting the branch\
""")
    assert project.read("b") == b"b\n"
    assert project.gitea.api("GET", f"/repos/{fork}/branches/idea", user="reader")


def test_update(project, pull, mcp):
    def stored(*names):
        return [project.get("/pulls/1")[name] for name in names]

    def requested():
        return [
            found["user"]["login"] for found in project.get("/pulls/1/reviews") if found["state"] == "REQUEST_REVIEW"
        ]

    mcp.update_pull_request(number=1, draft=True, add_reviewers=["reader", "@me"])
    mcp.update_pull_request(number=1, title="Renamed", body="", remove_reviewers=["reader"])
    assert (stored("title", "body", "draft"), requested()) == (["WIP: Renamed", "Why not.", True], ["member"])
    mcp.get_pull_request(number=1)
    assert "already up to date" in mcp.update_pull_request(number=1, draft=False, body="New", update_branch=True)
    assert stored("title", "body", "draft") == ["Renamed", "New", False]

    project.push({"b.txt": "b\n"}, branch="next")
    mcp.update_pull_request(number=1, base="next", update_branch=True)
    assert (stored("base")[0]["ref"], project.read("b.txt", "change")) == ("next", b"b\n")
    mcp.update_pull_request(number=1, state="closed")
    assert mcp.fails("update_pull_request", number=1, title="Lost", base="nowhere").startswith("NOT_FOUND")
    assert stored("title", "state") == ["Renamed", "closed"]


def test_review_comments_land_on_their_side_and_line(project, pull, mcp, steady):
    good = [
        {"path": "a.txt", "line": 10, "body": "Added"},
        {"path": "./a.txt", "line": 10, "side": "OLD", "body": "Removed"},
    ]
    bad = [
        {"path": "a.txt", "line": 999, "body": "Past the end"},
        {"path": "a.txt", "line": 1, "body": "Outside"},
        {"path": "b.txt", "line": 1, "body": "Untouched"},
    ]
    assert mcp.fails("review_pull_request", number=1, event="comment", comments=good + bad) == snapshot("""\
INVALID: Nothing was posted.
"a.txt" has no new line 999 in the diff. Valid: 7-13.
"a.txt" has no new line 1 in the diff. Valid: 7-13.
"b.txt" is not in the diff. Nearest: a.txt.\
""")
    assert mcp.fails("review_pull_request", number=1, event="approve", head_sha="0" * 40).startswith("CONFLICT")
    assert project.get("/pulls/1/reviews", user="member") == []

    assert steady(
        mcp.review_pull_request(number=1, event="APPROVE", comments=good, head_sha=pull.sha[:10])
    ) == snapshot("Approved acme/app#1 at sha with 2 line comments HOST/acme/app/pulls/1")
    assert [(found["state"], found["commit_id"]) for found in project.get("/pulls/1/reviews")] == [
        ("APPROVED", pull.sha)
    ]
    assert stored_comments(project) == [("a.txt", 0, 10, "Removed", True), ("a.txt", 10, 0, "Added", True)]


def test_a_refused_review_leaves_nothing_pending(project, pull, connect, mcp):
    comments = [{"path": "a.txt", "line": 10, "body": "Hm"}]
    assert "your own" in connect(project, "owner").fails(
        "review_pull_request", number=1, event="approve", comments=comments, head_sha=pull.sha
    )
    project.api("PATCH", "/pulls/1", {"state": "closed"})
    assert mcp.fails("review_pull_request", number=1, event="approve", comments=comments).startswith("CONFLICT")
    assert project.get("/pulls/1/reviews") == project.get("/pulls/1/reviews", user="member") == []


def test_the_users_pending_review_is_never_published(project, pull, mcp):
    review(project, "COMMENT", {"path": "a.txt", "new_position": 9, "body": "Published"}, user="reader")
    draft = review(project, "PENDING", {"path": "a.txt", "new_position": 10, "body": "Private thought"})
    comment = int(
        next(row for row in mcp.rows("get_pull_request", number=1) if row.startswith("Thread comment ")).split()[2]
    )
    assert "unpublished review" in mcp.fails("review_pull_request", number=1, event="approve")
    reply = mcp.call("add_comment", number=1, body="Reply", reply_to=comment).text
    assert ("Replied on" if project.gitea.can("reply in threads") else "unpublished review") in reply
    assert project.get(f"/pulls/1/reviews/{draft['id']}", user="member")["state"] == "PENDING"


@pytest.fixture
def thread(project, pull):
    made = review(project, "COMMENT", {"path": "a.txt", "old_position": 10, "body": "Why?"}, user="reader")
    return SimpleNamespace(review=made["id"], comment=project.get(f"/pulls/1/reviews/{made['id']}/comments")[0]["id"])


def test_a_reply_joins_its_thread(project, thread, mcp):
    mcp.add_comment(number=1, body="So.", reply_to=thread.comment)
    assert stored_comments(project) == [("a.txt", 0, 10, "So.", True), ("a.txt", 0, 10, "Why?", True)]
    assert mcp.get_pull_request(number=1).count("Open thread") == 1
    assert f"it has: {thread.comment}," in mcp.fails("add_comment", number=1, body="Lost", reply_to=999_999)


def test_merge_uses_the_repositorys_defaults(project, pull, mcp, steady):
    project.api(
        "PATCH",
        "",
        {"has_pull_requests": True, "default_merge_style": "squash", "default_delete_branch_after_merge": True},
    )
    assert steady(
        mcp.merge_pull_request(number=1, head_sha=pull.sha[:10], title="Ten", message="Spelt out.")
    ) == snapshot(
        "Merged acme/app#1 into main (squash) as sha. Checks: no checks, which is not the same as passing. The branch change was deleted. HOST/acme/app/pulls/1"
    )
    commit = project.get("/git/commits/main")
    assert (len(commit["parents"]), project.read("a.txt").decode(), project.has("/branches/change")) == (
        1,
        CHANGED,
        False,
    )
    assert commit["commit"]["message"].startswith("Ten\n\nSpelt out.")
    assert (
        mcp.fails("merge_pull_request", number=1, head_sha=pull.sha)
        == "CONFLICT: Nothing was merged: #1 is already merged."
    )
    assert verdict(mcp) == f"is merged, as {commit['sha'][:10]}."


def test_merge_refuses_until_it_is_safe(project, pull, mcp, steady):
    def refusal(**arguments):
        text = mcp.fails("merge_pull_request", **{"number": 1, "head_sha": sha} | arguments)
        assert project.get("/pulls/1")["state"] == "open"
        return text

    sha = project.push({"b.txt": "b\n"}, branch="change")
    refusals = [refusal(head_sha=pull.sha), refusal(head_sha=" "), refusal(style="rebase", title="T")]
    project.status(sha, "build", "pending")
    refusals += [refusal(), refusal(when_checks_pass=True)]
    project.status(sha, "build", "failure")
    refusals += [refusal(), refusal(when_checks_pass=True)]
    project.api("POST", "/branch_protections", {"rule_name": "main", "required_approvals": 1})
    refusals.append(refusal(ignore_checks=True))
    assert steady("\n".join(refusals)) == snapshot("""\
CONFLICT: Someone has pushed to #1 since you read it, so nothing was done. Read the new changes first: get_pull_request_diff {"repo":"acme/app","number":1,"since":"SHA"}
CONFLICT: You have not read #1, so nothing was done. Read it with get_pull_request, or give the head_sha that the user means.
INVALID: The style rebase makes no commit of its own, so it cannot have a title or message.
CONFLICT: Nothing was merged: pending checks: build. get_ci_status says why, and wait_seconds waits. Set ignore_checks only if the user wants that.
CONFLICT: Nothing was merged: pending checks: build. Gitea waits only for checks that a protection requires, so it is not scheduled. Use wait_seconds instead.
CONFLICT: Nothing was merged: failing checks: build. get_ci_status says why, and wait_seconds waits. Set ignore_checks only if the user wants that.
CONFLICT: Nothing was merged: failing checks: build. get_ci_status says why, and wait_seconds waits. Set ignore_checks only if the user wants that.
CONFLICT: Nothing was merged: Does not have enough approvals; 0 of 1 required approvals. See get_pull_request.\
""")

    review(project, "APPROVED")
    assert "Checks: failing" in mcp.merge_pull_request(number=1, head_sha=sha, ignore_checks=True, style="rebase-merge")
    assert project.get("/pulls/1")["merged"] and project.has("/branches/change")


def test_a_conflict_is_an_error_with_its_reason(project, pull, mcp):
    project.push({"a.txt": CHANGED.replace("ten", "zehn")})
    assert "#1 conflicts with main" in mcp.fails("merge_pull_request", number=1, head_sha=pull.sha)
    assert project.get("/pulls/1")["state"] == "open"


def test_a_merge_is_scheduled_where_gitea_really_waits(project, pull, mcp):
    project.api(
        "POST",
        "/branch_protections",
        {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["build"]},
    )
    project.status(pull.sha, "build", "pending")
    assert mcp.merge_pull_request(number=1, head_sha=pull.sha, when_checks_pass=True).startswith("Not merged yet")
    assert not project.get("/pulls/1")["merged"]
    project.status(pull.sha, "build", "success")
    eventually(lambda: project.get("/pulls/1")["merged"])


def test_merged_is_said_only_after_it_is_read_back(pull, proxied, proxy):
    proxy.rule = lambda seen: Answer(200) if seen.method == "POST" else None
    assert proxied.fails("merge_pull_request", number=1, head_sha=pull.sha).startswith("OUTCOME_UNKNOWN")
