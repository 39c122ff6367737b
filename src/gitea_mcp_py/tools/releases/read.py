"""Lists and reads releases."""

from functools import partial

from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.models import Release
from gitea_mcp_py.gitea.names import get_release
from gitea_mcp_py.output.place import DRAFTS, Place
from gitea_mcp_py.output.report import Row, titled_row, user_text
from gitea_mcp_py.output.words import clip, join_parts, one_line, plural
from gitea_mcp_py.toolkit import Call, Repo, RepoName, Report, Takes, list_report, tool
from gitea_mcp_py.toolkit.listing import attachment_rows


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
        return await list_report(
            call, Release, target.api / "releases", partial(_release_row, target), head=f"Releases of {target}"
        )
    release = await get_release(target, tag)
    return Report(
        f"{target} {_release_line(release)}",
        [user_text(f"By @{release.author}", release.body, f"release {release.id}"), *attachment_rows(release.assets)],
        title=release.name,
    ).with_source(_place_of(target, release), tag=release.tag_name)


def _place_of(repo: Repo, release: Release) -> Place:
    """Return the place that decides who can read a release. Only writers see a draft."""
    return repo.place(DRAFTS if release.draft else "releases")


def _release_row(repo: Repo, release: Release) -> Row:
    return titled_row(_release_line(release), release.name, _place_of(repo, release))


def _release_line(release: Release) -> str:
    facts = join_parts(
        release.day,
        "draft" if release.draft else "",
        f"for {one_line(clip(release.target_commitish, 40))}" if release.draft and release.target_commitish else "",
        "pre-release" if release.prerelease else "",
        plural(len(release.assets), "asset") if release.assets else "",
        f"id {release.id}",
    )
    return join_parts(f"{release.tag_name} ({facts})", one_line(release.name), by=": ")
