"""Creates and edits releases."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Release
from gitea_mcp_py.gitea.names import find_release, get_release
from gitea_mcp_py.gitea.repository import FULL_SHA, check_ref_name
from gitea_mcp_py.output.words import join_parts, one_line, quote_name, short_sha
from gitea_mcp_py.text.edits import Edit, LongText, apply_edits
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, Sent, Writer, write_one
from gitea_mcp_py.toolkit.writes.change import as_it_is


class StoredRelease(NamedTuple):
    release: Release
    commit: str
    """The commit of its tag. A draft's tag is not made yet, unless it was there before."""

    def fields(self) -> dict[str, object]:
        return {**dict(self.release), "commit": self.commit}


@tool(title="Publish a release", toolset="release", effect=Effect.ADDS, replaces=["POST R/releases"])
async def create_release(
    call: Call,
    tag: str,
    repo: RepoName = "",
    target: Annotated[BranchName, Field(description="Where to make the tag; default: the default branch")] = "",
    title: str = "",
    body: LongText = "",
    draft: bool = False,
    prerelease: bool = False,
) -> str:
    """Publish a release, and make its tag if that is new."""
    repository = await call.repo(repo)
    tag = check_ref_name("tag", tag)
    title = clean_title(title or tag)

    async def create(writer: Writer) -> str:
        _, existing, revision, has_tag, tags = await gather(
            repository.require_writable("releases"),
            find_release(repository, tag),
            repository.resolve(target),
            repository.find_clashing_ref("tags", tag),
            repository.refs("tags"),
        )
        if existing:
            raise Failure(Code.CONFLICT, f"{tag} already has a release. To edit it, use update_release.")
        twins = [ref.removeprefix("refs/tags/") for ref in tags if ref.lower() == f"refs/tags/{tag}".lower()]
        if twins and not has_tag:  # Gitea would publish that one
            raise Failure(Code.CONFLICT, f"The tag {twins[0]} differs only in letter case. Use that, or another name.")
        tagged = await repository.find_commit(f"refs/tags/{tag}") if has_tag else None
        if tagged and target and tagged.sha != revision.sha:  # Gitea would keep the tag, yet echo the target
            raise Failure(
                Code.CONFLICT,
                f"{tag} already points to {short_sha(tagged.sha)}, not to {revision}. "
                "Leave target out, or use a new tag.",
            )
        if not tagged:
            await repository.require_writable("tags")
        sha = tagged.sha if tagged else revision.sha
        # As on the web page, a draft follows its branch until it is published.
        start = revision.name if draft and revision.is_branch and not tagged else sha
        wanted = {"name": title, "body": body, "draft": draft, "prerelease": prerelease, "target_commitish": start}

        async def read(sent: Sent) -> StoredRelease | None:
            route = repository.api / "releases"
            finding = (
                call.gitea.get(Release, route / sent.get("id")) if sent.get("id") else find_release(repository, tag)
            )
            release, commit = await gather(finding, _tagged_commit(repository, tag))
            return StoredRelease(release, commit) if release else None

        stored = await writer.make(
            Change(
                what="the release",
                before=None,
                requests=[Request("POST", repository.api / "releases", {"tag_name": tag, **wanted})],
                read=read,
                expected={"tag_name": tag, **wanted, "commit": None if draft else sha},
                fields=StoredRelease.fields,
            )
        )
        tag_state = "existing tag" if tagged else "new tag"
        facts = join_parts("pre-release" if stored.release.prerelease else "", tag_state if stored.commit else "")
        return _summarise("Drafted" if stored.release.draft else "Published", repository, stored, facts)

    return await write_one(call, _things_of_a_release(repository), create)


def _things_of_a_release(repo: Repo) -> list[Route]:
    """Return what to lock. A tag is made at the head of a branch, so an earlier commit must come first."""
    return [repo.api / "releases", repo.api / "tags", repo.api / "branches"]


async def _tagged_commit(repo: Repo, tag: str) -> str:
    commit = await repo.find_commit(f"refs/tags/{tag}")
    return commit.sha if commit else ""


def _summarise(verb: str, repo: Repo, stored: StoredRelease, facts: str) -> str:
    release = stored.release
    where = f"at {short_sha(stored.commit)}" if stored.commit else ""
    facts = join_parts(facts, "" if stored.commit else _describe_target(release))
    link = repo.link("releases", "tag", release.tag_name)
    return join_parts(f"{verb} {repo} {release.tag_name}", where, f"({facts})" if facts else "", link, by=" ")


def _describe_target(draft: Release) -> str:
    target = draft.target_commitish
    where = short_sha(target) if FULL_SHA.fullmatch(target) else f"the head of {one_line(target)}"
    return f"the tag is made on publishing, at {where}"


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

    async def update(writer: Writer) -> str:
        _, before, commit = await gather(
            target.require_writable("releases"), get_release(target, tag), _tagged_commit(target, tag.strip())
        )
        if before.tag_name != tag.strip():
            commit = await _tagged_commit(target, before.tag_name)
        notes = body or _edited_notes(before, edits)
        wanted = {"name": title or None, "body": notes or None, "draft": draft, "prerelease": prerelease}
        patch = {name: value for name, value in wanted.items() if value not in (None, getattr(before, name))}
        publishes, route = patch.get("draft") is False, target.api / "releases" / before.id

        if publishes and not commit:
            patch |= await _unambiguous_target(target, before)

        async def read(_: Sent) -> StoredRelease:
            return StoredRelease(*await gather(call.gitea.get(Release, route), _tagged_commit(target, before.tag_name)))

        after = await writer.make(
            Change(
                what="the edit",
                before=StoredRelease(before, commit),
                requests=[Request("PATCH", route, patch)],
                read=read,
                expected=patch,
                fields=StoredRelease.fields,
                problems=lambda stored: ["making its tag"] if publishes and not stored.commit else [],
                on_error=partial(_explain_missing_target, target, before) if publishes else as_it_is,
                is_edit=not body,
            )
        )
        if not patch:
            return f"No change: the release {before.tag_name} of {target} is already up to date."
        facts = join_parts("draft" if after.release.draft else "", "pre-release" if after.release.prerelease else "")
        return _summarise("Published" if publishes and not after.release.draft else "Updated", target, after, facts)

    return await write_one(call, _things_of_a_release(target), update)


async def _unambiguous_target(repo: Repo, draft: Release) -> dict[str, str]:
    """Return a draft's branch as a SHA if a tag has the same name, since Gitea would take the tag."""
    name = draft.target_commitish
    branch, tag = await gather(repo.find_commit(f"refs/heads/{name}"), repo.find_commit(f"refs/tags/{name}"))
    return {"target_commitish": branch.sha} if branch and tag else {}


async def _explain_missing_target(repo: Repo, draft: Release, error: Failure) -> Failure:
    """Name the cause if a draft's branch is gone. Gitea answers with a bare 500."""
    if not isinstance(error, ApiError) or await repo.find_revision(draft.target_commitish or "HEAD"):
        return error
    return Failure(
        Code.CONFLICT,
        f"It was not published, since its target {quote_name(draft.target_commitish)} no longer exists. Set another "
        f'with api_write PATCH {repo.api.path}/releases/{draft.id} {{"target_commitish":"BRANCH"}}',
    )


def _edited_notes(release: Release, edits: Sequence[Edit]) -> str:
    notes = apply_edits(release.body.encode(), edits, f"the notes of {release.tag_name}").decode()
    if edits and not notes:
        raise Failure(Code.INVALID, "That would empty the notes, which Gitea's API cannot do. Leave some text.")
    return notes
