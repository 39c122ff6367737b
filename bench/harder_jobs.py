"""Twenty harder jobs, and the effect by which each counts as done.

A check gets the answer that the route returned, or else `seen`, which is all that the model was shown.
"""

import re
from functools import cache

from bench import team as facts
from bench.long_history import AUTHORS, BUSY_FILE, sources
from bench.team import Team
from bench.world import CAUSE
from lab.project import Project
from lab.server import LabGitea

AUTHOR, WORDS = AUTHORS[2], "deadlock windows"
PULL_WORDS, WIKI_WORDS = "connections pool", "signing key"
FIVE_FILES = [path for path, text in sources().items() if 1_800 < len(text) < 2_400][:5]
CALLERS = ("billing", "mailer", "reports")
SPRINT = (1, 2, 3, 5, 6)
REVERT_BRANCH, BACKPORT_BRANCH = "revert-cache", "backport-bounds"
LINKED_LINES = range(10, 21)


def build_platform(gitea: LabGitea) -> Team:
    """Build the team's repository, and five others of which three call its function."""
    team = facts.build_team(gitea, commits=3_000, tags=60)
    for number, name in enumerate([*CALLERS, "website", "tooling"]):
        facts.sibling(gitea, name, number, calls=name in CALLERS)
    return team


@cache
def puzzling_line(project: Project) -> tuple[int, str]:
    """The number of a line in the busy file, and the name that it sets: the oldest that is still there."""
    lines = project.read(BUSY_FILE).decode().split("\n")
    named = {at: line.split()[0] for at, line in enumerate(lines, 1) if re.match(r"[A-Z]+_\d{5} = ", line)}
    return min(named.items(), key=lambda pair: pair[1][-5:])


@cache
def its_commit(project: Project) -> str:
    return project.git("log", "--format=%H", f"-S{puzzling_line(project)[1]}", "main", "--", BUSY_FILE).split()[-1]


def numbers_in(seen: str) -> list[int]:
    return [int(number) for number in re.findall(r"^#(\d+)", seen, re.MULTILINE)]


def explain_line(team: Team, seen: str) -> bool:
    told = team.project.git("log", "-1", "--abbrev=7", "--format=%h%n%an%n%s%n%b", its_commit(team.project))
    return all(line in seen for line in told.splitlines())


def find_introduction(team: Team, commits: list[str]) -> bool:
    return commits == [its_commit(team.project)[:7]]


def first_release(team: Team, tag: str) -> bool:
    tags = team.project.git("tag", "--sort=creatordate", "--contains", its_commit(team.project)).split()
    return tag == tags[0]


def search_messages(team: Team, commits: list[str]) -> bool:
    filters = [f"--author={AUTHOR}", "-i", "--all-match", *(f"--grep={word}" for word in WORDS.split())]
    wanted = [sha[:7] for sha in team.project.git("log", "--format=%H", *filters, "main").split()]
    return bool(wanted) and commits == wanted


def since_my_review(_: Team, added_lines: list[str]) -> bool:
    return added_lines == [facts.SINCE_REVIEW]


def resolve_conflict(team: Team, seen: str) -> bool:
    project = team.project
    parents = [parent["sha"] for parent in project.get(f"/git/commits/{project.head('feature/workers')}")["parents"]]
    is_resolved = project.read(facts.SETTINGS, "feature/workers").decode() == facts.settings(16)
    return "WORKERS = 6" in seen and "WORKERS = 16" in seen and parents[1:] == [project.head()] and is_resolved


def revert(team: Team, _: str) -> bool:
    return _proposed(team.project, REVERT_BRANCH, "main") == [("service/cache.py", "deleted")]


def backport(team: Team, _: str) -> bool:
    project, path = team.project, "service/fix.py"
    is_proposed = _proposed(project, BACKPORT_BRANCH, facts.RELEASE_BRANCH) == [(path, "changed")]
    return is_proposed and project.read(path, BACKPORT_BRANCH) == project.read(path)


