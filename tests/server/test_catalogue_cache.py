import subprocess
import sys

import pytest

from gitea_mcp_py.server import catalogue
from gitea_mcp_py.tools import all_tools

START = """
import sys
from pathlib import Path
from gitea_mcp_py.server import catalogue
catalogue.KEPT = Path(sys.argv[1])
print(len(catalogue.catalogue()), "gitea_mcp_py.tools.pulls.merge" in sys.modules)
"""


def test_a_second_start_lists_the_tools_without_loading_them(tmp_path):
    command = [sys.executable, "-c", START, str(tmp_path / "kept.json")]
    starts = [subprocess.check_output(command, text=True).split() for _ in range(2)]
    assert starts == [[str(len(all_tools())), "True"], [str(len(all_tools())), "False"]]


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"another source": []}'])
def test_what_is_kept_equals_the_tools_and_damage_is_mended(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(catalogue, "KEPT", tmp_path / "kept.json")
    catalogue.KEPT.write_text(damage, encoding="utf-8")
    cards = [tool.card for tool in all_tools()]
    assert catalogue.catalogue() == cards
    monkeypatch.setattr(catalogue, "all_tools", None)
    assert catalogue.catalogue() == cards
