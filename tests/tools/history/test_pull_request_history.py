"""A pull request's conflicts, resolving them, and what changed since a review."""

import re

import pytest
from histories import TEXT, await_head, branch_with, fetched, hide_git, merge_pull, tree_of, with_line
from inline_snapshot import snapshot
from steps import put, unique

from lab.project import eventually

pytestmark = pytest.mark.slow

TAKE_BOTH = [
    {"path": "a", "edits": [{"old_string": "<<<<<<< ours\nours\n=======\nbase\n>>>>>>> theirs", "new_string": "both"}]},
    {"path": "é b", "take": "theirs"},
]


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": TEXT, "é b": "b\n"}, "Start")
    return project


class Proposal:
    """Its base moves on after it is opened."""

    def __init__(self, project, ours, base):
        self.base, self.branch = unique("base"), unique("head")
        branch_with(project, self.base)
        [self.sha] = branch_with(project, self.branch, ours)
        self.number = project.pull(self.branch, base=self.base)
        [self.base_sha] = branch_with(project, self.base, base)


def in_conflict(project):
    pull = Proposal(project, {"a": with_line(5, "ours"), "é b": "edited\n"}, {"a": with_line(5, "base"), "é b": None})
    eventually(lambda: not project.get(f"/pulls/{pull.number}")["mergeable"])
    return pull


@pytest.fixture(scope="module")
def conflicting(project):
    return in_conflict(project)


def changed_lines(text):
    return re.findall(r"(?m)^\d+([+-].*)", text)


def test_conflicts_are_named_and_shown(mcp, conflicting, steady):
    assert f"a conflict with {conflicting.base} in a, é b" in mcp.get_pull_request(number=conflicting.number)
    shown = mcp.get_pull_request_diff(number=conflicting.number, conflicts=True)
    assert re.sub(r"(base-|#)\d+", r"\1N", steady(shown)) == snapshot("""\
acme/app#N at sha: conflicts with base-N in 2 files
ours is its branch, by @owner, and theirs is base-N. Call update_pull_request with update_branch. Give resolutions: for each path, take "ours", "theirs" or "both", or edits that change the text with its markers.
Conflict in a from line 2:
```
line 2
line 3
line 4
<<<<<<< ours
ours
=======
base
>>>>>>> theirs
line 6
line 7
line 8
```
Conflict in é b. CONFLICT (modify/delete): é b deleted in theirs and modified in ours. Only ours has this file.\
""")
    assert "é b" not in mcp.get_pull_request_diff(number=conflicting.number, conflicts=True, glob="a")


def test_without_git_a_conflict_is_still_told(mcp, conflicting, monkeypatch):
    hide_git(monkeypatch)
    monkeypatch.setattr("gitea_mcp_py.tools.pulls.merge_verdict.MERGE_CHECK_SECONDS", 0)
    assert f"a conflict with {conflicting.base}" in mcp.get_pull_request(number=conflicting.number)
    assert "conflicts with" in mcp.fails("update_pull_request", number=conflicting.number, update_branch=True)


def test_a_conflict_that_is_left_changes_nothing(mcp, project, conflicting):
    for resolutions in ([], TAKE_BOTH[:1]):
        error = mcp.fails(
            "update_pull_request", number=conflicting.number, title="New", update_branch=True, resolutions=resolutions
        )
        assert error.startswith("CONFLICT: Nothing was written") and "Conflict in é b" in error
    assert project.get(f"/pulls/{conflicting.number}")["title"] == "A change"
    assert fetched(project, conflicting.branch) == conflicting.sha


def test_resolutions_make_a_true_merge_that_gitea_can_merge(mcp, project):
    pull = in_conflict(project)
    answer = mcp.update_pull_request(number=pull.number, update_branch=True, resolutions=TAKE_BOTH)
    made = fetched(project, pull.branch)
    assert "already up to date" not in answer
    assert project.git("log", "-1", "--format=%P %ae", made).split() == [pull.sha, pull.base_sha, "member@example.com"]
    assert project.git("ls-tree", "--name-only", made) == "a\n"
    assert project.git("show", f"{made}:a") == with_line(5, "both")

    await_head(project, pull.number, made)
    since = mcp.get_pull_request_diff(number=pull.number, since=pull.sha)
    assert "how that was resolved: a, é b" in since and "+both" in changed_lines(since)
    merge_pull(project, pull.number)
    assert tree_of(project, fetched(project, pull.base)) == tree_of(project, made)


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_since_a_review_leaves_out_what_came_from_the_base(mcp, project, how):
    pull = Proposal(project, {"a": with_line(5, "first")}, {"a": with_line(25, "base"), "new": "base\n"})
    assert "not reviewed" in mcp.fails("get_pull_request_diff", number=pull.number, since="my_review")
    project.api("POST", f"/pulls/{pull.number}/reviews", {"event": "COMMENT", "body": "Hm."}, user="member")
    project.git("checkout", pull.branch)
    project.commit({"a": with_line(5, "second")})
    project.git(how, pull.base)
    project.git("push", "--force", project.remote, pull.branch)
    await_head(project, pull.number, project.git("rev-parse", "HEAD").strip())
    assert changed_lines(mcp.get_pull_request_diff(number=pull.number, since="my_review")) == ["-first", "+second"]
    assert f"at {pull.sha[:10]}" in mcp.get_pull_request(number=pull.number)

    eventually(lambda: project.get(f"/pulls/{pull.number}")["merge_base"] == pull.base_sha)
    merge_pull(project, pull.number, "squash")
    assert changed_lines(mcp.get_pull_request_diff(number=pull.number, since=pull.sha[:8])) == ["-first", "+second"]


def test_a_pull_request_from_a_fork(connect, mcp, project):
    base = unique("base")
    branch_with(project, base)
    fork = project.api("POST", "/forks", {}, user="reader")["full_name"]
    project.gitea.api("PUT", f"/repos/{fork}/collaborators/member", {"permission": "read"}, user="reader")
    remote = project.remote.replace(project.name, fork).replace(
        f"owner:{project.gitea.tokens['owner']}", f"reader:{project.gitea.tokens['reader']}"
    )
    project.git("checkout", "-b", "forked", "main")
    sha = project.commit({"a": with_line(5, "ours")})
    project.git("push", remote, "forked")
    number = project.pull("reader:forked", base=base, user="reader")
    project.api("PATCH", f"/pulls/{number}", {"allow_maintainer_edit": False}, user="reader")
    base_sha = put(project, {"a": with_line(5, "base")}, base)
    assert "<<<<<<< ours\nours\n=======\nbase\n" in mcp.get_pull_request_diff(number=number, conflicts=True)

    resolving = {"number": number, "update_branch": True, "resolutions": TAKE_BOTH[:1]}
    assert connect(project, allowed_repos=project.name).fails("update_pull_request", **resolving).startswith("BLOCKED")
    assert mcp.fails("update_pull_request", **resolving).startswith("FORBIDDEN")
    assert project.git("ls-remote", remote, "refs/heads/forked").split()[0] == sha

    project.api("PATCH", f"/pulls/{number}", {"allow_maintainer_edit": True}, user="reader")
    mcp.update_pull_request(**resolving)
    project.git("fetch", remote, "forked")
    assert project.git("log", "-1", "--format=%P", "FETCH_HEAD").split() == [sha, base_sha]
    assert project.git("show", "FETCH_HEAD:a") == with_line(5, "both")
    assert not project.has("/branches/forked")
