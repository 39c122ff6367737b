"""get_wiki_page: reads a page, lists the pages, or searches them, which Gitea's API cannot do."""

from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.output.report import Report, as_rows, user_text
from gitea_mcp_py.output.words import decode, format_day, join_parts, one_line
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.wiki.pages import empty_page_error, read_page, text_of, wiki_pages
from gitea_mcp_py.tools.wiki.search import search_wiki


@tool(title="Read the wiki", toolset="wiki", replaces=["GET R/wiki/page|pages/**"], links=Takes(LinkKind.WIKI_PAGE))
async def get_wiki_page(call: Call, repo: RepoName = "", title: str = "", query: str = "") -> Report:
    """Read a wiki page. With query, find lines with those words in all pages. With neither, list them."""
    target = await call.repo(repo)
    if query:
        pages = [await read_page(call, target, title)] if title else await wiki_pages(call, target)
        return await search_wiki(call, target, pages, query)
    if not title:
        pages = await wiki_pages(call, target)
        rows = (join_parts(format_day(page.date) if page.date else "", one_line(page.title), by=" ") for page in pages)
        return Report(f"Wiki pages of {target}: {len(pages)}", as_rows(*rows), is_list=True).with_source(target)
    page = await read_page(call, target, title)
    if not text_of(page):
        raise await empty_page_error(target, page.title)
    changed = join_parts("Last changed by", one_line(page.author), format_day(page.date) if page.date else "", by=" ")
    return Report(f"{target} wiki: {one_line(page.title)}", [user_text(changed, decode(text_of(page)))]).with_source(
        target
    )
