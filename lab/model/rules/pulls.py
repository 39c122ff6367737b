"""Rules for pull requests."""

from collections.abc import Sequence

from lab.model.mirror import Commit, Files
from lab.model.rule import Dice, Impossible, Read, Rule, Step, given
from lab.model.rules.code import choose_resolutions, resolved
from lab.model.rules.issues import add_pull, choose_triage
from lab.model.snapshot import Json

REVIEWERS = ("owner", "reader")
VERDICTS = {"approve": "APPROVED", "request_changes": "REQUEST_CHANGES", "comment": "COMMENT", "pending": "PENDING"}
STYLES = ("merge", "squash", "rebase", "rebase-merge", "fast-forward-only")


def read_pulls(numbers: Sequence[int]) -> list[Read]:
    return [(tool, {"number": number}) for number in numbers for tool in ("get_pull_request", "get_pull_request_diff")]


def get_pull(step: Step, number: int) -> Json:
    if "head" not in step.get("issues", number):
        raise Impossible(f"#{number} is no pull request")
    return step.get("issues", number)


def choose_open_pull(dice: Dice, **fields: object) -> tuple[int, Commit, Commit]:
    """Return an open pull request's number, its head, and the head of its base."""
    number = dice.one(dice.pulls(state="open", **fields))
    head, base = (
        dice.one(filter(None, [dice.state["branches"].get(dice.state["issues"][number][end])]))
        for end in ("head", "base")
    )
    return number, head, base


class CreatePullRequest(Rule):
    tool = "create_pull_request"
    weight = 2

    def choose(self, dice: Dice) -> Json:
        taken = {"main", "stable"} | {dice.state["issues"][number]["head"] for number in dice.pulls()}
        mirror, branches = dice.world.mirror, dice.state["branches"]
        free = [name for name in branches if name not in taken]
        return {
            "title": dice.title(),
            "head": dice.one(name for name in free if not mirror.contains(branches["main"].sha, branches[name].sha)),
            **dice.maybe(body=dice.text(), base=dice.branch(), draft=True, reviewers=dice.some(REVIEWERS)),
            **choose_triage(dice),
        }

    def apply(self, step: Step, **arguments) -> None:
        add_pull(step, **arguments)


class UpdatePullRequest(Rule):
    tool = "update_pull_request"
    weight = 2

    def choose(self, dice: Dice) -> Json:
        change = dice.few(
            title=dice.title(),
            body=dice.text(),
            state=dice.one(["open", "open", "closed"]),
            base=dice.one(["main", "stable"]),
            draft=dice.chance(0.4),
            add_reviewers=dice.some(REVIEWERS),
            remove_reviewers=dice.some(REVIEWERS),
        )
        return {"number": dice.one(dice.pulls(merged=False)), **change}

    def reads(self, arguments: Json) -> list[Read]:
        return read_pulls([arguments["number"]]) if arguments.keys() & {"body", "rebase"} else []

    def apply(self, step: Step, number, add_reviewers=(), remove_reviewers=(), **change) -> None:
        pull = get_pull(step, number)
        pull |= {name: change[name] for name in ("title", "body", "state", "base", "draft") if name in change}
        pull["reviewers"] = (pull["reviewers"] | set(add_reviewers)) - set(remove_reviewers)
        if change.keys() & {"update_branch", "rebase", "resolutions"}:
            self._update_branch(step, pull, "rebase" in change, change.get("resolutions", ()))

    def _update_branch(self, step: Step, pull: Json, rebases: bool, resolutions: Sequence[Json]) -> None:
        mirror, head, base = step.world.mirror, step.get("branches", pull["head"]), step.get("branches", pull["base"])
        if mirror.contains(head.sha, base.sha):
            return
        sides = (head.files, mirror.merge_base(head, base).files, base.files)
        files = resolved(step, mirror.merge(head, base), sides, resolutions)
        new = mirror.predict(files, [base], without=head) if rebases else mirror.predict(files, [head, base])
        step.state["branches"][pull["head"]] = new


class UpdateBranchOfPullRequest(UpdatePullRequest):
    def choose(self, dice: Dice) -> Json:
        number, head, base = choose_open_pull(dice)
        resolutions = choose_resolutions(dice, dice.world.mirror.merge(head, base))
        return {"number": number, **(resolutions or dice.few(1, update_branch=True, rebase=True))}


class ReviewPullRequest(Rule):
    tool = "review_pull_request"
    weight = 2

    def choose(self, dice: Dice) -> Json:
        number, head, base = choose_open_pull(dice)
        verdicts = (
            ["approve", "approve", "request_changes"] if dice.state["issues"][number]["author"] != self.user else []
        )
        event = "pending" if dice.chance(0.05) else dice.one(["comment", *verdicts])
        comments = [
            {"path": path, "line": line, "body": dice.text(), **dice.maybe(side="old")}
            for path, line in _changed_lines(dice.world.mirror.merge_base(head, base).files, head.files)
        ]
        lines = dice.maybe(0.7, comments=dice.some(comments)) if comments else {}
        return {"number": number, "event": event, "body": dice.text(), **lines}

    def reads(self, arguments: Json) -> list[Read]:
        return read_pulls([arguments["number"]])

    def apply(self, step: Step, number, event, body, comments=()) -> None:
        get_pull(step, number)
        step.add("issues", number, "reviews", author=step.user, state=VERDICTS[event], body=body)
        for comment in comments:
            line = -comment["line"] if comment.get("side") == "old" else comment["line"]
            # Forgejo stores the number that the line had in the commit that last changed it.
            place = given(path=comment["path"], line=None if step.world.gitea.is_forgejo else line)
            step.add("comments", number=number, author=step.user, body=comment["body"], **place)


