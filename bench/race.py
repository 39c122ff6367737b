"""Time for the ten jobs, beside Gitea's own server, whose program is named on the command line.

python -m bench.race --official PROGRAM
"""

import argparse
import base64
import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from bench.cost import DELAY, Cost, connect_ours, measure
from bench.jobs import ADDITION, JOBS, NOTES, REMARKS
from bench.measure import table, wired
from bench.routes import Caller, Ours
from bench.world import PULL
from lab.project import Project

COMPARED_JOBS = (0, 1, 2, 6, 7, 8)
NEW_LABELS = ("security", "priority/high")


class Official:
    """The cheapest routes of Gitea's own server. A missing method means that there is none."""

    def __init__(self, call: Caller) -> None:
        self.call = call

    def ask(self, tool: str, /, **arguments: object) -> Any:
        here = {} if "org" in arguments else {"owner": "acme", "repo": "stdlib"}
        text = self.call(tool, **here, **arguments)
        answer = json.loads(text) if text.startswith("{") else {}
        return answer.get("Result", answer)

    def line_comments(self, line_key: str) -> list[dict[str, object]]:
        return [{"path": path, line_key: line, "body": "Import it."} for path, line in REMARKS.items()]

    def longer_page(self, page: Mapping[str, str]) -> str:
        return base64.b64encode(base64.b64decode(page["content_base64"]) + ADDITION.encode()).decode()

    def list_issues(self) -> None:
        self.issues = [issue for page in (1, 2, 3) for issue in self.ask("list_repo_issues", page=page)]

    def read_thread(self) -> None:
        for tool in ("get_issue_by_index", "get_issue_comments_by_index"):
            self.ask(tool, index=7)

    def triage(self) -> None:
        """It replaces each issue's labels, which it knows from the first job."""
        labels = [*self.ask("list_repo_labels"), *self.ask("list_org_labels", org="acme")]
        [milestone] = self.ask("list_milestones")
        for issue in (issue for issue in self.issues if issue["number"] <= 10):
            names = {*issue["labels"], *NEW_LABELS} - {"needs triage"}
            self.ask("edit_issue", index=issue["number"], milestone=milestone["id"], assignees=["member"])
            ids = [label["id"] for label in labels if label["name"] in names]
            self.ask("replace_issue_labels", index=issue["number"], labels=ids)

    def explain_ci(self) -> None:
        self.ask("list_repo_pull_requests")
        [job] = self.ask("list_repo_action_jobs", status="failure")["jobs"]
        self.ask("get_repo_action_job_log_preview", job_id=job["id"], tail_lines=400)

    def review(self) -> None:
        for tool in ("get_pull_request_by_index", "get_issue_comments_by_index", "get_pull_request_diff"):
            self.ask(tool, index=PULL)
        for review in self.ask("list_pull_request_reviews", index=PULL):
            self.ask("list_pull_request_review_comments", index=PULL, review_id=review["id"])
        self.ask("create_pull_request_review", index=PULL, state="COMMENT", comments=self.line_comments("new_line_num"))

    def release(self) -> None:
        self.ask("get_tag", tag_name="v1.0.0")
        self.ask("list_repo_commits", sha="main", page=1, page_size=50)
        self.ask("create_release", tag_name="v1.1.0", target="main", title="v1.1.0", body=NOTES)

    def append_to_wiki(self) -> None:
        page = self.ask("get_wiki_page", pageName="Release-process")
        self.ask(
            "update_wiki_page", pageName="Release-process", title=page["title"], content_base64=self.longer_page(page)
        )


@contextmanager
def connect_peer(command: Sequence[str], project: Project, host: str) -> Iterator[Caller]:
    """Start a peer on the lab's Gitea, with its own home for its log. The command ends in the flag for the host."""
    token = project.gitea.tokens["owner"]
    with tempfile.TemporaryDirectory() as home:
        variables = {"HOME": home, "GITEA_HOST": host, "GITEA_ACCESS_TOKEN": token}
        with wired([*command, host], variables, stderr=subprocess.DEVNULL) as wire:
            yield wire.call


def median_costs(runs: Sequence[Sequence[Cost]]) -> list[Cost]:
    return [
        costs[0]._replace(seconds=statistics.median(cost.seconds for cost in costs))
        for costs in zip(*runs, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--official", metavar="PROGRAM", required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=DELAY, metavar="SECONDS")
    options = parser.parse_args()
    entrants = {
        "gitea-mcp-py": (Ours, connect_ours),
        "Gitea's own server": (Official, partial(connect_peer, [options.official, "-t", "stdio", "-H"])),
    }
    rounds = [[measure(*entrant, options.delay) for entrant in entrants.values()] for _ in range(options.rounds)]
    columns = [median_costs(runs) for runs in zip(*rounds, strict=True)]
    totals = [Cost(*map(sum, zip(*(costs[job] for job in COMPARED_JOBS), strict=True))) for costs in columns]

    def cell(cost: Cost) -> str:
        return f"{cost} / {cost.requests} / {cost.seconds:.2f}" if cost.calls else "no route"

    rows = [(job, *map(cell, costs)) for job, *costs in zip(JOBS, *columns, strict=True)]
    table(
        ["Calls / bytes / requests / seconds", *entrants], [*rows, ("The six without the CI log", *map(cell, totals))]
    )


if __name__ == "__main__":
    main()
