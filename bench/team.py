"""A team at work on a long history: pull requests in every state, old branches, runs, a wiki and releases."""

import base64
import random
import time
from dataclasses import dataclass

from bench.long_history import BUSY_FILE, CAUSES, TOPICS, push_onto, sources, write_history
from bench.world import CAUSE, source
from lab.project import Project, eventually
from lab.runner import Runner, workflow
from lab.server import LabGitea

ISSUES, OLD_BRANCHES, WIKI_PAGES, RUNS = 120, 12, 12, 6
SETTINGS = "service/settings.py"
RELEASE_BRANCH = "release/1.x"
FUNCTION = "fetch_with_backoff"
REVIEWED, SINCE_REVIEW, FROM_THE_BASE = "POOL_SIZE = 8", "POOL_TIMEOUT = 30", "LOG_FORMAT = 'json'"
TYPO, CORRECTION = "recieve", "receive"
COMMENT = f"I can reproduce it: the workers never {TYPO} the signal.\n\n```python\n{source('sched.py')[:600]}\n```"
NOTES = "".join(f"- Fix the {topic} with {cause}\n" for topic in TOPICS for cause in CAUSES) + f"- Clients {TYPO} it"
WIKI_FACT = "Rotate the signing key every ninety days."
WIKI_PAGE = "Runbook 7"


@dataclass(frozen=True)
class Team:
    project: Project
    duplicate: int
    original: int
    comment: int
    """The member's own, with a typo."""
    reviewed: int
    """A pull request that has moved on since the member's review, and has taken in its base."""
    conflicting: int
    regretted: int
    """Merged by a merge commit."""
    fix: int
    """Squashed."""
    merged: list[int]
    """Those of this week."""
    closed: list[int]
    """The issues of this week."""
    stale_branches: list[str]
    release: str
    failed_run: dict


def build_team(gitea: LabGitea, commits: int, tags: int) -> Team:
    project = Project(gitea, "platform")
    write_history(project, commits, tags)
    files = {SETTINGS: settings(), ".gitea/workflows/ci.yml": workflow("lint", "test", on="[workflow_dispatch]")}
    files["service/net.py"] = f"{source('netrc.py')}\n\ndef {FUNCTION}(url, tries=3):\n    return url\n"
    files["service/fix.py"] = source("bisect.py")
    project.commit(files, "Add the service")
    project.publish()
    release = project.git("describe", "--abbrev=0").strip()
    push_onto(project, RELEASE_BRANCH, {"VERSION": "1.0\n"}, "Start the release branch", start="main")

    closed = _issues(project)
    original = project.issue("Scheduler hangs on shutdown when a job is still queued", body=COMMENT[:60])
    duplicate = project.issue("Shutdown never finishes: the scheduler hangs with queued jobs", body="Since Monday.")
    old = [_merged(project, f"chore/old-{number}", {f"notes/{number}.md": "Done.\n"}) for number in range(2)]
    _backdate(project, old)
    regretted = _merged(project, "feature/cache", {"service/cache.py": source("linecache.py")}, "Cache source lines")
    fixed = {"service/fix.py": source("bisect.py").replace("lo < 0", "lo < 0 or lo > len(a)")}
    fix = _merged(project, "fix/bounds", fixed, "Reject a lower bound past the end", style="squash")
    stale = [f"topic/done-{number}" for number in range(OLD_BRANCHES - 4)]
    tips = project.git("rev-list", "--first-parent", f"--max-count={len(stale)}", "main~3").split()
    project.git("push", "--quiet", project.remote, *map("{}:refs/heads/{}".format, tips, stale))
    push_onto(project, "topic/unfinished", {"notes/idea.md": "Later.\n"}, "Note an idea", start="main")

    reviewed, conflicting = _open_pull_requests(project)
    _wiki(project)
    project.api("POST", "/releases", {"tag_name": release, "name": release, "body": NOTES})
    return Team(
        project,
        duplicate=duplicate,
        original=original,
        comment=project.comment(original, COMMENT, "member"),
        reviewed=reviewed,
        conflicting=conflicting,
        regretted=regretted,
        fix=fix,
        merged=[regretted, fix],
        closed=closed,
        stale_branches=[*stale, "chore/old-0", "chore/old-1", "feature/cache", "fix/bounds"],
        release=release,
        failed_run=_runs(project),
    )


def settings(workers: int = 4) -> str:
    return f"{source('colorsys.py')}\nWORKERS = {workers}\n\n{source('keyword.py')}"


def sibling(gitea: LabGitea, name: str, number: int, *, calls: bool) -> Project:
    """Another repository of the organisation, with forty modules."""
    project = Project(gitea, name)
    files = dict(random.Random(number).sample(sorted(sources().items()), 40))
    if calls:
        files["client.py"] = f"from service import net\n\nanswer = net.{FUNCTION}('/{name}')\n"
    project.push(files, "Start")
    return project


