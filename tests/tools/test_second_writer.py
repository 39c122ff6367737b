"""A second writer acts between our read and our write. Their work survives, or the call is an error that says so."""

import re

import pytest
from histories import hide_git
from steps import Pull, at_write, create, edit, new_branch, page_text, put, unique, write_page

from lab.proxy import Answer
from lab.runner import workflow

pytestmark = pytest.mark.slow

CLASH = ("CONFLICT", "PARTIAL")


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push(
        {"a": "one\ntwo\n", "dir/x": "x\n", ".gitea/workflows/go.yml": workflow("go", on="[workflow_dispatch]")}
    )
    project.labels = dict(zip(("bug", "docs", "old"), project.label("bug", "docs", "old"), strict=True))
    return project


@pytest.fixture
def race(proxied, proxy):
    """Calls a tool, and lets the other act just before its first write reaches Gitea."""

    def call(other, tool, session=proxied, **arguments):
        def act(_):
            other()

        acted = at_write(proxy, act)
        result = session.call(tool, **arguments)
        assert acted.is_set(), result.text
        return result

    return call


def says(result, word):
    return result.text.startswith(CLASH) and word in result.text


def names(issue, field):
    return {item.get("name") or item["login"] for item in issue[field] or ()}


def test_create_repo(project, race):
    name = unique("raced")
    theirs = {"name": name, "description": "Theirs"}
    result = race(
        lambda: project.gitea.api("POST", "/user/repos", theirs, user="member"),
        "create_repo",
        repo=f"member/{name}",
        description="Ours",
    )
    assert result.text.startswith("CONFLICT")
    assert project.gitea.api("GET", f"/repos/member/{name}", user="member")["description"] == "Theirs"


def test_create_branch(project, race):
    name = unique("raced")
    result = race(lambda: put(project, {"a": "theirs\n"}, new_branch=name), "create_branch", branch=name)
    assert result.text.startswith("CONFLICT")
    assert project.read("a", name) == b"theirs\n"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("a", edit("a", "one", "1")),
        ("a", {"action": "delete", "path": "a"}),
        ("a", {"action": "rename", "path": "a", "new_path": "b"}),
        ("b", {"action": "rename", "path": "a", "new_path": "b"}),
        ("b", create("b")),
        ("b/inner", create("b")),
    ],
    ids=lambda value: value if isinstance(value, str) else value["action"],
)
def test_commit_files_on_the_same_path(project, race, theirs, ours):
    branch, heads = new_branch(project), []
    result = race(
        lambda: heads.append(put(project, {theirs: "one\ntheirs\n"}, branch)),
        "commit_files",
        message="M",
        branch=branch,
        files=[ours],
    )
    assert result.text.startswith("CONFLICT"), result.text
    assert [project.head(branch)] == heads


def test_commit_files_deletes_only_the_files_that_it_saw_in_a_folder(project, race):
    branch, files = new_branch(project), [{"action": "delete", "path": "dir"}]
    result = race(
        lambda: put(project, {"dir/y": "theirs\n"}, branch), "commit_files", message="M", branch=branch, files=files
    )
    assert not result.failed, result.text
    assert [entry["name"] for entry in project.get(f"/contents/dir?ref={branch}")] == ["y"]


def test_commit_files_beside_another_file(project, race):
    branch = new_branch(project)
    files = [edit("a", "one", "1")]
    result = race(
        lambda: put(project, {"b": "theirs\n"}, branch), "commit_files", message="M", branch=branch, files=files
    )
    assert not result.failed
    assert (project.read("a", branch), project.read("b", branch)) == (b"1\ntwo\n", b"theirs\n")


def test_commit_files_to_a_new_branch(project, race):
    name = unique("raced")
    result = race(
        lambda: put(project, {"a": "theirs\n"}, new_branch=name),
        "commit_files",
        message="M",
        new_branch=name,
        files=[edit("a", "one", "1")],
    )
    assert result.text.startswith("CONFLICT")
    assert project.read("a", name) == b"theirs\n"


