"""Which part of a result is content, and of which repository. The guard on private text remembers that."""

import re
from collections import defaultdict
from collections.abc import Collection

from gitea_mcp_py.output.report import Picture
from gitea_mcp_py.server.pager import Paged
from gitea_mcp_py.toolkit.tool import Tool

FENCE = re.compile(r"^(?:`{3}|~{3})", re.MULTILINE)


def content_shown(tool: Tool, paged: Paged, repositories: Collection[str]) -> list[tuple[str, str]]:
    """Pairs of a place and a text. What does not name its source counts for each repository that was asked."""
    content, report = paged.content, paged.report
    shown = content if isinstance(content, Picture) else report
    places = [shown.source.repo] if shown and shown.source and shown.source.repo else list(repositories)
    if isinstance(content, Picture):
        return [(place, "") for place in places]
    if not report:
        # A write's confirmation or an error shows content only where it quotes, or gives the API's own answer.
        shows_content = FENCE.search(content) or (tool.toolset is None and "\n" in content)
        return [(place, content) for place in places if shows_content]
    if report.is_list:
        return []
    by_repo = defaultdict(list)
    for row in paged.rows:
        if row.repo and not (report.source and report.source.repo):
            by_repo[row.repo].append(f"{row.text}\n{row.body}")
    if by_repo or (report.source and not report.source.repo):
        return [(repo, "\n".join(texts)) for repo, texts in by_repo.items()]
    return [(place, content) for place in places]
