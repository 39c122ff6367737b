"""Whatever an author writes works, or fails at import with its cause."""

import re
import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from pydantic import Field

from gitea_mcp_py import tools
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.tool import Takes, tool

GUIDE = Path(__file__).parents[2] / "DEVELOPMENT.md"


@dataclass(frozen=True)
class Span:
    hours: Annotated[float, Field(gt=0)]


@tool(title="Weigh", toolset=None)
async def weigh(call: Call, ratio: float, count: Annotated[int, Field(le=100)] = 0, span: Span | None = None) -> str:
    """Gives its arguments back."""
    return repr((ratio, count, span))


def offer(monkeypatch, declared):
    monkeypatch.setattr("gitea_mcp_py.server.build.all_tools", lambda: declared)
    monkeypatch.setattr("gitea_mcp_py.server.adapter.all_tools", lambda: declared)


def test_a_float_and_a_bound_work(project, connect, monkeypatch):
    offer(monkeypatch, [weigh])
    mcp = connect(project)
    assert mcp.ask("list_tools").tools[0].input_schema["properties"]["count"] == {"type": "integer", "maximum": 100}
    assert mcp.weigh(ratio="0.5", count=100, span={"hours": 2}) == "(0.5, 100, Span(hours=2.0))"
    assert mcp.fails("weigh", ratio="half") == 'INVALID: ratio must be a number, not "half".'
    assert mcp.fails("weigh", ratio=1, count=101) == "INVALID: count: Input should be less than or equal to 100."
    assert "greater than 0" in mcp.fails("weigh", ratio=1, span={"hours": 0})


@pytest.mark.parametrize(
    "hint", [dict, dict[str, str], Any, list, int | str, bytes, Annotated[str, Field(max_length=3)]], ids=str
)
def test_a_type_without_a_flat_schema_fails_at_once(hint):
    async def broken(call: Call, value: hint) -> str:
        """Never offered."""

    with pytest.raises(TypeError, match=r"^broken\.value: "):
        tool(title="Broken", toolset=None)(broken)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"toolset": "isue"}, "toolset must be one of"),
        ({"replaces": ["R/labels"]}, "methods and a path"),
        ({"links": Takes(LinkKind.ISSUE, number="issue")}, "names the argument issue"),
        ({"links": Takes(LinkKind.ISSUE)}, "gives `number`, which it lacks"),
        ({"links": LinkKind.ISSUE}, "is Takes"),
    ],
)
def test_a_wrong_declaration_fails_at_once(wrong, message):
    with pytest.raises(TypeError, match=message):
        tool(**{"title": "Weigh", "toolset": None} | wrong)(weigh.run)


@pytest.mark.parametrize(("hint", "default"), [(bool, True), (Literal["open", "all"], "all")], ids=["bool", "choice"])
def test_a_default_that_a_blank_would_override_fails_at_once(hint, default):
    async def broken(call: Call, value: hint = default) -> str:
        """Never offered."""

    with pytest.raises(TypeError, match="must mean the default"):
        tool(title="Broken", toolset=None)(broken)


@pytest.mark.parametrize("example", [0, 1], ids=["reading", "writing"])
def test_each_example_of_the_guide_is_one_file_and_one_test(project, connect, tmp_path, monkeypatch, example):
    blocks = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    source, test = blocks[2 * example : 2 * example + 2]
    (tmp_path / f"example_{example}.py").write_text(source, encoding="utf-8")
    (tmp_path / "its_test.txt").write_text(test, encoding="utf-8")
    monkeypatch.setattr(tools, "__path__", [*tools.__path__, str(tmp_path)])
    offer(monkeypatch, tools.all_tools.__wrapped__())
    [check] = [value for name, value in runpy.run_path(tmp_path / "its_test.txt").items() if name.startswith("test_")]
    check(project, connect(project))