def test_delete_branches(project, race):
    calm, busy = new_branch(project), new_branch(project)
    result = race(lambda: put(project, {"b": "theirs\n"}, busy), "delete_branches", branches=[calm, busy])
    assert says(result, busy), result.text
    assert (project.head(calm), project.read("b", busy)) == (project.head(), b"theirs\n")


@pytest.mark.parametrize("argument", ["branch", "new_branch"])
def test_cherry_pick(project, race, argument):
    fix, theirs = put(project, {"b": "ours\n"}, new_branch=unique("fix")), []
    to = {argument: new_branch(project) if argument == "branch" else unique("raced")}
    result = race(lambda: theirs.append(put(project, {"c": "theirs\n"}, **to)), "cherry_pick", commits=[fix], **to)
    assert result.text.startswith("CONFLICT"), result.text
    assert [project.head(to[argument])] == theirs


def test_create_issue_with_a_label_that_is_deleted_meanwhile(project, race):
    [label] = project.label("doomed")
    result = race(lambda: project.api("DELETE", f"/labels/{label}"), "create_issue", title="Ours", labels=["doomed"])
    assert says(result, "doomed")
    assert "doomed" not in [label["name"] for label in project.get("/labels")]


def test_add_comment(project, race):
    number = project.issue()
    result = race(lambda: project.comment(number, "Theirs"), "add_comment", number=number, body="Ours")
    theirs, ours = project.get(f"/issues/{number}/comments")
    assert (theirs["body"], ours["body"]) == ("Theirs", "Ours")
    assert not result.failed and f"issuecomment-{ours['id']}" in result.text


def test_update_issues_reads_each_issue_just_before_its_own_write(project, race):
    numbers = [*(project.issue(body="Status: new") for _ in range(29)), Pull(project, body="Status: new").number]
    last = [f"/issues/{number}" for number in numbers[-2:]]
    result = race(
        lambda: [
            project.api("PATCH", route, {"body": "Status: new\nMy note", "assignees": ["owner"]}) for route in last
        ],
        "update_issues",
        numbers=numbers,
        edits=[{"old_string": "new", "new_string": "triaged"}],
        add_assignees=["member"],
    )
    for stored in map(project.get, last):
        assert (stored["body"], names(stored, "assignees")) == ("Status: triaged\nMy note", {"member", "owner"})
    assert not result.failed


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [({"add_labels": ["bug"]}, {"bug", "docs", "old"}), ({"remove_labels": ["old"]}, {"docs"})],
    ids=["add", "remove"],
)
def test_update_issues_checks_only_the_labels_that_were_asked(project, race, arguments, labels):
    number = project.issue(labels=[project.labels["old"]])
    result = race(
        lambda: project.api("POST", f"/issues/{number}/labels", {"labels": ["docs"]}),
        "update_issues",
        numbers=[number],
        state="closed",
        comment="Done.",
        **arguments,
    )
    assert not result.failed, result.text
    stored = project.get(f"/issues/{number}")
    assert (names(stored, "labels"), stored["state"]) == (labels, "closed")
    assert [comment["body"] for comment in project.get(f"/issues/{number}/comments")] == ["Done."]


def test_update_issues_leaves_other_fields_alone(project, race):
    number = project.issue(body="Old")
    theirs = {"title": "Theirs", "body": "Their body", "assignees": ["owner"]}
    result = race(
        lambda: project.api("PATCH", f"/issues/{number}", theirs), "update_issues", numbers=[number], state="closed"
    )
    stored = project.get(f"/issues/{number}")
    assert (stored["title"], stored["body"], names(stored, "assignees")) == ("Theirs", "Their body", {"owner"})
    assert not result.failed and stored["state"] == "closed"


@pytest.mark.parametrize(("change", "before"), [("add_assignees", []), ("remove_assignees", ["member"])])
def test_update_issues_with_another_assignee(project, race, change, before):
    number = project.issue(assignees=before)
    result = race(
        lambda: project.api("PATCH", f"/issues/{number}", {"assignees": [*before, "owner"]}),
        "update_issues",
        numbers=[number],
        **{change: ["member"]},
    )
    assert not result.failed, result.text
    assert names(project.get(f"/issues/{number}"), "assignees") == {"owner", "member"} - set(before)


@pytest.mark.parametrize("user", ["owner", "member"])
def test_update_issues_while_the_same_person_and_another_are_assigned(project, race, user):
    number = project.issue()
    result = race(
        lambda: project.api("PATCH", f"/issues/{number}", {"assignees": ["member", "owner"]}, user=user),
        "update_issues",
        numbers=[number],
        add_assignees=["member"],
    )
    assert not result.failed, result.text
    assert names(project.get(f"/issues/{number}"), "assignees") == {"owner", "member"}


def test_update_issues_while_others_are_assigned_in_the_second_of_its_read(project, proxied, proxy):
    number = project.issue()
    before = project.get(f"/issues/{number}")
    project.api("PATCH", f"/issues/{number}", {"assignees": ["member", "owner"]}, user="member")
    stale = [before | {"updated_at": project.get(f"/issues/{number}")["updated_at"]}]
    proxy.rule = lambda seen: Answer.of(stale.pop()) if stale and seen.path.endswith(f"/issues/{number}") else None
    proxied.update_issues(numbers=[number], add_assignees=["member"])
    assert not stale and names(project.get(f"/issues/{number}"), "assignees") == {"owner", "member"}


def test_create_pull_request(project, race):
    branch = unique("raced")
    put(project, {"b": "b\n"}, new_branch=branch)
    result = race(lambda: project.pull(branch, "Theirs"), "create_pull_request", head=branch, title="Ours")
    [stored] = [pull for pull in project.get("/pulls") if pull["head"]["ref"] == branch]
    assert stored["title"] == "Theirs" and says(result, f"#{stored['number']}")


def test_update_pull_request_to_a_draft_while_it_is_retitled(project, race):
    pull = Pull(project)
    result = race(
        lambda: pull.api("PATCH", "", {"title": "Theirs"}), "update_pull_request", number=pull.number, draft=True
    )
    assert says(result, 'set a moment before, "Theirs"'), result.text
    assert pull.get()["title"] == "WIP: A change"


def test_update_pull_request_with_a_title_while_it_is_made_a_draft(project, race):
    pull = Pull(project)
    result = race(
        lambda: pull.api("PATCH", "", {"title": "WIP: A change"}),
        "update_pull_request",
        number=pull.number,
        title="Ours",
    )
    assert says(result, 'set a moment before, "WIP: A change"'), result.text
    assert pull.get()["title"] == "Ours"


def test_update_pull_request_with_another_reviewer_and_body(project, race):
    pull = Pull(project)

    def other():
        pull.api("POST", "/requested_reviewers", {"reviewers": ["reader"]})
        pull.api("PATCH", "", {"body": "Theirs"})

    result = race(other, "update_pull_request", number=pull.number, title="Ours", add_reviewers=["member"])
    assert not result.failed
    assert (pull.get()["title"], pull.get()["body"], pull.requested()) == ("Ours", "Theirs", {"reader", "member"})


def test_update_pull_request_from_its_base_while_it_is_pushed_to(project, race):
    pull = Pull(project, base=new_branch(project))
    put(project, {"later": "base\n"}, pull.base)
    result = race(lambda: pull.push({"b": "theirs\n"}), "update_pull_request", number=pull.number, update_branch=True)
    assert project.read("b", pull.branch) == b"theirs\n"
    assert not result.failed, result.text
    assert project.read("later", pull.branch) == b"base\n"


def test_update_pull_request_with_resolutions_while_it_is_pushed_to(project, race):
    pull = Pull(project, base=new_branch(project))
    put(project, {pull.file: "base\n"}, pull.base)
    result = race(
        lambda: pull.push({"b": "theirs\n"}),
        "update_pull_request",
        number=pull.number,
        update_branch=True,
        resolutions=[{"path": pull.file, "take": "ours"}],
    )
    assert says(result, "Someone pushed"), result.text
    assert project.head(pull.branch) == pull.sha


