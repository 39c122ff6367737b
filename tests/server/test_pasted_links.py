"""A web address fills in the arguments that it names."""

import pytest
from samples import numbered
from steps import is_write, write_page

from lab.project import eventually
from lab.runner import Runner, workflow

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(new_project):
    """main is green. #1 is an issue; #2, from fix/a, is red in the second job of run 2."""
    elsewhere = new_project()  # with a run of its own, so that no run's id here is its number
    elsewhere.push({".gitea/workflows/ci.yml": workflow("other")})
    eventually(lambda: elsewhere.runs())

    project = new_project()
    project.old = project.commit({"a/b.py": numbered(30, "old"), "read me é.md": "spaced\n"}, "Start")
    not_for_tags = workflow("lint", "test", on="{push: {branches: ['**']}}")
    project.push({"a/b.py": numbered(30, "main"), ".gitea/workflows/ci.yml": not_for_tags}, "Go on")
    runner = Runner(project)
    runner.run(lint=("success", ["lint of main"]), test=("success", ["test of main"]))
    project.fix = project.push({"a/b.py": numbered(30, "fixed")}, "Fix", branch="fix/a")
    runner.run(lint=("success", ["lint of the fix"]), test=("failure", ["error: test of the fix"]))
    project.lint_of_main, project.test_of_fix = project.job_path("main", "lint"), project.job_path("fix/a", "test")
    project.run_of_main, project.run_of_fix = (run.path for run in project.runs())
    project.comment_id = project.comment(project.issue("It crashes"), "Here too.")
    project.pull("fix/a", "Fix the crash")
    for tag, target in (("v1", project.old), ("app/v2", "main")):
        project.api("POST", "/releases", {"tag_name": tag, "target_commitish": target, "body": f"Notes of {tag}"})
    write_page(project, "Home", "Welcome")
    for title in ("Release process", "a-b"):
        project.api("POST", "/wiki/new", {"title": title, "content_base64": "dGV4dA=="})
    return project


def link(project, rest):
    return f"{project.gitea.url}/{project.name}{rest.format(**vars(project))}"


FILE_AT_FIX = {"path": "a/b.py", "ref": "fix/a"}


