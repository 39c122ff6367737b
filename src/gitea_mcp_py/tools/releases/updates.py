"""Changing a release."""

from collections.abc import Mapping, Sequence

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import Edit, LongText, apply_edits
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Release
from gitea_mcp_py.gitea.releases import get_release
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import differences, result_or_raise, write_and_read
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool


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
        call.guard.exempt_existing(before.body)
        body = body or _edited_notes(before, edits)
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
    return result_or_raise(done, missed, error, is_changed=after != before)
