"""Reads all that a repository holds, with plain git and REST, into nested dictionaries.

A key that starts with an underscore is there for the rules to use, and is never compared.
"""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote_plus

from lab.model.mirror import Commit
from lab.model.world import World

State = dict[str, Any]
Json = dict[str, Any]
PAGE = 50
# Fields that follow from others, or from the time.
DERIVED = re.compile(r"(.*_)?(url|at|count|counter|size)|(open|closed)_issues|owner|language|licenses|permissions")
DRAFT_PREFIX = "WIP: "


def take_snapshot(world: World) -> State:
    state = _read_all(world)
    open_pulls = [issue for issue in state["issues"].values() if "head" in issue and issue["state"] == "open"]
    if all({pull["head"], pull["base"]} <= state["branches"].keys() for pull in open_pulls):
        return state
    world.gitea.flush_queues()  # the server moves or closes the pull requests of a deleted branch in the background
    return _read_all(world)


def _read_all(world: World) -> State:
    with ThreadPoolExecutor(4) as pool:
        refs = pool.submit(world.mirror.fetch)
        parts = {name: pool.submit(read, world) for name, read in PARTS.items()}
        state = {name: part.result() for name, part in parts.items()}
        _add_pulls(world, state, refs.result(), pool)
    state |= {"branches": _below(refs.result(), "refs/heads/"), "tags": _below(refs.result(), "refs/tags/")}
    for release in state["releases"].values():
        if release["tag_name"] in state["tags"]:  # the server then ignores the target
            release["target"] = None
    return state


def split_title(title: str) -> Json:
    """Return a pull request's title without the prefix of a draft, and whether it had one."""
    return {"title": title.removeprefix(DRAFT_PREFIX), "draft": title.startswith(DRAFT_PREFIX)}


def day_of(time: str | None) -> str | None:
    return time[:10] if time else None


def _below(refs: dict[str, Commit], prefix: str) -> dict[str, Commit]:
    return {ref.removeprefix(prefix): commit for ref, commit in refs.items() if ref.startswith(prefix)}


def _list(world: World, path: str, user: str = "owner", **query: str) -> list[Json]:
    """Return every page of a list. Some lists ignore paging, and repeat themselves."""
    found: dict[int, Json] = {}
    for page in itertools.count(1):
        items = world.project.get(path, user=user, params={"page": page, "limit": PAGE, **query}) or []
        is_last = len(items) < PAGE or items[0]["id"] in found
        found |= {item["id"]: item for item in items}
        if is_last:
            break
    return [found[key] for key in sorted(found)]


def _stored(item: Json) -> Json:
    return {name: value for name, value in item.items() if not DERIVED.fullmatch(name)}


def _assets(world: World, item: Json) -> dict[int, Json]:
    found = {}
    for asset in item.get("assets") or []:
        if asset["uuid"] not in world.attachments:
            answer = world.gitea.request("GET", f"{world.gitea.url}/attachments/{asset['uuid']}")
            world.attachments[asset["uuid"]] = answer.raise_for_status().content
        found[asset["id"]] = {"name": asset["name"], "content": world.attachments[asset["uuid"]]}
    return found


def _issues(world: World) -> dict[int, Json]:
    return {
        issue["number"]: {
            **{name: issue[name] for name in ("title", "body", "state", "ref", "is_locked", "pin_order")},
            "author": issue["user"]["login"],
            "labels": {label["id"] for label in issue["labels"]},
            "assignees": {user["login"] for user in issue["assignees"] or []},
            "milestone": issue["milestone"] and issue["milestone"]["id"],
            "due_date": day_of(issue["due_date"]),
            "assets": _assets(world, issue),
        }
        for issue in _list(world, "/issues", state="all")
    }


def _comments(world: World) -> dict[int, Json]:
    return {
        comment["id"]: {
            "number": int((comment["issue_url"] or comment["pull_request_url"]).rpartition("/")[2]),
            "author": comment["user"]["login"],
            "body": comment["body"],
            "assets": _assets(world, comment),
        }
        for comment in _list(world, "/issues/comments")
    }


def _add_pulls(world: World, state: State, refs: dict[str, Commit], pool: ThreadPoolExecutor) -> None:
    """Add what takes a request for each issue or pull request."""
    issues = state["issues"]
    blockers = {number: pool.submit(_list, world, f"/issues/{number}/dependencies") for number in issues}
    pulls = _list(world, "/pulls", state="all")
    reviews = pool.map(lambda pull: _reviews(world, pull["number"]), pulls)
    for pull, (fields, line_comments) in zip(pulls, reviews, strict=True):
        state["comments"] |= line_comments
        issues[pull["number"]] |= {
            **split_title(pull["title"]),
            **fields,
            "head": pull["head"]["label"],
            "base": pull["base"]["label"],
            "merged": pull["merged"],
            "allow_maintainer_edit": pull["allow_maintainer_edit"],
            "_last_head": refs.get(f"refs/pull/{pull['number']}/head"),
        }
    for number, found in blockers.items():
        issues[number]["blocked_by"] = {issue["number"] for issue in found.result()}