def test_review_pull_request_does_not_approve_a_push_that_it_has_not_seen(project, race):
    pull = Pull(project)
    read = pull.sha
    race(
        lambda: pull.push({"b": "theirs\n"}), "review_pull_request", number=pull.number, event="approve", head_sha=read
    )
    assert [(review["commit_id"], review["stale"]) for review in pull.get("/reviews")] == [(read, True)]


@pytest.mark.parametrize("tool", ["review_pull_request", "add_comment"])
def test_a_review_that_the_user_begins_meanwhile_is_not_published_in_silence(project, race, tool):
    pull = Pull(project)
    arguments = {"reply_to": pull.remark(1, "Why?")} if tool == "add_comment" else {"event": "comment"}
    result = race(
        lambda: pull.remark(2, "A private thought", user="member", event="PENDING"),
        tool,
        number=pull.number,
        body="Ours",
        **arguments,
    )
    is_private = "PENDING" in [review["state"] for review in pull.get("/reviews", user="member")]
    if tool == "add_comment" and project.gitea.can("reply in threads"):
        assert is_private and not result.failed, result.text
    else:  # a new review takes the user's draft along
        assert not is_private and says(result, "published its comments"), result.text


def test_merge_pull_request(project, race):
    pull = Pull(project, base=new_branch(project))
    result = race(
        lambda: pull.push({"b": "theirs\n"}),
        "merge_pull_request",
        number=pull.number,
        head_sha=pull.sha,
        delete_branch=True,
    )
    assert result.text.startswith("CONFLICT")
    assert not pull.get()["merged"] and project.head(pull.branch) == pull.sha


def test_merge_pull_request_while_its_base_moves(project, race):
    pull = Pull(project, base=new_branch(project))
    result = race(
        lambda: put(project, {"b": "theirs\n"}, pull.base), "merge_pull_request", number=pull.number, head_sha=pull.sha
    )
    assert project.read("b", pull.base) == b"theirs\n"
    assert not result.failed, result.text
    assert pull.get()["merged"]


def test_run_workflow(project, race, connect, proxy):
    """Gitea 1.25 cancels the earlier dispatch, which only an owner can see."""
    result = race(
        lambda: project.api("POST", "/actions/workflows/go.yml/dispatches", {"ref": "main"}, user="member"),
        "run_workflow",
        connect(project, "owner", host=proxy.url),
        workflow="go.yml",
    )
    theirs, ours = project.runs()
    assert re.search(rf"run_id {ours.id}\b", result.text)
    is_cancelled = project.gitea.series == "gitea-1.25"
    assert (theirs.outcome == "cancelled") == is_cancelled
    assert bool(re.search(rf"cancelled.*\b{theirs.id}\b", result.text)) == is_cancelled


def test_create_release_while_its_tag_is_made_elsewhere(project, race):
    tag, elsewhere = unique("v"), put(project, {"b": "b\n"}, new_branch=unique("raced"))
    result = race(
        lambda: project.api("POST", "/tags", {"tag_name": tag, "target": elsewhere}),
        "create_release",
        tag=tag,
        target="main",
    )
    assert project.get(f"/tags/{tag}")["commit"]["sha"] == elsewhere
    assert says(result, elsewhere[:7]), result.text


def test_create_release_while_it_is_published(project, race):
    tag = unique("v")
    theirs = {"tag_name": tag, "body": "Theirs"}
    result = race(lambda: project.api("POST", "/releases", theirs), "create_release", tag=tag, body="Ours")
    assert result.text.startswith("CONFLICT")
    assert project.get(f"/releases/tags/{tag}")["body"] == "Theirs"


