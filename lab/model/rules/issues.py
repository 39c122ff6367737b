"""Rules for issues, comments and attachments."""

import base64
from collections.abc import Sequence

from lab.model.rule import Dice, Impossible, Read, Rule, Step, appended, edited, given
from lab.model.snapshot import Json

PEOPLE = ("owner", "member")
DAYS = ("2031-01-31", "2032-02-29")
CLEARED = {"body": "", "labels": frozenset(), "assignees": frozenset(), "milestone": None, "due_date": None}


def choose_labels(dice: Dice) -> list[str]:
    return [dice.one(dice.names("labels", "name"))]


def choose_triage(dice: Dice) -> Json:
    if dice.chance(0.15):
        return {"create_missing": True, **dice.few(labels=[dice.title()], milestone=dice.title())}
    return dice.maybe(0.5, labels=choose_labels(dice), milestone=dice.one(dice.names("milestones", "title")))


def key_of(step: Step, collection: str, create_missing: bool, **name: str) -> int:
    """Return the id of a label or milestone, which may have to be made."""
    if key := step.find(collection, **name):
        return key
    if not create_missing:
        raise Impossible(f"{name} is not among the {collection}")
    return step.add(collection, **name)


def add_issue(step: Step, labels=(), assignees=(), milestone="", create_missing=False, **fields) -> int:
    return step.add(
        "issues",
        **{"body": "", "due_date": None, "blocked_by": set(), **fields},
        state="open",
        author=step.user,
        labels={key_of(step, "labels", create_missing, name=name) for name in labels},
        assignees=set(assignees),
        milestone=key_of(step, "milestones", create_missing, title=milestone) if milestone else None,
    )


def add_pull(step: Step, head: str, base="main", draft=False, reviewers: Sequence[str] = (), **fields) -> int:
    step.get("branches", head)
    return add_issue(step, head=head, base=base, draft=draft, reviewers=set(reviewers), merged=False, **fields)


class CreateIssue(Rule):
    tool = "create_issue"

    def choose(self, dice: Dice) -> Json:
        more = dice.maybe(0.5, body=dice.text(), assignees=dice.some(PEOPLE), due_date=dice.one(DAYS))
        return {"title": dice.title(), **more, **choose_triage(dice)}

    def apply(self, step: Step, **arguments) -> None:
        add_issue(step, **arguments)


class CreateIssueAsReader(CreateIssue):
    user = "reader"


class CreateIssues(Rule):
    tool = "create_issues"

    def choose(self, dice: Dice) -> Json:
        first, second = (
            {"title": f"{dice.title()} {place}", **dice.maybe(body=dice.text(), labels=choose_labels(dice))}
            for place in ("first", "second")
        )
        first |= dice.maybe(0.5, blocked_by=[dice.one([second["title"], "#1"])], assignees=dice.some(PEOPLE))
        return {"issues": [first, second], **dice.maybe(milestone=dice.one(dice.names("milestones", "title")))}

    def apply(self, step: Step, issues, milestone="") -> None:
        numbers = {"#1": 1}
        for issue in sorted(issues, key=lambda issue: "blocked_by" in issue):
            blockers = {numbers[name] for name in issue.get("blocked_by", ())}
            numbers[issue["title"]] = add_issue(step, milestone=milestone, **issue | {"blocked_by": blockers})


