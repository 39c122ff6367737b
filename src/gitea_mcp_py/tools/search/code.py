"""search_code, in one repository or across many. Gitea's API cannot search code."""

from typing import Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.patterns import LinePattern, path_filter
from gitea_mcp_py.gitea.links import CODE_LINKS
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.output.words import join_parts, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.everywhere import parse_wildcard
from gitea_mcp_py.toolkit.parameters import Context, Glob, Ref, RepoOrEverywhere, check_context
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.search.across import search_across
from gitea_mcp_py.tools.search.grep import ContextLines, GrepPosition
from gitea_mcp_py.tools.search.searcher import Searcher, describe_skipped_files

FIRST_BATCH = 1_500
LATER_BATCH = 30_000


@tool(title="Search code", toolset="search", links=Takes(*CODE_LINKS, path="glob"))
async def search_code(
    call: Call,
    pattern: Annotated[str, Field(description="Literal unless regex")],
    repo: RepoOrEverywhere = "",
    regex: bool = False,
    ignore_case: bool = False,
    glob: Glob = "",
    ref: Ref = "",
    context: Context = 0,
    after: Annotated[int, Field(description="Lines after only")] = 0,
    limit: int = 0,
) -> Report:
    """Search files, like git grep -n. With context or after it also reads the code at each match, in the
    same call."""
    compiled = LinePattern(pattern, regex=regex, ignore_case=ignore_case)
    check_context(max(context, after))
    around = ContextLines(context, after or context)
    max_rows = max((LATER_BATCH if call.is_continued else FIRST_BATCH) // (1 + max(around)), 200)
    looks_like_regex = not regex and any(sign in pattern for sign in ("|", ".*", "\\"))
    advice = "The pattern was taken literally: set regex." if looks_like_regex else ""
    if many := await parse_wildcard(call.gitea, repo):
        if ref:
            raise Failure(Code.INVALID, "Across repositories, the default branches are searched. Leave ref out.")
        searcher = Searcher(
            call, compiled, path_filter(glob), around, min(max_rows, FIRST_BATCH), names_repository=True
        )
        return await search_across(searcher, many, limit, advice)

    target, start = await call.repo(repo), call.resume(GrepPosition())
    searcher = Searcher(call, compiled, path_filter(glob), around, max_rows)
    revision = await target.resolve(ref)
    found, files, skipped = await searcher.search(target, revision.sha, start, call.step_seconds)
    summary = join_parts(
        f"{plural(found.lines, 'matching line')} in {found.files} of {plural(files, 'file')}.",
        describe_skipped_files(skipped),
        "No path matches the glob." if not files and glob else "",
        advice if not found.lines else "",
        by=" ",
    )
    head = f"{target} at {revision}: {'more matches' if start.offset else summary}"
    return Report(head, found.rows, found.more, limit).with_source(target, revision.sha, ref=revision.sha)
