"""Rules for api_write. A request means that the fields which it gives are stored, and no others change."""

import json
from typing import Any

from lab.model.rule import Dice, Read, Rule, Step
from lab.model.rules.publishing import make_tag
from lab.model.snapshot import Json, day_of, split_title

TIME = "2025-05-06T12:00:00Z"


def request(dice: Dice, method: str, path: str, body: Json | None = None) -> Json:
    arguments = {"method": method, "path": f"/repos/{dice.world.project.name}{path}"}
    return arguments | ({"body": json.dumps(body)} if body else {})


def as_stored(body: str) -> Json:
    """Return a request's fields in the form that a snapshot gives them."""
    forms = {"due_on": day_of, "due_date": day_of, "created": day_of, "assignees": set, "events": set}
    return {name: forms[name](value) if name in forms else value for name, value in json.loads(body).items()}


def key_in(path: str, place: int = -1) -> Any:
    segment = path.split("/")[place]
    return int(segment) if segment.isdigit() else segment.replace("%2F", "/").replace("%2A", "*")


class Patch(Rule):
    """Changes one field of one item. A subclass names the tool, the route, the collection and the fields."""

    route: str
    collection: str

    def keys(self, dice: Dice) -> list[Any]:
        return list(dice.state[self.collection])

    def fields(self, dice: Dice) -> Json:
        raise NotImplementedError

    def choose(self, dice: Dice) -> Json:
        key = str(dice.one(self.keys(dice))).replace("/", "%2F").replace("*", "%2A")
        return request(dice, "PATCH", f"{self.route}/{key}", dice.few(1, **self.fields(dice)))

    def reads(self, arguments: Json) -> list[Read]:
        return [("api_read", {"path": arguments["path"]})]

    def apply(self, step: Step, path, body, **_) -> None:
        self.change(step, step.get(self.collection, key_in(path)), as_stored(body))

    def change(self, _step: Step, item: Json, fields: Json) -> None:
        for name, value in fields.items():
            item[name] = item[name] | value if isinstance(value, dict) else value


class PatchMilestone(Patch):
    tool, route, collection = "api_write", "/milestones", "milestones"

    def fields(self, dice: Dice) -> Json:
        return {"description": dice.text(), "state": dice.one(["open", "closed"]), "due_on": TIME}


class PatchLabel(Patch):
    tool, route, collection = "api_write", "/labels", "labels"

    def fields(self, dice: Dice) -> Json:
        return {"description": dice.title(), "color": "00aabb", "is_archived": dice.chance(0.3)}


class PatchIssue(Patch):
    tool, route, collection = "api_write", "/issues", "issues"

    def keys(self, dice: Dice) -> list[Any]:
        return [number for number, issue in dice.state["issues"].items() if "head" not in issue]

    def fields(self, dice: Dice) -> Json:
        triage = {"milestone": dice.one(dice.state["milestones"]), "assignees": ["member"], "due_date": TIME}
        return {"title": dice.title(), "body": dice.text(), "state": dice.one(["open", "closed"]), **triage}


class PatchOwnIssueAsReader(PatchIssue):
    user = "reader"

    def keys(self, dice: Dice) -> list[Any]:
        return [number for number, issue in dice.state["issues"].items() if issue["author"] == self.user]


class PatchPullRequest(PatchIssue):
    route = "/pulls"

    def keys(self, dice: Dice) -> list[Any]:
        return dice.pulls(merged=False)

    def change(self, _step: Step, item: Json, fields: Json) -> None:
        item |= fields | (split_title(fields["title"]) if "title" in fields else {})


class PatchRelease(Patch):
    tool, route, collection = "api_write", "/releases", "releases"

    def fields(self, dice: Dice) -> Json:
        return {"name": dice.title(), "body": dice.text(), "prerelease": dice.chance(0.5), "draft": False}

    def change(self, step: Step, item: Json, fields: Json) -> None:
        item |= fields
        make_tag(step, item)


class PatchHook(Patch):
    tool, route, collection = "api_write", "/hooks", "hooks"
    user = "owner"

    def fields(self, dice: Dice) -> Json:
        config = {"url": f"{dice.world.gitea.url}/hook-{dice.random.randrange(100)}"}
        return {"config": config, "branch_filter": dice.one(["main", "v*"]), "events": ["fork", "release"]}


class PatchProtection(Patch):
    tool, route, collection = "api_write", "/branch_protections", "protections"
    user = "owner"

    def fields(self, dice: Dice) -> Json:
        switches = ("block_on_outdated_branch", "dismiss_stale_approvals", "enable_status_check")
        return {"required_approvals": dice.one([1, 3]), "status_check_contexts": ["lint"], dice.one(switches): True}


class PatchRepository(Rule):
    tool = "api_write"
    user = "owner"

    def choose(self, dice: Dice) -> Json:
        merging = {"default_merge_style": dice.one(["merge", "squash"]), "allow_rebase_update": True}
        return request(dice, "PATCH", "", dice.few(1, description=dice.title(), website="https://b.example", **merging))

    def apply(self, step: Step, body, **_) -> None:
        step.state["settings"] |= as_stored(body)


class LogTime(Rule):
    tool = "api_write"

    def choose(self, dice: Dice) -> Json:
        body = {"time": dice.one([60, 3600]), **dice.maybe(0.6, created=TIME)}
        return request(dice, "POST", f"/issues/{dice.one(dice.state['issues'])}/times", body)

    def apply(self, step: Step, path, body, **_) -> None:
        step.add("times", number=key_in(path, -2), **as_stored(body))


class AddLabelsInOneCall(Rule):
    tool = "api_write"

    def choose(self, dice: Dice) -> Json:
        labels = [{"name": f"{dice.title()} {place}", "color": "ee0701"} for place in ("first", "second")]
        return {"requests": [request(dice, "POST", "/labels", label) for label in labels]}

    def apply(self, step: Step, requests) -> None:
        for one in requests:
            step.add("labels", **as_stored(one["body"]))


class DeleteLabel(Rule):
    tool = "api_write"

    def choose(self, dice: Dice) -> Json:
        return request(dice, "DELETE", f"/labels/{dice.one(list(dice.state['labels'])[1:])}")

    def apply(self, step: Step, path, **_) -> None:
        step.state["labels"].pop(key_in(path), None)
        for issue in step.state["issues"].values():
            issue["labels"] = issue["labels"] - {key_in(path)}


class MarkNotificationsRead(Rule):
    tool = "api_write"
    weight = 2

    def choose(self, dice: Dice) -> Json:
        return request(dice, "PUT", "/notifications")

    def reads(self, _arguments: Json) -> list[Read]:
        return [("list_notifications", {})]

    def apply(self, step: Step, **_) -> None:
        for key, time in step.seen["unread"].items():
            has_news = step.state["unread"].get(key) != time
            if not (has_news and key in step.after["unread"]):
                step.state["unread"].pop(key, None)
