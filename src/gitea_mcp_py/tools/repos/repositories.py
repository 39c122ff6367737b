"""Searches for repositories, and describes one."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Milestone, Release, Repository, User
from gitea_mcp_py.gitea.names import find_user, labels_of, resolve_login
from gitea_mcp_py.gitea.trees import list_folder
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Row, Shown, as_rows, user_text
from gitea_mcp_py.output.words import clip, format_day, join_parts, list_some, one_line, plural
from gitea_mcp_py.toolkit import Call, Repo, RepoOrEverywhere, Report, Takes, list_report, tool
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard
from gitea_mcp_py.tools.issues.templates import (
    PULL_TEMPLATE_NAME,
    SINGLE_ISSUE_TEMPLATE_NAME,
    find_template,
    issue_templates,
)
from gitea_mcp_py.tools.repos.survey import describe_readers, describe_visibility, report_access, report_health

TOP_FOLDER_NAMES = 60


@tool(
    title="Search repositories",
    toolset="search",
    replaces=["GET repos/search", "GET user/repos", "GET orgs|users/*/repos"],
)
async def search_repos(call: Call, query: str = "", owner: str = "") -> Report:
    """Find repositories by words in the name or description, or by owner. With neither: those you work in."""
    words = sorted(query.casefold().split(), key=len, reverse=True)
    route = (API / "repos" / "search").where(
        q=words[0] if words else None, includeDesc=True, sort="updated", order="desc"
    )
    filters: list[Callable[[Repository], bool]] = []
    head = "Repositories"
    if len(words) > 1 or "," in query:  # Gitea looks for one phrase, and reads a comma as "or"
        filters.append(lambda found: all(word in f"{found.full_name} {found.description}".casefold() for word in words))
    if owner:
        login = await resolve_login(call.gitea, owner)
        if user := await find_user(call.gitea, login):
            route = route.where(uid=user.id, exclusive=True)
        else:
            filters.append(lambda found: found.full_name.lower().startswith(f"{login.lower()}/"))
    elif not words:
        me = await none_if_scope_missing(call.gitea.get(User, API / "user")) if call.gitea.transport.token else None
        route, head = (route.where(uid=me.id), "Your repositories") if me else (route, "Visible repositories")

    def line(found: Repository) -> Row:
        facts = join_parts(describe_kind(found, describe_visibility(found)), format_day(found.updated_at))
        text = join_parts(f"{found.full_name} ({facts})", one_line(clip(found.description, 120)), by=": ")
        return Row(text, shows=Shown(Place.of(found.full_name), found.description, is_setting=True))

    return await list_report(call, Repository, route, line, head=head, filters=filters)


@tool(title="Repository overview", toolset="repository", links=Takes(*LinkKind))
async def get_repo(
    call: Call,
    repo: RepoOrEverywhere = "",
    access: Annotated[bool, Field(description="Who has which rights instead")] = False,
) -> Report:
    """Get a repository's overview: default branch and its protection, your rights, open counts, labels, milestones,
    latest release and top folder. With owner/*, a line each: CI, protection, licence."""
    if many := await parse_wildcard(call.gitea, repo):
        return await (report_access(call, many) if access else report_health(call, many))
    target = await call.repo(repo)
    info = await target.info()
    if access:
        return await report_access(call, Repo.known(call.gitea, info))  # it may have a new owner
    found = gather(
        _labels_and_milestones(target, info),
        call.gitea.get_or_none(Release, target.api / "releases" / "latest", absent=(403, 404)),
        _describe_top_folder(target, info),
        issue_templates(target) if info.has_issues and not info.empty else skip(),
        _describe_protection(target, info),
    )
    (triage, release, folder, templates, rules), readers = await gather(found, describe_readers(target))
    rows = [user_text("Description", info.description)] if info.description else []
    rows += as_rows(
        f"Default branch: {info.default_branch}{rules}. Your rights: {_own_rights(info)}.",
        f"Pull requests go into {info.default_base}." if info.default_base != info.default_branch else "",
        f"Open: {plural(info.open_issues_count, 'issue')}, {plural(info.open_pr_counter, 'pull request')}",
        _disabled_units(info),
        *triage,
    )
    if release:
        rows.append(Row(join_parts(f"Latest release: {release.tag_name}", release.day)))
    if templates:
        rows.append(Row(f"Issue templates: {list_some([template.name for template in templates], 20)}"))
    return Report(
        f"{info.full_name} ({describe_kind(info, readers)}) {target.link()}",
        rows + as_rows(*folder),
        is_list=True,
        title=info.description,
    ).with_source(target.place())


def _own_rights(info: Repository) -> str:
    if info.can_admin:
        return "admin"
    return "write" if info.can_push else "read"


def _disabled_units(info: Repository) -> str:
    units = {"issues": info.has_issues, "pull requests": info.has_pull_requests, "wiki": info.has_wiki}
    units |= {"releases": info.has_releases, "Actions": info.has_actions}
    disabled = [unit for unit, is_on in units.items() if not is_on]
    return f"Switched off: {', '.join(disabled)}" if disabled else ""


async def _labels_and_milestones(repo: Repo, info: Repository) -> list[str]:
    """Return a line with the labels and a line with the open milestones, where there are any."""
    if not info.has_issues and not info.has_pull_requests:
        return []
    open_milestones = (repo.api / "milestones").where(state="open")
    found = await none_if_scope_missing(gather(labels_of(repo), repo.gitea.get_all(Milestone, open_milestones)))
    if found is None:
        return ["Labels and milestones need a token with the scope read:issue."]
    labels, milestones = found
    names = {
        "Labels": [label.name for label in labels.all],
        "Open milestones": [*map(_describe_milestone, milestones)],
    }
    return [f"{heading}: {', '.join(map(one_line, listed))}" for heading, listed in names.items() if listed]


def _describe_milestone(milestone: Milestone) -> str:
    total = milestone.open_issues + milestone.closed_issues
    due = milestone.due_on and milestone.due_on.year < 9999 and milestone.due_on.date()  # 9999 stands for none
    facts = join_parts(f"{milestone.closed_issues} of {total} closed" if total else "", f"due {due}" if due else "")
    return f"{milestone.title} ({facts})" if facts else milestone.title


async def _describe_protection(repo: Repo, info: Repository) -> str:
    """Describe the protection of the default branch, in brackets."""
    if info.empty or not info.has_code:
        return ""
    branch = await repo.find_branch(info.default_branch)
    if not branch or not branch.protected:
        return " (not protected)" if branch else ""
    rules = ["you can push" if branch.user_can_push else "you cannot push"]
    if branch.required_approvals:
        rules.append(f"a merge needs {plural(branch.required_approvals, 'approval')}")
    if branch.enable_status_check:
        rules.append(f"required checks: {list_some(branch.status_check_contexts or ['all'], 10)}")
    return f" (protected: {'; '.join(rules)})"


async def _describe_top_folder(repo: Repo, info: Repository) -> list[str]:
    if info.empty or not info.has_code:
        return ["It has no commits yet."] if info.empty else []
    commit = (await repo.resolve(f"refs/heads/{info.default_branch}")).sha
    entries, template, issue_template = await gather(
        list_folder(repo, commit, ""),
        find_template(repo, commit, PULL_TEMPLATE_NAME),
        find_template(repo, commit, SINGLE_ISSUE_TEMPLATE_NAME),
    )
    names = sorted((entry.marked_path for entry in entries or ()), key=lambda name: not name.endswith("/"))
    return [
        f"Issue template: {issue_template.path}" if issue_template else "",
        f"Pull request template: {template.path}" if template else "",
        f"Top folder: {list_some(names, TOP_FOLDER_NAMES)}",
    ]


def describe_kind(repository: Repository, readers: str) -> str:
    return join_parts(
        readers,
        "archived" if repository.archived else "",
        "mirror" if repository.mirror else "",
        f"fork of {repository.parent}" if repository.parent else "",
        repository.language,
    )
