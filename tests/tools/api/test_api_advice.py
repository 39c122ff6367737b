"""search_api offers only what does the job, and only what is there."""

import re

import pytest


@pytest.fixture(scope="module")
def project(new_project):
    return new_project()


@pytest.mark.lacks("cancel runs")
@pytest.mark.parametrize("query", ["cancel a workflow run", "stop a running workflow"])
def test_a_server_that_cannot_cancel_says_so(mcp, query):
    assert mcp.search_api(query=query).startswith("This server's API cannot cancel a run.")


@pytest.mark.lacks("rerun jobs")
@pytest.mark.parametrize("query", ["rerun", "rerun the failed jobs of a run"])
def test_a_server_that_cannot_rerun_says_so(mcp, query):
    assert mcp.search_api(query=query).startswith("This server's API cannot rerun a run.")


@pytest.mark.needs("rerun jobs")
@pytest.mark.parametrize("query", ["rerun", "rerun the failed jobs of a run"])
def test_a_rerun_is_sent_to_its_tool(mcp, query):
    [row] = [row for row in mcp.rows("search_api", query=query) if "/rerun-failed-jobs:" in row]
    assert row.endswith("Use the tool run_workflow.")


@pytest.mark.parametrize("query", ["close a milestone", "archive a label", "restore a branch"])
def test_a_deletion_is_not_offered_for_another_verb(mcp, query):
    assert not re.search(r"^DELETE ", mcp.call("search_api", query=query).text, re.M)


@pytest.mark.parametrize(
    "query", [pytest.param("delete a workflow run", marks=pytest.mark.needs("delete runs")), "remove a milestone"]
)
def test_a_deletion_is_offered_when_it_is_asked_for(mcp, query):
    assert mcp.rows("search_api", query=query)[0].startswith("DELETE ")


@pytest.mark.parametrize(
    ("query", "tool", "field"),
    [("create an issue", "create_issue", "title*"), ("create a release", "create_release", "tag_name*")],
)
def test_the_fields_stand_in_for_a_hidden_tool(project, connect, mcp, query, tool, field):
    assert tool in mcp.search_api(query=query)
    text = connect(project, tools="search_api,api_read,api_write").search_api(query=query)
    assert tool not in text and field in text


@pytest.mark.parametrize("limit", [{"readonly": True}, {"tools": "search_api,api_read,api_write"}], ids=str)
def test_no_hidden_tool_is_named(project, connect, mcp, limit):
    limited = connect(project, **limit)
    everything, offered = ({tool.name for tool in session.ask("list_tools").tools} for session in (mcp, limited))
    for query in ("create an issue", "merge a pull request", "list branches"):
        assert set(re.findall(r"\w+_\w+", limited.search_api(query=query))) & everything <= offered


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("blame", "blame"),
        ("search the wiki for a word", "get_wiki_page"),
        ("find duplicate issues", "list_issues"),
        ("which tests are flaky", "list_runs"),
        ("resolve a merge conflict", "update_pull_request"),
    ],
)
def test_a_job_that_only_a_tool_can_do_is_sent_there(mcp, query, tool):
    assert mcp.search_api(query=query).startswith(f"Use the tool {tool} to ")
