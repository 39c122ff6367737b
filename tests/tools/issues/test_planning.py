"""Labels and milestones made on the way, and templates."""

import pytest
from inline_snapshot import snapshot
from steps import new_branch, put

FORM = """name: Bug report
about: Something is broken
title: "[Bug]: "
labels: [bug, gone, priority/low]
assignees: [owner]
body:
  - {type: textarea, id: what, attributes: {label: What happened}, validations: {required: true}}
  - {type: dropdown, id: os, attributes: {label: System, options: [Linux, Windows]}}
"""
IDEA = "---\nname: Idea\nabout: A wish\n---\n## Why\n"


def names(things, key="name"):
    return sorted(thing[key] for thing in things)


@pytest.fixture(scope="module")
def strict(new_project):
    project = new_project()
    project.label("bug", "priority/low", "priority/high")
    folder = ".gitea/ISSUE_TEMPLATE"
    files = {
        f"{folder}/bug.yaml": FORM,
        f"{folder}/idea.md": IDEA,
        f"{folder}/config.yml": "blank_issues_enabled: false",
    }
    project.push({**files, ".github/pull_request_template.md": "<!-- # Hint -->\n## Summary\n\n## How tested\n"})
    return project


def test_a_sprint_is_planned_in_one_call(project, mcp):
    project.label("bug", "priority/low")
    numbers = [project.issue(), project.issue()]
    wanted = {"numbers": numbers, "add_labels": ["Bug", "sprint", "Sprint ", "priority/high"], "milestone": "Sprint 7"}
    assert "set create_missing" in mcp.fails("update_issues", **wanted)
    assert 'Created the milestone "Sprint 7"' in mcp.update_issues(**wanted, create_missing=True)
    assert "Made" not in mcp.update_issues(**wanted, create_missing=True)
    for number in numbers:
        issue = project.get(f"/issues/{number}")
        assert (names(issue["labels"]), issue["milestone"]["title"]) == (["bug", "priority/high", "sprint"], "Sprint 7")
    labels = {label["name"]: label["exclusive"] for label in project.get("/labels")}
    assert labels == {"bug": False, "priority/low": True, "priority/high": True, "sprint": False}
    assert len(project.get("/milestones")) == 1


@pytest.mark.parametrize(
    "mistake", [{"numbers": [99]}, {"add_assignees": ["nobody"]}, {"edits": [{"old_string": "x", "new_string": "y"}]}]
)
def test_nothing_is_made_for_a_call_that_is_refused(project, mcp, mistake):
    wanted = {"numbers": [project.issue()], "add_labels": ["new"], "milestone": "New", "create_missing": True}
    mcp.fails("update_issues", **wanted | mistake)
    assert project.get("/labels") == project.get("/milestones") == []


def test_a_new_issue_and_pull_request_make_what_is_missing(project, mcp):
    project.push({"a": "1"})
    put(project, {"b": "2"}, "main", "change")
    mcp.create_issue(title="One", labels=["a"], milestone="M1", create_missing=True)
    mcp.create_pull_request(title="Two", head="change", labels=["b"], milestone="M2", create_missing=True)
    made = [project.get(f"/issues/{number}") for number in (1, 2)]
    assert [(names(one["labels"]), one["milestone"]["title"]) for one in made] == [(["a"], "M1"), (["b"], "M2")]


def test_a_blank_issue_is_refused_with_the_templates(connect, strict, steady):
    before = strict.get("/issues?type=issues")
    assert steady(connect(strict).fails("create_issue", title="Blank")) == snapshot("""\
INVALID: acme/app does not allow blank issues, so none was opened. Give template, and a body that follows it:
```
Template "Bug report": Something is broken
### What happened (required)
### System (choices: Linux, Windows)

Template "Idea": A wish
## Why
```\
""")
    assert strict.get("/issues?type=issues") == before


@pytest.mark.parametrize(
    ("template", "title"), [("bug report", "Crash"), ("bug.yaml", "[Bug]: Crash"), ("bug", "Crash")]
)
def test_a_template_gives_its_prefix_labels_and_assignees(connect, strict, template, title):
    text = connect(strict).create_issue(title=title, template=template, labels=["priority/high"], body="It fell.")
    issue = strict.get("/issues?type=issues")[0]
    assert (issue["title"], names(issue["labels"])) == ("[Bug]: Crash", ["bug", "priority/high"])
    assert names(issue["assignees"], "login") == ["owner"]
    assert "lacks these required fields of its template: What happened" in text


def test_a_reader_can_use_a_template(connect, strict):
    text = connect(strict, "reader").create_issue(title="Crash", template="bug", body="### What happened\nIt fell.")
    assert "need write access" in text and "lacks" not in text
    assert strict.get("/issues?type=issues")[0]["title"] == "[Bug]: Crash"


def test_the_overview_names_the_templates(connect, strict):
    text = connect(strict).get_repo()
    assert "Issue templates: Bug report, Idea\nPull request template: .github/pull_request_template.md" in text


@pytest.mark.parametrize(("body", "is_ignored"), [("A fix.", True), ("## Summary\nA fix.", False)])
def test_a_pull_request_that_ignores_the_template_is_remarked_on(connect, strict, body, is_ignored):
    branch = new_branch(strict)
    put(strict, {"a": "1"}, branch)
    text = connect(strict).create_pull_request(head=branch, title="Fix", body=body)
    assert text.endswith("pull_request_template.md, which asks for: Summary, How tested.") == is_ignored
