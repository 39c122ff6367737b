"""list_activity: what happened in a repository or an organisation, or what one user did."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea import models
from gitea_mcp_py.gitea.client import none_if_unreadable
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Repository, User
from gitea_mcp_py.gitea.names import find_user, my_login, resolve_login
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.place import UNKNOWN_PLACE, Place
from gitea_mcp_py.output.report import Row, titled_row
from gitea_mcp_py.output.words import clip, format_day, format_minute, join_parts, list_some, one_line, plural
from gitea_mcp_py.toolkit import Call, Repo, RepoOrEverywhere, Report, Since, tool
from gitea_mcp_py.toolkit.parameters import parse_period
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, parse_wildcard

DEFAULT_PERIOD = timedelta(days=7)
MAX_FEEDS = 100
COUNTED_OF_A_NEW_BRANCH = 10
"""Gitea counts no more commits than this in the first push to a branch."""
PUSHES = ("commit_repo", "mirror_sync_push")
COMMENTS = ("comment_issue", "comment_pull")
# Each of these often comes for many refs at once, as when a repository is imported or cleaned up.
ON_MANY_REFS = {"push_tag": "pushed {} tags", "delete_tag": "deleted {} tags", "delete_branch": "deleted {} branches"}
# By Gitea's name for each kind of event. Any other kind is shown under that name.
VERBS_ON_ISSUES = {
    "create_issue": "opened issue",
    "close_issue": "closed issue",
    "reopen_issue": "reopened issue",
    "comment_issue": "commented on",
    "create_pull_request": "opened PR",
    "merge_pull_request": "merged",
    "auto_merge_pull_request": "merged",
    "close_pull_request": "closed PR",
    "reopen_pull_request": "reopened PR",
    "comment_pull": "commented on",
    "approve_pull_request": "approved",
    "reject_pull_request": "requested changes on",
    "pull_review_dismissed": "dismissed a review on",
    "pull_request_ready_for_review": "marked as ready",
}
VERBS_ON_REFS = {
    "create_repo": "created it",
    "push_tag": "pushed the tag",
    "delete_tag": "deleted the tag",
    "delete_branch": "deleted the branch",
    "publish_release": "released",
}
HAVE_TITLES = ("create_issue", "create_pull_request", "merge_pull_request", "auto_merge_pull_request")


class Activity(models.Activity):
    @property
    def number_and_text(self) -> tuple[str, str]:
        """Return the issue's number, and its title or the start of a comment. Forgejo stores them as JSON."""
        if self.content.startswith("["):
            with suppress(ValueError, IndexError):
                parts = json.loads(self.content)
                return str(parts[0]), "".join(map(str, parts[1:2]))
        number, _, text = self.content.partition("|")
        return number, text

    @property
    def push(self) -> dict[str, Any]:
        """Return what was pushed. A new branch has an event with no content, and then one with its commits."""
        with suppress(ValueError, TypeError):
            return dict(json.loads(self.content))
        return {}


@tool(
    title="List activity",
    toolset="repository",
    replaces=["GET R/activities/feeds", "GET orgs|users/*/activities/feeds"],
)
async def list_activity(
    call: Call, repo: RepoOrEverywhere = "", user: str = "", since: Since = "", until: str = ""
) -> Report:
    """List what happened, newest first: pushes, issues, pull requests, reviews, releases. Default: the last 7 days.
    With user (@me) alone: what they did everywhere."""
    first, last = parse_period(since, until)
    first = first or (last or call.gitea.transport.now.replace(microsecond=0)) - DEFAULT_PERIOD
    login = await resolve_login(call.gitea, user) if user.strip() else ""
    among = await parse_wildcard(call.gitea, repo.strip() or ("*" if login else ""))
    only = None if among else await call.repo(repo)
    route = await _feed_route(call, only, among, login)
    private_feeds = await none_if_unreadable(_private_feeds(call, among, login)) if among else {}
    if private_feeds is None:
        call.journal.remark("This token may not list repositories, so work in private ones may be missing.")
    events = await _read_feeds(call, route, private_feeds or {}, first)

    events_in_period = [event for event in events if first <= event.created <= (last or event.created)]
    titled: set[tuple[str, str]] = set()
    rows = [_row_of(group, only, titled) for group in _fold(_events_of(events_in_period, among, login))]
    if login and not rows and not is_same_name(login, await none_if_unreadable(my_login(call.gitea)) or ""):
        call.journal.remark("Gitea shows nothing of a user whose profile or activity is private.")
    head = join_parts(
        "Activity", f"of @{login}" if login else "", f"in {only or among} since {format_day(first)}", by=" "
    )
    return Report(f"{head}: {len(rows)}", rows, is_list=True).with_source(
        only.place() if only else UNKNOWN_PLACE, since=first, until=last
    )


def _events_of(events: Sequence[Activity], among: RepoWildcard | None, login: str) -> list[Activity]:
    """Keep the events in these repositories and by this user, since a feed may have others."""
    here = [event for event in events if not among or among.matches(event.repository)]
    return [event for event in here if is_same_name(event.actor, login or event.actor)]


async def _feed_route(call: Call, only: Repo | None, among: RepoWildcard | None, login: str) -> Route:
    """Choose the shortest feed that has all the wanted events."""
    if login:
        await find_user(call.gitea, login)
    if only:
        return only.api / "activities" / "feeds"
    owner = among.owner if among else ""
    organisation = await call.gitea.get_or_none(User, API / "orgs" / owner) if owner else None
    if organisation:
        return API / "orgs" / owner / "activities" / "feeds"
    route = API / "users" / (login or owner or await my_login(call.gitea)) / "activities" / "feeds"
    return route.where(**{"only-performed-by": bool(login)})