def complaint(choice: random.Random) -> tuple[str, str]:
    """An issue's title and body."""
    path = choice.choice(list(sources()))
    title = f"{path.rpartition('/')[2]}: wrong {choice.choice(TOPICS)} with {choice.choice(CAUSES)}"
    return title, f"Seen in `{path}` on Linux.\n\n```python\n{sources()[path][:500]}\n```"


def _issues(project: Project) -> list[int]:
    kinds, choice = project.label("bug", "enhancement", "docs"), random.Random(1)
    project.api("POST", "/milestones", {"title": "Backlog"})
    for number in range(1, ISSUES + 1):
        title, body = complaint(choice)
        project.issue(title, body=body, labels=[kinds[number % 3]], closed=number % 4 == 0)
    closed = list(range(4, ISSUES + 1, 4))
    _backdate(project, closed[:-6])
    return closed[-6:]


def _backdate(project: Project, numbers: list[int]) -> None:
    then, repo = int(time.time()) - 60 * 86_400, project.get()["id"]
    chosen = f"repo_id = {repo} AND `index` IN ({', '.join(map(str, numbers))})"
    project.gitea.sql(
        f"UPDATE issue SET created_unix = {then}, updated_unix = {then}, closed_unix = {then} WHERE {chosen}",
    )
    issues = f"SELECT id FROM issue WHERE {chosen}"
    project.gitea.sql(f"UPDATE pull_request SET merged_unix = {then} WHERE issue_id IN ({issues})")


def _merged(
    project: Project, branch: str, files: dict[str, str], title: str = "Add a note", style: str = "merge"
) -> int:
    push_onto(project, branch, files, title, start="main")
    number = project.pull(branch, title)
    path = f"/repos/{project.name}/pulls/{number}/merge"
    eventually(lambda: project.gitea.request("POST", path, {"Do": style}).is_success)
    return number


def _open_pull_requests(project: Project) -> tuple[int, int]:
    pool = f"{source('queue.py')[:1500]}\n{REVIEWED}\n{source('queue.py')[1500:3000]}\n"
    push_onto(project, "feature/pool", {"service/pool.py": pool}, "Add a pool", start="main")
    reviewed = project.pull("feature/pool", "Share connections through a pool", body="Opening one takes 80 ms.")
    remark = {"path": "service/pool.py", "new_position": 3, "body": "What if none is free?"}
    review = {"event": "REQUEST_CHANGES", "body": "It needs a time limit.", "comments": [remark]}
    project.api("POST", f"/pulls/{reviewed}/reviews", review, user="member")

    push_onto(project, "feature/workers", {SETTINGS: settings(16)}, "Use sixteen workers", start="main")
    conflicting = project.pull("feature/workers", "Use sixteen workers", user="member")
    base = {SETTINGS: settings(6), "service/log.py": f"{FROM_THE_BASE}\n"}
    push_onto(project, "main", base | {BUSY_FILE: project.read(BUSY_FILE) + b"# End\n"}, "Tune the service")

    project.api("POST", f"/pulls/{reviewed}/update")
    head = push_onto(project, "feature/pool", {"service/pool.py": f"{pool}{SINCE_REVIEW}\n"}, "Limit the wait")
    project.status(head, "build", "success")
    eventually(lambda: project.get(f"/git/refs/pull/{reviewed}/head")[0]["object"]["sha"] == head)
    eventually(lambda: project.get(f"/pulls/{reviewed}")["mergeable"])
    return reviewed, conflicting


def _wiki(project: Project) -> None:
    for number, text in enumerate(list(sources().values())[:WIKI_PAGES]):
        title = f"Runbook {number}"
        page = f"# {title}\n\n```python\n{text[:3000]}\n```\n\n{WIKI_FACT if title == WIKI_PAGE else ''}\n"
        project.api("POST", "/wiki/new", {"title": title, "content_base64": base64.b64encode(page.encode()).decode()})


def _runs(project: Project) -> dict:
    """On one commit, `test` fails in every third run. Gives the last run, which is one of those."""
    runner = Runner(project)
    passing = [f"test/test_mod{number // 100}.py::test_case_{number} PASSED" for number in range(2_000)]
    for number in range(1, RUNS + 1):
        project.api("POST", "/actions/workflows/ci.yml/dispatches", {"ref": "main"})
        test = ("success", passing) if number % 3 else ("failure", [*passing, CAUSE, "1 failed, 2000 passed"])
        runner.run(lint=("success", ["All checks passed!"]), test=test)
    return max(project.get("/actions/runs")["workflow_runs"], key=lambda run: run["id"])
