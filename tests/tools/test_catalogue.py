"""Rules over the whole tool list."""

import json
from pathlib import Path

import pytest

from gitea_mcp_py.config.flags import variable_name
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.errors import Code
from gitea_mcp_py.gitea.policy.operations import TOOLSETS
from gitea_mcp_py.server.build import INSTRUCTIONS
from gitea_mcp_py.tools import all_tools
from lab.reference import REFERENCE, listed_tools, reference

MOST_TOOLS, MOST_BYTES = 49, 35_000
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def tools():
    return listed_tools()


def test_the_list_fits_its_budget(tools):
    shown = [{"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema} for tool in tools]
    assert len(tools) <= MOST_TOOLS
    assert len(json.dumps(shown, separators=(",", ":")).encode()) + len(INSTRUCTIONS.encode()) <= MOST_BYTES


def test_schemas_are_flat(tools):
    def check(schema):
        assert schema.keys() <= {
            "type",
            "enum",
            "description",
            "default",
            "minimum",
            "maximum",
            "exclusiveMinimum",
            "exclusiveMaximum",
            "items",
            "properties",
            "required",
        }
        assert isinstance(schema["type"], str)
        if schema["type"] == "array":
            check(schema["items"])
        if schema["type"] == "object":
            for inner in schema["properties"].values():
                check(inner)

    for tool in tools:
        check(tool.input_schema)


def test_titles_scopes_and_annotations(tools):
    assert {tool.toolset for tool in all_tools()} <= {*TOOLSETS, None}
    for tool in tools:
        assert tool.title and tool.output_schema is None
        assert tool.annotations.read_only_hint == (
            tool.name.startswith(("get_", "list_", "search_", "compare_")) or tool.name in ("api_read", "blame")
        )


def test_the_reference_is_current():
    """It is also the snapshot of the tool list."""
    assert REFERENCE.read_text(encoding="utf-8") == reference(), "Run: uv run python -m lab.reference"


@pytest.mark.parametrize(
    ("page", "names"),
    [("configuration.md", [*map(variable_name, Settings.model_fields), *TOOLSETS]), ("troubleshooting.md", list(Code))],
)
def test_every_setting_and_error_code_is_documented(page, names):
    text = (DOCS / page).read_text(encoding="utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []
