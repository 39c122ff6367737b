"""The tool list without the tools' code, which is loaded at the first call. That saves a tenth of the start."""

import hashlib
import importlib.util
import json
from contextlib import suppress
from pathlib import Path

import gitea_mcp_py
from gitea_mcp_py.toolkit.tool import Card, Effect
from gitea_mcp_py.tools import all_tools

PACKAGE = Path(gitea_mcp_py.__file__).parent
KEPT = Path(importlib.util.cache_from_source(__file__)).with_suffix(".json")


def catalogue() -> list[Card]:
    """It is kept beside the bytecode, and like that is made anew when a source file has changed."""
    stamp = _stamp_of_the_source()
    with suppress(OSError, ValueError, LookupError, TypeError):
        cards = json.loads(KEPT.read_bytes())[stamp]
        return [Card(**card | {"effect": Effect[card["effect"]]}) for card in cards]
    made = [tool.card for tool in all_tools()]
    with suppress(OSError):
        KEPT.write_text(json.dumps({stamp: [card._asdict() | {"effect": card.effect.name} for card in made]}), "utf-8")
    return made


def _stamp_of_the_source() -> str:
    files = [(str(path), (stat := path.stat()).st_mtime_ns, stat.st_size) for path in sorted(PACKAGE.rglob("*.py"))]
    return hashlib.sha256(repr(files).encode()).hexdigest()
