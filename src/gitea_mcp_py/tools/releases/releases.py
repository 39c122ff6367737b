"""Lists, creates and edits releases."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.models import Commit, Release
from gitea_mcp_py.gitea.names import find_release, get_release
from gitea_mcp_py.gitea.repository import Repo, cached, check_ref_name
from gitea_mcp_py.output.report import Report, Row, Shown, titled_row, user_text
from gitea_mcp_py.output.words import join_parts, one_line, plural, short_sha
from gitea_mcp_py.session.audiences import RESTRICTED
from gitea_mcp_py.text.edits import Edit, LongText, apply_edits
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import attachment_rows, list_report
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import check_new_text, create_and_read, differences, result_or_raise, write_and_read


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
        return await list_report(call, Release, target.api / "releases", _release_row, head=f"Releases of {target}")
    release = await get_release(target, tag)
    return (
        Report(
            f"{target} {_release_line(release)}",
            [user_text(f"By @{release.author}", release.body), *attachment_rows(release.assets)],
            title=release.name,
        )
        .with_source(target, tag=release.tag_name)
        .in_unit(_unit_of(release))
    )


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
    _, existing, revision, has_tag = await gather(
        repository.require_writable("releases"),
        find_release(repository, tag),
        repository.resolve(target),
        repository.find_clashing_ref("tags", tag),
    )
    if existing:
        raise Failure(Code.CONFLICT, f"{tag} already has a release. To edit it, use update_release.")
    tagged = await repository.find_commit(f"refs/tags/{tag}") if has_tag else None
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

    async def read_back(echo: Release) -> Release:
        stored, _ = await gather(
            call.gitea.get(Release, repository.api / "releases" / echo.id), _new_tag(repository, tag)
        )
        return stored

    release = await create_and_read(
        call.gitea.post(Release, repository.api / "releases", wanted), read_back, lambda: find_release(repository, tag)
    )
    now_tagged = await _new_tag(repository, tag)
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


@cached
async def _new_tag(repo: Repo, tag: str) -> Commit | None:
    return await repo.find_commit(f"refs/tags/{tag}")


def _unit_of(release: Release) -> str:
    """Return the unit that decides who can read a release. Only writers see a draft."""
    return RESTRICTED if release.draft else "releases"


def _release_row(release: Release) -> Row:
    return titled_row(_release_line(release), release.name, unit=_unit_of(release))


def _release_line(release: Release) -> str:
    facts = join_parts(
        release.day,
        "draft" if release.draft else "",
        "pre-release" if release.prerelease else "",
        plural(len(release.assets), "asset") if release.assets else "",
        f"id {release.id}",
    )
    return join_parts(f"{release.tag_name} ({facts})", one_line(release.name), by=": ")


@tool(
    title="Edit a release",
    toolset="release",
    effect=Effect.CHANGES,
    replaces=["PATCH R/releases/{id}"],
    links=Takes(LinkKind.RELEASE),
)
async def update_release(
    call: Call,
    tag: str,
    repo: RepoName = "",
    title: str = "",
    body: LongText = "",
    edits: Sequence[Edit] = (),
    draft: bool | None = None,
    prerelease: bool | None = None,
) -> str:
    """Edit a release, or publish a draft. edits changes part of its notes."""
    target = await call.repo(repo)
    body = body if body.strip() else ""
    if body and edits:
        raise Failure(Code.INVALID, "edits changes part of the notes, and body replaces them. Give one.")
    if not any([title, body, edits]) and (draft, prerelease) == (None, None):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing.")
    title = clean_title(title) if title else ""

    async with call.app.lock(target, "releases"):
        _, before = await gather(target.require_writable("releases"), get_release(target, tag))
        is_edit, body = not body, body or _edited_notes(before, edits)
        name, shows = f"the release {before.tag_name}", Shown(target.full_name, _unit_of(before))
        await check_new_text(call, name, before.body, body, shows, reader="list_releases", is_edit=is_edit)
        wanted = {"name": title or None, "body": body or None, "draft": draft, "prerelease": prerelease}
        patch = {name: value for name, value in wanted.items() if value not in (None, getattr(before, name))}
        if not patch:
            return f"No change: the release {before.tag_name} of {target} is already up to date."
        route = target.api / "releases" / before.id
        after, error = await write_and_read(
            call.gitea.write("PATCH", route, patch), lambda: call.gitea.get(Release, route)
        )
    return await _verify_update(target, before, after, patch, error)


def _edited_notes(release: Release, edits: Sequence[Edit]) -> str:
    notes = apply_edits(release.body.encode(), edits, f"the notes of {release.tag_name}").decode()
    if edits and not notes:
        raise Failure(Code.INVALID, "That would empty the notes, which Gitea's API cannot do. Leave some text.")
    return notes


async def _verify_update(
    repo: Repo, before: Release, after: Release, patch: Mapping[str, object], error: Failure | None
) -> str:
    """Return the success message, or raise with each field of the patch that Gitea did not store."""
    missed = differences(**{name: (value, getattr(after, name)) for name, value in patch.items()})
    is_published = before.draft and not after.draft
    if is_published and not await repo.find_commit(f"refs/tags/{after.tag_name}"):
        missed.append("making its tag")
    done = join_parts(
        f"{'Published' if is_published else 'Updated'} {repo} {after.tag_name}",
        "(draft)" if after.draft else "",
        "(pre-release)" if after.prerelease else "",
        repo.link("releases", "tag", after.tag_name),
        by=" ",
    )
    return result_or_raise(done, missed, error, changed_anything=after != before)
