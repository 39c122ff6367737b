"""The peers' routes through jobs 61 to 68."""

import statistics
from collections import Counter
from datetime import datetime
from functools import cache

from bench.lead_jobs import TEAM
from bench.peers.common import Peer, days_ago
from bench.peers.forgejo_mcp import ForgejoMcp
from bench.peers.gitea_mcp import GiteaMcp
from lab.project import Project

THE_TEAM = f"{TEAM}/"


def ask_who_is_overloaded(peer: Peer, _: Project) -> dict[str, int]:
    return Counter(user for issue in peer.at(THE_TEAM).list_plans() for user in issue.get("assignees", ()))


def ask_for_the_burndown(peer: ForgejoMcp, _: Project) -> list[int]:
    """Gitea's server could too, by reading all 480 issues one by one. That would take a minute, and is left out."""
    issues = peer.at(THE_TEAM).search_issues(state="all", type="issues", milestones="Sprint 7")
    closed_by_now = [issue for issue in issues if issue["closed_at"] and issue["closed_at"] <= days_ago(0)]
    return [sum(issue["state"] == "open" for issue in issues), len(issues) - len(closed_by_now)]


def ask_what_is_late(peer: ForgejoMcp, _: Project) -> tuple[int, int]:
    """No list shows dependencies, so ask for those of each open issue."""
    issues, today = peer.at(THE_TEAM).list_plans(), days_ago(0)[:10]
    blockers = [peer.at(issue["repo"]).list_blockers(issue["number"]) for issue in issues]
    overdue = sum((issue.get("due_date") or today) < today for issue in issues)
    return overdue, sum(any(one["state"] == "open" for one in each) for each in blockers)


def ask_about_reviews(peer: Peer, _: Project) -> tuple[list[float], list[str]]:
    hours, awaited = [], []
    for pull in peer.list_pulls("all"):
        reviews = peer.list_reviews(pull.number)
        awaited += [review["user"] for review in reviews if review["state"] == "REQUEST_REVIEW"]
        if given := [review["submitted_at"] for review in reviews if review["state"] != "REQUEST_REVIEW"]:
            hours.append(_seconds_between(pull.created, min(given)) / 3600)
    return [round(statistics.median(hours), 1)], awaited


def move_to_the_next_sprint(peer: Peer, _: Project) -> None:
    next_sprint = cache(lambda repo: peer.at(repo).milestone_id("Sprint 8"))
    for issue in peer.at(THE_TEAM).list_plans(milestones="Sprint 7"):
        if issue.get("milestone") == "Sprint 7":
            peer.at(issue["repo"]).update_issue(issue["number"], next_sprint(issue["repo"]))


def ask_where_the_minutes_go(peer: GiteaMcp, _: Project) -> list[int]:
    jobs = [job for repo in peer.list_repos() for job in peer.at(repo["full_name"]).list_jobs()]
    seconds = sum(_seconds_between(job["started_at"], job["completed_at"]) for job in jobs if job["name"] == "e2e")
    return [round(seconds / 60)]


def ask_what_needs_me(peer: ForgejoMcp, project: Project) -> tuple[bool, int]:
    """Look at each repository's default branch, and at the reviewers of each open pull request."""
    repos = [peer.at(repo["full_name"]) for repo in peer.list_repos() if not repo["empty"]]
    red = [there.repo for there in repos if there.is_red(there.commit_of("main"))]
    pulls = [(row["repository"], row["number"]) for row in peer.search_issues(type="pulls")]
    without_reviewer = [repo for repo, number in pulls if not peer.at(repo).list_reviews(number)]
    return project.name in red, without_reviewer.count(project.name)


def _seconds_between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
