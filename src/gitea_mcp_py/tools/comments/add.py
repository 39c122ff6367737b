"""add_comment: comments on an issue or pull request, or replies in a review thread."""

from functools import partial
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, prefetch
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.writes import Writer, write_one
from gitea_mcp_py.tools.issues.discussion import plan_comment
from gitea_mcp_py.tools.pulls.replies import (
    LINE_HAS_CHANGED,
    find_thread,
    is_beside_other_code,
    post_reply,
    read_threads,
)


@tool(
    title="Add a comment",
    toolset="issue",
    effect=Effect.ADDS,
    replaces=["POST R/issues/*/comments"],
    links=Takes(*NUMBERED_LINKS),
)
async def add_comment(
    call: Call,
    number: NumberOrLink,
    body: LongText,
    repo: RepoName = "",
    reply_to: Annotated[int, Field(description="Id of a comment in a review thread")] = 0,
) -> str:
    """Comment on an issue or pull request, or reply in a review thread."""
    target = await call.repo(repo)
    if not body.strip():
        raise Failure(Code.INVALID, "The body is blank. Write the comment.")

    async def comment(writer: Writer) -> str:
        change, _ = await gather(plan_comment(target, number, body), prefetch(target.info()))
        stored = await writer.make(change)
        link = f"{target.link('issues', number)}#issuecomment-{stored.id}"
        return f"Commented on {target}#{number} (comment {stored.id}) {link}"

    run = partial(_reply, target, number, reply_to, body) if reply_to else comment
    return await write_one(call, [target.api / "issues" / number], run)


async def _reply(repo: Repo, number: int, reply_to: int, body: str, writer: Writer) -> str:
    threads = await read_threads(repo, number)
    thread = find_thread(reply_to, threads, number)
    reply = await post_reply(writer, repo, number, thread, threads, body)
    done = f"Replied on {repo}#{number} (comment {reply.id}) {repo.link('pulls', number)}#issuecomment-{reply.id}"
    return join_parts(done, LINE_HAS_CHANGED if is_beside_other_code(reply, thread) else "", by="\n")
