"""Rules for releases, the wiki, workflow runs and new repositories."""

from lab.model.rule import Dice, Impossible, Read, Rule, Step, appended, edited, given
from lab.model.snapshot import Json

TAGS = ("1.10", "1.20", "2.30", "7", "v3.0", "v3.1", "app/v1")
PAGE_TITLES = ("Road map", "How-to", "Q&A", "6.10")


def make_tag(step: Step, release: Json) -> None:
    """Expect a published release to have its tag."""
    if not release["draft"] and release["tag_name"] not in step.state["tags"]:
        step.state["tags"][release["tag_name"]] = step.resolve(release["target"])
        release["target"] = None


class CreateRelease(Rule):
    tool = "create_release"
    weight = 3

    def choose(self, dice: Dice) -> Json:
        more = dice.maybe(0.4, target=dice.one(["main", "stable"]), title=dice.title(), body=dice.text())
        return {"tag": dice.one(TAGS), **more, **dice.maybe(0.4, draft=True, prerelease=True)}

    def apply(self, step: Step, tag, target="", title="", body="", draft=False, prerelease=False) -> None:
        tagged = step.state["tags"].get(tag)
        if tagged and target and tagged != step.resolve(target):
            raise Impossible(f"{tag} is at another commit")
        release = {"tag_name": tag, "name": title or tag, "body": body, "draft": draft, "prerelease": prerelease}
        # Until there is a tag, the target is all that says where it will be.
        step.add("releases", **release, **given(target=(target or "main") if draft and not tagged else None))
        make_tag(step, release | {"target": target or "main"})


class UpdateRelease(Rule):
    tool = "update_release"
    weight = 3

    def choose(self, dice: Dice) -> Json:
        release = dice.one(dice.state["releases"].values())
        notes = dice.few(1, body=dice.text(), edits=dice.edits(release["body"]))
        change = dice.few(title=dice.title(), draft=dice.chance(0.3), prerelease=dice.chance(0.5), **notes)
        return {"tag": release["tag_name"], **change}

    def reads(self, arguments: Json) -> list[Read]:
        return [("list_releases", {"tag": arguments["tag"]})] if "body" in arguments else []

    def apply(self, step: Step, tag, title=None, edits=(), **change) -> None:
        release = step.get("releases", step.find("releases", tag_name=tag))
        release |= given(name=title, body=edited(release["body"], edits)) | change
        make_tag(step, release)


class WriteWikiPage(Rule):
    tool = "write_wiki_page"
    weight = 2

    def choose(self, dice: Dice) -> Json:
        title, text = dice.one(dice.state["wiki"].items())
        if dice.chance(0.4):
            return {"title": dice.one([title, *PAGE_TITLES]), "content": dice.text(), **dice.maybe(message="Write")}
        return {"title": title, **dice.few(append=dice.text(), edits=dice.edits(text), new_title=dice.one(PAGE_TITLES))}

    def reads(self, arguments: Json) -> list[Read]:
        return [("get_wiki_page", {"title": arguments["title"]})] if "content" in arguments else []

    def apply(self, step: Step, title, content="", append="", edits=(), new_title="", **_) -> None:
        pages = step.state["wiki"]
        text = content or appended(edited(step.get("wiki", title), edits), append)
        pages.pop(title, None)
        if pages.setdefault(new_title or title, text) != text:
            raise Impossible(f"there is another page {new_title}")


class RunWorkflow(Rule):
    tool = "run_workflow"
    needs = ("dispatch workflows", "list runs")

    def choose(self, dice: Dice) -> Json:
        inputs = [{"name": "place", "value": dice.title()}]
        return {"workflow": "deploy.yml", **dice.maybe(0.5, ref=dice.one(["stable", "v1.0"]), inputs=inputs)}

    def apply(self, step: Step, workflow, ref="main", **_) -> None:
        commit = step.resolve(ref)
        is_known = commit in (*step.seen["branches"].values(), *step.after["branches"].values())
        step.add(
            "runs", workflow=workflow, **given(commit=commit.sha if is_known or ref in step.state["tags"] else None)
        )


class CreateRepo(Rule):
    tool = "create_repo"

    def choose(self, dice: Dice) -> Json:
        more = dice.maybe(0.4, description=dice.title(), private=dice.chance(0.5), license="MIT", topics=["mcp", "app"])
        return {"repo": f"member/{dice.world.name}-{dice.random.randrange(100)}", **more}

    def apply(self, step: Step, repo, description="", private=True, license="", topics=()) -> None:
        wanted = {"description": description, "private": private, "empty": not license, "topics": set(topics)}
        if step.state["repositories"].setdefault(repo, wanted) != wanted:
            raise Impossible(f"there is another repository {repo}")
