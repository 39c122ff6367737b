"""Random calls to every tool that writes, judged by plain git and REST. `python -m bench.model` is the long run."""

import subprocess
import sys
from pathlib import Path

import pytest

from lab.model import checks
from lab.model.clients import Clients
from lab.model.machine import Options, explore
from lab.model.manners import with_blanks, with_numbers
from lab.model.rules import RULES
from lab.model.rules.publishing import WriteWikiPage
from lab.model.stacks import explore_stacks
from lab.session import in_memory

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_random_writes_do_what_they_say_and_nothing_else(gitea, tmp_path):
    with Clients(gitea, tmp_path) as clients:
        findings = explore(clients, Options(seed=1, calls=40))
    assert not findings.reports, "\n\n".join(findings.reports)
    # A product that refused every call would break no check.
    usable = {rule.tool for rule in RULES if all(map(gitea.can, rule.needs))}
    assert {tool for tool, codes in findings.codes.items() if codes["success"]} == usable


@pytest.mark.exhaustive
def test_random_stacks_give_the_tree_that_git_gives(gitea, tmp_path):
    with Clients(gitea, tmp_path) as clients:
        found = explore_stacks(clients, Options(seed=1, calls=6))
    assert not found.reports, "\n\n".join(found.reports)
    assert any(name.startswith("merged (") for name in found.counts)


def test_every_tool_that_writes_has_a_rule():
    with in_memory() as mcp:
        writing = {tool.name for tool in mcp.ask("list_tools").tools if not tool.annotations.read_only_hint}
    assert {rule.tool for rule in RULES} == writing


def test_the_oracle_shares_no_code_with_the_product():
    script = "import sys, lab.model.checks, lab.model.rules; print('gitea_mcp_py' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.strip() == "False"


def test_blanks_and_numbers_reach_nested_objects():
    fields = {"tag": {"type": "string"}, "on": {"type": "boolean"}, "side": {"type": "string", "enum": ["a", "b"]}}
    items = {"type": "array", "items": {"type": "object", "properties": fields}}
    schema = {"type": "object", "properties": {"items": items, "more": items, "count": {"type": "integer"}}}
    arguments = {"items": [{"tag": "1.10"}]}
    filled = {"items": [{"tag": "1.10", "on": False, "side": "a"}], "more": [], "count": 0}
    assert with_blanks(arguments, schema) == filled
    assert with_numbers(arguments, schema) == {"items": [{"tag": 1.1}]}


@pytest.mark.parametrize(
    ("results", "pages", "broken"),
    [
        (["Updated"], {"Home": "old\n0"}, []),
        (["Updated"], {"Home": "old"}, [checks.FALSE_SUCCESS]),
        (["Updated"], {"Home": "old\n0", "Other": "new"}, [checks.SIDE_EFFECT]),
        (["CONFLICT: no"], {"Home": "old"}, []),
        (["CONFLICT: no"], {"Home": "old\n0"}, [checks.REFUSAL_WROTE]),
        (["PARTIAL: some"], {"Home": "old"}, []),
        (["PARTIAL: some"], {"Home": "old", "Other": "new"}, [checks.SIDE_EFFECT]),
        (["Updated", "Updated"], {"Home": "old\n1\n0"}, []),
        (["Updated", "Updated"], {"Home": "old\n1"}, [checks.NO_ORDER]),
    ],
)
def test_each_check_tells_a_true_result_from_a_false_one(results, pages, broken):
    class WorldWithoutGit:
        mirror = None

    outcomes = [
        checks.Outcome(WriteWikiPage(), {"title": "Home", "append": str(place)}, text != "Updated", text)
        for place, text in enumerate(results)
    ]
    before, after = ({"wiki": wiki, "unread": {}} for wiki in ({"Home": "old"}, pages))
    found = checks.find_violations(WorldWithoutGit(), outcomes, before, before, after)
    assert [violation.check for violation in found] == broken
