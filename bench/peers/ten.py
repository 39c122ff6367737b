"""The peers' routes through jobs 1 to 10."""

import itertools
from functools import cache

from bench.jobs import ADDITION, EDITS, NOTES, REMARKS
from bench.peers.adapter import Json
from bench.peers.common import Peer
from bench.peers.forgejo_mcp import ForgejoMcp
from bench.peers.gitea_mcp import GiteaMcp
from bench.world import PULL
from lab.project import Project

NEW_LABELS, OLD_LABEL = ("security", "priority/high"), "needs triage"


@cache
def _open_issues(peer: Peer) -> list[Json]:
    return peer.list_open_issues()


def list_issues(peer: Peer, _: Project) -> None:
    _open_issues(peer)


def read_thread(peer: Peer, _: Project) -> None:
    peer.read_thread(7)


def triage(peer: Peer, _: Project) -> None:
    """Gitea's server can replace an issue's labels in one call, since it remembers them from the first job."""
    ids, milestone = peer.label_ids(with_the_owners=True), peer.milestone_id("v1.1")
    for number in range(1, 11):
        if isinstance(peer, GiteaMcp):
            [labels] = [issue["labels"] for issue in _open_issues(peer) if issue["number"] == number]
            peer.replace_labels(number, [ids[name] for name in (*labels, *NEW_LABELS) if name != OLD_LABEL])
        else:
            peer.remove_label(number, ids[OLD_LABEL])
            peer.add_labels(number, [ids[name] for name in NEW_LABELS])
        peer.update_issue(number, milestone, "member")


def find_definition(peer: Peer, _: Project) -> None:
    """Neither searches code, so pick the module by its name, and be right at the first try."""
    [path] = [name for name in peer.list_root() if name.startswith("arg")]
    peer.read_text(path)


def edit_two_files(peer: Peer, _: Project) -> None:
    """Neither commits two files at once, so squash two commits onto the branch, through another pull request."""
    peer.create_branch("wording", "main")
    for start, (path, edit) in zip(("main", ""), EDITS.items(), strict=True):
        file = peer.read_file(path)
        peer.write_file(path, file._replace(text=file.text.replace(*edit)), "draft", "Reword", start)
    peer.merge(peer.open_pull("draft", "wording", "Reword")["number"], "squash")
    peer.open_pull("wording", "main", "Reword")


def explain_ci(peer: Peer, _: Project) -> None:
    peer.read_log(peer.failed_job_of_pull(PULL), lines=320)


def review(peer: Peer, _: Project) -> None:
    for earlier in peer.read_pull_and_feedback(PULL):
        peer.read_review_comments(PULL, earlier["id"])
    peer.read_diff(PULL)
    peer.review(PULL, "COMMENT", "See the lines.", [(path, line, "Import it.") for path, line in REMARKS.items()])


def release(peer: Peer, _: Project) -> str:
    tagged = peer.commit_of_tag("v1.0.0")
    since = list(itertools.takewhile(lambda commit: commit.sha != tagged, peer.list_commits()))
    peer.create_release("v1.1.0", NOTES)
    return "\n".join(commit.message for commit in since)


def append_to_wiki(peer: Peer, _: Project) -> None:
    page = peer.read_wiki_page("Release-process")
    peer.write_wiki_page("Release-process", "Release process", page + ADDITION)


def protect_main(peer: ForgejoMcp, _: Project) -> None:
    peer.protect_branch("main")
