"""The wiki. Gitea's own edit renames a page without its title, empties it without content, and overwrites another."""

import base64
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.together import together
from gitea_mcp_py.gitea.wiki import open_page, wiki_pages
from gitea_mcp_py.text.budget import Report, lines, quote
from gitea_mcp_py.text.edits import Edit, apply_edits
from gitea_mcp_py.text.words import day, decode, joined, one_line, pick, plural, quoted
from gitea_mcp_py.views.issues import checked_title
from gitea_mcp_py.views.outcome import confirmed, differences
from gitea_mcp_py.views.parameters import RepoName


async def get_wiki_page(call: Call, repo: RepoName = "", title: str = "") -> Report:
    """Read a wiki page. Without a title, list the pages."""
    target = await call.repo(repo)
    pages = await wiki_pages(target)
    if not title:
        rows = (joined(page.date and day(page.date), one_line(page.title), by=" ") for page in pages)
        return Report(f"Wiki pages of {target}: {len(pages)}", lines(*rows))
    page, _ = await open_page(target, _page_titled(title, pages))
    changed = joined("Last changed by", one_line(page.author), page.date and day(page.date), by=" ")
    return Report(f"{target} wiki: {one_line(page.title)}", [quote(changed, decode(_text(page)))])


async def write_wiki_page(
    call: Call,
    title: str,
    repo: RepoName = "",
    content: Annotated[str, Field(description="Creates the page, or replaces all of it")] = "",
    append: Annotated[str, Field(description="Text to add at the end")] = "",
    edits: Sequence[Edit] = (),
    new_title: str = "",
    message: str = "",
) -> str:
    """Create, replace, append to, edit or rename a wiki page. append and edits need no read first."""
    target = await call.repo(repo)
    title, new_title = checked_title(title), new_title and checked_title(new_title)
    if bool(content) + bool(append or edits) > 1 or not (content or append or edits or new_title):
        raise Failure(Code.INVALID, "Give content for the whole page, or any of append, edits and new_title.")

    async with call.app.lock(target, "wiki"):
        _, pages = await together(target.writable(), wiki_pages(target))
        is_new = content and not new_title and title.casefold() not in (page.title.casefold() for page in pages)
        page = None if is_new else _page_titled(title, pages)
        opened, route = await open_page(target, page) if page else (None, target.api / "wiki" / "new")
        old = _text(opened) if opened else b""
        if not old and not content:  # Gitea also shows a page over its size limit as empty
            raise Failure(Code.CONFLICT, f"{quoted(title)} reads as empty, so its text cannot be kept. Give content.")
        if new_title and any(other is not page and other.title.casefold() == new_title.casefold() for other in pages):
            raise Failure(Code.CONFLICT, f"A page {quoted(new_title)} already exists. Choose another new_title.")
        title = new_title or (page.title if page else title)
        text = content.encode() or _appended(apply_edits(old, edits, quoted(title)), append)
        if not text.strip():
            raise Failure(Code.INVALID, "That would empty the page. To delete it, use api_write.")
        if page and (text, title) == (old, page.title):
            return f"No change: {quoted(title)} in the wiki of {target} is already so."
        wanted = {"title": title, "content_base64": base64.b64encode(text).decode(), "message": message}
        stored = await call.gitea.write(WikiPage, "PATCH" if page else "POST", route, wanted)

    verb = "Created" if not page else "Replaced" if content else "Updated"
    length = joined(
        plural(len(_text(stored).splitlines()), "line"), page and content and f"in place of {len(old.splitlines())}"
    )
    return confirmed(
        f"{verb} {quoted(stored.title)} ({length}) {target.link('wiki')}/{stored.sub_url}",
        differences(title=(title, stored.title), text=(decode(text), decode(_text(stored)))),
    )


def _page_titled(title: str, pages: Sequence[WikiPage]) -> WikiPage:
    title = pick("wiki page", title, (page.title for page in pages))
    page, *twins = (page for page in pages if page.title == title)
    if twins:
        raise Failure(Code.CONFLICT, f"Two files of the wiki have the title {quoted(title)}. Rename one with git.")
    return page


def _text(page: WikiPage) -> bytes:
    return base64.b64decode(page.content_base64)


def _appended(text: bytes, addition: str) -> bytes:
    ending = b"\r\n" if b"\r\n" in text else b"\n"
    joint = ending if addition and not text.endswith(b"\n") and not addition.startswith(("\n", "\r")) else b""
    return text + joint + addition.encode().replace(b"\r\n", b"\n").replace(b"\n", ending)
