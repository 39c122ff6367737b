"""How often search_api finds the right operation."""

from bench.measure import table
from lab.requests import SETS, missed_requests
from lab.server import running_gitea
from lab.session import in_memory


def run() -> None:
    rows = []
    with running_gitea() as gitea, in_memory(host=gitea.url) as mcp:
        for group in SETS:
            missed, asked = missed_requests(mcp, group)
            rows.append((f"search_api, {group} requests: right in the top three", f"{asked - len(missed)} of {asked}"))
    table(["", "Found"], rows)
