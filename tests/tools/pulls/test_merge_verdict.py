"""Whether a pull request is ready: "no", "not yet" and "cannot see" are different answers."""

import re

import pytest
from steps import Pull, create, new_branch, no_run_yet, put

from lab.project import eventually
from lab.runner import Runner, workflow

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1\n"})
    return project


def verdict(mcp, number):
    return mcp.get_pull_request(number=number).split("\n")[0]


def merge(mcp, pull, **arguments):
    return mcp.call("merge_pull_request", number=pull.number, head_sha=pull.sha, **arguments)


def protect(project, branch, **rule):
    project.api("POST", "/branch_protections", {"rule_name": branch, "enable_push": True, **rule})


def assert_held_back(mcp, pull):
    assert "is ready" not in verdict(mcp, pull.number)
    assert merge(mcp, pull).text.startswith("CONFLICT")
    merge(mcp, pull, when_checks_pass=True)
    assert not pull.get()["merged"]


@pytest.mark.parametrize("earlier", ["failure", "success"])
def test_a_head_without_checks_is_pending_if_an_earlier_head_had_some(project, mcp, earlier):
    pull = Pull(project, base=new_branch(project))
    project.status(pull.sha, "build", earlier)
    mcp.commit_files(message="Fix", branch=pull.branch, files=[create("fix")])
    pull.sha = project.head(pull.branch)
    assert_held_back(mcp, pull)

    project.status(pull.sha, "build", "success")
    assert not merge(mcp, pull).failed
    assert pull.get()["merged"]


def test_a_fix_to_a_red_pull_request_is_not_merged_before_its_run(new_project, connect):
    project = new_project()
    project.push({".gitea/workflows/ci.yml": workflow("test", on="[pull_request]")})
    pull, mcp = Pull(project), connect(project)
    Runner(project).run(test=("failure", ["error: no"]))
    mcp.commit_files(message="Fix", branch=pull.branch, files=[create("fix")])
    pull.sha = project.head(pull.branch)
    assert merge(mcp, pull).failed
    assert_held_back(mcp, pull)


@pytest.mark.parametrize("trigger", ["[push]", "{pull_request: {branches: ['work-*']}}"])
def test_a_fresh_head_is_pending_if_a_workflow_would_run_on_it(project, proxied, proxy, trigger):
    base = new_branch(project)
    put(project, {".gitea/workflows/ci.yml": workflow("test", on=trigger)}, base)
    proxy.rule = no_run_yet
    assert_held_back(proxied, Pull(project, base=base))


def test_a_workflow_that_would_not_run_holds_nothing_back(project, mcp):
    base = new_branch(project)
    triggers = "{workflow_dispatch: {}, push: {branches: [release]}}"
    put(project, {".gitea/workflows/deploy.yml": workflow("deploy", on=triggers)}, base)
    pull = Pull(project, base=base)
    assert not merge(mcp, pull).failed
    assert pull.get()["merged"]


def test_without_ci_a_merge_works_but_not_one_that_waits_for_checks(project, mcp):
    pull = Pull(project, base=new_branch(project))
    assert merge(mcp, pull, when_checks_pass=True).failed
    assert not pull.get()["merged"]
    assert "is ready" in verdict(mcp, pull.number)
    assert not merge(mcp, pull).failed
    assert pull.get()["merged"]


def behind_its_base(project, base):
    put(project, {"later": "1"}, base)
    protect(project, base, block_on_outdated_branch=True)
    return Pull(project, base=base, start="main")


def stale_approval(project, base):
    protect(project, base, required_approvals=1, ignore_stale_approvals=True)
    pull = Pull(project, base=base, user="reader")
    pull.api("POST", "/reviews", {"event": "APPROVED"})
    pull.push({pull.file: "other\n"})
    eventually(lambda: pull.get("/reviews")[0]["stale"])
    return pull


def open_review_request(project, base):
    protect(project, base, block_on_official_review_requests=True)
    pull = Pull(project, base=base, user="reader")
    pull.api("POST", "/requested_reviewers", {"reviewers": ["owner"]})
    return pull


def signing(project, base):
    protect(project, base, require_signed_commits=True)
    return Pull(project, base=base)


def protected_file(project, base):
    protect(project, base, protected_file_patterns="*.txt")
    return Pull(project, base=base)


OBSTACLES = {
    behind_its_base: "behind|out of date|outdated",
    stale_approval: "stale|approval",
    open_review_request: "review",
    signing: "sign",
    protected_file: r"protected file|\.txt",
}


@pytest.fixture(scope="module")
def blocked(project):
    """A pull request for each obstacle, each into a base of its own."""
    pulls = {obstacle: obstacle(project, new_branch(project)) for obstacle in OBSTACLES}
    eventually(lambda: all(pull.get()["mergeable"] for pull in pulls.values()))
    return pulls


