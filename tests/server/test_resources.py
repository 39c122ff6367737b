import re

import pytest
from mcp import MCPError
from mcp.types import ResourceTemplateReference
from samples import b64

from gitea_mcp_py.tools import all_tools


@pytest.fixture(scope="module")
def filled(new_project):
    project = new_project()
    project.push({"src/a b.py": "main\n", "README.md": "hi\n"})
    project.push({"src/a b.py": "fix\n"}, branch="fix/x")
    project.issue()
    project.pull("fix/x", "WIP: Fix")
    project.api("POST", "/wiki/new", {"title": "How to/why", "content_base64": b64("héllo")})
    return project


@pytest.mark.parametrize(
    ("address", "tool", "arguments"),
    [
        ("me", "get_me", {}),
        ("{repo}", "get_repo", {}),
        ("{repo}/file/src/a%20b.py", "get_file_contents", {"path": "src/a b.py"}),
        ("{repo}/file/src/a%20b.py?ref=fix/x", "get_file_contents", {"path": "src/a b.py", "ref": "fix/x"}),
        ("{repo}/issues/1", "get_issue", {"number": 1}),
        ("{repo}/pulls/2", "get_pull_request", {"number": 2}),
        ("{repo}/wiki/How%20to%2Fwhy", "get_wiki_page", {"title": "How to/why"}),
    ],
)
def test_a_resource_reads_as_its_tool(connect, filled, address, tool, arguments):
    mcp = connect(filled)
    [content] = mcp.ask("read_resource", "gitea://" + address.format(repo=filled.name)).contents
    assert content.text == mcp.succeeds(tool, **arguments)


@pytest.mark.parametrize(
    ("below", "code"), [("issues/99", "NOT_FOUND"), ("issues/abc", "INVALID"), ("file/a?ref=mian", "NOT_FOUND")]
)
def test_a_failure_keeps_its_code(connect, filled, below, code):
    with pytest.raises(MCPError, match=code):
        connect(filled).ask("read_resource", f"gitea://{filled.name}/{below}")


@pytest.mark.parametrize(
    ("template", "name", "typed", "values"),
    [
        ("", "owner", "AC", ["acme"]),
        ("/file/{+path}{?ref}", "path", "s", ["src/"]),
        ("/file/{+path}{?ref}", "path", "src/", ["src/a b.py"]),
        ("/file/{+path}{?ref}", "path", "../", []),
        ("/file/{+path}{?ref}", "ref", "f", ["fix/x"]),
        ("/issues/{number}", "number", "", ["1"]),
        ("/pulls/{number}", "number", "", ["2"]),
        ("/wiki/{title}", "title", "how", ["How to/why"]),
        ("/wiki/{title}", "path", "", []),
    ],
)
def test_completion(connect, filled, template, name, typed, values):
    known = dict(zip(("owner", "repo"), filled.name.split("/"), strict=True))
    reference = ResourceTemplateReference(uri="gitea://{owner}/{repo}" + template)
    assert connect(filled).ask("complete", reference, {"name": name, "value": typed}, known).completion.values == values


def test_prompts_take_one_argument_at_most_and_name_only_real_tools_and_arguments(mcp):
    prompts = mcp.ask("list_prompts").prompts
    assert [prompt.name for prompt in prompts] == [
        "review_pull_request",
        "fix_ci",
        "triage_issues",
        "release_notes",
        "my_work",
    ]
    known = {tool.name for tool in all_tools()} | {name for tool in all_tools() for name in tool.parameters}
    for prompt in prompts:
        assert len(prompt.arguments) <= 1
        [message] = mcp.ask(
            "get_prompt", prompt.name, {argument.name: "{131}" for argument in prompt.arguments}
        ).messages
        assert ("{131}" in message.content.text) == bool(prompt.arguments)
        assert set(re.findall(r"\w+_\w+", message.content.text)) <= known
