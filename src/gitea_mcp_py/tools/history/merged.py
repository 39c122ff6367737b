"""Which branches the default branch holds."""

import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping

from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.repository import Repo

Holds = Callable[[str], Awaitable[bool]]
"""Whether the default branch has that commit."""


async def squashed(repo: Repo, tips: Mapping[str, str], pull_refs: Mapping[str, str], holds: Holds) -> dict[str, int]:
    """The branches that a squashed or rebased pull request brought in whole, each with its number."""
    by_head = defaultdict(list)
    for ref, sha in pull_refs.items():
        if ref.endswith("/head") and sha in tips.values():
            by_head[sha].append(int(ref.split("/")[2]))
    numbers = [(sha, number) for sha, found in by_head.items() for number in found]

    async def is_merged(number: int) -> bool:
        pull = await repo.gitea.get_or_none(Pull, repo.api / "pulls" / number)
        return pull is not None and pull.merged and await holds(pull.merge_commit_sha)

    merged = dict(itertools.compress(numbers, await each(is_merged(number) for _, number in numbers)))
    return {name: merged[sha] for name, sha in tips.items() if sha in merged}
