"""Calls on many issues, pull requests, repositories or requests, and the guards on each of their items."""

import json
import re
import time

import pytest
from mcp.types import ElicitResult
from steps import Pull, put, unique

from lab.project import Project, eventually
from lab.server import UNITS

MIT = "MIT License\n\nPermission is hereby granted.\n"


@pytest.fixture(scope="module")
def team(gitea):
    """An organisation of its own, with a healthy, a neglected, an archived and an empty repository."""
    name = unique("team")
    gitea.api("POST", "/orgs", {"username": name})
    writers = {"name": "devs", "permission": "write", "includes_all_repositories": True, "units": UNITS}
    gitea.api("PUT", f"/teams/{gitea.api('POST', f'/orgs/{name}/teams', writers)['id']}/members/member")
    projects = {short: Project(gitea, short, organisation=name) for short in ("good", "bad", "old", "new")}
    for short in ("good", "bad", "old"):
        projects[short].push({"app.py": "import old_name\n", **({"LICENSE": MIT} if short == "good" else {})})
    projects["good"].api("POST", "/branch_protections", {"rule_name": "main"})
    projects["good"].status(projects["good"].head(), "build", "success")
    projects["bad"].status(projects["bad"].head(), "build", "failure")
    projects["bad"].api("PUT", "/collaborators/outsider", {"permission": "write"})
    projects["old"].api("PATCH", "", {"archived": True})
    return name, projects


def asking(connect, project, user="owner", **settings):
    """Connect with a client that says yes to every question. Return it and the questions."""
    questions = []

    async def say_yes(_context, asked):
        questions.append(asked.message)
        return ElicitResult(action="accept", content={"answer": "Allow once"})

    return connect(project, user, client={"elicitation_callback": say_yes}, **settings), questions


def slow_writes(proxy, seconds=0.4):
    proxy.rule = lambda seen: time.sleep(seconds) if seen.method != "GET" else None


def test_several_issues_are_read_and_a_missing_one_is_named(mcp, project):
    for title in ("First", "Second"):
        project.issue(title, body=f"Body of {title}")
    project.api("POST", "/issues/2/reactions", {"content": "+1"})
    project.api("POST", "/issues/2/times", {"time": 5400})
    project.api("POST", "/issues/2/pin")
    shown = mcp.get_issue(numbers=[2, 9, 1])
    assert re.findall(r"Body of \w+|#9 was not read", shown) == ["Body of Second", "#9 was not read", "Body of First"]
    assert "Pinned. Reactions: +1 (1)" in shown
    assert "50" in mcp.fails("get_issue", numbers=list(range(1, 52)))


def test_long_issues_come_whole_over_several_pages(connect, project):
    bodies = [
        "".join(f"Line {line} of issue {number}\n" for line in range(size))
        for number, size in enumerate([90, 400, 5, 120])
    ]
    for body in bodies:
        project.issue(body=body)
    pages = "\n".join(connect(project, max_output_bytes=4_000).pages("get_issue", numbers=[1, 2, 3, 4]))
    assert re.findall(r"Line \d+ of issue \d\n", pages) == "".join(bodies).splitlines(keepends=True)


def test_each_issue_gets_its_own_change(mcp, project):
    project.label("bug", "triaged")
    for _ in range(3):
        project.issue()
    each = [
        {"number": 1, "add_labels": ["bug"], "title": "Crash"},
        {"number": 2, "state": "closed", "comment": "Fixed."},
    ]
    assert "Nearest: bug" in mcp.fails("update_issues", each=[*each, {"number": 3, "add_labels": ["bugg"]}])
    assert project.get("/issues/1")["labels"] == []
    assert mcp.update_issues(numbers=[3], each=each, add_labels=["triaged"]).startswith("Updated 3 of 3")
    issues = [project.get(f"/issues/{number}") for number in (1, 2, 3)]
    assert [(issue["title"], issue["state"], issue["comments"], len(issue["labels"])) for issue in issues] == [
        ("Crash", "open", 0, 2),
        ("An issue", "closed", 1, 1),
        ("An issue", "open", 0, 1),
    ]


def test_a_plan_is_created_with_its_dependencies_and_the_ready_ones_are_found(mcp, project):
    project.issue("The settings page crashes on saving")
    plan = [
        {"title": "Ship it", "blocked_by": ["build IT", "#1"]},
        {"title": "Build it", "labels": ["core"]},
        {"title": "Settings page crashes when saving"},
    ]
    circle = [{"title": "A", "blocked_by": ["B"]}, {"title": "B", "blocked_by": ["A"]}]
    assert "circle" in mcp.fails("create_issues", issues=circle)
    made = mcp.create_issues(issues=plan, milestone="v2", create_missing=True)
    assert made.startswith("Created 3 of 3") and made.count("Likely a duplicate of the open #1") == 1
    assert sorted(issue["number"] for issue in project.get("/issues/3/dependencies")) == [1, 2]
    assert [row.split()[0] for row in mcp.rows("list_issues", ready=True, milestone="v2")] == ["#4", "#2"]
    eventually(lambda: "v2 (0 of 3 closed)" in mcp.get_repo())  # Forgejo counts in the background
    assert "Likely a duplicate" in mcp.create_issue(title="The settings page crashes on saving")
    assert mcp.rows("list_issues", created_since="2099-01-01") == []


