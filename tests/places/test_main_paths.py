"""The everyday jobs, in every place."""

import itertools
import re

import pytest
from samples import numbered

from lab import places
from lab.project import eventually
from lab.runner import Runner, workflow
from lab.server import running_gitea

pytestmark = pytest.mark.slow

PLACES = {
    "plain": running_gitea,
    "postgres": places.on_postgres,
    "nginx": places.behind_nginx,
    "customised": places.customised,
}
DEEP = "src/app/core/deep file.py"
BRANCH = "feature/one/two"
NUMBERS = itertools.count(1)


@pytest.fixture(scope="module", params=PLACES)
def place_name(request):
    return request.param


@pytest.fixture(scope="module")
def place(place_name):
    with PLACES[place_name]() as server:
        yield server


@pytest.fixture
def project(new_project, place):
    return new_project(place)


@pytest.fixture(scope="module")
def code(new_project, place):
    """BRANCH replaces line 10 of a deep file. Pushing is slow, so tests share this, and write to their own branches."""
    project = new_project(place)
    project.commit({DEEP: numbered(20), "README.md": "Hello\n"})
    project.push({DEEP: numbered(20).replace("line 10\n", "ten\n")}, branch=BRANCH)
    eventually(lambda: project.has(f"/branches/{BRANCH}"))
    return project


@pytest.fixture
def coder(connect, code):
    return connect(code)


@pytest.fixture
def head(code):
    return code.head(BRANCH)


@pytest.fixture
def branch(code):
    """A copy of BRANCH."""
    return new_branch(code, BRANCH)


def new_branch(project, start):
    name = f"work/on/{next(NUMBERS)}"
    project.api("POST", "/branches", {"new_branch_name": name, "old_ref_name": start})
    return name


def open_pull(project, branch, **fields):
    number = project.pull(branch, **fields)
    eventually(lambda: project.get(f"/pulls/{number}")["mergeable"])
    return number


def open_pulls_from(project, branch):
    return [pull for pull in project.get("/pulls?state=open&limit=50") if pull["head"]["ref"] == branch]


def review_comments(project, number):
    reviews = project.get(f"/pulls/{number}/reviews")
    found = [c for review in reviews for c in project.get(f"/pulls/{number}/reviews/{review['id']}/comments")]
    return [(comment["path"], comment["position"], comment["body"]) for comment in found]


def test_an_issue_is_created_and_updated(project, mcp):
    project.label("bug", "docs")
    project.api("POST", "/milestones", {"title": "v1"})
    mcp.create_issue(title="Crash", body="On start.", labels=["bug", "security"], assignees=["@me"], milestone="v1")
    issue = project.get("/issues/1")
    assert (issue["title"], issue["body"], issue["milestone"]["title"]) == ("Crash", "On start.", "v1")
    assert {label["name"] for label in issue["labels"]} == {"bug", "security"}

    edits = [{"old_string": "start", "new_string": "exit"}]
    changes = {"add_labels": ["docs"], "remove_labels": ["bug"], "add_assignees": ["owner"]}
    mcp.update_issues(numbers=[1], edits=edits, state="closed", comment="Done.", **changes)
    issue = project.get("/issues/1")
    assert (issue["body"], issue["state"]) == ("On exit.", "closed")
    assert {label["name"] for label in issue["labels"]} == {"docs", "security"}
    assert {user["login"] for user in issue["assignees"]} == {"member", "owner"}
    assert [comment["body"] for comment in project.get("/issues/1/comments")] == ["Done."]


def test_issues_are_listed_and_searched(project, mcp):
    [bug] = project.label("bug")
    for number in range(1, 17):
        project.issue("A walrus" if number == 5 else "Plain", labels=[bug] if number % 2 else [])
    eventually(lambda: project.get("/issues?q=walrus"))

    def numbers(**filters):
        return [int(re.search(r"\d+", row)[0]) for row in mcp.rows("list_issues", **filters)]

    assert numbers() == list(range(16, 0, -1))
    assert numbers(labels=["bug"]) == list(range(15, 0, -2))
    assert numbers(query="walrus") == [5]


