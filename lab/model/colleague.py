"""What someone else does in the repository between our calls, with plain REST and git."""

import base64

from lab.model.rule import Dice
from lab.model.world import with_value
from lab.project import eventually


def pushes(dice: Dice) -> str:
    branch, path = dice.branch(), dice.one(["docs/merging.md", "docs/merging.md", "src/app.py", "README.md"])
    head, mirror = dice.state["branches"][branch], dice.world.mirror
    mirror.push({f"refs/heads/{branch}": mirror.write(with_value(head, path, dice.title()), [head])})
    return f"pushes a change of {path} to {branch}"


def opens_a_pull_request(dice: Dice) -> str:
    branch, path = dice.world.project.unique("work"), dice.one(["docs/merging.md", "src/app.py", "src/run.sh"])
    head, mirror = dice.state["branches"]["main"], dice.world.mirror
    mirror.push({f"refs/heads/{branch}": mirror.write(with_value(head, path, branch), [head])})
    eventually(lambda: dice.world.project.has(f"/branches/{branch}"))
    return f"opens #{dice.world.project.pull(branch, dice.title(), body=dice.text())}, which changes {path}"


def asks_for_help(dice: Dice) -> str:
    project = dice.world.project
    number = project.issue(dice.title(), body="Can you help, @member?")

    def is_notified() -> bool:
        unread = project.get("/notifications?limit=50", user="member")
        return any(one["subject"]["url"].endswith(f"/{number}") for one in unread)

    eventually(is_notified)
    return f"opens #{number}, and mentions the member"


def comments(dice: Dice) -> str:
    number = dice.one(dice.state["issues"])
    dice.world.project.comment(number, dice.text())
    return f"comments on #{number}"


def adds_to_an_issue(dice: Dice) -> str:
    number, issue = dice.one(dice.state["issues"].items())
    dice.world.project.api("PATCH", f"/issues/{number}", {"body": f"{issue['body']}\n{dice.title()}"})
    dice.world.project.api("POST", f"/issues/{number}/labels", {"labels": [dice.one(dice.state["labels"])]})
    return f"adds a line and a label to #{number}"


def writes_a_wiki_page(dice: Dice) -> str:
    title = dice.world.project.unique("Page")
    content = base64.b64encode(dice.text().encode()).decode()
    dice.world.project.api("POST", "/wiki/new", {"title": title, "content_base64": content})
    return f"writes the wiki page {title}"


ACTS = (pushes, opens_a_pull_request, asks_for_help, asks_for_help, comments, adds_to_an_issue, writes_a_wiki_page)
