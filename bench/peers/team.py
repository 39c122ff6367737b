"""The peers' routes through jobs 31 to 50. Those that need a commit's statuses are for forgejo-mcp alone."""

import re
from contextlib import suppress
from typing import TypeVar

from bench import organisation as facts
from bench.organisation import Organisation
from bench.peers.adapter import Adapter, File, RefusedError
from bench.peers.common import Peer, days_ago
from bench.peers.forgejo_mcp import ForgejoMcp
from bench.team_jobs import KINDS, LABELS, NEW_NAME, OLD_NAME, Names

P = TypeVar("P", bound=Adapter)


def is_my_branch_green(peer: ForgejoMcp, _: Organisation) -> bool:
    return peer.is_red(peer.commit_of(facts.MY_BRANCH))


def open_my_pull_request(peer: Peer, org: Organisation) -> None:
    number = peer.open_pull(facts.MY_BRANCH, "main", "Add search")["number"]
    org.give_feedback()
    peer.read_feedback(number)


def wait_for_ci_and_merge(peer: ForgejoMcp, org: Organisation) -> None:
    """No check is required here, so Gitea's automatic merge would not wait. The last job gave the commit."""
    pull = org.my_pull()
    peer.meter.wait(org.start_ci().join)
    if peer.is_green(pull["head"]["sha"]):
        peer.merge(pull["number"])


def what_needs_me(peer: ForgejoMcp, _: Organisation) -> tuple[list[int], list[int], list[int]]:
    """Gitea's search ignores its filters by user, so look into each open pull request and each discussion."""
    to_review, mentions, ready = [], [], []
    for row in peer.search_issues():
        there, number = peer.at(row["repository"]), row["number"]
        comments = there.read_comments(number) if row["comments"] else []
        if any("@owner" in text["body"] for text in (row, *comments)):
            mentions.append(number)
        if row["pull_request"] and row["user"]["login"] == "owner":
            pull = there.read_pull(number)
            ready += [number] if pull["mergeable"] and there.is_green(pull["head"]["sha"]) else []
        elif row["pull_request"]:
            reviews = [(review["state"], review["user"]) for review in there.list_reviews(number)]
            to_review += [number] if ("REQUEST_REVIEW", "owner") in reviews else []
    return to_review, mentions, ready


def merge_a_stack(peer: Peer, org: Organisation) -> None:
    """Merge from the top, so that none needs another base."""
    for number in reversed(org.stack):
        peer.merge(number)


def triage_twelve(peer: Peer, org: Organisation) -> None:
    peer.read_issues(org.untriaged)
    ids = peer.label_ids()
    for number in org.untriaged:
        peer.add_labels(number, [ids[KINDS[number % 3]]])
    peer.comment(org.untriaged[0], "This is known.")
    peer.close_issue(org.untriaged[0])
    peer.update_issue(org.untriaged[1], assignee="member")


def rename_a_symbol(peer: Peer, _: Organisation) -> None:
    """Read each Python file, and make a commit for each that changes."""
    start = "main"
    for entry in peer.list_files():
        if entry["path"].endswith(".py"):
            text, count = re.subn(rf"\b{OLD_NAME}\b", NEW_NAME, peer.read_text(entry["path"]))
            if count:
                peer.write_file(entry["path"], File(text, entry["sha"]), "rename", f"Rename {OLD_NAME}", start)
                start = ""


def change_twelve_repositories(peer: ForgejoMcp, org: Organisation) -> None:
    """Look for the image only in each repository's Dockerfile."""
    pulls, title = [], "Use Python 3.13"
    for there in _everywhere(peer):
        file = File("", "")
        with suppress(RefusedError):
            file = there.read_file("Dockerfile")
        if facts.OLD_IMAGE in file.text:
            changed = file._replace(text=file.text.replace(facts.OLD_IMAGE, facts.NEW_IMAGE))
            there.write_file("Dockerfile", changed, facts.IMAGE_BRANCH, title, start="main")
            pulls.append((there, there.open_pull(facts.IMAGE_BRANCH, "main", title)))
    org.test_the_new_image()
    for there, pull in pulls:
        if there.is_green(pull["head"]["sha"]):
            there.merge(pull["number"])


def merge_the_bots(peer: ForgejoMcp, org: Organisation) -> None:
    org.wait_until_mergeable(facts.HAS_BOT_PULL)
    for row in peer.search_issues("httpx", type="pulls"):
        there = peer.at(row["repository"])
        if there.is_green(there.commit_of(f"refs/pull/{row['number']}/head")):
            there.merge(row["number"])


def find_neglected(peer: Peer, _: Organisation) -> tuple[Names, Names]:
    repos = _everywhere(peer)
    unprotected = {there.repo for there in repos if not there.is_protected("main")}
    return unprotected, {there.repo for there in repos if "LICENSE" not in there.list_root()}


def find_red(peer: ForgejoMcp, _: Organisation) -> Names:
    return {there.repo for there in _everywhere(peer) if there.is_red(there.commit_of("main"))}


def find_stale_branches(peer: Peer, _: Organisation) -> Names:
    return {there.repo for there in _everywhere(peer) if any(date < days_ago(90) for date in there.side_branch_dates())}


def the_week(peer: Peer, _: Organisation) -> str:
    """Neither reads the feed, so report issues and pull requests, without pushes and releases."""
    rows = [row for row in peer.search_issues(state="all") if row["updated_at"] > days_ago(7)]
    if isinstance(peer, ForgejoMcp):
        merged = {(row["repository"], row["number"]) for row in rows if (row["pull_request"] or {}).get("merged")}
    else:
        repos = {row["repository"] for row in rows if row.get("is_pull") and row["state"] == "closed"}
        merged = {
            (repo, pull.number) for repo in repos for pull in peer.at(repo).list_pulls("closed") if pull.is_merged
        }
    states = {(row["repository"], row["number"]): row["state"] for row in rows} | dict.fromkeys(merged, "merged")
    return "\n".join(f"{repo}#{number} {state}" for (repo, number), state in states.items())


def make_labels(peer: Peer, _: Organisation) -> None:
    for name in LABELS:
        peer.create_label(name, "#5319e7")


def _everywhere(peer: P) -> list[P]:
    return [peer.at(repo["full_name"]) for repo in peer.list_repos()]
