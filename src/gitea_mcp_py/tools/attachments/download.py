"""get_attachment: reads an attachment, a release's asset or a run's artifact. A zip is never unpacked to disk."""

import asyncio
import re
import tempfile
import zipfile
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import IO, Annotated, TypeVar
from urllib.parse import unquote

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.actions import OWNERS_ONLY, find_run, list_artifacts
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS, path_on_site
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.http.route import SITE, Route
from gitea_mcp_py.gitea.models import Attachment, Comment, Issue
from gitea_mcp_py.gitea.names import get_release
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.output.choices import is_among, pick, suggest
from gitea_mcp_py.output.place import ATTACHMENT, Place
from gitea_mcp_py.output.report import Picture, as_rows
from gitea_mcp_py.output.words import format_size, join_parts, one_line, plural, quote_name
from gitea_mcp_py.session.audiences import Audience, audience_of
from gitea_mcp_py.toolkit import Call, Code, Failure, NumberOrLink, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.toolkit.content import Content, read_content
from gitea_mcp_py.toolkit.local_files import Save, copy_download, save_download

T = TypeVar("T")

LARGEST_ARCHIVE = 200_000_000
HELD_IN_MEMORY = 20_000_000
MAX_ENTRIES = 20_000
LARGEST_DIRECTORY = 4_000_000
LARGEST_MEMBER = 200_000_000
SMALL_MEMBER_BYTES = 10_000
BLOCK = 1 << 18

BY_UUID = re.compile(r"(?:^|/)attachments/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$")
BY_ARTIFACT = re.compile(
    r"(?:api/v1/)?(?:repos/)?(?P<repo>[^/]+/[^/]+)/actions/"
    r"(?:artifacts/(?P<id>\d{1,15})(?:/zip)?|runs/(?P<run>\d{1,15})/artifacts/(?P<name>[^/]+))"
)
BY_RELEASE = re.compile(r"([^/]+/[^/]+)/releases/download/(.+)/([^/]+)")


class Archive(tempfile.SpooledTemporaryFile[bytes]):
    def read(self, length: int = -1, /) -> bytes:
        """Read bytes, but refuse a huge directory, which zipfile reads at once before its entries can be counted."""
        if length > LARGEST_DIRECTORY:
            raise _too_many_entries_error()
        return super().read(length)


@tool(
    title="Read an attachment",
    toolset="issue",
    replaces=["GET R/actions/artifacts/*/zip"],
    links=Takes(*NUMBERED_LINKS),
)
async def get_attachment(
    call: Call,
    url: Annotated[str, Field(description="e.g. /attachments/<uuid>")],
    repo: RepoName = "",
    number: Annotated[NumberOrLink, Field(description="Its issue; only if an error asks")] = 0,
    member: Annotated[str, Field(description="A file in a zip")] = "",
    save: Save = False,
) -> Report | Picture:
    """See an image, or read a text file or zip, that is attached to an issue, comment or release, or a run's
    artifact."""
    url = url.strip()
    if save and member:
        raise Failure(Code.INVALID, "save writes the whole archive. Leave member out.")

    async def read_zip(route: Route, name: str) -> Report | Picture:
        return await (save_download(call, route, name, "") if save else read_archive(call, route, name, member))

    path = path_on_site(url, await site_of(call.gitea, url)) if "://" in url else url.partition("?")[0].lstrip("/")
    if found := BY_ARTIFACT.fullmatch(path or ""):
        return await _read_artifact(call, await call.repo(found["repo"]), found, read_zip)
    uuid = await _attachment_uuid(call, path, repo, number)
    route, name = SITE / "attachments" / uuid, f"Attachment {uuid}"
    try:
        content = None if member or save else await read_content(call, route)
        shown = content.as_result(name) if content and not content.is_zip else await read_zip(route, name)
    except ApiError as error:
        if error.status != 404:
            raise
        raise Failure(
            Code.NOT_FOUND, "There is no such attachment, or this token may not see it. Check the url."
        ) from None
    place = Place(uuid, ATTACHMENT)
    # The issue or release that listed it has been judged by its author already.
    [was_listed] = await call.conversation.record.recall(call.conversation.record.key("attachment", uuid))
    if not was_listed and call.caller.token and await audience_of(call.gitea, place) is Audience.ANYONE:
        call.guard.sources.note_outsider("a public attachment")
    return shown.with_source(place)


async def _read_artifact(
    call: Call, repo: Repo, address: re.Match[str], read_zip: Callable[[Route, str], Awaitable[Report | Picture]]
) -> Report | Picture:
    artifacts = repo.api / "actions" / "artifacts"
    if not call.gitea.policy.has_toolset_for(artifacts):
        raise Failure(Code.BLOCKED, "Artifacts are outside GITEA_SCOPES: they need the toolset actions.")
    if address["id"]:
        route, name = artifacts / address["id"] / "zip", f"{repo} artifact {address['id']}"
        return (await read_zip(route, name)).with_source(repo.place("actions"))
    wanted = unquote(address["name"])
    route, listed = await _artifact_route(repo, address["run"], wanted)
    try:
        return (await read_zip(route, f"{repo} artifact {quote_name(wanted)}")).with_source(repo.place("actions"))
    except ApiError as error:
        if error.status != 404:
            raise
        choices = suggest(wanted, listed) if listed else "It may have expired."
        raise Failure(Code.NOT_FOUND, f"That run has no artifact {quote_name(wanted)}. {choices}") from None