def test_a_long_discussion_is_read_whole(project, mcp):
    number = project.issue()
    remarks = [f"remark-{index}" for index in range(35)]
    for remark in remarks:
        project.comment(number, remark)
    assert re.findall(r"remark-\d+", "\n".join(mcp.pages("get_issue", number=number))) == remarks


def test_deep_files_and_branches_with_slashes_are_read(coder):
    assert "10\tline 10" in coder.get_file_contents(path=DEEP)
    assert "10\tten" in coder.get_file_contents(path=DEEP, ref=BRANCH)
    assert "deep file.py" in coder.get_file_contents(path="src/app/core", ref=BRANCH)
    assert DEEP in coder.get_repository_tree(ref=BRANCH, glob="*.py")
    assert "README.md" in coder.get_repo()
    assert BRANCH in coder.list_refs()


def test_code_is_searched(coder):
    text = coder.search_code(pattern="ten", ref=BRANCH)
    assert DEEP in text and "10:ten" in text


def test_history_is_read(coder, head):
    assert head[:10] in coder.list_commits(ref=BRANCH)
    assert "+ten" in coder.get_commit(ref=BRANCH)
    assert "+ten" in coder.compare_commits(base="main", head=BRANCH, diff=True)


def test_an_edit_is_committed_to_a_new_branch(code, coder, head):
    edit = {"action": "edit", "path": DEEP, "edits": [{"old_string": "ten", "new_string": "TEN"}]}
    coder.commit_files(message="Shout", branch=BRANCH, new_branch="fix/a/b", files=[edit])
    assert code.read(DEEP, "fix/a/b") == numbered(20).replace("line 10\n", "TEN\n").encode()
    assert code.head(BRANCH) == head


def test_a_rename_keeps_the_bytes(code, coder, branch):
    coder.commit_files(
        message="Move", branch=branch, files=[{"action": "rename", "path": DEEP, "new_path": "lib/a.py"}]
    )
    assert code.read("lib/a.py", branch) == code.read(DEEP, BRANCH)
    assert not code.has(f"/contents/{DEEP}?ref={branch}")


def test_more_files_than_a_page_are_committed(code, coder, branch):
    files = [{"action": "create", "path": f"many/{index}.txt", "content": f"{index}\n"} for index in range(31)]
    coder.commit_files(message="Many", branch=branch, files=files)
    assert {entry["path"] for entry in code.get(f"/contents/many?ref={branch}")} == {file["path"] for file in files}
    assert code.read("many/30.txt", branch) == b"30\n"


def test_a_pull_request_is_opened_with_reviewers(code, coder, branch, head):
    coder.create_pull_request(head=branch, title="Spell ten", body="Why not.", reviewers=["owner"])
    [stored] = open_pulls_from(code, branch)
    assert (stored["title"], stored["head"]["sha"], stored["draft"]) == ("Spell ten", head, False)
    assert [user["login"] for user in stored["requested_reviewers"]] == ["owner"]


def test_a_draft_is_opened_and_published(code, coder, branch, place_name):
    result = coder.call("create_pull_request", head=branch, title="Spell ten", draft=True)
    if result.failed and place_name == "customised":
        # No API tells a server's draft prefixes, so it may give up, if it says why and leaves nothing open.
        assert "prefix" in result.text.lower() and open_pulls_from(code, branch) == []
        return
    assert not result.failed, result.text
    [stored] = open_pulls_from(code, branch)
    assert stored["draft"]
    coder.update_pull_request(number=stored["number"], draft=False)
    [stored] = open_pulls_from(code, branch)
    assert (stored["title"], stored["draft"]) == ("Spell ten", False)


