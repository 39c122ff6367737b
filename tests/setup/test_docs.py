"""The README's examples are what the sandbox answers, and every link between the pages leads somewhere."""

import json
import re
from pathlib import Path

import pytest

from lab.sandbox import sample_project
from lab.server import running_gitea

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^> (\w+) (\{.*\})\n((?:[^>`].*\n)+)", re.MULTILINE)


def without_ids(text):
    return re.sub(r"\b[0-9a-f]{10}\b", "SHA", text)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.needs("serve logs by id")
def test_the_readme_shows_what_the_sandbox_answers(connect):
    examples = EXAMPLE.findall((ROOT / "README.md").read_text(encoding="utf-8"))
    assert len(examples) == 4
    with running_gitea() as gitea:  # of its own, since one example counts all of the organisation's issues
        mcp = connect(sample_project(gitea), "owner")
        for tool, arguments, shown in examples:
            result = without_ids(mcp.succeeds(tool, **json.loads(arguments)))
            for part in without_ids(shown).split("…"):
                assert part.strip() in result


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
