"""Which branches the default branch holds."""

import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping

from gitea_mcp_py.gitea.http.together import gather_all
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.repository import Repo

IsInDefault = Callable[[str], Awaitable[bool]]
"""Tells whether the default branch contains a commit."""


async def find_squashed_branches(
    repo: Repo, tips: Mapping[str, str], pull_refs: Mapping[str, str], is_in_default: IsInDefault
) -> dict[str, int]:
    """Return the branches that were merged by a squash or a rebase, each with the number of its pull request."""
    by_head = defaultdict(list)
    for ref, sha in pull_refs.items():
        if ref.endswith("/head") and sha in tips.values():
            by_head[sha].append(int(ref.split("/")[2]))
    numbers = [(sha, number) for sha, found in by_head.items() for number in found]

    async def is_merged(number: int) -> bool:
        pull = await repo.gitea.get_or_none(Pull, repo.api / "pulls" / number)
        return pull is not None and pull.merged and await is_in_default(pull.merge_commit_sha)

    merged = dict(itertools.compress(numbers, await gather_all(is_merged(number) for _, number in numbers)))
    return {name: merged[sha] for name, sha in tips.items() if sha in merged}
