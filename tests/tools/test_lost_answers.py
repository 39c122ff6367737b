"""After an error, a tool finds out whether its write happened."""

import pytest
from steps import Pull, at_write, create, new_branch, page_text, put, unique, write_page

from lab.project import eventually
from lab.proxy import Answer, Fault
from lab.runner import workflow

pytestmark = pytest.mark.slow

ERROR = Answer.of({"message": ""}, 500)


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1\n", ".gitea/workflows/go.yml": workflow("go", on="[workflow_dispatch]")})
    project.label("bug")
    return project


def count(items, **fields):
    return sum(item.items() >= fields.items() for item in items)


# Each of these sets the scene, and gives a tool, its arguments, and a way to count how often the write is stored.


def repository(project):
    name = f"member/{unique('made')}"
    return (
        "create_repo",
        {"repo": name},
        lambda: project.gitea.request("GET", f"/repos/{name}", user="member").is_success,
    )


def commit(project):
    branch = new_branch(project)
    arguments = {"message": "Ours", "branch": branch, "files": [create("b")]}
    return "commit_files", arguments, lambda: len(project.get(f"/commits?sha={branch}&not=main"))


def commit_to_a_new_branch(project):
    name = unique("made")
    arguments = {"message": "Ours", "new_branch": name, "files": [create("b")]}
    return "commit_files", arguments, lambda: project.has(f"/contents/b?ref={name}")


def branch(project):
    name = unique("made")
    return "create_branch", {"branch": name}, lambda: project.has(f"/branches/{name}")


def deletion(project):
    name = new_branch(project)
    return "delete_branches", {"branches": [name]}, lambda: not project.has(f"/git/refs/heads/{name}")


def backport(project):
    branch, fix = new_branch(project), put(project, {"b": "b\n"}, new_branch=unique("fix"))
    arguments = {"commits": [fix], "branch": branch}
    return "cherry_pick", arguments, lambda: len(project.get(f"/commits?sha={branch}&not=main"))


def resolved_merge(project):
    pull = Pull(project, base=new_branch(project))
    put(project, {pull.file: "base\n"}, pull.base)
    arguments = {"number": pull.number, "update_branch": True, "resolutions": [{"path": pull.file, "take": "ours"}]}
    beyond = f"/commits?sha={pull.branch}&not={pull.base}"
    return "update_pull_request", arguments, lambda: len(project.get(beyond)) - 1


def issue(project):
    fields = {"title": unique("Crash"), "body": "Ours"}
    return "create_issue", fields, lambda: count(project.get("/issues"), **fields)


def closing(project):
    number = project.issue()
    arguments = {"numbers": [number], "state": "closed"}
    return "update_issues", arguments, lambda: count(project.get(f"/issues/{number}/timeline") or [], type="close")


def labelling(project):
    number = project.issue()
    arguments = {"numbers": [number], "add_labels": ["bug"]}
    return "update_issues", arguments, lambda: len(project.get(f"/issues/{number}/labels"))


def comment_on_an_update(project):
    number = project.issue()
    arguments = {"numbers": [number], "comment": "Ours"}
    return "update_issues", arguments, lambda: len(project.get(f"/issues/{number}/comments"))


def comment(project):
    number = project.issue()
    return "add_comment", {"number": number, "body": "Ours"}, lambda: len(project.get(f"/issues/{number}/comments"))


def reply(project):
    pull = Pull(project)
    arguments = {"number": pull.number, "body": "Ours", "reply_to": pull.remark(1, "Why?")}
    return "add_comment", arguments, lambda: sum(review["comments_count"] for review in pull.get("/reviews")) - 1


def pull_request(project):
    name = unique("made")
    put(project, {"b": "b\n"}, new_branch=name)
    return "create_pull_request", {"head": name, "title": name}, lambda: count(project.get("/pulls"), title=name)


def retitling(project):
    pull = Pull(project)
    return "update_pull_request", {"number": pull.number, "title": "Ours"}, lambda: pull.get()["title"] == "Ours"


def review_request(project):
    pull = Pull(project)
    return "update_pull_request", {"number": pull.number, "add_reviewers": ["reader"]}, lambda: len(pull.requested())


def review(project):
    pull = Pull(project)
    arguments = {"number": pull.number, "event": "comment", "body": "Ours"}
    return "review_pull_request", arguments, lambda: count(pull.get("/reviews"), body="Ours")


def merge(project):
    pull = Pull(project, base=new_branch(project))
    eventually(lambda: pull.get()["mergeable"])
    return "merge_pull_request", {"number": pull.number, "head_sha": pull.sha}, lambda: pull.get()["merged"]


def run(project):
    name = new_branch(project)
    arguments = {"workflow": "go.yml", "ref": name}
    return (
        "run_workflow",
        arguments,
        lambda: project.get(f"/actions/runs?branch={name}&ref=refs/heads/{name}")["total_count"],
    )


def release(project):
    tag = unique("v")
    return "create_release", {"tag": tag}, lambda: count(project.get("/releases"), tag_name=tag)


def draft_release(project):
    tag = unique("v")
    return "create_release", {"tag": tag, "draft": True}, lambda: count(project.get("/releases"), tag_name=tag)


def wiki_page(project):
    title = unique("Page").replace("-", "")
    return "write_wiki_page", {"title": title, "content": "ours"}, lambda: project.has(f"/wiki/page/{title}")