def _reviews(world: World, number: int) -> tuple[Json, dict[int, Json]]:
    """Return a pull request's reviews and requested reviewers, and its line comments."""
    reviews, latest, comments = {}, {}, {}
    for review in _list(world, f"/pulls/{number}/reviews", user="member"):  # only its author sees a pending one
        author, verdict = review["user"]["login"], review["state"]
        latest[author] = verdict
        if review["body"] or verdict not in ("COMMENT", "REQUEST_REVIEW"):
            reviews[review["id"]] = {"author": author, "state": verdict, "body": review["body"]}
        route = f"/pulls/{number}/reviews/{review['id']}/comments"
        for comment in world.project.get(route, user="member") if review["comments_count"] else []:
            comments[comment["id"]] = {
                "number": number,
                "author": comment["user"]["login"],
                "body": comment["body"],
                "path": comment["path"],
                "line": comment["position"] or -comment["original_position"],
                "resolved": bool(comment["resolver"]),
            }
    requested = {author for author, verdict in latest.items() if verdict == "REQUEST_REVIEW"}
    return {"reviews": reviews, "reviewers": requested}, comments


def _releases(world: World) -> dict[int, Json]:
    return {
        release["id"]: {
            **{name: release[name] for name in ("tag_name", "name", "body", "draft", "prerelease")},
            "target": release["target_commitish"].removeprefix("refs/heads/") or "main",
            "assets": _assets(world, release),
        }
        for release in _list(world, "/releases")
    }


def _wiki(world: World) -> dict[str, str]:
    [head] = _below(world.wiki.fetch(), "refs/heads/").values()
    return {_page_title(path): file.data.decode() for path, file in head.files.items()}


def _page_title(path: str) -> str:
    name = path.removesuffix(".md")
    return unquote_plus(name.removesuffix(".-") if name.endswith(".-") else name.replace("-", " "))


def _runs(world: World) -> dict[int, Json]:
    if not world.gitea.can("list runs"):
        return {}
    return {
        run["id"]: {
            "workflow": run.get("workflow_id") or run["path"].partition("@")[0],
            "commit": run.get("commit_sha") or run["head_sha"],
        }
        for run in world.project.get(f"/actions/runs?limit={PAGE}")["workflow_runs"] or []
    }


def _new_repositories(world: World) -> dict[str, Json]:
    """Return the member's own repositories that are named after this world."""
    found = world.gitea.api("GET", "/repos/search", user="member", params={"q": f"{world.name}-", "limit": PAGE})
    return {
        repo["full_name"]: {
            **{name: repo[name] for name in ("description", "private", "empty")},
            "topics": set(world.gitea.api("GET", f"/repos/{repo['full_name']}/topics", user="member")["topics"] or []),
        }
        for repo in found["data"]
    }


def _hooks(world: World) -> dict[int, Json]:
    return {hook["id"]: _stored(hook) | {"events": set(hook["events"])} for hook in _list(world, "/hooks")}


def _milestones(world: World) -> dict[int, Json]:
    return {
        one["id"]: _stored(one) | {"due_on": day_of(one["due_on"])} for one in _list(world, "/milestones", state="all")
    }


def _times(world: World) -> dict[int, Json]:
    return {
        one["id"]: {"number": one["issue"]["number"], "time": one["time"], "created": day_of(one["created"])}
        for one in _list(world, "/times")
    }


def _unread(world: World) -> dict[int, str]:
    """Return the member's unread notifications of issues. Any attempt to merge clears that of a pull request."""
    listed = _list(world, "/notifications", user="member")
    return {one["id"]: one["updated_at"] for one in listed if one["subject"]["type"] == "Issue"}


PARTS = {
    "wiki": _wiki,
    "issues": _issues,
    "comments": _comments,
    "releases": _releases,
    "runs": _runs,
    "hooks": _hooks,
    "milestones": _milestones,
    "times": _times,
    "repositories": _new_repositories,
    "settings": lambda world: _stored(world.project.get()),
    "labels": lambda world: {label["id"]: _stored(label) for label in _list(world, "/labels")},
    "protections": lambda world: {one["rule_name"]: _stored(one) for one in world.project.get("/branch_protections")},
    "unread": _unread,
}