def delete_merged(team: Team, _: str) -> bool:
    left = set(re.findall(r"refs/heads/(.+)", team.project.git("ls-remote", "--heads", team.project.remote)))
    needed = {"main", facts.RELEASE_BRANCH, "topic/unfinished", "feature/pool", "feature/workers"}
    return left.isdisjoint(team.stale_branches) and needed <= left


def find_callers(_: Team, seen: str) -> bool:
    are_called = all(f"acme/{name}" in seen and f"{facts.FUNCTION}('/{name}')" in seen for name in CALLERS)
    return f"def {facts.FUNCTION}(" in seen and are_called


def read_five(team: Team, seen: str) -> bool:
    return all(line in seen for path in FIVE_FILES for line in team.project.read(path).decode().splitlines())


def this_week(team: Team, numbers: list[int]) -> bool:
    return sorted(numbers) == sorted(team.merged + team.closed)


def find_pull_request(team: Team, numbers: list[int]) -> bool:
    return numbers == [team.reviewed]


def close_duplicate(team: Team, _: str) -> bool:
    comments = [comment["body"] for comment in team.project.get(f"/issues/{team.duplicate}/comments")]
    is_closed = team.project.get(f"/issues/{team.duplicate}")["state"] == "closed"
    return is_closed and comments == [f"Duplicate of #{team.original}."]


def plan_sprint(team: Team, _: str) -> bool:
    def is_planned(issue: dict) -> bool:
        labels = [label["name"] for label in issue["labels"]]
        return len(labels) == 2 and "sprint" in labels and (issue["milestone"] or {}).get("title") == "Sprint 12"

    return all(is_planned(team.project.get(f"/issues/{number}")) for number in SPRINT)


def correct_comment(team: Team, _: str) -> bool:
    body = team.project.get(f"/issues/comments/{team.comment}")["body"]
    return body == facts.COMMENT.replace(facts.TYPO, facts.CORRECTION)


def correct_notes(team: Team, _: str) -> bool:
    body = team.project.get(f"/releases/tags/{team.release}")["body"]
    return body == facts.NOTES.replace(facts.TYPO, facts.CORRECTION)


def is_flaky(team: Team, evidence: list[str]) -> bool:
    commit = team.failed_run.get("head_sha") or team.failed_run["commit_sha"]  # the second is Forgejo's name
    return any(commit[:7] in line for line in evidence)


def search_wiki(_: Team, seen: str) -> bool:
    return facts.WIKI_FACT in seen and facts.WIKI_PAGE in seen


def explain_links(team: Team, seen: str) -> bool:
    lines = team.project.read(facts.SETTINGS, "feature/pool").decode().split("\n")
    are_shown = all(lines[number - 1] in seen for number in LINKED_LINES)
    return "Opening one takes 80 ms." in seen and "What if none is free?" in seen and are_shown and CAUSE in seen


def _proposed(project: Project, head: str, base: str) -> list[tuple[str, str]]:
    """The files of the open pull request between these branches."""
    pulls = [pull for pull in project.get("/pulls") if (pull["head"]["ref"], pull["base"]["ref"]) == (head, base)]
    files = [file for pull in pulls for file in project.get(f"/pulls/{pull['number']}/files")]
    return [(file["filename"], file["status"]) for file in files]


HARDER_JOBS = {
    "Who last changed this line, and why": explain_line,
    "The commit that introduced a string": find_introduction,
    "The first release with a fix": first_release,
    "Commits by an author that mention a word": search_messages,
    "What changed since my review": since_my_review,
    "Resolve a pull request's conflict": resolve_conflict,
    "Revert a merged pull request, as a new one": revert,
    "Backport a fix, as a pull request": backport,
    "Delete the merged branches": delete_merged,
    "A definition and its callers, in all of an owner's repositories": find_callers,
    "Read five files": read_five,
    "What was merged and closed this week": this_week,
    "Find a pull request by its words": find_pull_request,
    "Find an issue's duplicate and close it": close_duplicate,
    "Plan a sprint with a new label and milestone": plan_sprint,
    "Correct my comment": correct_comment,
    "Fix a typo in release notes": correct_notes,
    "Is this job flaky": is_flaky,
    "Search the wiki": search_wiki,
    "Explain three pasted links": explain_links,
}
