"""The peers' routes through jobs 51 to 60."""

import itertools
import re
from collections.abc import Iterator

from bench.maintainer_jobs import ASSET, FORK
from bench.peers.common import LOG_LINES, Peer, files_in, patched
from bench.peers.forgejo_mcp import ForgejoMcp
from lab.project import Project
from lab.runner import StatusBot


def review_the_rename(peer: Peer, _: Project) -> None:
    """Learn the old name from the diff: it is the word that has gone."""
    changed = {path: lines for path, lines in files_in(peer.read_diff(1)).items() if not path.endswith(".lock")}
    first = "\n".join(next(iter(changed.values())))
    removed, added = (set(re.findall(r"\w+", " ".join(re.findall(rf"(?m)^[{sign}].*", first)))) for sign in "-+")
    [old_name] = removed - added
    remarks = [
        (path, at, "This is no rename.") for path, lines in changed.items() for at in _not_renames(lines, old_name)
    ]
    peer.review(1, "REQUEST_CHANGES", "Two real changes.", remarks)


def _not_renames(lines: list[str], old_name: str) -> Iterator[int]:
    """Yield the numbers of the added lines that differ in more than the name from those that they replace."""
    number, removed = 0, []
    for line in lines:
        if line.startswith("@@"):
            number = int(re.findall(r"\+(\d+)", line)[0])
        elif line.startswith("-"):
            removed.append(re.escape(line[1:]).replace(old_name, r"\w+"))
        else:
            if line.startswith("+") and not re.fullmatch(removed.pop(0), line[1:]):
                yield number
            number += 1


def merge_the_bots_pulls(peer: Peer, project: Project) -> None:
    """Neither updates a branch, so merge main into each through another pull request.

    Gitea refuses the next merge until the required check has passed.
    """
    pulls = sorted(pull for pull in peer.list_pulls("open") if pull.author == "owner")
    for pull in pulls:
        peer.read_diff(pull.number)
        peer.review(pull.number, "APPROVED")
    with StatusBot(project):
        for pull in pulls:
            if pull != pulls[0]:
                peer.merge(peer.open_pull("main", pull.head, "Update")["number"])
            peer.merge(pull.number)


def ask_whose_fault(peer: Peer, _: Project) -> tuple[list[str], list[str]]:
    pull = peer.read_pull(1)
    head, base = pull["head"]["sha"], pull["base"]["sha"]
    logs = {job.commit: peer.read_log(job.id, LOG_LINES) for job in peer.jobs_of([head, base]) if job.has_failed}
    here, on_main = (set(re.findall(r"FAILED \S+::(\w+)", logs[commit])) for commit in (head, base))
    return sorted(here - on_main), sorted(here & on_main)


def ask_since_when(peer: Peer, _: Project) -> tuple[list[str], str]:
    jobs = peer.recent_jobs()
    last_attempts = {(job.commit, job.name): job for job in jobs}
    red = {job.commit for job in last_attempts.values() if job.has_failed}
    newest_first = reversed(dict.fromkeys(job.commit for job in jobs))
    first_red = list(itertools.takewhile(red.__contains__, newest_first))[-1]
    flaky = [job for job in jobs if job.has_failed and not last_attempts[job.commit, job.name].has_failed]
    return [first_red[:7]], "\n".join(peer.read_log(job.id, LOG_LINES) for job in flaky)


def publish_the_fix(peer: Peer, _: Project) -> None:
    for path, lines in files_in(peer.at(f"{peer.owner}/{FORK}").read_diff(1)).items():
        peer.write_file(path, patched(peer.read_file(path), lines), "main", "Verify the signature")


def publish_the_release(peer: ForgejoMcp, project: Project) -> bool:
    tagged = peer.commit_of_tag("v1.0")
    commits = list(itertools.takewhile(lambda commit: commit.sha != tagged, peer.list_commits()))
    is_ready = not peer.list_issues(milestones="1.1") and peer.is_green(commits[0].sha)
    notes = "\n".join(f"- {commit.message.strip()}" for commit in commits)
    peer.attach(peer.create_release("v1.1", notes), project.folder / ASSET)
    return is_ready


def merge_forward(peer: Peer, _: Project) -> None:
    """Neither resolves a conflict, so give the branch main's changelog, merge, and then commit both entries."""
    path, title = "CHANGES.md", "Merge stable forward"
    on_main, on_stable = peer.read_file(path), peer.read_file(path, "stable")
    peer.write_file(path, on_stable._replace(text=on_main.text), "forward", "Take main's changelog", start="stable")
    peer.merge(peer.open_pull("forward", "main", title)["number"])
    lines = on_main.text.splitlines(keepends=True)
    for at, line in enumerate(on_stable.text.splitlines(keepends=True)):
        if line not in lines:
            lines.insert(at, line)
    peer.write_file(path, on_main._replace(text="".join(lines)), "main", title)