def test_upload_attachment(project, race):
    tag = unique("v")
    assets = f"/releases/{project.api('POST', '/releases', {'tag_name': tag})['id']}/assets"
    result = race(
        lambda: project.api("POST", assets, files={"attachment": ("app.txt", b"theirs")}),
        "upload_attachment",
        release=tag,
        name="app.txt",
        content="ours",
    )
    # Two assets of one name share one download address.
    served = project.gitea.request("GET", project.get(assets)[0]["browser_download_url"]).content
    assert sorted(asset["size"] for asset in project.get(assets)) == [len(b"ours"), len(b"theirs")]
    assert served == b"theirs", result.text


@pytest.mark.parametrize(
    "change",
    [{"append": "ours"}, {"edits": [{"old_string": "start", "new_string": "ours"}]}],
    ids=lambda change: next(iter(change)),
)
def test_write_wiki_page_without_git(project, race, monkeypatch, change):
    hide_git(monkeypatch)
    title, revisions = unique("Log").replace("-", ""), []
    write_page(project, title, "start\n")
    result = race(
        lambda: revisions.append(write_page(project, title, "start\ntheirs\n")["last_commit"]["sha"]),
        "write_wiki_page",
        title=title,
        **change,
    )
    assert says(result, revisions[0][:7]), result.text
    assert "ours" in page_text(project, title)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"append": "ours\n"}, "start\nmiddle\ntheirs\nours\n"),
        ({"edits": [{"old_string": "start", "new_string": "ours"}]}, "ours\nmiddle\ntheirs\n"),
        ({"new_title": "Elsewhere"}, "start\nmiddle\ntheirs\n"),
    ],
    ids=["append", "edits", "new_title"],
)
def test_write_wiki_page_restores_the_edit_that_it_overwrote(project, race, change, text):
    title = unique("Log").replace("-", "")
    write_page(project, title, "start\nmiddle\n")
    result = race(
        lambda: write_page(project, title, "start\nmiddle\ntheirs\n"), "write_wiki_page", title=title, **change
    )
    assert not result.failed and "holds both edits" in result.text, result.text
    assert page_text(project, change.get("new_title", title)) == text


def test_write_wiki_page_names_the_revision_that_it_cannot_restore(project, race):
    write_page(project, "Clash", "start\n")
    revisions = []
    result = race(
        lambda: revisions.append(write_page(project, "Clash", "theirs\n")["last_commit"]["sha"]),
        "write_wiki_page",
        title="Clash",
        edits=[{"old_string": "start", "new_string": "ours"}],
    )
    assert says(result, revisions[0]), result.text
    assert page_text(project, "Clash") == "ours\n"


def test_write_wiki_page_while_another_page_is_written(project, race):
    write_page(project, "Calm", "start\n")
    result = race(lambda: write_page(project, "Busy", "theirs\n"), "write_wiki_page", title="Calm", append="ours\n")
    assert not result.failed
    assert (page_text(project, "Calm"), page_text(project, "Busy")) == ("start\nours\n", "theirs\n")


@pytest.mark.parametrize("how", ["create", "rename"])
def test_write_wiki_page_to_a_title_that_is_taken_meanwhile(project, race, how):
    title, revisions = f"Taken{how}", []
    write_page(project, "Source", "ours\n")
    ours = {"title": title, "content": "ours\n"} if how == "create" else {"title": "Source", "new_title": title}
    result = race(
        lambda: revisions.append(write_page(project, title, "theirs\n")["last_commit"]["sha"]),
        "write_wiki_page",
        **ours,
    )
    if how == "create":
        assert result.failed and page_text(project, title) == "theirs\n", result.text
    else:  # Gitea lets a rename replace a page
        assert says(result, revisions[0][:7]) and page_text(project, title) == "ours\n", result.text


def test_api_write_leaves_other_fields_alone(project, race):
    [label] = project.label("raced")
    result = race(
        lambda: project.api("PATCH", f"/labels/{label}", {"description": "Theirs"}),
        "api_write",
        method="PATCH",
        path=f"/repos/{project.name}/labels/{label}",
        body='{"name": "ours"}',
    )
    stored = project.get(f"/labels/{label}")
    assert not result.failed and (stored["name"], stored["description"]) == ("ours", "Theirs")
