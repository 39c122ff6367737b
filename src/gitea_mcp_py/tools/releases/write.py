"""Creates and edits releases."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.client import none_if_unreadable
from gitea_mcp_py.gitea.http.messages import ApiError, Request, Upload
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Release
from gitea_mcp_py.gitea.names import find_release, get_release
from gitea_mcp_py.gitea.repository import FULL_SHA, check_ref_name
from gitea_mcp_py.output.words import format_size, join_parts, list_some, one_line, quote_name, short_sha
from gitea_mcp_py.text.edits import Edit, LongText, apply_edits
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.local_files import find_local_files, require_permission_to_send
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, Sent, Writer, write_one
from gitea_mcp_py.toolkit.writes.change import as_it_is
from gitea_mcp_py.tools.attachments.upload import checked_file_name, plan_upload
from gitea_mcp_py.tools.ci.verdict import verdict_on_commit

MAX_FILES = 50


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
    files: Annotated[Sequence[str], Field(description="Paths of local files to attach")] = (),
) -> str:
    """Publish a release, and make its tag if that is new."""
    repository = await call.repo(repo)
    tag = check_ref_name("tag", tag)
    title = clean_title(title or tag)
    assets = await _find_assets(call, files)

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

        await require_permission_to_send(call, assets.values(), repository.place("releases"))
        # The verdict is read first, since the new tag may start more runs.
        checks = await _describe_checks(repository, f"refs/tags/{tag}" if tagged else target)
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
        done = _summarise("Drafted" if stored.release.draft else "Published", repository, stored, facts)
        writer.summary = join_parts(done, checks, by="\n")
        await _attach(writer, repository.api / "releases" / stored.release.id / "assets", assets)
        return writer.summary

    return await write_one(call, _things_of_a_release(repository), create)


async def _find_assets(call: Call, files: Sequence[str]) -> dict[str, Path]:
    """Return the local files by the names that they get in the release."""
    check_batch_size(files, MAX_FILES, "files")
    found = await find_local_files(call, files)
    assets = {checked_file_name(Path(file).name): path for file, path in found.items()}
    if len(assets) < len(set(found.values())):
        raise Failure(Code.INVALID, "Two of the files have the same name, so nothing was published. Rename one.")
    return assets


async def _attach(writer: Writer, route: Route, assets: Mapping[str, Path]) -> None:
    """Upload each file. One that fails does not stop the others."""
    for name, path in assets.items():
        with path.open("rb") as source, suppress(Failure):  # the writer reports it
            length = source.seek(0, io.SEEK_END)
            change = plan_upload(writer.call.gitea, route, Upload(name, source), length, ())
            stored = await writer.make(replace(change, what=f"attaching {quote_name(name)}"))
            writer.summary += f"\nAttached {one_line(stored.name)} ({format_size(stored.size)})"


async def _describe_checks(repo: Repo, ref: str) -> str:
    revision = await repo.resolve(ref)
    verdict = await none_if_unreadable(verdict_on_commit(repo, revision))
    failed = [check.name for check in verdict.checks if check.failed] if verdict else []
    return join_parts(
        f"Checks of {str(revision).removeprefix('refs/tags/')}: {verdict or 'not readable'}",
        list_some(failed, 5),
        by=": ",
    )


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
    target: Annotated[BranchName, Field(description="Where a draft's tag will be made")] = "",
) -> str:
    """Edit a release, or publish a draft. edits changes part of its notes."""
    repository = await call.repo(repo)
    body = body if body.strip() else ""
    if body and edits:
        raise Failure(Code.INVALID, "edits changes part of the notes, and body replaces them. Give one.")
    if not any([title, body, edits, target]) and (draft, prerelease) == (None, None):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing.")
    title = clean_title(title) if title else ""

    async def update(writer: Writer) -> str:
        _, before, commit = await gather(
            repository.require_writable("releases"),
            get_release(repository, tag),
            _tagged_commit(repository, tag.strip()),
        )
        if before.tag_name != tag.strip():
            commit = await _tagged_commit(repository, before.tag_name)
        notes = body or _edited_notes(before, edits)
        wanted = {"name": title or None, "body": notes or None, "draft": draft, "prerelease": prerelease}
        wanted["target_commitish"] = await _new_target(repository, before, commit, target) if target else None
        patch = {name: value for name, value in wanted.items() if value not in (None, getattr(before, name))}
        publishes, route = patch.get("draft") is False, repository.api / "releases" / before.id

        if publishes and not commit:
            patch |= await _unambiguous_target(repository, str(patch.get("target_commitish", before.target_commitish)))

        async def read(_: Sent) -> StoredRelease:
            return StoredRelease(
                *await gather(call.gitea.get(Release, route), _tagged_commit(repository, before.tag_name))
            )

        after = await writer.make(
            Change(
                what="the edit",
                before=StoredRelease(before, commit),
                requests=[Request("PATCH", route, patch)],
                read=read,
                expected=patch,
                fields=StoredRelease.fields,
                problems=lambda stored: ["making its tag"] if publishes and not stored.commit else [],
                on_error=partial(_explain_missing_target, repository, before) if publishes else as_it_is,
                is_edit=not body,
            )
        )
        if not patch:
            return f"No change: the release {before.tag_name} of {repository} is already up to date."
        facts = join_parts("draft" if after.release.draft else "", "pre-release" if after.release.prerelease else "")
        done = _summarise("Published" if publishes and not after.release.draft else "Updated", repository, after, facts)
        return join_parts(
            done, await _describe_checks(repository, after.commit) if publishes and after.commit else "", by="\n"
        )

    return await write_one(call, _things_of_a_release(repository), update)


async def _new_target(repo: Repo, release: Release, tagged: str, target: str) -> str:
    """Return a draft's new target: a branch, which it follows until it is published, or else a commit."""
    if tagged:  # Gitea would keep the tag, yet echo the target
        raise Failure(Code.CONFLICT, f"{release.tag_name} already points to {short_sha(tagged)}. Leave target out.")
    revision = await repo.resolve(target)
    return revision.name if revision.is_branch else revision.sha


async def _unambiguous_target(repo: Repo, name: str) -> dict[str, str]:
    """Return a draft's branch as a SHA if a tag has the same name, since Gitea would take the tag."""
    branch, tag = await gather(repo.find_commit(f"refs/heads/{name}"), repo.find_commit(f"refs/tags/{name}"))
    return {"target_commitish": branch.sha} if branch and tag else {}


async def _explain_missing_target(repo: Repo, draft: Release, error: Failure) -> Failure:
    """Name the cause if a draft's branch is gone. Gitea answers with a bare 500."""
    if not isinstance(error, ApiError) or await repo.find_revision(draft.target_commitish or "HEAD"):
        return error
    return Failure(
        Code.CONFLICT,
        f"It was not published, since its target {quote_name(draft.target_commitish)} no longer exists. Give target.",
    )


def _edited_notes(release: Release, edits: Sequence[Edit]) -> str:
    notes = apply_edits(release.body.encode(), edits, f"the notes of {release.tag_name}").decode()
    if edits and not notes:
        raise Failure(Code.INVALID, "That would empty the notes, which Gitea's API cannot do. Leave some text.")
    return notes
