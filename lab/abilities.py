"""What differs between the servers that the tests run on. The product has a table of its own, which these test."""

import re
from typing import NamedTuple


class Since(NamedTuple):
    """The first versions of Gitea and Forgejo that have an ability. None if no version is known to."""

    gitea: tuple[int, ...] | None
    forgejo: tuple[int, ...] | None = None


# Each name completes the sentence "This server can ...".
ABILITIES = {
    "list tasks": Since((1, 23), (11,)),
    "dispatch workflows": Since((1, 24), (11,)),
    "list runs": Since((1, 25), (12,)),
    "list runs for members": Since((1, 26), (12,)),
    "list jobs": Since((1, 25), (16,)),
    "serve logs by id": Since((1, 25)),
    "list artifacts": Since((1, 24), (16,)),
    "disable workflows": Since((1, 24)),
    "cancel runs": Since(None),
    "serve boards": Since(None),
    "tell a token's write scopes": Since((1, 23)),
    "delete runs": Since((1, 25)),
    "rerun jobs": Since((1, 26)),
    "set a default target": Since((1, 26)),
    "keep scheduled runs out of statuses": Since((1, 26), (1,)),
    "move branches": Since((1, 26)),
    "link runs by id": Since((1, 26)),
    "queue runs by concurrency group": Since((1, 26)),
    "keep attempts": Since((1, 27)),
    "run scoped workflows": Since((1, 27)),
    "forgive jobs": Since((1, 27)),
    "expand reusable workflows": Since((1, 27)),
    "report filtered checks as skipped": Since((1, 27)),
    "store a skipped status": Since((1, 25)),
    "accept a warning from a required check": Since((1, 25)),
    "resolve threads": Since((1, 26)),
    "refuse stale edits": Since((1, 26)),
    "describe a token": Since((1, 27)),
    "remove single assignees": Since((1, 27)),
    "put issues in projects": Since((1, 27)),
    "give the diff of a comparison": Since((1, 27)),
    "delay checks of idle pull requests": Since((1, 24)),
    "reply in threads": Since((1, 27), (7,)),
    "read a wiki on any branch": Since((1, 24), (7,)),
    "fetch files in batches": Since((1, 24), (11,)),
    "send blobs in batches": Since(None, (11,)),
    "use its own workflow parser": Since(None, (1,)),
    "upload files": Since((1, 25)),
    "open a unit of a private repository": Since((1, 24)),
    "lock issues": Since((1, 24)),
    "rank protections": Since((1, 23)),
    "link external assets": Since(None, (9,)),
    "enforce quotas": Since(None, (9,)),
    "limit a token to repositories": Since(None, (15,)),
    "sync forks": Since(None, (12,)),
    "delete review comments": Since(None, (7,)),
}


def has_ability(version: str, ability: str) -> bool:
    since = ABILITIES[ability]
    first = since.forgejo if is_forgejo(version) else since.gitea
    return first is not None and tuple(map(int, re.findall(r"\d+", version)[:2])) >= first


def is_forgejo(version: str) -> bool:
    return "+gitea-" in version


def server_name(version: str) -> str:
    return f"Forgejo {version.partition('+')[0]}" if is_forgejo(version) else f"Gitea {version}"


def series_of(version: str) -> str:
    """Return the name under which a server's recordings are kept, such as gitea-1.27 or forgejo-16."""
    major, minor = re.findall(r"\d+", version)[:2]
    return f"forgejo-{major}" if is_forgejo(version) else f"gitea-{major}.{minor}"
