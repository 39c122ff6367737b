"""The peers' routes through jobs 11 to 30."""

import bisect
import itertools
import re

from bench import harder_jobs as jobs
from bench import team as facts
from bench.long_history import BUSY_FILE
from bench.peers.adapter import PAGE
from bench.peers.common import LOG_LINES, Peer, days_ago, files_in, patched
from bench.peers.forgejo_mcp import ForgejoMcp
from bench.peers.gitea_mcp import GiteaMcp
from bench.team import Team


def explain_line(peer: Peer, team: Team) -> str:
    """Neither has blame, so bisect the file's history for the first version with the line."""
    number, _ = jobs.puzzling_line(team.project)
    [line] = peer.read_lines(BUSY_FILE, range(number, number + 1))
    history = list(peer.list_commits(path=BUSY_FILE))[::-1]
    first = bisect.bisect_left(history, True, key=lambda commit: line in peer.read_text(BUSY_FILE, commit.sha))
    return "\n".join(history[first])


def first_release(peer: GiteaMcp, team: Team) -> str:
    """Bisect the tags by the dates of their commits, which is right while all releases are on one branch."""
    date = peer.read_commit(jobs.its_commit(team.project)[:10]).date
    tags = peer.list_tags()[::-1]
    return tags[bisect.bisect_left(tags, date, key=lambda tag: peer.read_commit(tag["commit_sha"]).date)]["name"]


def search_messages(peer: Peer, _: Team) -> list[str]:
    """Neither filters commits, so read the whole history."""
    own = (commit for commit in peer.list_commits() if commit.author == jobs.AUTHOR)
    return [commit.sha[:7] for commit in own if all(word in commit.message.lower() for word in jobs.WORDS.split())]


def since_my_review(peer: Peer, team: Team) -> list[str]:
    """Find the lines that the pull request adds, and that the reviewed version lacks."""
    reviewed, new = peer.reviewed_commit(team.reviewed, "member"), []
    for path, lines in files_in(peer.read_diff(team.reviewed)).items():
        known = peer.read_text(path, reviewed).split("\n")
        new += [line[1:] for line in lines if line.startswith("+") and line[1:] not in known]
    return new


def revert(peer: Peer, team: Team) -> None:
    """Delete the file that the pull request added."""
    [path] = files_in(peer.read_diff(team.regretted))
    peer.delete_file(path, peer.read_file(path).sha, jobs.REVERT_BRANCH, "Revert the cache", start="main")
    peer.open_pull(jobs.REVERT_BRANCH, "main", "Revert the cache")


def backport(peer: Peer, team: Team) -> None:
    base, head, title = facts.RELEASE_BRANCH, jobs.BACKPORT_BRANCH, "Backport the check of bounds"
    [(path, lines)] = files_in(peer.read_diff(team.fix)).items()
    peer.write_file(path, patched(peer.read_file(path, base), lines), head, title, start=base)
    peer.open_pull(head, base, title)


def delete_merged(peer: Peer, _: Team) -> None:
    """Delete the branches of merged pull requests, and those whose tips are on the first page of main's history."""
    merged = {pull.head for pull in peer.list_pulls("closed") if pull.is_merged}
    on_main = {commit.sha for commit in itertools.islice(peer.list_commits(), PAGE)}
    for name, tip in peer.branch_tips().items():
        if name != "main" and (name in merged or tip in on_main):
            peer.delete_branch(name)


def read_five(peer: Peer, _: Team) -> None:
    for path in jobs.FIVE_FILES:
        peer.read_text(path)


def this_week(peer: Peer, _: Team) -> list[int]:
    since = days_ago(7)
    if isinstance(peer, ForgejoMcp):
        closed = [row for row in peer.list_issues("closed") if row["closed_at"] > since]
        return [row["number"] for row in closed if not row["pull_request"] or row["pull_request"]["merged"]]
    merged = [pull.number for pull in peer.list_pulls("closed") if pull.is_merged and pull.updated > since]
    return merged + [row["number"] for row in peer.list_issues("closed", since=since) if "/issues/" in row["html_url"]]


def find_pull_request(peer: Peer, _: Team) -> list[int]:
    """Gitea takes several words for a phrase, so search for one, and look for the others in the titles."""
    first, *others = jobs.PULL_WORDS.split()
    found = peer.search_issues(first, state="all", type="pulls")
    return [row["number"] for row in found if all(word in row["title"] for word in others)]


def close_duplicate(peer: Peer, team: Team) -> None:
    """Search for the longest word of the title, and take the issue that shares the most words."""
    words = re.findall(r"\w+", peer.read_issue(team.duplicate)["title"].lower())
    found = [row for row in peer.search_issues(max(words, key=len)) if row["number"] != team.duplicate]
    original = max(found, key=lambda row: sum(word in row["title"].lower() for word in words))
    peer.comment(team.duplicate, f"Duplicate of #{original['number']}.")
    peer.close_issue(team.duplicate)


def plan_sprint(peer: GiteaMcp, _: Team) -> None:
    label, milestone = peer.create_label("sprint", "#5319e7"), peer.create_milestone("Sprint 12")
    for number in jobs.SPRINT:
        peer.add_labels(number, [label])
        peer.update_issue(number, milestone)


def correct_comment(peer: Peer, team: Team) -> None:
    """The request links to the comment, and so gives its issue too."""
    body = peer.read_comment(team.original, team.comment)
    peer.edit_comment(team.comment, body.replace(facts.TYPO, facts.CORRECTION))


def correct_notes(peer: Peer, team: Team) -> None:
    release = peer.read_release(team.release)
    peer.edit_release(release, release["body"].replace(facts.TYPO, facts.CORRECTION))


def is_flaky(peer: GiteaMcp, _: Team) -> list[str]:
    """Find the commits on which the job both passed and failed. These runs have no statuses for forgejo-mcp."""
    results = {(job.commit, job.has_failed) for job in peer.recent_jobs() if job.name == "test"}
    return [commit for commit, has_failed in results if has_failed and (commit, False) in results]


def search_wiki(peer: Peer, _: Team) -> str:
    pages = (f"{title}\n{peer.read_wiki_page(name)}" for title, name in peer.list_wiki_pages().items())
    return next(page for page in pages if jobs.WIKI_WORDS in page)


def explain_links(peer: GiteaMcp, team: Team) -> None:
    peer.read_pull(team.reviewed)
    for review in peer.list_reviews(team.reviewed):
        peer.read_review_comments(team.reviewed, review["id"])
    peer.read_lines(facts.SETTINGS, jobs.LINKED_LINES, "feature/pool")
    for job in peer.list_jobs_of_run(team.failed_run["id"]):
        if job["conclusion"] == "failure":
            peer.read_log(job["id"], LOG_LINES)
