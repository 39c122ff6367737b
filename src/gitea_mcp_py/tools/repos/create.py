"""create_repo: makes a repository that is ready for its first commit."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, poll, skip
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Branch, Model, Repository, User
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.trees import list_tree
from gitea_mcp_py.output.choices import is_same_name, pick
from gitea_mcp_py.output.words import join_parts, list_some, quote_name
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, Repo, TextOrLink, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.writes import Change, Waiver, Writer, write_one
from gitea_mcp_py.tools.repos.repositories import describe_kind
from gitea_mcp_py.tools.repos.survey import describe_visibility

SECONDS_TO_GET_READY = 10
MAX_TOPICS = 25
LISTS_OF_TEMPLATED_FILES = {".gitea/template", ".forgejo/template"}
TOPIC = re.compile(r"[a-z0-9][-.a-z0-9]{0,34}")


class _License(Model):
    key: str


class _Topics(Model):
    topics: list[str] = []  # noqa: RUF012


@tool(
    title="Create a repository",
    toolset="repository",
    effect=Effect.ADDS,
    replaces=["POST user/repos", "POST orgs/*/repos", "POST R/generate"],
)
async def create_repo(
    call: Call,
    repo: Annotated[TextOrLink, Field(description="owner/name of the new one, under you or an organisation")],
    description: str = "",
    private: Annotated[bool | None, Field(description="Default: true")] = None,
    template: Annotated[str, Field(description="owner/name to copy files and labels from")] = "",
    license: Annotated[str, Field(description="e.g. MIT")] = "",
    topics: Sequence[str] = (),
) -> str:
    """Create a repository, private unless told otherwise. commit_files makes its first commit."""
    me = await my_login(call.gitea)
    target: Repo = await call.repo(repo if "/" in repo else f"{me}/{repo.strip()}")
    topics = _clean_topics(topics)
    if template and license:
        raise Failure(Code.INVALID, "A template brings its own files, so it cannot be given a license. Give one.")
    is_private = private is not False

    async def create(writer: Writer) -> str:
        route, existing, source, license_key = await gather(
            _route_for_owner(target, me),
            _find_exactly(target),
            _resolve_template(call, template) if template else skip(),
            _pick_license(call.gitea, license) if license else skip(),
        )
        if existing:
            raise Failure(Code.CONFLICT, f"{existing.full_name} already exists. Choose another name.")
        body: dict[str, object] = {"name": target.name, "description": description, "private": is_private}
        if source:
            route = source.api / "generate"
            body |= {"owner": target.owner, "git_content": True, "labels": True, "topics": not topics}
        elif license_key:
            body |= {"auto_init": True, "license": license_key, "readme": "Default"}
        made = await writer.make(
            Change(
                what="the repository",
                before=None,
                requests=[Request("POST", route, body)],
                read=lambda _: _find_exactly(target),
                expected={"private": is_private, "description": description},
                hidden_texts=topics,
            )
        )
        facts = join_parts(
            describe_kind(made, describe_visibility(made)),
            f"default branch {made.default_branch}",
            f"from the template {source}" if source else "",
            f"with a README and the licence {license_key}" if license_key else "",
        )
        writer.summary = f"Created {made.full_name} ({facts}) {target.link()}"
        has_files = bool(license_key or (source and not (await source.info()).empty))
        is_ready, _ = await gather(
            _is_ready(target, made) if has_files else skip(), writer.make(_plan_topics(target, topics))
        )
        if is_ready is False:
            writer.not_done.append("its files, which Gitea does not show yet")
        elif source and has_files and (missing := await _files_left_out(source, target)):
            writer.not_done.append(f"copying {list_some(missing, 10)}")
            writer.advice = "Gitea leaves out the files that the template's .gitignore matches. commit_files adds them."
        return writer.summary

    return await write_one(call, [target.api], create)


def _clean_topics(given: Sequence[str]) -> list[str]:
    topics = list(dict.fromkeys("-".join(topic.lower().split()) for text in given for topic in text.split(",")))
    check_batch_size(topics, MAX_TOPICS, "topics")
    for topic in topics:
        if not TOPIC.fullmatch(topic):
            raise Failure(
                Code.INVALID, f"The topic {quote_name(topic)} is not up to 35 of a-z, 0-9, dots and dashes. Change it."
            )
    return topics


async def _route_for_owner(repo: Repo, me: str) -> Route:
    if is_same_name(repo.owner, me):
        return API / "user" / "repos"
    if not await repo.gitea.get_or_none(User, API / "orgs" / repo.owner):
        raise Failure(Code.NOT_FOUND, f"{repo.owner} is neither you (@{me}) nor an organisation. See get_me.")
    return API / "orgs" / repo.owner / "repos"


async def _find_exactly(repo: Repo) -> Repository | None:
    """Return the repository of this name, and not one that merely had it before a rename."""
    found = await repo.gitea.get_or_none(Repository, repo.api)
    return found if found and found.full_name.lower() == repo.full_name.lower() else None


async def _resolve_template(call: Call, name: str) -> Repo:
    source = await call.repo(name)
    if not (await source.info()).template:
        raise Failure(Code.INVALID, f"{source} is not marked as a template, so nothing was created. See its settings.")
    return source


async def _pick_license(gitea: Gitea, name: str) -> str:
    return pick("license", name, [found.key for found in await gitea.get_list(_License, API / "licenses")])


async def _is_ready(repo: Repo, made: Repository) -> bool:
    """Wait until Gitea knows the default branch. It learns of a template's branches when they are first listed."""
    async for _ in poll(SECONDS_TO_GET_READY):
        branches, info = await gather(repo.gitea.get_all(Branch, repo.api / "branches"), repo.fresh().info())
        if not info.empty and any(branch.name == made.default_branch for branch in branches):
            return True
    return False


async def _files_left_out(template: Repo, made: Repo) -> list[str]:
    """Return the template's files that a new repository lacks. Gitea fills in a name with a $, and drops its own."""

    async def paths_of(repo: Repo) -> set[str]:
        entries = await list_tree(repo, (await repo.fresh().resolve()).sha, recursive=True)
        return {entry.path for entry in entries if entry.kind == "file"}

    wanted, stored = await gather(paths_of(template), paths_of(made))
    return sorted(path for path in wanted - stored - LISTS_OF_TEMPLATED_FILES if "$" not in path)


def _plan_topics(repo: Repo, topics: Sequence[str]) -> Change[_Topics]:
    return Change(
        what="the topics",
        before=_Topics(),
        requests=[Request("PUT", repo.api / "topics", {"topics": topics})],
        read=lambda _: repo.gitea.get(_Topics, repo.api / "topics"),
        expected={"topics": set(topics)},
        fields=lambda stored: {"topics": set(stored.topics)},
        waives=[Waiver.OWN_CHECKS],  # a new repository has none to lose
    )
