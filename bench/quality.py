"""How often search_api finds the right operation, and get_ci_status the cause."""

from bench.measure import table
from lab.logs import excerpt, samples
from lab.requests import SETS, missed_requests
from lab.server import running_gitea
from lab.session import in_memory


def run() -> None:
    rows = []
    with running_gitea() as gitea, in_memory(host=gitea.url) as mcp:
        for group in SETS:
            missed, asked = missed_requests(mcp, group)
            rows.append((f"search_api, {group} requests: right in the top three", f"{asked - len(missed)} of {asked}"))
    found = [sample.cause in excerpt(sample.lines) for sample in samples()]
    rows.append(("CI logs: the cause is in the excerpt", f"{sum(found)} of {len(found)}"))
    table(["", "Found"], rows)