class UpdateIssues(Rule):
    tool = "update_issues"
    weight = 4

    def choose(self, dice: Dice) -> Json:
        numbers = dice.some(dice.state["issues"])
        common = {
            "state": dice.one(["open", "closed"]),
            "add_labels": choose_labels(dice),
            "remove_labels": choose_labels(dice),
            "add_assignees": dice.some(PEOPLE),
            "milestone": dice.one(dice.names("milestones", "title")),
            "comment": dice.text(),
        }
        if dice.chance(0.25):
            return {"each": [{"number": number, **dice.few(title=dice.title(), **common)} for number in numbers]}
        common |= {"remove_assignees": dice.some(PEOPLE), "due_date": dice.one(DAYS), "append": dice.text()}
        if len(numbers) == 1:
            edits = dice.edits(dice.state["issues"][numbers[0]]["body"])
            common |= {"title": dice.title(), "body": dice.text(), "edits": edits}
        return {"numbers": numbers, **dice.few(3, clear=dice.some(CLEARED), **common)}

    def reads(self, arguments: Json) -> list[Read]:
        replaces_body = "body" in arguments or "body" in arguments.get("clear", ())
        return [("get_issue", {"number": number}) for number in arguments.get("numbers", ()) if replaces_body]

    def apply(self, step: Step, numbers=(), each=(), **common) -> None:
        changes = {number: {"number": number} for number in numbers} | {own["number"]: own for own in each}
        for own in changes.values():
            lists = {name: common[name] + own[name] for name in own.keys() & common if isinstance(own[name], list)}
            self._update(step, **common | own | lists)

    def _update(self, step: Step, number, clear=(), edits=(), append="", milestone="", comment="", **change) -> None:
        issue = step.get("issues", number)
        issue |= {name: CLEARED[name] for name in clear}
        issue |= {name: change[name] for name in ("title", "body", "state", "due_date") if name in change}
        issue["body"] = appended(edited(issue["body"], edits), append)
        issue["assignees"] = {*issue["assignees"], *change.get("add_assignees", ())}
        issue["assignees"] -= set(change.get("remove_assignees", ()))
        issue["labels"] = set(issue["labels"]) - {step.find("labels", name=n) for n in change.get("remove_labels", ())}
        for name in change.get("add_labels", ()):
            key = key_of(step, "labels", False, name=name)
            issue["labels"] = {other for other in issue["labels"] if not _exclude(step, key, other)} | {key}
        if milestone:
            issue["milestone"] = key_of(step, "milestones", False, title=milestone)
        if comment:
            step.add("comments", number=number, author=step.user, body=comment)


def _exclude(step: Step, *keys: int) -> bool:
    """Return whether an issue can have only one of these labels."""
    labels = [step.state["labels"][key] for key in keys]
    scopes = {label["name"].rpartition("/")[0] for label in labels}
    return all(label.get("exclusive") for label in labels) and len(scopes) == 1 and scopes != {""}


class AddComment(Rule):
    tool = "add_comment"
    weight = 2

    def choose(self, dice: Dice) -> Json:
        if dice.chance(0.3):
            key, comment = dice.one(item for item in dice.state["comments"].items() if "path" in item[1])
            return {"number": comment["number"], "body": dice.text(), "reply_to": key}
        return {"number": dice.one(dice.state["issues"]), "body": dice.one([dice.text(), dice.title()])}

    def apply(self, step: Step, number, body, reply_to=0) -> None:
        thread = step.get("comments", reply_to) if reply_to else {}
        place = given(path=thread.get("path"), line=thread.get("line"))
        step.add("comments", number=number, author=step.user, body=body, **place)


class UpdateComment(Rule):
    tool = "update_comment"
    weight = 2

    def choose(self, dice: Dice) -> Json:
        key, comment = dice.one(item for item in dice.state["comments"].items() if item[1]["author"] == self.user)
        change = dice.few(1, body=dice.text(), edits=dice.edits(comment["body"]))
        if "path" in comment and dice.world.gitea.can("resolve threads"):
            change |= dice.maybe(0.5, resolved=dice.chance(0.7))
        return {"comment_id": key, "number": comment["number"], **change}

    def reads(self, arguments: Json) -> list[Read]:
        return [(tool, {"number": arguments["number"]}) for tool in ("get_issue", "get_pull_request")]

    def apply(self, step: Step, comment_id, body="", edits=(), resolved=None, **_) -> None:
        comment = step.get("comments", comment_id)
        comment["body"] = body or edited(comment["body"], edits)
        if resolved is not None:  # a thread's first comment holds its state
            first = step.find("comments", **{name: comment.get(name) for name in ("number", "path", "line")})
            step.state["comments"][first]["resolved"] = resolved


class UploadAttachment(Rule):
    tool = "upload_attachment"

    def choose(self, dice: Dice) -> Json:
        owner = dice.few(
            1,
            number=dice.one(dice.state["issues"]),
            comment_id=dice.one(key for key, one in dice.state["comments"].items() if "assets" in one),
            release=dice.one(dice.names("releases", "tag_name")),
        )
        content = dice.one([{"content": dice.text()}, {"content": "AP8NCg==", "encoding": "base64"}])
        return {"name": dice.one(["trace.txt", "a b.log"]), **owner, **content}

    def apply(self, step: Step, name, content, encoding="text", number=0, comment_id=0, release="") -> None:
        owner = ("comments", comment_id) if comment_id else ("issues", number)
        if release:
            owner = ("releases", step.find("releases", tag_name=release))
        step.get(*owner)
        data = base64.b64decode(content) if encoding == "base64" else content.encode()
        step.add(*owner, "assets", name=name, content=data)
