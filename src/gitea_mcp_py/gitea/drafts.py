"""Drafts. To Gitea, a draft is a pull request whose title has a certain prefix, but it does not say which."""

import re

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Issue, Pull
from gitea_mcp_py.gitea.repository import Repo

DEFAULT_PREFIX = re.compile(r"(?i)(?:(?:WIP:|\[WIP\])\s*)+")
ANY_PREFIX = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^:]{1,20}:|\S+)\s*")
COMMON_PREFIXES = ("WIP: ", "Draft: ", "[WIP] ", "[Draft] ")
NO_PREFIX_FOUND = (
    f"This server accepts none of {', '.join(prefix.strip() for prefix in COMMON_PREFIXES)} as a draft's prefix. "
    "Start the title with the one that its pull request form names."
)


def is_draft(issue: Issue) -> bool:
    if not isinstance(issue, Pull) and not issue.pull_request:
        return False
    stated = issue.draft if isinstance(issue, Pull) else issue.pull_request and issue.pull_request.draft
    return bool(DEFAULT_PREFIX.match(issue.title)) if stated is None else bool(stated)  # older servers do not say


def may_conflict(pull: Pull) -> bool:
    """Return whether it has a conflict or is still being checked. Gitea calls both unmergeable, as it does a draft."""
    return pull.state == "open" and not pull.mergeable and not is_draft(pull)


def draft_prefix(issue: Issue) -> str:
    """Return the prefix that makes it a draft, with the space after it, or "" if it is not a draft."""
    found = DEFAULT_PREFIX.match(issue.title) or ANY_PREFIX.match(issue.title)
    return found[0] if found and is_draft(issue) else ""


def keep_draft_prefix(issue: Issue, title: str) -> str:
    """Return the new title, with the draft prefix if the pull request has one now."""
    prefix = draft_prefix(issue)
    if DEFAULT_PREFIX.match(prefix) and DEFAULT_PREFIX.match(title):
        return title
    return with_prefix(prefix, title)


def with_prefix(prefix: str, title: str) -> str:
    return title if title.lower().startswith(prefix.strip().lower()) else prefix + title


def without_prefix(issue: Issue, title: str) -> str:
    prefix = draft_prefix(issue).strip()
    if prefix and title.lower().startswith(prefix.lower()):
        title = title[len(prefix) :].lstrip()
    found = DEFAULT_PREFIX.match(title)
    return title[found.end() :] if found else title


async def draft_titles(repo: Repo, title: str) -> list[str]:
    """Return titles that may make a draft, the most likely first. Earlier pull requests show which prefixes work."""
    recent = await repo.gitea.get_list(Pull, (repo.api / "pulls").where(state="all", page=1, limit=20))
    working = [draft_prefix(pull) for pull in recent if is_draft(pull)]
    plain = [pull.title.lower() for pull in recent if not is_draft(pull)]
    prefixes = working[:1]
    for prefix in COMMON_PREFIXES:
        if not any(other.startswith(prefix.strip().lower()) for other in plain):
            prefixes.append(prefix)
    if not prefixes:
        raise Failure(Code.UNSUPPORTED, f"Nothing was done. {NO_PREFIX_FOUND}")
    own = [title] if any(with_prefix(prefix, title) == title for prefix in prefixes) else []
    return list(dict.fromkeys([*own, *(with_prefix(prefix, title) for prefix in prefixes), title]))
