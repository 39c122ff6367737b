"""Releases."""

from typing import Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import LongText
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Release
from gitea_mcp_py.gitea.releases import find_release, release_by_tag
from gitea_mcp_py.gitea.repository import check_ref_name
from gitea_mcp_py.output.report import Report, user_text
from gitea_mcp_py.output.words import joined, one_line, plural, short
from gitea_mcp_py.toolkit.attachments import attachments
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.outcome import confirmed, create, differences
from gitea_mcp_py.toolkit.parameters import RepoName, checked_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool


@tool(
    title="List or read releases",
    scope="release",
    replaces=["GET R/releases", "GET R/releases/latest|tags/**"],
    links=Takes(LinkKind.RELEASE),
)
async def list_releases(call: Call, repo: RepoName = "", tag: str = "") -> Report:
    """List releases. With tag (or "latest"), read that one's notes and assets."""
    target = await call.repo(repo)
    if not tag:
        return await listing(call, Release, target.api / "releases", _line, head=f"Releases of {target}")
    release = await release_by_tag(target, tag)
    return Report(
        f"{target} {_line(release)}", [user_text(f"By @{release.author}", release.body), *attachments(release.assets)]
    ).about(target, tag=release.tag_name)


@tool(title="Publish a release", scope="release", effect=Effect.ADDS, replaces=["POST R/releases"])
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
    home = await call.repo(repo)
    tag = check_ref_name("tag", tag)
    title = checked_title(title or tag)
    _, existing, tagged, revision = await together(
        home.writable("releases"), find_release(home, tag), home.find_commit(f"refs/tags/{tag}"), home.resolve(target)
    )
    if existing:
        raise Failure(Code.CONFLICT, f"{tag} already has a release. To edit it, use update_release.")
    if tagged and target and tagged.sha != revision.sha:  # Gitea would keep the tag, yet echo the target
        raise Failure(
            Code.CONFLICT,
            f"{tag} already stands at {short(tagged.sha)}, not at {revision}. Leave target out, or use a new tag.",
        )
    if not tagged:
        await home.writable("tags")
    sha = tagged.sha if tagged else revision.sha
    wanted = {
        "tag_name": tag,
        "target_commitish": sha,
        "name": title,
        "body": body,
        "draft": draft,
        "prerelease": prerelease,
    }
    release = await create(
        call.gitea.post(Release, home.api / "releases", wanted),
        lambda echo: call.gitea.get(Release, home.api / "releases" / echo.id),
        lambda: find_release(home, tag),
    )
    now_tagged = await home.find_commit(f"refs/tags/{tag}")
    tag_fate = "new tag" if now_tagged else "the tag is made on publishing"
    if tagged:
        tag_fate = "existing tag"
    facts = joined(release.prerelease and "pre-release", tag_fate)
    verb = "Drafted" if release.draft else "Published"
    return confirmed(
        f"{verb} {home} {tag} at {short(sha)} ({facts}) {home.link('releases', 'tag', tag)}",
        differences(
            title=(title, release.name),
            body=(body, release.body),
            draft=(draft, release.draft),
            prerelease=(prerelease, release.prerelease),
            commit=(None if draft else sha, now_tagged.sha if now_tagged else None),
        ),
    )


def _line(release: Release) -> str:
    facts = joined(
        release.day,
        release.draft and "draft",
        release.prerelease and "pre-release",
        release.assets and plural(len(release.assets), "asset"),
        f"id {release.id}",
    )
    return joined(f"{release.tag_name} ({facts})", one_line(release.name), by=": ")