def test_a_match_in_a_comment_is_marked(mcp, project):
    project.comment(project.issue("Slow start"), "It is the zebra cache.")
    assert "matches in a comment" in eventually(lambda: mcp.rows("list_issues", query="zebra"))[0]


@pytest.mark.parametrize("body", ["Short.", "A long text. " * 200], ids=["in the line", "in the record"])
@pytest.mark.slow
def test_the_next_line_of_a_batch_repeats_no_write(connect, project, proxy, body):
    mcp = connect(project, host=proxy.url, call_seconds=5)
    slow_writes(proxy, 0.3)
    plan = [{"title": f"Step {n}", "body": body, "blocked_by": [f"Step {n - 1}"] * bool(n)} for n in range(15)]
    first = mcp.call("create_issues", issues=plan)
    tool, arguments = first.following
    assert "The time ran out before" in first.text and ("cursor" in arguments) == (len(body) > 100)
    proxy.rule = lambda _: None
    list(mcp.pages(tool, **arguments))
    assert [issue["title"] for issue in project.get("/issues")][::-1] == [issue["title"] for issue in plan]
    assert all(project.get(f"/issues/{n}/dependencies")[0]["number"] == n - 1 for n in range(2, 16))
    if "cursor" in arguments:
        assert "already been continued" in mcp.fails(tool, **arguments)


@pytest.mark.slow
def test_a_batch_of_requests_asks_once_even_over_several_calls(connect, project, proxy):
    mcp, questions = asking(connect, project, host=proxy.url, call_seconds=3)
    hook = {"type": "gitea", "active": True, "config": {"url": "http://127.0.0.1:9/", "content_type": "json"}}
    requests = [
        {"method": "POST", "path": f"/repos/{project.name}/hooks", "body": hook | {"branch_filter": f"b{n}"}}
        for n in range(7)
    ]
    slow_writes(proxy)
    pages = list(mcp.pages("api_write", requests=requests))
    assert len(pages) > 1 and len(project.get("/hooks")) == 7
    assert len(questions) == 1 and all(f"b{n}" in questions[0] for n in range(7))


def test_every_request_is_judged_before_the_first_is_sent(connect, project):
    label = {
        "method": "POST",
        "path": f"/repos/{project.name}/labels",
        "body": json.dumps({"name": "one", "color": "#112233"}),
    }
    elsewhere = label | {"path": "/repos/acme/elsewhere/labels"}
    mcp = connect(project, "owner", allowed_repos=project.name)
    assert mcp.fails("api_write", requests=[label, elsewhere]).startswith("BLOCKED")
    assert "permission" in mcp.fails(
        "api_write", requests=[label, {"method": "DELETE", "path": f"/repos/{project.name}"}]
    )
    assert project.get("/labels") == []
    other = label | {"body": json.dumps({"name": "two", "color": "#112233"})}
    partial = mcp.fails("api_write", requests=[label, label, other])
    assert partial.startswith("PARTIAL: Done: 2 of 3") and "already exists" in partial
    assert [label["name"] for label in project.get("/labels")] == ["one", "two"]


def test_an_owners_repositories_at_a_glance(connect, team):
    name, projects = team
    rows = dict(row.split(": ", 1) for row in connect(projects["good"]).rows("get_repo", repo=f"{name}/*"))
    assert re.match(r"private, main protected, CI passing, licence ", rows[f"{name}/good"])
    assert "main not protected, CI failing (build), no licence" in rows[f"{name}/bad"]
    assert "archived" in rows[f"{name}/old"] and rows[f"{name}/new"] == "private, empty"
    limited = connect(projects["good"], allowed_repos=f"{name}/good")
    assert [row.partition(":")[0] for row in limited.rows("get_repo", repo=f"{name}/*")] == [f"{name}/good"]


def test_who_can_write_where(connect, team):
    name, projects = team
    rows = connect(projects["good"], "owner").rows("get_repo", repo=f"{name}/*", access=True)
    assert f"Team {name}/devs: @member" in rows
    assert f"{name}/bad owner: team Owners; write: team devs, @outsider directly" in rows


