"""Uploading an attachment."""

import io
import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS, LinkKind
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Request, Upload
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Attachment
from gitea_mcp_py.gitea.names import get_release
from gitea_mcp_py.gitea.site import public_site
from gitea_mcp_py.output.words import LINE_BREAKING, format_size, quote_name
from gitea_mcp_py.session.audiences import place_of
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.local_files import find_local_files, require_permission_to_send
from gitea_mcp_py.toolkit.parameters import Encoding, content_bytes
from gitea_mcp_py.toolkit.writes import Change, Sent, Waiver, Writer, write_one

IMAGE_NAME = re.compile(r"(?i)\.(png|jpe?g|gif|webp|svg)$")
UPLOAD_SECONDS = 45


@tool(
    title="Upload an attachment",
    toolset="issue",
    effect=Effect.ADDS,
    replaces=["POST R/issues|releases/*/assets", "POST R/issues/comments/*/assets"],
    links=Takes(*NUMBERED_LINKS, LinkKind.RELEASE, tag="release"),
)
async def upload_attachment(
    call: Call,
    name: str,
    repo: RepoName = "",
    number: NumberOrLink = 0,
    comment_id: NumberOrLink = 0,
    release: Annotated[str, Field(description="Its tag")] = "",
    content: LongText = "",
    encoding: Encoding = "text",
    file: Annotated[str, Field(description="Path of a local file")] = "",
) -> str:
    """Attach content or a file to an issue or pull request (number), a comment or a release. Gives the Markdown that
    links it."""
    target = await call.repo(repo)
    if not (number or comment_id or release) or (release and (number or comment_id)) or bool(content) == bool(file):
        raise Failure(Code.INVALID, "Give one of number, comment_id and release, and one of content and file.")
    name = checked_file_name(name)

    data = content_bytes(content, encoding, quote_name(name))
    paths = await find_local_files(call, [file] if file else [])

    async def upload(writer: Writer) -> str:
        _, (route, owner_name), site = await gather(
            target.require_writable(), _assets_route(target, number, comment_id, release), public_site(call.gitea)
        )
        earlier = await call.gitea.get_list(Attachment, route)
        if release and any(asset.name == name for asset in earlier):  # Gitea would keep both, under one address
            raise Failure(Code.CONFLICT, f"The {owner_name} already has {quote_name(name)}. Choose another name.")
        await require_permission_to_send(call, paths.values(), place_of(route))
        with paths[file].open("rb") if file else io.BytesIO(data) as source:
            length = source.seek(0, io.SEEK_END)
            call.progress.status = f"Uploading {format_size(length)}"
            stored = await writer.make(plan_upload(call.gitea, route, Upload(name, source), length, earlier))
        label = re.sub(r"([\[\]\\])", r"\\\1", stored.name)
        link = f"{'!' if IMAGE_NAME.search(name) else ''}[{label}]({site}/attachments/{stored.uuid})"
        return f"Attached {format_size(stored.size)} to {target} {owner_name}: {link}"

    holder = target.api / "issues" / "comments" / comment_id if comment_id else target.api / "issues" / number
    return await write_one(call, [target.api / "releases" if release else holder], upload)


def checked_file_name(name: str) -> str:
    name = name.strip()
    if not name or len(name) > 200 or LINE_BREAKING.search(name) or re.search(r"[/\\]", name):
        raise Failure(Code.INVALID, "name must be a plain file name, such as trace.txt.")
    return name


def plan_upload(
    gitea: Gitea, route: Route, file: Upload, length: int, earlier: Sequence[Attachment]
) -> Change[Attachment]:
    async def read(sent: Sent) -> Attachment | None:
        new = [asset for asset in await gitea.get_list(Attachment, route) if asset not in earlier]
        if sent.get("id"):
            return next((asset for asset in new if asset.id == sent.get("id")), None)
        return next((asset for asset in new if (asset.name, asset.size) == (file.name, length)), None)

    return Change(
        what="the attachment",
        before=None,
        requests=[Request("POST", route.where(name=file.name), file, timeout=UPLOAD_SECONDS)],
        read=read,
        expected={"name": file.name, "size": length},
        waives=[Waiver.OWN_CHECKS],
    )


async def _assets_route(repo: Repo, number: int, comment_id: int, tag: str) -> tuple[Route, str]:
    """Return the route of the assets of a release, comment or issue, and its name for messages."""
    if tag:
        release = await get_release(repo, tag)
        return repo.api / "releases" / release.id / "assets", f"release {release.tag_name}"
    if comment_id:
        return repo.api / "issues" / "comments" / comment_id / "assets", f"comment {comment_id}"
    return repo.api / "issues" / number / "assets", f"#{number}"
