"""Reading an attachment."""

import re
from collections.abc import Sequence
from typing import Annotated
from urllib.parse import unquote

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import path_on_site
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import SITE
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Attachment, Comment, Issue, Task
from gitea_mcp_py.gitea.releases import release_by_tag
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.report import Picture, Report
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.content import read_content
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.attachments.archives import read_archive
from gitea_mcp_py.tools.ci.runs import OWNERS_ONLY, artifacts_of, run_at_page

BY_UUID = re.compile(r"(?:^|/)attachments/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$")
BY_ARTIFACT = re.compile(
    r"(?:api/v1/)?(?:repos/)?(?P<repo>[^/]+/[^/]+)/actions/"
    r"(?:artifacts/(?P<id>\d{1,15})(?:/zip)?|runs/(?P<run>\d{1,15})/artifacts/(?P<name>[^/]+))"
)
BY_RELEASE = re.compile(r"([^/]+/[^/]+)/releases/download/(.+)/([^/]+)")


@tool(
    title="Read an attachment", scope="issue", replaces=["GET R/actions/artifacts/*/zip"], links=Takes(*NUMBERED_LINKS)
)
async def get_attachment(
    call: Call,
    url: Annotated[str, Field(description="e.g. /attachments/<uuid>")],
    repo: RepoName = "",
    number: Annotated[int, Field(description="Its issue, if asked for")] = 0,
    member: Annotated[str, Field(description="A file in a zip")] = "",
) -> Report | Picture:
    """See an image, or read a text file or zip, that is attached to an issue, comment or release, or a run's
    artifact."""
    url = url.strip()
    path = path_on_site(url, await site_of(call.gitea, url)) if "://" in url else url.partition("?")[0].lstrip("/")
    if found := BY_ARTIFACT.fullmatch(path or ""):
        return await _artifact(call, await call.repo(found["repo"]), found, member)
    uuid = await _uuid(call, path, repo, number)
    route, name = SITE / "attachments" / uuid, f"Attachment {uuid}"
    try:
        content = None if member else await read_content(call, route)
        shown = content.shown(name) if content and not content.is_zip else await read_archive(call, route, name, member)
    except ApiError as error:
        if error.status != 404:
            raise
        raise Failure(
            Code.NOT_FOUND, "There is no such attachment, or this token may not see it. Check the url."
        ) from None
    return shown.about(f"/attachments/{uuid}")


async def _artifact(call: Call, repo: Repo, address: re.Match[str], member: str) -> Report | Picture:
    artifacts = repo.api / "actions" / "artifacts"
    if not call.gitea.policy.has_scope_for(artifacts):
        raise Failure(Code.BLOCKED, "Artifacts are outside GITEA_SCOPES: they need the scope actions.")
    artifact_id = address["id"]
    if address["run"]:
        run = await run_at_page(repo, address["run"])
        if isinstance(run, Task):
            raise Failure(Code.FORBIDDEN, f"That run's artifacts are out of reach: {OWNERS_ONLY}")
        ids = {artifact.name: artifact.id for artifact in await artifacts_of(repo, run)}
        artifact_id = ids[pick("artifact", unquote(address["name"]), ids)]
    shown = await read_archive(call, artifacts / artifact_id / "zip", f"{repo} artifact {artifact_id}", member)
    return shown.about(repo)


async def _uuid(call: Call, path: str | None, repo: str, number: int) -> str:
    if download := BY_RELEASE.fullmatch(path or ""):
        release = await release_by_tag(await call.repo(download[1]), unquote(download[2]))
        uuids = {asset.name: asset.uuid for asset in release.assets}
        return uuids[pick("asset", unquote(download[3]), uuids)]
    found = BY_UUID.search(path or "")
    if not found:
        raise Failure(
            Code.INVALID, f"That is not an attachment on {call.gitea.site}. Give a path such as /attachments/<uuid>."
        )
    # A uuid does not tell its repository, so with a list of allowed ones its place must be shown.
    if call.gitea.policy.allowed_repos:
        assets = await _assets_of(await call.repo(repo), number) if number else []
        if found[1] not in (asset.uuid for asset in assets):
            raise Failure(
                Code.BLOCKED,
                "With GITEA_ALLOWED_REPOS, give repo and the number of the issue that has this attachment. "
                "For a release, give url as /owner/name/releases/download/<tag>/<file>.",
            )
    return found[1]


async def _assets_of(repo: Repo, number: int) -> Sequence[Attachment]:
    route = repo.api / "issues" / number
    issue, comments = await together(repo.gitea.get(Issue, route), repo.gitea.get_list(Comment, route / "comments"))
    return [*issue.assets, *(asset for comment in comments for asset in comment.assets)]