def _changed_lines(old: Files, new: Files) -> list[tuple[str, int]]:
    """Return the first line that differs in each file that both sides have."""
    found = []
    for path in sorted(old.keys() & new.keys()):
        pairs = zip(old[path].data.splitlines(), new[path].data.splitlines(), strict=False)
        found += [(path, line) for line, (one, other) in enumerate(pairs, 1) if one != other][:1]
    return found


class MergePullRequest(Rule):
    tool = "merge_pull_request"
    weight = 3

    def choose(self, dice: Dice) -> Json:
        ready = dice.pulls(state="open", draft=False)
        number, *commits = choose_open_pull(dice, draft=False)
        # A conflict is tried only now and then, since the server is slow to report one.
        if dice.world.mirror.merge(*commits).conflicts and dice.chance(0.8):
            number = dice.one(other for other in ready if other != number)
        options = dice.maybe(0.4, style=dice.one(STYLES), delete_branch=dice.chance(0.7), ignore_reviews=True)
        head = dice.state["issues"][number]["head"]
        if others := dice.pulls(state="open", base=head) or [
            one for one in ready if one != number and dice.chance(0.1)
        ]:
            return {"pulls": [f"#{number}", f"#{dice.one(others)}"], **options}
        return {"number": number, **options, **dice.maybe(0.15, title=dice.title(), message=dice.text())}

    def reads(self, arguments: Json) -> list[Read]:
        return read_pulls(self._numbers(**arguments))

    def _numbers(self, number=0, pulls=(), **_) -> list[int]:
        return [int(name[1:]) for name in pulls] or [number]

    def apply(self, step: Step, style="", delete_branch=None, title="", message="", **which) -> None:
        numbers = self._numbers(**which)
        heads = [get_pull(step, number)["head"] for number in numbers]
        lowers = [head for head in heads if not _is_lasting(step, head)]
        for number in sorted(numbers, key=lambda number: get_pull(step, number)["base"] in lowers):
            pull = get_pull(step, number)
            if pull["merged"] or (step.is_partial and not step.after["issues"][number]["merged"]):
                continue
            self._merge(step, pull, style or step.state["settings"]["default_merge_style"], message or title)
            self._clear_up(step, pull, delete_branch, numbers)

    def _merge(self, step: Step, pull: Json, style: str, message: str) -> None:
        """Expect the base to gain exactly the change that the pull request shows."""
        mirror, head, base = step.world.mirror, step.get("branches", pull["head"]), step.get("branches", pull["base"])
        if pull["state"] != "open" or pull["draft"]:
            raise Impossible("it is closed, or a draft")
        if head.files != step.seen["branches"].get(pull["head"], head).files:
            raise Impossible("its change is not the one that was shown")
        start = _start_in_stack(step, pull, head, base)
        merge = mirror.merge_change(base.files, start.files, head.files) if start else mirror.merge(base, head)
        if merge.conflicts:
            raise Impossible("it has a conflict")
        parents = [base, head] if style in ("merge", "fast-forward-only") else [base]
        without = head if style == "squash" else None
        step.state["branches"][pull["base"]] = mirror.predict(merge.files, parents, message, without)
        pull |= {"state": "closed", "merged": True, "_last_head": head}

    def _clear_up(self, step: Step, pull: Json, deletes: bool | None, in_this_call: Sequence[int]) -> None:
        """Expect the merged branch to go if that is wanted, and the pull requests on top of it to move."""
        branch = pull["head"]
        is_lasting = _is_lasting(step, branch)
        if deletes is None:
            is_in_use = is_lasting or step.find("issues", head=branch, state="open")
            deletes = step.state["settings"]["default_delete_branch_after_merge"] and not is_in_use
        for number, other in step.state["issues"].items():
            is_on_top = other.get("base") == branch and other["state"] == "open"
            if is_on_top and (
                deletes or (not is_lasting and (number in in_this_call or other["author"] == pull["author"]))
            ):
                other["base"] = pull["base"]
                if number not in in_this_call and "was merged into" in step.said:
                    _restack(step, other)
        if deletes:
            del step.state["branches"][branch]


def _is_lasting(step: Step, branch: str) -> bool:
    return branch == "main" or bool(step.find("issues", base=branch, merged=True))


def _restack(step: Step, pull: Json) -> None:
    """If a moved pull request got a commit, expect that to hold its new base and its own change, and nothing else."""
    mirror, head, base = step.world.mirror, step.get("branches", pull["head"]), step.get("branches", pull["base"])
    start = _start_in_stack(step, pull, head, base)
    if start and step.after["branches"].get(pull["head"], head).files != head.files:
        files = mirror.merge_change(base.files, start.files, head.files).files
        step.state["branches"][pull["head"]] = mirror.predict(files, [head, base])


def _start_in_stack(step: Step, pull: Json, head: Commit, base: Commit) -> Commit | None:
    """Return where a branch left that of a pull request which has since been squashed or rebased into its base."""
    mirror = step.world.mirror
    for lower in step.state["issues"].values():
        if lower.get("merged") and lower["base"] == pull["base"] and lower["head"] != pull["head"]:
            start = mirror.merge_base(lower["_last_head"], head)
            if not any(mirror.contains(one.sha, start.sha) for one in (base, step.resolve("main"))):
                return start
    return None
