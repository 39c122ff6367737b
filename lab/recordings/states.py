"""Decides whether an answer from one state of a recording also holds in another."""

import re

from lab.recordings.model import TEST, Json, Recording, Request

REPO = r"/api/v1/repos/[^/]+/[^/?]+"
SHA = r"[0-9a-f]{40,64}"

# Reads of what never changes.
CONSTANT = re.compile(
    rf"/api/v1/(version|settings/\w+|user|token|licenses/.+)(\?.*)?"
    rf"|{REPO}/(git/(blobs|trees|commits)/{SHA}.*|git/blobs\?.*|(media|raw)/.*\?ref={SHA})"
)
# Reads of a repository's settings and branches, and the writes that leave those alone, apart from counters.
SETTINGS = re.compile(
    rf"({REPO}(/(assignees|reviewers|labels|milestones|branch_protections))?|/api/v1/orgs/[^/]+/labels)(\?.*)?"
)
BRANCHES = re.compile(rf"{REPO}/(branches|git/commits/refs%2Fheads%2F).*")
DISCUSSION = re.compile(rf"{REPO}/(issues|pulls)(?!/\d+/(merge|update)).*")
CI = re.compile(rf"{REPO}/(statuses|actions)/.*|/api/actions.*|/twirp/.*")
# The product looks for duplicates while it creates an issue, so it takes the answer from either side of that write.
SEARCH = re.compile(rf"{REPO}/issues\?(.*&)?q=.*")
NEW_ISSUE = re.compile(rf"{REPO}/issues")
COMMIT = re.compile(rf"push|{REPO}/(contents.*|branches|pulls/\d+/(merge|update).*)")


def nearest_answer(recording: Recording, read: Request, state: int) -> Json | None:
    """Return the answer from the nearest state that no write which may change it separates from this one."""
    answers = recording.reads.get(read, {})
    for other in sorted(answers, key=lambda other: (abs(other - state), other)):
        between = recording.steps[min(state, other) : max(state, other)]
        writes = [step.request for step in between if step.request.is_write]
        had_commits = other < state and not _shows_empty_repository(answers[other])
        if not any(_may_change(write, read, had_commits) for write in writes):
            return answers[other]
    return None


def is_constant(read: Request) -> bool:
    return CONSTANT.fullmatch(read.target) is not None


def subject_of(request: Request) -> str:
    """Return the issue or pull request that a request is about, or else its path."""
    if found := re.match(rf"({REPO})/(?:issues|pulls)/(\d+)", request.target):
        return f"{found[1]}#{found[2]}"
    return request.target.partition("?")[0]


def _may_change(write: Request, read: Request, had_commits: bool) -> bool:
    if is_constant(read):
        return False
    if SETTINGS.fullmatch(read.target):
        if COMMIT.fullmatch(write.target):
            return not had_commits  # the first commit sets the default branch
        return not (DISCUSSION.fullmatch(write.target) or CI.fullmatch(write.target))
    if BRANCHES.fullmatch(read.target):
        return not DISCUSSION.fullmatch(write.target)
    if SEARCH.fullmatch(read.target):
        return write.sender == TEST or not NEW_ISSUE.fullmatch(write.target)
    if "#" in subject_of(read) and "#" in subject_of(write) and DISCUSSION.fullmatch(write.target):
        return subject_of(read) == subject_of(write)
    return True


def _shows_empty_repository(answer: Json) -> bool:
    return isinstance(answer.get("json"), dict) and answer["json"].get("empty", False)
