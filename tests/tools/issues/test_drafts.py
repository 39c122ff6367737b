"""A draft is a title with a prefix, so a new title must keep that."""

import pytest
from steps import Pull


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": "1\n"})
    return project


@pytest.mark.parametrize(
    ("before", "given", "is_draft"),
    [
        ("WIP: Old", "New", True),
        ("[WIP] Old", "New", True),
        ("wip: Old", "New", True),
        ("WIP: Old", "WIP: New", True),
        ("Old", "New", False),
    ],
)
def test_update_issues_keeps_a_draft_a_draft(project, mcp, before, given, is_draft):
    pull = Pull(project, before)
    mcp.update_issues(numbers=[pull.number], title=given)
    stored = pull.get()
    assert stored["draft"] == is_draft
    assert stored["title"].endswith("New") and stored["title"].upper().count("WIP") == is_draft


def test_an_issue_is_never_a_draft(project, mcp):
    number = project.issue("WIP: Old")
    mcp.update_issues(numbers=[number], title="New")
    assert project.get(f"/issues/{number}")["title"] == "New"
