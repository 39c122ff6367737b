"""The plain requests in tests/data, each with the operations that would serve it."""

from lab.logs import DATA
from lab.session import Session

SETS = {"tuning": "api_requests.tsv", "held-out": "api_requests_held_out.tsv"}


def missed_requests(mcp: Session, group: str) -> tuple[list[str], int]:
    """Those without a right operation among search_api's first three, and how many were asked."""
    rows = [line.split("\t") for line in (DATA / SETS[group]).read_text(encoding="utf-8").splitlines()]
    missed = []
    for request, right in rows:
        found = [line.partition(": ")[0] for line in mcp.call("search_api", query=request).text.split("\n")[1:]]
        if set(right.split(" | ")).isdisjoint([line for line in found if not line.startswith(" ")][:3]):
            missed.append(request)
    return missed, len(rows)