@pytest.mark.parametrize(
    ("tool", "argument", "rest", "meaning"),
    [
        ("get_issue", "repo", "/issues/1", {"number": 1}),
        ("get_issue", "number", "/issues/1", {"number": 1}),
        ("get_pull_request", "repo", "/pulls/2", {"number": 2}),
        ("get_pull_request", "number", "/pulls/2/commits", {"number": 2}),
        ("get_pull_request_diff", "repo", "/pulls/2/files?style=split", {"number": 2}),
        ("get_ci_status", "repo", "/pulls/2", {"pull_number": 2}),
        ("get_ci_status", "repo", "/commit/{fix}", {"ref": "{fix}"}),
        ("get_ci_status", "repo", "/src/branch/fix/a", {"ref": "fix/a"}),
        ("get_file_contents", "repo", "/src/tag/v1/a/b.py", {"path": "a/b.py", "ref": "v1"}),
        ("get_file_contents", "repo", "/src/tag/app/v2/a", {"path": "a", "ref": "app/v2"}),
        ("get_file_contents", "repo", "/src/commit/{old}/a/b.py", {"path": "a/b.py", "ref": "{old}"}),
        ("get_file_contents", "repo", "/src/branch/fix/a", {"path": "/", "ref": "fix/a"}),
        ("get_file_contents", "repo", "/raw/branch/fix/a/a/b.py", FILE_AT_FIX),
        ("get_file_contents", "path", "/src/branch/fix/a/a/b.py", FILE_AT_FIX),
        ("get_file_contents", "repo", "/src/branch/main/read%20me%20%C3%A9.md", {"path": "read me é.md"}),
        (
            "get_file_contents",
            "repo",
            "/src/branch/fix/a/a/b.py#L10-L20",
            FILE_AT_FIX | {"start_line": 10, "end_line": 20},
        ),
        ("get_repository_tree", "repo", "/src/tag/v1", {"ref": "v1"}),
        ("list_commits", "repo", "/commits/branch/fix/a/a/b.py", FILE_AT_FIX),
        ("get_commit", "repo", "/commit/{fix}", {"ref": "{fix}"}),
        ("compare_commits", "repo", "/compare/v1...fix/a", {"base": "v1", "head": "fix/a"}),
        ("list_releases", "repo", "/releases/tag/v1", {"tag": "v1"}),
        ("list_releases", "repo", "/releases/tag/app/v2", {"tag": "app/v2"}),
        ("get_wiki_page", "repo", "/wiki/Release-process", {"title": "Release process"}),
        ("get_wiki_page", "repo", "/wiki/a-b.-", {"title": "a-b"}),
        ("get_repo", "repo", "", {}),
        ("get_repo", "repo", ".git", {}),
        ("list_issues", "repo", "/issues", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_link_answers_as_the_arguments_that_it_names(project, connect, tool, argument, rest, meaning):
    mcp = connect(project, default_repo="acme/another")
    spelt_out = {
        name: value.format(**vars(project)) if isinstance(value, str) else value for name, value in meaning.items()
    }
    expected = mcp.succeeds(tool, repo=project.name, **spelt_out)
    # A tag may be named in full, since a branch could share its name.
    assert mcp.succeeds(tool, **{argument: link(project, rest)}).replace("refs/tags/", "") == expected


def test_a_link_to_one_line(project, mcp):
    assert "10\tfixed 10" in mcp.rows("get_file_contents", path=link(project, "/src/branch/fix/a/a/b.py#L10"))


@pytest.mark.parametrize("argument", ["repo", "number"])
def test_a_link_to_a_comment_reads_its_issue(project, mcp, argument):
    text = mcp.get_issue(**{argument: link(project, "/issues/1#issuecomment-{comment_id}")})
    assert "It crashes" in text and "Here too." in text


def test_a_link_gives_the_ref_of_a_search(project, mcp):
    assert mcp.rows("search_code", repo=link(project, "/src/tag/v1"), pattern="old 30") == ["a/b.py:30:old 30"]


def test_a_link_to_a_tag_is_not_taken_for_the_branch_of_that_name(new_project, connect):
    project = new_project()
    project.commit({"a": "tagged\n"})
    project.git("tag", "twin")
    project.push({"a": "branched\n"})
    project.git("push", project.remote, "main:refs/heads/twin")
    mcp = connect(project)
    assert mcp.rows("get_file_contents", repo=link(project, "/src/tag/twin/a"), path="a") == ["1\ttagged"]
    assert mcp.rows("get_file_contents", repo=link(project, "/src/branch/twin/a"), path="a") == ["1\tbranched"]


@pytest.mark.parametrize("user", ["member", "owner"])
def test_a_link_to_a_run_goes_by_the_number_of_its_page(project, connect, user):
    mcp = connect(project, user)
    for rest, state in (("{run_of_fix}", "failing"), ("{test_of_fix}", "failing"), ("{run_of_main}", "passing")):
        assert state in mcp.get_ci_status(repo=link(project, rest)).split("\n")[0]
    assert mcp.fails("get_ci_status", repo=link(project, "/actions/runs/99999")).startswith("NOT_FOUND")


@pytest.mark.needs("serve logs by id")
def test_a_link_to_a_job_gives_the_owner_its_log(project, connect):
    mcp = connect(project, "owner")
    assert "test of the fix" in mcp.get_job_log(repo=link(project, "{test_of_fix}"))
    assert "lint of main" in mcp.get_job_log(repo=link(project, "{lint_of_main}"))
    assert "test of the fix" in mcp.get_ci_status(repo=link(project, "{run_of_fix}"))


def test_a_link_to_a_job_gives_a_member_its_log_or_the_obstacle(project, mcp):
    text = mcp.call("get_job_log", repo=link(project, "{test_of_fix}")).text
    if not project.gitea.can("serve logs by id"):
        assert text.startswith("FORBIDDEN") and "signed-in browser" in text
    elif not project.gitea.can("list runs for members"):
        assert text.startswith("FORBIDDEN") and "owner" in text
    else:
        assert "test of the fix" in text


def test_a_link_names_where_a_write_goes(project, connect):
    mcp, number = connect(project, default_repo="acme/another"), project.issue()
    mcp.add_comment(repo=link(project, f"/issues/{number}"), body="By repo")
    mcp.add_comment(number=link(project, f"/issues/{number}"), body="By number")
    mcp.update_issues(repo=link(project, f"/issues/{number}"), state="closed")
    assert [comment["body"] for comment in project.get(f"/issues/{number}/comments")] == ["By repo", "By number"]
    assert project.get(f"/issues/{number}")["state"] == "closed"


def test_an_argument_may_repeat_what_the_link_says(project, mcp):
    assert "It crashes" in mcp.get_issue(repo=link(project, "/issues/1"), number=1)
    assert "It crashes" in mcp.get_issue(repo=project.name, number=link(project, "/issues/1"))
    assert "fixed 1" in mcp.get_file_contents(repo=link(project, "/src/branch/fix/a/a/b.py"), **FILE_AT_FIX)


@pytest.mark.parametrize(
    ("tool", "argument", "rest", "others"),
    [
        ("get_issue", "repo", "/issues/1", {"number": 2}),
        ("get_issue", "number", "/issues/1", {"repo": "acme/another"}),
        ("add_comment", "repo", "/issues/1", {"number": 2, "body": "Astray"}),
        ("update_issues", "repo", "/issues/1", {"numbers": [2], "comment": "Astray"}),
        ("get_ci_status", "repo", "/pulls/2", {"ref": "main"}),
        ("get_file_contents", "repo", "/src/tag/v1/a/b.py", {"path": "a/b.py", "ref": "main"}),
        ("get_file_contents", "repo", "/src/tag/v1/a/b.py", {"path": "read me é.md"}),
        ("list_releases", "repo", "/releases/tag/v1", {"tag": "app/v2"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_link_that_disagrees_with_an_argument_is_refused(project, connect, proxy, tool, argument, rest, others):
    mcp = connect(project, host=proxy.url)
    address = link(project, rest).replace(project.gitea.url, proxy.url)
    assert mcp.fails(tool, **{argument: address}, **others).startswith("INVALID")
    assert not any(map(is_write, proxy.seen))


@pytest.mark.parametrize(
    ("tool", "rest", "others", "right_tool"),
    [
        ("get_file_contents", "/pulls/2", {"path": "a/b.py"}, "get_pull_request"),
        ("get_issue", "/src/tag/v1/a/b.py", {}, "get_file_contents"),
        ("list_commits", "/wiki/Home", {}, "get_wiki_page"),
        ("get_wiki_page", "/issues/1", {}, "get_issue"),
        ("list_releases", "/actions/runs/2", {}, "get_ci_status"),
        ("get_ci_status", "/compare/v1...main", {}, "compare_commits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_link_that_the_tool_does_not_take_is_refused_with_the_right_call(
    project, mcp, tool, rest, others, right_tool
):
    error = mcp.fails(tool, repo=link(project, rest), **others)
    assert error.startswith("INVALID") and right_tool in error


def test_a_link_to_a_branch_that_is_gone_is_not_answered_from_main(project, mcp):
    assert mcp.fails("get_ci_status", repo=link(project, "/src/branch/gone")).startswith("NOT_FOUND")
    assert mcp.fails("get_file_contents", path=link(project, "/src/branch/gone/a/b.py")).startswith("NOT_FOUND")


def test_without_a_link_the_argument_is_still_needed(mcp):
    for tool, argument in (("get_issue", "number"), ("get_commit", "ref"), ("get_job_log", "job_id")):
        error = mcp.fails(tool)
        assert error.startswith("INVALID") and argument in error
