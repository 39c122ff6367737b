"""Time for the ten jobs, beside the Go servers, whose programs are named on the command line.

python -m bench.race --official PROGRAM --forgejo-mcp PROGRAM
"""

import argparse
import base64
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from bench.cost import DELAY, Cost, measure
from bench.jobs import ADDITION, JOBS, NOTES, REMARKS
from bench.measure import OURS, Wire, table, variables_for, wired
from bench.routes import Caller, Ours
from bench.world import PULL
from lab.project import Project
from lab.server import running_gitea

# Places in JOBS. All three servers finish the six, and the CI log needs an API that not every server has.
SIX_JOBS = (0, 1, 2, 6, 7, 8)
CI_JOB = 5
STARTS = 5
NEW_LABELS = ("security", "priority/high")


class GoServer:
    """The cheapest routes of a peer. A missing method means that there is none."""

    def __init__(self, call: Caller) -> None:
        self.call = call

    def ask(self, tool: str, /, **arguments: object) -> Any:
        here = {} if "org" in arguments else {"owner": "acme", "repo": "stdlib"}
        text = self.call(tool, **here, **arguments)
        answer = json.loads(text) if text.startswith("{") else {"Result": text}
        return answer.get("Result", answer)

    def line_comments(self, line_key: str) -> list[dict[str, object]]:
        return [{"path": path, line_key: line, "body": "Import it."} for path, line in REMARKS.items()]


class Official(GoServer):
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
        with suppress(AssertionError):  # not every server has this API, and the job then counts as not done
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
        longer = base64.b64encode(base64.b64decode(page["content_base64"]) + ADDITION.encode()).decode()
        self.ask("update_wiki_page", pageName="Release-process", title=page["title"], content_base64=longer)


class ForgejoMcp(GoServer):
    """Its resources need more requests than its tools, so the tools are used.

    It cannot read Gitea's list of jobs, so it has no route to a job's log.
    """

    def list_issues(self) -> None:
        for page in (1, 2, 3):
            self.ask("list_repo_issues", type="issues", limit=50, page=page)

    def read_thread(self) -> None:
        for tool in ("get_issue_by_index", "list_issue_comments"):
            self.ask(tool, index=7)

    def triage(self) -> None:
        ids = {label["name"]: str(label["id"]) for label in self.ask("list_repo_labels")}
        [milestone] = self.ask("list_repo_milestones")
        for number in range(1, 11):
            self.ask("remove_issue_labels", index=number, labels=ids["needs triage"])
            self.ask("add_issue_labels", index=number, labels=",".join(ids[name] for name in NEW_LABELS))
            self.ask("update_issue", index=number, milestone=str(milestone["id"]), assignees="member")

    def review(self) -> None:
        for tool in ("get_pull_request_by_index", "list_issue_comments", "get_pull_request_diff"):
            self.ask(tool, index=PULL)
        for review in self.ask("list_pull_reviews", index=PULL):
            self.ask("list_pull_review_comments", index=PULL, id=review["id"])
        comments = json.dumps(self.line_comments("new_position"))
        self.ask("create_pull_review", index=PULL, state="COMMENT", body="See the lines.", comments=comments)

    def release(self) -> None:
        self.ask("get_repo_tree", ref="v1.0.0", page=1, limit=1)  # it has no tool for a tag
        self.ask("list_repo_commits", sha="main", page=1, limit=50)
        self.ask("create_release", tag_name="v1.1.0", target_commitish="main", name="v1.1.0", body=NOTES)

    def append_to_wiki(self) -> None:
        page = self.ask("get_wiki_page", page_name="Release-process")
        longer = page["content"].rstrip("\n") + f"\n{ADDITION}"
        self.ask("update_wiki_page", page_name="Release-process", title=page["title"], content=longer)


