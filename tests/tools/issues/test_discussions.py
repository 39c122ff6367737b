"""A discussion is shown whole, and as what it is."""

import json
import time

import pytest
from steps import Pull
from web_pages import resolve_thread

from lab.project import eventually
from lab.proxy import Answer
from lab.server import running_gitea


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1\n"})
    return project


@pytest.fixture(params=["get_issue", "get_pull_request"])
def subject(request, project):
    """A tool, and the number of something that it reads."""
    return request.param, project.issue() if request.param == "get_issue" else Pull(project).number


def test_a_mention_in_a_deleted_comment_leaves_the_rest_readable(project, mcp, subject):
    tool, number = subject
    project.comment(number, "Before")
    mention = project.comment(project.issue("Gone again"), f"see #{number}")
    project.comment(project.issue("Still there"), f"see #{number}")
    project.api("DELETE", f"/issues/comments/{mention}")
    project.comment(number, "After")
    text = mcp.succeeds(tool, number=number)
    assert "Before" in text and "After" in text and "Still there" in text


@pytest.mark.parametrize("odd", [None, {"id": "?"}], ids=str)
@pytest.mark.parametrize(("tool", "ending"), [("get_issue", "/timeline"), ("list_issues", "/issues")])
def test_one_odd_item_does_not_fail_a_list(project, proxied, proxy, tool, ending, odd):
    number = project.issue("Plain words")
    project.comment(number, "More plain words")

    def with_an_odd_item(seen):
        if not seen.path.partition("?")[0].endswith(ending):
            return None
        answer = proxy.forward(seen)
        items = json.loads(answer.body)
        return Answer(200, json.dumps(items and [odd, *items]).encode(), answer.headers)

    proxy.rule = with_an_odd_item
    if tool == "get_issue":
        assert "More plain words" in proxied.get_issue(number=number)
    else:
        assert f"#{number} " in proxied.list_issues()


def test_attachments_are_listed_wherever_they_hang(project, mcp, subject):
    tool, number = subject
    places = (f"/issues/{number}", f"/issues/comments/{project.comment(number, 'See the trace')}")
    assets = [project.api("POST", f"{place}/assets", files={"attachment": ("trace.txt", b"x")}) for place in places]
    text = mcp.succeeds(tool, number=number)
    assert [text.count(asset["uuid"]) for asset in assets] == [1, 1]
    assert text.index(assets[0]["uuid"]) < text.index("See the trace") < text.index(assets[1]["uuid"])


def threads(mcp, pull):
    """Each thread's heading, with what stands below it."""
    found = {}
    for row in mcp.rows("get_pull_request", number=pull.number):
        if row.startswith(("Open thread", "Resolved thread")):
            found[row] = below = []
        elif found:
            below.append(row)
    return found


@pytest.mark.parametrize("first", ["Resolved", "Open"])
def test_an_objection_to_new_code_on_the_same_line_is_a_new_thread(project, mcp, first):
    pull = Pull(project)
    comment = pull.remark(2, "A digit?")
    if first == "Resolved":
        resolve_thread(project, comment)
    pull.push({pull.file: "one\neval(input())\nthree\n"})
    pull.remark(2, "This is unsafe.")
    found = threads(mcp, pull)
    [old] = [heading for heading, below in found.items() if "A digit?" in below]
    [new] = [heading for heading, below in found.items() if "This is unsafe." in below]
    assert old.startswith(first) and "two" in old
    assert new.startswith("Open") and "eval(input())" in new


def test_a_reply_about_the_same_code_stays_in_its_thread_after_a_push(project, mcp):
    pull = Pull(project)
    pull.remark(2, "A digit?")
    pull.push({pull.file: "one\ntwo\nthree\nfour\n"})
    pull.remark(2, "No.", user="owner")
    [below] = threads(mcp, pull).values()
    assert "A digit?" in below and "No." in below


def heading_of(text, body):
    rows = text.split("\n")
    return rows[rows.index(body) - 2]


@pytest.mark.slow
def test_imported_text_is_marked_as_imported(new_project, connect):
    source = new_project()
    source.push({"a": "1\n"})
    source.comment(source.issue(body="It crashes.", user="reader"), "Approved", user="reader")
    Pull(source).api("POST", "/reviews", {"event": "APPROVED", "body": "Ship it."}, user="member")
    written = int(time.time())
    settings = "[repository]\nDISABLE_MIGRATIONS = false\n[migrations]\nALLOW_LOCALNETWORKS = true\n"
    with running_gitea(settings) as gitea:
        eventually(lambda: int(time.time()) > written)  # Gitea keeps whole seconds
        project = new_project(gitea)
        project.api("DELETE", "")
        owner, name = project.name.split("/")
        origin = {
            "clone_addr": source.get()["clone_url"],
            "auth_token": source.gitea.tokens["owner"],
            "service": "gitea",
        }
        wanted = {"repo_owner": owner, "repo_name": name, "issues": True, "pull_requests": True}
        gitea.api("POST", "/repos/migrate", origin | wanted)
        project.comment(1, "Said here.")
        assert project.get("/issues/1/comments")[0]["user"]["login"] in ("owner", "Ghost")

        mcp = connect(project)
        issue, pull = mcp.get_issue(number=1), mcp.get_pull_request(number=2)
        # Forgejo's importer may leave the reviews out.
        reviews = [(pull, "Ship it.")] if project.get("/pulls/2/reviews") or not gitea.is_forgejo else []
    assert "imported" not in heading_of(issue, "Said here.").lower()
    for text, body in ((issue, "It crashes."), (issue, "Approved"), *reviews):
        assert "imported" in heading_of(text, body).lower()