@pytest.mark.parametrize("obstacle", OBSTACLES, ids=lambda obstacle: obstacle.__name__)
def test_a_protection_that_blocks_the_merge_is_named(project, blocked, connect, mcp, obstacle):
    pull, words = blocked[obstacle], OBSTACLES[obstacle]
    for_the_owner, for_a_member = verdict(connect(project, "owner"), pull.number), verdict(mcp, pull.number)
    refusal = merge(mcp, pull)
    assert refusal.failed and re.search(words, refusal.text, re.I) and "partly" not in refusal.text
    assert not pull.get()["merged"]
    assert "is ready" not in for_the_owner and re.search(words, for_the_owner, re.I)
    assert "is ready" not in for_a_member and re.search(f"rules|{words}", for_a_member, re.I)


def test_a_protection_that_is_met_is_no_obstacle(project, connect, mcp):
    base = new_branch(project)
    protect(project, base, block_on_outdated_branch=True, protected_file_patterns="*.lock")
    pull = Pull(project, base=base)
    assert "is ready" in verdict(connect(project, "owner"), pull.number)
    assert not merge(mcp, pull).failed
    assert pull.get()["merged"]


def test_an_open_dependency_is_named_until_it_is_closed(project, mcp):
    pull, first = Pull(project, base=new_branch(project)), project.issue("Do this first")
    owner, name = project.name.split("/")
    project.api("POST", f"/issues/{pull.number}/dependencies", {"owner": owner, "repo": name, "index": first})
    said, refusal = verdict(mcp, pull.number), merge(mcp, pull).text
    assert "is ready" not in said and f"#{first}" in said
    assert refusal.startswith("CONFLICT") and f"#{first}" in refusal and "partly" not in refusal
    assert not pull.get()["merged"]

    project.api("PATCH", f"/issues/{first}", {"state": "closed"})
    assert "is ready" in verdict(mcp, pull.number)


@pytest.mark.parametrize(
    ("pattern", "passed", "is_met"),
    [
        ("ci/{lint,test}", ["ci/lint", "ci/test"], True),
        ("{ci,cd}/*", ["cd/deep/deploy"], True),
        (r"build \[linux\]", ["build [linux]"], True),
        ("ci/{lint,test}", ["ci/docs"], False),
    ],
)
def test_required_checks_match_as_giteas_globs_do(project, mcp, pattern, passed, is_met):
    pull = Pull(project, base=new_branch(project))
    protect(project, pull.base, enable_status_check=True, status_check_contexts=[pattern])
    for name in passed:
        project.status(pull.sha, name, "success")
    result = merge(mcp, pull)
    assert (not result.failed, pull.get()["merged"]) == (is_met, is_met), result.text


def test_a_pull_request_pushed_by_agit_has_no_branch(new_project, connect):
    project = new_project()
    project.push({"a": "1\n"})
    project.api("PATCH", "", {"has_pull_requests": True, "default_delete_branch_after_merge": True})
    sha = project.commit({"a": "2\n", "x": "1\n2\n"})
    project.git("push", project.remote, "HEAD:refs/for/main", "-o", "topic=x")
    mcp = connect(project)
    read, listed = mcp.get_pull_request(number=1), mcp.list_pull_requests()
    merged = mcp.merge_pull_request(number=1, head_sha=sha)
    assert project.read("x") == b"1\n2\n"
    assert "2 files, +3 -1" in read
    assert "deleted" not in read + listed + merged


def leave_idle(pull):
    """Past DELAY_CHECK_FOR_INACTIVE_DAYS, Gitea checks a pull request only when it is read. No API sets its age."""
    query = "UPDATE issue SET updated_unix = updated_unix - 8 * 86400 WHERE repo_id = ? AND `index` = ?"
    pull.project.gitea.sql(query, pull.project.get()["id"], pull.number)


@pytest.mark.needs("delay checks of idle pull requests")
def test_an_idle_pull_request_is_checked_before_it_is_judged(project, mcp):
    base = new_branch(project)
    read, merged, conflicting = pulls = [Pull(project, base=base) for _ in range(3)]
    eventually(lambda: all(pull.get()["mergeable"] for pull in pulls))
    for pull in pulls:
        leave_idle(pull)
    put(project, {conflicting.file: "other\n"}, base)
    eventually(lambda: not any(pull["mergeable"] for pull in project.get(f"/pulls?base_branch={base}")))
    assert "is ready" in verdict(mcp, read.number)
    assert "conflict" in verdict(mcp, conflicting.number)
    assert not merge(mcp, merged).failed
    assert merged.get()["merged"]