async def _private_feeds(call: Call, among: RepoWildcard, login: str) -> dict[str, Route]:
    """Return a feed for each private repository. A user's feed has those only for them, and an owner's for members."""
    subject, me = login or among.owner, await my_login(call.gitea)
    if not subject or (is_same_name(subject, me) and not (login and among.owner)):
        return {}
    search = (API / "repos" / "search").where(is_private=True, sort="updated", order="desc")
    private, organisations = await gather(
        call.gitea.get_all(Repository, search.where(uid=among.owner_id or None, exclusive=bool(among.owner_id))),
        none_if_unreadable(call.gitea.get_all(dict, API / "user" / "orgs")),
    )
    mine = {organisation["username"] for organisation in organisations or ()}
    feeds = {}
    for repo in (Repo(call.gitea, info.full_name) for info in private if among.matches(info.full_name)):
        feeds[repo.full_name] = (API / "orgs" / repo.owner if repo.owner in mine else repo.api) / "activities" / "feeds"
    read = list(dict.fromkeys(feeds.values()))[:MAX_FEEDS]
    if unread := [name for name, route in feeds.items() if route not in read]:
        call.journal.remark(f"These private repositories were not read: {list_some(unread, 5)}. Name one as repo.")
    return {name: route for name, route in feeds.items() if route in read}


async def _read_feeds(call: Call, main: Route, by_repository: Mapping[str, Route], since: datetime) -> list[Activity]:
    """Return the events, newest first. Each repository's are taken from one feed, since each feed has its own copy."""
    routes = list(dict.fromkeys([main, *by_repository.values()]))
    feeds = await gather_all(_read_since(call, route, since) for route in routes)
    if ends := [min(event.created for event in events) for events, is_whole in feeds if not is_whole]:
        call.journal.remark(f"There was more than could be read: this goes back to {format_minute(max(ends))}.")
    events = [
        event
        for route, (of_feed, _) in zip(routes, feeds, strict=True)
        for event in of_feed
        if by_repository.get(event.repository, main) == route
    ]
    return sorted(events, key=lambda event: (event.created, event.id), reverse=True)


async def _read_since(call: Call, route: Route, since: datetime) -> tuple[list[Activity], bool]:
    """Read a feed back to a time. Return its events, and whether it was read that far."""
    batch = await call.gitea.get_pages_since(Activity, route, since, call.seconds_left)
    was_cut_short = batch.next_page and batch.items and all(event.created >= since for event in batch.items)
    return batch.items, not was_cut_short


def _fold(events: Sequence[Activity]) -> list[list[Activity]]:
    """Group one person's pushes, tags and deletions in a repository, and their comments on an issue, by day."""
    groups: defaultdict[object, list[Activity]] = defaultdict(list)
    for event in events:
        subject = event.number_and_text[0] if event.op_type in VERBS_ON_ISSUES else event.ref
        subject = "" if event.op_type in (*PUSHES, *ON_MANY_REFS) else subject
        is_folded = event.op_type in (*PUSHES, *COMMENTS, *ON_MANY_REFS)
        when = format_day(event.created) if is_folded else event.created
        groups[event.op_type, event.actor, event.repository, subject, when].append(event)
    return list(groups.values())


def _row_of(group: Sequence[Activity], here: Repo | None, titled: set[tuple[str, str]]) -> Row:
    """Describe a group of events. `titled` collects the issues whose title has been shown, so that it comes once."""
    event, title = group[0], ""
    if event.op_type in PUSHES:
        what, title = _describe_pushes(group)
    elif event.op_type in VERBS_ON_ISSUES:
        number, text = event.number_and_text
        what = f"{VERBS_ON_ISSUES[event.op_type]} #{number}"
        what += f" {len(group)} times" if event.op_type in COMMENTS and len(group) > 1 else ""
        if event.op_type in HAVE_TITLES and (event.repository, number) not in titled:
            titled.add((event.repository, number))
            title = text
    elif event.op_type in ON_MANY_REFS and len(refs := list(dict.fromkeys(one.ref for one in group))) > 1:
        what = f"{ON_MANY_REFS[event.op_type].format(len(refs))} ({list_some(refs, 5)})"
    else:
        what = join_parts(VERBS_ON_REFS.get(event.op_type, event.op_type), event.ref, by=" ")
    facts = join_parts(
        format_day(event.created), "" if here else event.repository, f"@{event.actor}", one_line(what), by=" "
    )
    unit = "issues" if event.op_type in VERBS_ON_ISSUES else "code"
    return titled_row(join_parts(facts, one_line(clip(title, 100)), by=": "), title, Place.of(event.repository, unit))


def _describe_pushes(pushes: Sequence[Activity]) -> tuple[str, str]:
    """Say how many commits went to which branches, and return the subject of the newest that is not a merge."""
    counts = [one.push.get("Len") or len(one.push.get("Commits") or ()) for one in pushes]
    commits = join_parts("at least" if COUNTED_OF_A_NEW_BRANCH in counts else "", plural(sum(counts), "commit"), by=" ")
    branches = list_some(list(dict.fromkeys(one.ref for one in pushes)), 5)
    messages = [commit.get("Message", "") for one in pushes for commit in one.push.get("Commits") or ()]
    newest = next((message for message in messages if not message.startswith("Merge ")), "")
    what = f"pushed {commits} to {branches}" if any(counts) else f"pushed {branches}"
    return what, newest.partition("\n")[0]
