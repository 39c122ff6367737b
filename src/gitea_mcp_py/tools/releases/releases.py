"""Lists, creates and edits releases."""

from typing import Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import LongText
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Release
from gitea_mcp_py.gitea.releases import find_release, get_release
from gitea_mcp_py.gitea.repository import check_ref_name
from gitea_mcp_py.output.report import Report, user_text
from gitea_mcp_py.output.words import join_parts, one_line, plural, short_sha
from gitea_mcp_py.toolkit.attachments import attachment_rows
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import list_report
from gitea_mcp_py.toolkit.outcome import create_and_read, differences, result_or_raise
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool


@tool(
    title="List or read releases",
    toolset="release",
    replaces=["GET R/releases", "GET R/releases/latest|tags/**"],
    links=Takes(LinkKind.RELEASE),
)
async def list_releases(call: Call, repo: RepoName = "", tag: str = "") -> Report:
    """List releases. With tag (or "latest"), read that one's notes and assets."""
    target = await call.repo(repo)
    if not tag:
        return await list_report(call, Release, target.api / "releases", _release_line, head=f"Releases of {target}")
    release = await get_release(target, tag)
    return Report(
        f"{target} {_release_line(release)}",
        [user_text(f"By @{release.author}", release.body), *attachment_rows(release.assets)],
    ).with_source(target, tag=release.tag_name)


@tool(title="Publish a release", toolset="release", effect=Effect.ADDS, replaces=["POST R/releases"])
async def create_release(
    call: Call,
    tag: str,
    repo: RepoName = "",
    target: Annotated[str, Field(description="Where to make the tag; default: the default branch")] = "",
    title: str = "",
    body: LongText = "",
    draft: bool = False,
    prerelease: bool = False,
) -> str:
    """Publish a release, and make its tag if that is new."""
    repository = await call.repo(repo)
    tag = check_ref_name("tag", tag)
    title = clean_title(title or tag)
    _, existing, tagged, revision = await gather(
        repository.require_writable("releases"),
        find_release(repository, tag),
        repository.find_commit(f"refs/tags/{tag}"),
        repository.resolve(target),
    )
    if existing:
        raise Failure(Code.CONFLICT, f"{tag} already has a release. To edit it, use update_release.")
    if tagged and target and tagged.sha != revision.sha:  # Gitea would keep the tag, yet echo the target
        raise Failure(
            Code.CONFLICT,
            f"{tag} already points to {short_sha(tagged.sha)}, not to {revision}. Leave target out, or use a new tag.",
        )
    if not tagged:
        await repository.require_writable("tags")
    sha = tagged.sha if tagged else revision.sha
    wanted = {
        "tag_name": tag,
        "target_commitish": sha,
        "name": title,
        "body": body,
        "draft": draft,
        "prerelease": prerelease,
    }
    release = await create_and_read(
        call.gitea.post(Release, repository.api / "releases", wanted),
        lambda echo: call.gitea.get(Release, repository.api / "releases" / echo.id),
        lambda: find_release(repository, tag),
    )
    now_tagged = await repository.find_commit(f"refs/tags/{tag}")
    tag_state = "new tag" if now_tagged else "the tag is made on publishing"
    if tagged:
        tag_state = "existing tag"
    facts = join_parts("pre-release" if release.prerelease else "", tag_state)
    verb = "Drafted" if release.draft else "Published"
    return result_or_raise(
        f"{verb} {repository} {tag} at {short_sha(sha)} ({facts}) {repository.link('releases', 'tag', tag)}",
        differences(
            title=(title, release.name),
            body=(body, release.body),
            draft=(draft, release.draft),
            prerelease=(prerelease, release.prerelease),
            commit=(None if draft else sha, now_tagged.sha if now_tagged else None),
        ),
    )


def _release_line(release: Release) -> str:
    facts = join_parts(
        release.day,
        "draft" if release.draft else "",
        "pre-release" if release.prerelease else "",
        plural(len(release.assets), "asset") if release.assets else "",
        f"id {release.id}",
    )
    return join_parts(f"{release.tag_name} ({facts})", one_line(release.name), by=": ")
