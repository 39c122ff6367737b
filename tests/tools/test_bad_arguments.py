"""Arguments generated from each tool's schema give a result or a coded error, never an internal one."""

import json
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import b64

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.setup.shell import parse_arguments
from gitea_mcp_py.tools import all_tools
from lab.runner import Runner, workflow
from lab.session import in_memory

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "25"))
CODED = re.compile(f"({'|'.join(code for code in Code if code is not Code.INTERNAL)}): ")
AWKWARD = [
    "",
    " ",
    "..",
    ".",
    "/",
    "a/../b",
    "%2e",
    "\0",
    "\n",
    "null",
    "{}",
    "[",
    "*",
    "@me",
    "-x",
    "\\",
    "#1",
    "é😀\u202e",
    "a" * 300,
    "x " * 9000,
]
AWKWARD += [
    "0.0.0",
    "0.0.1",
    "ff.ffff.1.1",
    "1.1.0.ffffffff.ffffffff",
    "0.0.0.1.1.1",
    "0.0.0.0",
    "HEAD",
    "main~9",
    "9999-12-31",
    "0001-01-01",
    "a:b",
    "http://[",
    "(?i",
]
PLAUSIBLE = [
    "main",
    "change",
    "a.txt",
    "one",
    "bug",
    "member",
    "Home",
    "v1",
    "ci.yml",
    "7d",
    "acme/*",
    "#1",
    "/version",
    "/user/repos",
    "/markdown",
    "/repos/{owner}/{repo}/issues",
]
TEXT = st.sampled_from(PLAUSIBLE) | st.sampled_from(AWKWARD) | st.text(max_size=12)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9, 2**64) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)


def values(schema):
    if "enum" in schema:
        fitting = st.sampled_from(schema["enum"])
    elif schema["type"] == "object":
        return objects(schema)
    elif schema["type"] == "array":
        fitting = st.lists(values(schema["items"]), min_size=1, max_size=3)
    else:
        fitting = {
            "string": TEXT,
            "boolean": st.booleans(),
            "integer": st.sampled_from([1, 2, 1, 2, 0, 3, 10**9, 2**53 - 1]),
        }[schema["type"]]
    return st.integers(0, 24).flatmap(lambda dice: ANYTHING if dice == 24 else fitting)


@st.composite
def objects(draw, schema):
    """Few optional arguments at a time, or every call would end at its first check."""
    optional = sorted(schema["properties"].keys() - set(schema.get("required", ())))
    names = [*schema.get("required", ()), *(draw(st.lists(st.sampled_from(optional), max_size=3)) if optional else ())]
    return {name: draw(values(schema["properties"][name])) for name in names}


@pytest.fixture(scope="module")
def playground(new_project, tmp_path_factory):
    project = new_project()
    project.push({"a.txt": "one\ntwo\n", ".gitea/workflows/ci.yml": workflow("test", on="[push, workflow_dispatch]")})
    Runner(project).run(test=("failure", ["one", "two"]))
    project.push({"a.txt": "one\n2\n"}, branch="change")
    project.pull("change", labels=project.label("bug"))
    project.issue(body="one")
    project.api("POST", "/wiki/new", {"title": "Home", "content_base64": b64("one")})
    project.api("POST", "/releases", {"tag_name": "v1"})
    token, folder = project.gitea.new_token("owner", "all"), tmp_path_factory.mktemp("fuzz")
    limits = {
        "allowed_repos": project.name,
        "max_output_bytes": 2000,
        "cache_dir": folder,
        "upload_dir": folder,
        "call_seconds": 5,
    }
    with in_memory(host=project.gitea.url, access_token=token, default_repo=project.name, **limits) as mcp:
        yield mcp, token, {tool.name: tool.input_schema for tool in mcp.ask("list_tools").tools}


@pytest.mark.parametrize("tool", [tool.name for tool in all_tools()])
def test_any_arguments(playground, tool):
    mcp, token, schemas = playground

    @settings(max_examples=EXAMPLES)
    @given(values(schemas[tool]))
    def check(arguments):
        result = mcp.call(tool, **arguments)  # the session itself checks the budget
        assert not result.failed or CODED.match(result.text), result.text
        assert token not in result.text

    check()


@pytest.mark.parametrize("tool", all_tools(), ids=lambda tool: tool.name)
def test_any_words_on_the_command_line(tool):
    names = st.sampled_from([*tool.schema["properties"], "unknown"])
    words = st.builds("{}={}".format, names, TEXT) | TEXT | st.builds(json.dumps, ANYTHING)

    @settings(max_examples=EXAMPLES)
    @given(st.lists(words, max_size=3))
    def check(given_words):
        try:
            assert isinstance(parse_arguments(tool, [word for word in given_words if word != "-"]), dict)
        except Failure as failure:
            assert failure.code is Code.INVALID

    check()


def test_a_token_that_gitea_sends_back_is_not_shown(project, mcp):
    token = project.gitea.tokens["member"]
    project.push({".env": f"GITEA_ACCESS_TOKEN={token}\n"})
    assert mcp.rows("get_file_contents", path=".env") == ["1\tGITEA_ACCESS_TOKEN=[token]"]


def test_an_unknown_tool_names_the_nearest(mcp):
    assert mcp.fails("get_isue").startswith('NOT_FOUND: There is no tool "get_isue". Nearest: get_issue')