async def _artifact_route(repo: Repo, page: str, name: str) -> tuple[Route, list[str]]:
    """Return the address of a run's artifact, and the names that the API lists.

    Gitea's API omits what `upload-artifact@v3` made. The web pages serve it, but they take no token.
    """
    run, info = await gather(find_run(repo, page), repo.info())
    ids = {artifact.name: artifact.id for artifact in await list_artifacts(repo, run)} if run.id else {}
    if is_among(name, ids):
        return repo.api / "actions" / "artifacts" / ids[pick("artifact", name, ids)] / "zip", list(ids)
    if not info.private:
        return SITE / repo.owner / repo.name / "actions" / "runs" / page / "artifacts" / name, list(ids)
    if not run.id:
        raise Failure(Code.FORBIDDEN, f"That run's artifacts cannot be read: {OWNERS_ONLY}")
    raise Failure(
        Code.NOT_FOUND,
        join_parts(
            f"The API lists no artifact {quote_name(name)} for that run.",
            suggest(name, ids) if ids else "",
            "Gitea does not list those of upload-artifact@v3, and in a private repository only a signed-in browser "
            "can download them.",
            by=" ",
        ),
    )


async def _attachment_uuid(call: Call, path: str | None, repo: str, number: int) -> str:
    """Return the uuid of the attachment or release asset at this path, if the settings allow reading it."""
    if download := BY_RELEASE.fullmatch(path or ""):
        release = await get_release(await call.repo(download[1]), unquote(download[2]))
        assets = {asset.name: asset for asset in release.assets}
        asset = assets[pick("asset", unquote(download[3]), assets)]
        if asset.external_url:
            raise Failure(
                Code.UNSUPPORTED, f"That asset is only a link to another site: {quote_name(asset.external_url)}"
            )
        return asset.uuid
    found = BY_UUID.search(path or "")
    if not found:
        raise Failure(
            Code.INVALID, f"That is not an attachment on {call.gitea.site}. Give a path such as /attachments/<uuid>."
        )
    # A uuid does not tell its repository, so with GITEA_ALLOWED_REPOS the caller must name its issue.
    if call.gitea.policy.allowed_repos:
        attached = await _assets_of(await call.repo(repo), number) if number else []
        if found[1] not in (asset.uuid for asset in attached):
            raise Failure(
                Code.BLOCKED,
                "With GITEA_ALLOWED_REPOS, give repo and the number of the issue that has this attachment. "
                "For a release, give url as /owner/name/releases/download/<tag>/<file>.",
            )
    return found[1]


async def _assets_of(repo: Repo, number: int) -> Sequence[Attachment]:
    route = repo.api / "issues" / number
    issue, comments = await gather(repo.gitea.get(Issue, route), repo.gitea.get_list(Comment, route / "comments"))
    return [*issue.assets, *(asset for comment in comments for asset in comment.assets)]


async def read_archive(call: Call, route: Route, name: str, member: str) -> Report | Picture:
    """List the files of a zip, or show one of them. If it has only one small file, show that."""
    with Archive(HELD_IN_MEMORY, dir=str(call.app.cache)) as file:
        await call.gitea.download(route, lambda reply: copy_download(reply, file, LARGEST_ARCHIVE))
        try:
            with await asyncio.to_thread(zipfile.ZipFile, file) as archive:
                if len(archive.infolist()) > MAX_ENTRIES:
                    raise _too_many_entries_error()
                files = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
                if (
                    not member
                    and len(files) == 1
                    and sum(entry.file_size for entry in files.values()) <= SMALL_MEMBER_BYTES
                ):
                    [member] = files
                if not member:
                    rows = as_rows(
                        *(f"{one_line(path)} ({format_size(entry.file_size)})" for path, entry in files.items())
                    )
                    return Report(f"{name}: zip of {plural(len(files), 'file')}. Read one with member.", rows)
                entry = files[
                    pick("member", member if member in files else member.removeprefix("./").lstrip("/"), files)
                ]
                return (await _read_member(call, archive, entry)).as_result(f"{name} {one_line(entry.filename)}")
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
            raise Failure(
                Code.INVALID, f"{name} is not a zip, or a damaged one. To read it as a file, leave member out."
            ) from None


async def _read_member(call: Call, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Content:
    if entry.file_size > LARGEST_MEMBER:
        raise Failure(
            Code.TOO_LARGE, f"That member is over the limit of {format_size(LARGEST_MEMBER)}. Download the archive."
        )
    # zipfile sets no bound on what a block of the other methods may grow to.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Failure(
            Code.UNSUPPORTED,
            "That member is encrypted, or uses an unsupported compression method. Download the archive.",
        )

    async def download(consume: Callable[[Reply], Awaitable[T]], *, from_byte: int = 0, **_: int) -> T:
        with archive.open(entry) as stream:
            for _block in range(from_byte // BLOCK):
                await asyncio.to_thread(stream.read, BLOCK)
            stream.read(from_byte % BLOCK)
            return await consume(Reply(200, {"content-length": str(entry.file_size)}, _read_blocks(stream)))

    return await read_content(call, download)


async def _read_blocks(stream: IO[bytes]) -> AsyncIterator[bytes]:
    while block := await asyncio.to_thread(stream.read, BLOCK):
        yield block


def _too_many_entries_error() -> Failure:
    return Failure(Code.TOO_LARGE, f"The archive is over the limit of {MAX_ENTRIES} entries. Download it.")