def wiki_addition(project):
    title = unique("Page").replace("-", "")
    write_page(project, title, "start\n")
    return "write_wiki_page", {"title": title, "append": "ours\n"}, lambda: page_text(project, title).count("ours")


def attachment(project):
    number = project.issue()
    arguments = {"number": number, "name": "log.txt", "content": "ours"}
    return "upload_attachment", arguments, lambda: len(project.get(f"/issues/{number}/assets"))


REPEATABLE = [issue, comment, comment_on_an_update, reply, review, run, wiki_addition, attachment]
ONCE_ONLY = [
    repository,
    commit,
    commit_to_a_new_branch,
    branch,
    deletion,
    backport,
    resolved_merge,
    closing,
    labelling,
    pull_request,
    retitling,
    review_request,
    merge,
    release,
    draft_release,
    wiki_page,
]


@pytest.fixture
def attempt(project, connect, proxy):
    """Calls a tool, with a fault on its first write."""

    def error_after_forwarding(seen):
        proxy.forward(seen)
        return ERROR

    def reset(seen):
        if seen.path.endswith("/git-receive-pack"):  # git tries once more, on a new connection
            proxy.rule = lambda again: Fault.RESET if again.path == seen.path else None
        return Fault.RESET

    faults = {
        "none": lambda _: None,
        "reset": reset,
        "lost answer": lambda _: Fault.LOST_ANSWER,
        "500": error_after_forwarding,
    }

    def call(fault, tool, arguments):
        user = "owner" if tool == "run_workflow" else "member"  # only an owner can list runs
        happened = at_write(proxy, faults[fault])
        result = connect(project, user, host=proxy.url).call(tool, **arguments)
        assert happened.is_set(), result.text
        return result

    return call


@pytest.mark.parametrize("scene", ONCE_ONLY)
def test_a_write_is_an_error_until_it_is_stored_though_its_answer_is_lost(project, attempt, scene):
    tool, arguments, stored = scene(project)
    assert (attempt("reset", tool, arguments).failed, stored()) == (True, 0)
    result = attempt("lost answer", tool, arguments)
    assert (result.failed, stored()) == (False, 1), result.text


@pytest.mark.parametrize("scene", ONCE_ONLY + REPEATABLE)
def test_a_write_that_is_stored_before_a_server_error_succeeds(project, attempt, scene):
    tool, arguments, stored = scene(project)
    result = attempt("500", tool, arguments)
    assert (result.failed, stored()) == (False, 1), result.text


@pytest.mark.parametrize("scene", REPEATABLE)
def test_an_identical_write_of_a_moment_ago_is_not_taken_for_ours(project, attempt, scene):
    tool, arguments, stored = scene(project)
    assert (attempt("none", tool, arguments).failed, stored()) == (False, 1)
    assert (attempt("reset", tool, arguments).failed, stored()) == (True, 1)
    result = attempt("lost answer", tool, arguments)
    assert (result.failed, stored()) == (False, 2), result.text


@pytest.mark.parametrize("fault", [Fault.RESET, ERROR], ids=["reset", "500"])
def test_the_same_words_by_someone_else_are_not_taken_for_ours(project, proxied, proxy, fault):
    number = project.issue()

    def theirs_instead(_):
        project.comment(number, "+1")
        return fault

    at_write(proxy, theirs_instead)
    proxied.fails("add_comment", number=number, body="+1")
    assert [found["user"]["login"] for found in project.get(f"/issues/{number}/comments")] == ["owner"]


def test_the_outcome_stays_unknown_if_it_cannot_be_read(project, proxied, proxy):
    number = project.issue()

    def then_nothing_works(_):
        proxy.rule = lambda _: ERROR
        return Fault.LOST_ANSWER

    at_write(proxy, then_nothing_works)
    assert proxied.fails("add_comment", number=number, body="Ours").startswith("OUTCOME_UNKNOWN")
    assert len(project.get(f"/issues/{number}/comments")) == 1


def test_a_run_that_a_member_cannot_see_is_not_said_to_have_failed(project, proxied, proxy):
    tool, arguments, stored = run(project)
    at_write(proxy, lambda _: Fault.LOST_ANSWER)
    result = proxied.call(tool, **arguments)
    assert not result.failed or result.text.startswith("OUTCOME_UNKNOWN")
    assert stored() == 1


@pytest.mark.parametrize("second", [{"add_reviewers": ["reader"]}, {"update_branch": True}], ids=str)
def test_a_title_that_was_stored_is_named_when_the_next_write_fails(project, proxied, proxy, second):
    pull = Pull(project, base=new_branch(project))
    put(project, {"later": "base\n"}, pull.base)
    at_write(proxy, lambda _: Fault.RESET, ordinal=2)
    error = proxied.fails("update_pull_request", number=pull.number, title="Renamed", **second)
    assert pull.get()["title"] == "Renamed"
    assert "\nTitle: Renamed\n" in error


def test_a_label_that_was_stored_is_named_when_the_next_write_fails(project, proxied, proxy):
    number = project.issue()
    proxy.rule = lambda seen: Fault.RESET if seen.path.endswith("/comments") and seen.method == "POST" else None
    error = proxied.fails("update_issues", numbers=[number], add_labels=["bug"], comment="Triaged.")
    assert [label["name"] for label in project.get(f"/issues/{number}/labels")] == ["bug"]
    assert "bug" in error and "comment" in error