def test_a_pull_request_is_reviewed_and_answered(code, coder, branch, head):
    pull = open_pull(code, branch)
    assert "+ten" in coder.get_pull_request_diff(number=pull)
    comment = {"path": DEEP, "line": 10, "body": "A digit?"}
    coder.review_pull_request(number=pull, event="request_changes", body="No.", comments=[comment], head_sha=head)
    [review] = code.get(f"/pulls/{pull}/reviews")
    assert (review["state"], review["body"]) == ("REQUEST_CHANGES", "No.")

    [first] = code.get(f"/pulls/{pull}/reviews/{review['id']}/comments")
    coder.add_comment(number=pull, body="Or a numeral.", reply_to=first["id"])
    assert review_comments(code, pull) == [(DEEP, 10, "A digit?"), (DEEP, 10, "Or a numeral.")]
    text = coder.get_pull_request(number=pull)
    assert head in text and "A digit?" in text and "Or a numeral." in text


def test_a_pull_request_is_merged_once_its_check_passes(code, coder, branch, head):
    base = new_branch(code, "main")
    pull = open_pull(code, branch, base=base)
    code.status(head, "build", "failure")
    assert coder.fails("merge_pull_request", number=pull, head_sha=head).startswith("CONFLICT")
    assert not code.get(f"/pulls/{pull}")["merged"]

    code.status(head, "build", "success")
    coder.merge_pull_request(number=pull, head_sha=head, style="squash", title="Spell ten", delete_branch=True)
    assert code.get(f"/pulls/{pull}")["merged"] and not code.has(f"/branches/{branch}")
    assert code.get(f"/git/commits/{code.head(base)}")["commit"]["message"].startswith("Spell ten")


def test_a_failed_job_is_explained(new_project, place, connect):
    # Public, since on some servers a member reaches a log only through the web pages.
    project = new_project(place, private=False)
    project.push({".gitea/workflows/ci.yml": workflow("lint", "test")})
    Runner(project).run(lint=("success", ["fine"]), test=("failure", ["main.c:6:6: error: no member named 'retries'"]))
    text = connect(project).get_ci_status()
    assert "1 failed, 1 passed" in text and "no member named 'retries'" in text


def test_a_workflow_is_started_where_the_server_can(project, mcp):
    project.push({".gitea/workflows/deploy.yml": workflow("deploy", on="[workflow_dispatch]")})
    if not project.gitea.can("dispatch workflows"):
        assert mcp.fails("run_workflow", workflow="deploy.yml").startswith("UNSUPPORTED")
    else:
        mcp.run_workflow(workflow="deploy.yml")
        assert [run.event for run in project.runs()] == ["workflow_dispatch"]


def test_a_wiki_page_is_written_and_read(project, mcp):
    title = "Set-up notes"
    mcp.write_wiki_page(title=title, content="One\n")
    mcp.write_wiki_page(title=title, append="Two\n")
    project.git("fetch", "--quiet", project.remote.replace(".git", ".wiki.git"))
    [file] = project.git("ls-tree", "--name-only", "FETCH_HEAD").splitlines()
    assert (file, project.git("show", f"FETCH_HEAD:{file}").split()) == ("Set-up notes.-.md", ["One", "Two"])
    assert "Two" in mcp.get_wiki_page(title=title)


def test_a_release_is_published_with_an_asset(code, coder, head):
    tag = "app/v1.0"
    coder.create_release(tag=tag, target=BRANCH, title="First", body="The notes.")
    coder.upload_attachment(name="sums.txt", release=tag, content="abc123")
    [release] = code.get("/releases")
    assert (release["tag_name"], release["name"], release["body"]) == (tag, "First", "The notes.")
    assert code.get(f"/tags/{tag}")["commit"]["sha"] == head
    text = coder.list_releases(tag=tag)
    assert "The notes." in text and "sums.txt" in text
    assert "abc123" in coder.get_attachment(url=f"/attachments/{release['assets'][0]['uuid']}")