class Entrant(NamedTuple):
    routes: type
    command: Sequence[str]
    """A peer's ends in its flag for the host. Ours is empty."""
    who_am_i: str

    @contextmanager
    def start(self, project: Project, host: str) -> Iterator[Wire]:
        """Start the server on the lab's Gitea. A peer gets a home of its own, for its log."""
        if not self.command:
            with wired(OURS, variables_for(project, host=host)) as wire:
                yield wire
            return
        token = project.gitea.tokens["owner"]
        with tempfile.TemporaryDirectory() as home:
            variables = {"HOME": home, "GITEA_HOST": host, "GITEA_ACCESS_TOKEN": token, "FORGEJO_ACCESS_TOKEN": token}
            with wired([*self.command, host], variables, stderr=subprocess.DEVNULL) as wire:
                yield wire

    @contextmanager
    def connect(self, project: Project, host: str) -> Iterator[Caller]:
        with self.start(project, host) as wire:
            yield lambda tool, /, **arguments: wire.attempt(tool, **arguments).text

    def first_result(self, project: Project) -> tuple[float, float]:
        """Return the seconds from its spawn to its first result, and its megabytes then."""
        started = time.perf_counter()
        with self.start(project, project.gitea.url) as wire:
            wire.call(self.who_am_i)
            return time.perf_counter() - started, wire.megabytes


def median_costs(runs: Sequence[Sequence[Cost]]) -> list[Cost]:
    return [
        costs[0]._replace(seconds=statistics.median(cost.seconds for cost in costs))
        for costs in zip(*runs, strict=True)
    ]


def report_jobs(columns: Mapping[str, Sequence[Cost]]) -> None:
    """Print each job's cost, and our time against the fastest peer that finishes it. The first column is ours."""

    def row(name: str, costs: Sequence[Cost]) -> list[str]:
        ours, *peers = costs
        cells = [f"{cost} / {cost.requests} / {cost.seconds:.2f}" if cost.calls else "no route" for cost in costs]
        times = [peer.seconds for peer in peers if peer.calls and peer.is_done]
        return [name, *cells, f"{ours.seconds / min(times):.2f}" if times and ours.is_done else ""]

    def total(costs: Sequence[Cost]) -> Cost:
        six = [costs[job] for job in SIX_JOBS]
        return Cost(*map(sum, zip(*six, strict=True)))._replace(is_done=all(cost.is_done for cost in six))

    names = list(JOBS)
    rows = [row(names[job], [costs[job] for costs in columns.values()]) for job in SIX_JOBS]
    rows.append(row("These six", [*map(total, columns.values())]))
    rows.append(row(names[CI_JOB], [costs[CI_JOB] for costs in columns.values()]))
    table(["Calls / bytes / requests / seconds", *columns, "Against the faster peer"], rows)
    print(f"Our requests for the ten jobs: {sum(cost.requests for cost in next(iter(columns.values())))}\n")


def report_starts(entrants: Mapping[str, Entrant]) -> None:
    with running_gitea() as gitea:
        project = Project(gitea, "empty")
        rounds = [[entrant.first_result(project) for entrant in entrants.values()] for _ in range(STARTS)]
    medians = [map(statistics.median, zip(*starts, strict=True)) for starts in zip(*rounds, strict=True)]
    cells = [f"{seconds * 1000:.0f} ms, {megabytes:.0f} MB" for seconds, megabytes in medians]
    table(["", *entrants], [("Spawn to the first result", *cells)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--official", metavar="PROGRAM")
    parser.add_argument("--forgejo-mcp", metavar="PROGRAM")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=DELAY, metavar="SECONDS")
    options = parser.parse_args()
    entrants = {"gitea-mcp-py": Entrant(Ours, (), "get_me")}
    if options.official:
        entrants["Gitea's own server"] = Entrant(Official, [options.official, "-t", "stdio", "-H"], "get_my_user_info")
    if options.forgejo_mcp:
        command = [options.forgejo_mcp, "--transport", "stdio", "--url"]
        entrants["forgejo-mcp"] = Entrant(ForgejoMcp, command, "get_my_user_info")
    rounds = [
        [measure(entrant.routes, entrant.connect, options.delay) for entrant in entrants.values()]
        for _ in range(options.rounds)
    ]
    report_jobs(dict(zip(entrants, map(median_costs, zip(*rounds, strict=True)), strict=True)))
    report_starts(entrants)


if __name__ == "__main__":
    main()
