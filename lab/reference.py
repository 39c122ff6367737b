"""`uv run python -m lab.reference` writes docs/tools.md from what the server lists."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mcp.types import Tool

from gitea_mcp_py.tools import all_tools
from lab.session import in_memory

REFERENCE = Path(__file__).parents[1] / "docs" / "tools.md"
OPENING = """\
# Tools, resources and prompts

<!-- Generated: uv run python -m lab.reference -->

**Bold** arguments are required. An argument such as `number` is not bold if a pasted link can supply it.
An optional choice defaults to its first value.
[Results and limits](results.md) has the rules that every tool shares.
"""


def listed_tools() -> list[Tool]:
    with in_memory() as mcp:
        return mcp.ask("list_tools").tools


def reference() -> str:
    parts = [OPENING]
    for tool, listed in zip(all_tools(), listed_tools(), strict=True):
        facts = (
            f"{listed.title}. It {tool.effect.name.lower()}. Toolset: {f'`{tool.toolset}`' if tool.toolset else 'any'}."
        )
        parts.append(f"## {tool.name}\n\n{facts}\n\n{_escaped(listed.description)}\n")
        if rows := list(_rows(listed.input_schema)):
            parts.append("\n".join(["| Argument | Type | Notes |", "| --- | --- | --- |", *rows, ""]))
    with in_memory() as mcp:
        resources = [(found.uri, found.description) for found in mcp.ask("list_resources").resources]
        templates = mcp.ask("list_resource_templates").resource_templates
        prompts = mcp.ask("list_prompts").prompts
    resources += [(found.uri_template, found.description) for found in templates]
    parts.append("## Resources\n\nEach part of an address can be completed.\n")
    parts.append("".join(f"- `{address}`: {about}\n" for address, about in resources))
    parts.append("## Prompts\n")
    parts.append("".join(f"- `{p.name}({', '.join(a.name for a in p.arguments)})`: {p.description}\n" for p in prompts))
    return "\n".join(parts)


def _rows(schema: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, about in schema["properties"].items():
        if name != "cursor":
            item = about.get("items", about)
            kind = "list of " * ("items" in about) + (", ".join(item.get("enum", ())) or item["type"])
            default = f"default: {str(about['default']).lower()}" if "default" in about else ""
            notes = _escaped("; ".join(filter(None, (about.get("description"), default))))
            mark = "**" if name in schema.get("required", ()) else ""
            yield f"| {mark}`{prefix}{name}`{mark} | {kind} | {notes} |"
            if "properties" in item:
                yield from _rows(item, f"{prefix}{name}[].")


def _escaped(text: str) -> str:
    return text.replace("*", r"\*").replace("<", r"\<")


if __name__ == "__main__":
    REFERENCE.write_text(reference(), encoding="utf-8", newline="\n")