def test_a_team_without_members_still_has_its_access(connect, project):
    team = project.gitea.api(
        "POST", "/orgs/acme/teams", {"name": unique("empty"), "permission": "write", "units": UNITS}
    )
    project.api("PUT", f"/teams/{team['name']}")
    shown = connect(project, "owner").get_repo(access=True)
    assert f"Team acme/{team['name']}: no members" in shown and f"team {team['name']}" in shown


def test_refs_and_api_paths_across_repositories(connect, team):
    name, projects = team
    long_ago = {"author": "2020-01-01T00:00:00Z", "committer": "2020-01-01T00:00:00Z"}
    put(projects["bad"], {"x": "x\n"}, new_branch="forgotten", dates=long_ago)
    put(projects["good"], {"x": "x\n"}, new_branch="fresh")
    mcp = connect(projects["good"])
    assert [row.split()[:2] for row in mcp.rows("list_refs", repo=f"{name}/*", until="90d")] == [
        [f"{name}/bad", "forgotten"]
    ]
    assert [row.split()[1] for row in mcp.rows("list_refs", repo=f"{name}/*", query="FRESH")] == ["fresh"]
    read = mcp.api_read(path=f"/repos/{name}/*/branches/fresh", fields=["name"])
    assert f'{name}/good:\n{{"name":"fresh"}}' in read and f"{name}/bad was not read" in read


@pytest.mark.slow
def test_the_green_pull_requests_are_merged_at_the_heads_that_were_shown(connect, team):
    name, projects = team
    green, red, moved = (Pull(projects[short], "Bump") for short in ("good", "bad", "bad"))
    for pull, state in ((green, "success"), (red, "failure"), (moved, "success")):
        pull.project.status(pull.sha, "build", state)
        eventually(lambda pull=pull: pull.get()["mergeable"])
    names = [f"{pull.project.name}#{pull.number}" for pull in (red, moved, green)]
    mcp = connect(projects["good"], "owner")
    assert mcp.fails("merge_pull_request", pulls=names).count("You have not read") == 3
    rows = {row.split()[0]: row for row in mcp.rows("list_pull_requests", repo=f"{name}/*", status=True)}
    assert "ready to merge" in rows[names[2]] and green.sha[:10] in rows[names[2]]
    assert "failing checks: build" in rows[names[0]]
    assert len(mcp.rows("list_pull_requests", repo=f"{name}/*", head=moved.branch)) == 1
    moved.push({"more": "unread\n"})
    result = mcp.fails("merge_pull_request", pulls=names)
    assert result.startswith("PARTIAL: 1 of 3 merged") and "Someone has pushed" in result
    assert [pull.get()["merged"] for pull in (red, moved, green)] == [False, False, True]


@pytest.mark.slow
def test_repositories_are_merged_side_by_side_and_each_in_order(connect, proxy, team):
    name, projects = team
    first, second, other = (Pull(projects[short], "Bump") for short in ("good", "good", "bad"))
    for pull in (first, second, other):
        pull.project.status(pull.sha, "build", "success")
        eventually(lambda pull=pull: pull.get()["mergeable"])
    mcp = connect(projects["good"], "owner", host=proxy.url)
    mcp.list_pull_requests(repo=f"{name}/*", status=True)

    def hold_the_first(seen):
        if seen.path.endswith(f"/good/pulls/{first.number}/merge"):
            eventually(lambda: other.get()["merged"], 15)
            assert not second.get()["merged"]

    proxy.rule = hold_the_first
    names = [f"{pull.project.name}#{pull.number}" for pull in (first, second, other)]
    head, *lines = mcp.merge_pull_request(pulls=names).split("\n")
    assert head == "3 of 3 merged" and [line.split()[1] for line in lines] == names
    assert projects["good"].head() == second.get()["merge_commit_sha"]


@pytest.mark.slow
def test_a_dependency_in_another_repository_is_merged_first(connect, team):
    name, projects = team
    library, app = (Pull(projects[short], "Bump") for short in ("good", "bad"))
    app.project.api(
        "POST", f"/issues/{app.number}/dependencies", {"owner": name, "repo": "good", "index": library.number}
    )
    for pull in (library, app):
        pull.project.status(pull.sha, "build", "success")
    mcp = connect(projects["good"], "owner")
    mcp.list_pull_requests(repo=f"{name}/*", status=True)
    mcp.merge_pull_request(pulls=[f"{pull.project.name}#{pull.number}" for pull in (library, app)])
    assert library.get()["merged"] and app.get()["merged"]


@pytest.mark.slow
def test_the_inbox_gives_the_reason_for_each(mcp, project):
    project.push({"a": "a\n"})
    project.issue("Assigned", assignees=["member"])
    project.comment(project.issue("Mentioning"), "What does @member think?")
    project.issue("Not mine")
    Pull(project, "To review").api("POST", "/requested_reviewers", {"reviewers": ["member"]})
    for title, state in (("Red", "failure"), ("Waiting", "pending"), ("Ready", "success")):
        pull = Pull(project, title, user="member")
        project.status(pull.sha, "build", state)
    eventually(lambda: pull.get()["mergeable"])
    rows = {row.rpartition(": ")[2]: row for row in mcp.rows("get_inbox", repo=project.name)}
    reasons = {"Assigned": "assigned to you", "Mentioning": "mentioned", "To review": "review is requested"}
    reasons |= {"Red": "failing checks: build", "Ready": "ready to merge"}
    assert rows.keys() == reasons.keys() and all(reason in rows[title] for title, reason in reasons.items())
    project.comment(pull.number, "Look, @reader.")
    assert [row.rpartition(": ")[2] for row in mcp.rows("list_pull_requests", mentioned="reader")] == ["Ready"]


@pytest.mark.slow
def test_activity_folds_pushes(mcp, project):
    project.push({"a": "0\n"})
    for number in (1, 2, 3):
        project.push({"a": f"{number}\n"}, f"Step {number}")
    project.comment(project.issue("Crash", user="member"), "Seen.")
    project.git("push", project.remote, "main:refs/tags/v1", "main:refs/tags/v2")
    expected = ["@owner commented on #1", "@member opened issue #1: Crash", "@owner pushed 4 commits to main: Step 3"]
    eventually(lambda: "@owner pushed 2 tags (v" in mcp.list_activity(), 10)
    eventually(lambda: set(expected) <= {row.partition(" ")[2] for row in mcp.rows("list_activity")}, 10)
    for where in ("acme/*", ""):
        mine = [row for row in mcp.rows("list_activity", repo=where, user="@me") if f"{project.name} " in row]
        assert [row.partition(" ")[2] for row in mine] == [f"{project.name} @member opened issue #1: Crash"]
    assert mcp.rows("list_activity", since="2020-01-01", until="2020-02-01") == []


@pytest.mark.slow
def test_activity_does_not_undercount_a_first_push(mcp, project):
    for number in range(12):
        project.commit({"a": f"{number}\n"})
    project.publish()
    assert "pushed at least 10 commits" in eventually(lambda: re.search(".*commits", mcp.list_activity()), 10)[0]


@pytest.mark.parametrize("source", ["template", "license"])
@pytest.mark.slow
def test_a_new_repository_is_ready_for_its_first_commit(mcp, project, source):
    project.push({"Makefile": "all:\n"})
    project.api("PATCH", "", {"template": True})
    name = f"member/{unique('service')}"
    mcp.create_repo(repo=name, topics=["Web API", "go"], **{source: project.name if source == "template" else "mit"})
    mcp.commit_files(
        repo=name, branch="main", message="Start", files=[{"action": "create", "path": "a", "content": "a\n"}]
    )
    files = {entry["name"] for entry in project.gitea.api("GET", f"/repos/{name}/contents", user="member")}
    assert {"a", "Makefile" if source == "template" else "LICENSE"} <= files
    assert sorted(project.gitea.api("GET", f"/repos/{name}/topics", user="member")["topics"]) == ["go", "web-api"]


def test_the_same_change_is_made_in_each_repository_once(connect, team):
    name, projects = team
    mcp = connect(projects["good"])
    change = {"repo": f"{name}/*", "pattern": "old_name", "replacement": "old_name_2", "message": "Rename\n\nWhy."}
    assert "needs new_branch" in mcp.fails("replace_in_files", **change, branch="main")
    assert mcp.replace_in_files(**change, dry_run=True).count("app.py:1:import old_name_2") == 2
    done = mcp.replace_in_files(**change, new_branch="rename", open_pull_request=True)
    assert done.count("Opened ") == 2 and f"{name}/old: skipped, since it is archived" in done
    assert mcp.replace_in_files(**change, new_branch="rename", open_pull_request=True).count("already done") == 2
    for short in ("good", "bad"):
        assert projects[short].read("app.py", "rename") == b"import old_name_2\n"
        assert [pull["body"] for pull in projects[short].get("/pulls") if pull["title"] == "Rename"] == ["Why."]


def test_private_text_in_one_repository_does_not_excuse_it_in_another(connect, new_project):
    secret = "the acquisition of Northwind closes on the ninth of March for forty million euros in cash"
    private, public = new_project(), new_project(private=False)
    private.push({"notes": f"{secret}\nTODO\n"})
    public.push({"notes": "TODO\n"})
    mcp = connect(private)
    mcp.get_file_contents(path="notes")
    change = {"pattern": "TODO", "replacement": secret, "message": "Fill in", "new_branch": "filled"}
    assert "permission" in mcp.fails("replace_in_files", repo=f"{private.name},{public.name}", **change)
    assert not private.has("/branches/filled") and not public.has("/branches/filled")
