"""Rules for the tools that commit, and for branches."""

import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import PurePosixPath

import yaml

from lab.model.mirror import EXECUTABLE, PLAIN, Commit, File, Files, Merge
from lab.model.rule import Dice, Impossible, Read, Rule, Step, edited
from lab.model.rules.issues import add_pull
from lab.model.snapshot import Json
from lab.model.world import WORKFLOW, encoding_of, is_written_here

MESSAGES = ("Tidy up", "Update the code")
NEW_BRANCHES = ("topic", "topic", "fix/it", "4.10")
NEW_PATHS = ("src/new.py", "docs/a b.md", "docs/é.txt", "notes.txt")
REPLACEMENTS = (
    {"pattern": "oldlib", "replacement": "newlib"},
    {"pattern": "OldLib", "replacement": "NewLib"},
    {"pattern": "1.2.0", "replacement": "1.3.0"},
    {"pattern": "foo", "replacement": "foo_bar"},
    {"pattern": "nobody", "replacement": "Иван"},
    {"pattern": "привет", "replacement": "пока"},
    {"pattern": "staging", "replacement": "note: live"},
    {"pattern": " = 1", "replacement": ""},
    {"pattern": r"timeout = \d+", "replacement": "timeout = 60", "regex": True},
    {"pattern": r"retries = (\d+)", "replacement": r"attempts = \1", "regex": True},
)


def choose_destination(dice: Dice) -> Json:
    if dice.chance(0.5):
        return {"branch": dice.branch()}
    return {"new_branch": dice.one(NEW_BRANCHES), **dice.maybe(branch=dice.branch())}


def parent_of(step: Step, branch: str, new_branch: str) -> Commit:
    return step.state["branches"].get(new_branch) or step.get("branches", branch)


def commit(step: Step, branch: str, parent: Commit, files: Files, message: str) -> None:
    """Expect a commit, unless it would change nothing. No tool may commit a workflow that cannot be read."""
    if files == parent.files:
        return
    if WORKFLOW in files and files[WORKFLOW] != parent.files.get(WORKFLOW):
        try:
            yaml.safe_load(files[WORKFLOW].data)
        except yaml.YAMLError:
            raise Impossible("the workflow would not be YAML") from None
    step.state["branches"][branch] = step.world.mirror.predict(files, [parent], message)


def choose_resolutions(dice: Dice, merge: Merge) -> Json:
    resolutions = [{"path": path, "take": dice.one(["ours", "theirs"])} for path in merge.conflicts]
    if not resolutions or (roll := dice.random.random()) >= 0.85:
        return {}
    for resolution in resolutions if roll < 0.4 else ():
        marked = merge.files.get(resolution["path"], File(b"")).data.decode(errors="ignore")
        # An edit below the last conflict gives the same text before a side is taken as afterwards.
        line = marked.rpartition(">>>>>>>")[2].partition("\n")[2].strip().rpartition("\n")[2]
        if line and line.isascii() and marked.count(line) == 1:
            resolution["edits"] = [{"old_string": line, "new_string": f"{line} Resolved."}]
    return {"resolutions": resolutions}


def resolved(step: Step, merge: Merge, sides: tuple[Files, Files, Files], resolutions: Sequence[Json]) -> Files:
    """Return the files of a merge with its conflicts resolved. `sides` are our files, the base's and theirs."""
    files, by_path = dict(merge.files), {one["path"]: one for one in resolutions}
    for path in merge.conflicts:
        if path not in by_path:
            raise Impossible(f"{path} has a conflict")
        file = step.world.mirror.take_side(by_path[path]["take"], *(side.get(path) for side in sides))
        files[path] = file and with_text(path, file, edited(text_of(path, file), by_path[path].get("edits", ())))
    return {path: file for path, file in files.items() if file}


def matches(path: str, glob: str) -> bool:
    return any(fnmatch(part, glob or "*") for part in PurePosixPath(path).parts)


def text_of(path: str, file: File) -> str:
    return file.data.decode(encoding_of(path), "surrogateescape")


def with_text(path: str, file: File, text: str) -> File:
    try:
        return file._replace(data=text.encode(encoding_of(path), "surrogateescape"))
    except UnicodeEncodeError:
        raise Impossible(f"the encoding of {path} cannot hold the text") from None


class CommitFiles(Rule):
    tool = "commit_files"
    weight = 4

    def choose(self, dice: Dice) -> Json:
        destination = choose_destination(dice)
        head = dice.state["branches"][destination.get("branch", "main")]
        paths = [path for path in head.files if is_written_here(path) and path != ".gitattributes"]
        changes = [self._choose_change(dice, head, path) for path in dice.some(paths)]
        return {"message": dice.one(MESSAGES), "files": changes, **destination}

    def _choose_change(self, dice: Dice, head: Commit, path: str) -> Json:
        edit = {"action": "edit", "path": path, "edits": dice.edits(head.files[path].data.decode(errors="ignore"))}
        if encoding_of(path) != "utf-8":
            return edit | {"edits": [{"old_string": "owner", "new_string": dice.one(["автор", "maître", "keeper"])}]}
        if path == WORKFLOW or dice.chance(0.4):
            return edit
        blob = dice.world.mirror.git("rev-parse", f"{head.sha}:{path}").decode().strip()
        create = {"action": "create", "path": dice.one(NEW_PATHS), "content": dice.one([dice.text(), "", "5.10"])}
        return dice.one(
            [
                create,
                create | {"executable": True},
                edit | {"executable": dice.chance(0.5)},
                {"action": "overwrite", "path": path, "content": f"{dice.text()}\n", "sha": blob},
                {"action": "overwrite", "path": path, "from_ref": "v1.0", "sha": blob},
                {"action": "rename", "path": path, "new_path": dice.one(NEW_PATHS)},
                {"action": "delete", "path": path},
            ]
        )

    def reads(self, arguments: Json) -> list[Read]:
        paths = [change["path"] for change in arguments["files"] if change["action"] == "overwrite"]
        return [("get_file_contents", {"path": path, "ref": arguments.get("branch", "main")}) for path in paths]

    def apply(self, step: Step, message, files, branch="main", new_branch="") -> None:
        parent = parent_of(step, branch, new_branch)
        tree = dict(parent.files)
        for change in files:
            old, new = tree.pop(change["path"], None), None
            if change["action"] != "delete":
                new = self._new_file(step, old, **change)
                if tree.setdefault(change.get("new_path", change["path"]), new) != new:
                    raise Impossible("the new path is taken")
        commit(step, new_branch or branch, parent, tree, message)

    def _new_file(self, step: Step, old, action, path, content=None, edits=(), from_ref="", executable=None, **_):
        if not old and action != "create":
            raise Impossible(f"there is no file {path}")
        new = old or File(b"")
        if from_ref:
            new = step.resolve(from_ref).files.get(path)
        elif content is not None:
            new = new._replace(data=content.encode())
        elif edits:
            new = with_text(path, old, edited(text_of(path, old), edits))
        if not new or (action == "create" and old and old.data != new.data):
            raise Impossible(f"{path} is missing from its source, or is there already")
        return new if executable is None else new._replace(mode=EXECUTABLE if executable else PLAIN)


class ReplaceInFiles(Rule):
    tool = "replace_in_files"
    weight = 7

    def choose(self, dice: Dice) -> Json:
        destination = choose_destination(dice)
        return {
            **dice.one(REPLACEMENTS),
            "message": dice.one(MESSAGES),
            **destination,
            **dice.maybe(0.1, whole_word=True, dry_run=True),
            **dice.maybe(0.15, glob=dice.one(["*.py", "docs", "legacy", "vendor", "pnpm-lock.yaml"])),
            **(dice.maybe(open_pull_request=True) if "new_branch" in destination else {}),
        }

    def apply(self, step: Step, message, branch="main", new_branch="", glob="", **options) -> None:
        if options.get("dry_run"):
            return
        parent = parent_of(step, branch, new_branch)
        files = dict(parent.files)
        for path, file in parent.files.items():
            old = text_of(path, file)
            new = _replaced(old, **options)
            if (
                new != old
                and matches(path, glob)
                and not self._is_skipped(step, path, file, glob, new_branch or branch)
            ):
                files[path] = with_text(path, file, new)
        commit(step, new_branch or branch, parent, files, message)
        if options.get("open_pull_request") and not step.find("issues", head=new_branch, base=branch, state="open"):
            is_opened = any(
                one.get("head") == new_branch and one["state"] == "open" for one in step.after["issues"].values()
            )
            if files != parent.files or is_opened:
                add_pull(step, title=message, head=new_branch, base=branch)

    def _is_skipped(self, step: Step, path: str, file: File, glob: str, branch: str) -> bool:
        """Return whether a file with a match is left alone. The result must then name it."""
        top = PurePosixPath(path).parts[0]
        if not is_written_here(path) and glob != top:
            if (
                top not in step.said
                and step.after["branches"].get(branch, Commit("", {path: file})).files.get(path) == file
            ):
                raise Impossible(f"{path} was skipped without a word")
            return True
        stored = step.after["branches"].get(branch)
        is_unchanged = not stored or stored.files.get(path) == file
        return encoding_of(path) != "utf-8" and is_unchanged and path in step.said


def _replaced(text: str, pattern: str, replacement: str, regex=False, whole_word=False, **_) -> str:
    def replace(found: re.Match[str]) -> str:
        new, (start, end) = found.expand(replacement) if regex else replacement, found.span()
        is_in_word = any(re.fullmatch(r"\w\w", text[max(at - 1, 0) : at + 1]) for at in (start, end))
        is_replaced = any(text.startswith(new, at) for at in range(max(end - len(new), 0), start + 1))
        return found[0] if is_replaced or (whole_word and is_in_word) else new

    return re.sub(pattern if regex else re.escape(pattern), replace, text)


class CherryPick(Rule):
    tool = "cherry_pick"
    weight = 3

    def choose(self, dice: Dice) -> Json:
        mirror, destination, reverts = dice.world.mirror, choose_destination(dice), dice.chance(0.25)
        head = dice.state["branches"][destination.get("branch", "main")]
        for _ in range(3):  # a conflict gives more chances to go wrong, so look for one
            source = head if reverts else dice.one(dice.state["branches"].values())
            picked = mirror.commit(dice.one(mirror.recent_changes(source) or mirror.recent_changes(head)))
            change = [mirror.parent(picked).files, picked.files]
            merge = mirror.merge_change(head.files, *(reversed(change) if reverts else change))
            if merge.conflicts:
                break
        return {
            "commits": [picked.sha],
            **destination,
            **({"revert": True} if reverts else {}),
            **choose_resolutions(dice, merge),
            **dice.maybe(0.2, message=dice.one(MESSAGES), glob=dice.one(["docs", "src"])),
        }

    def apply(
        self, step: Step, commits, branch="main", new_branch="", revert=False, glob="", message="", resolutions=()
    ):
        parent, mirror = parent_of(step, branch, new_branch), step.world.mirror
        [picked] = map(step.resolve, commits)
        before = mirror.parent(picked).files
        after = {path: file for path, file in before.items() if not matches(path, glob)}
        after |= {path: file for path, file in picked.files.items() if matches(path, glob)}
        if revert:
            before, after = after, before
        merge = mirror.merge_change(parent.files, before, after)
        files = resolved(step, merge, (parent.files, before, after), resolutions)
        commit(step, new_branch or branch, parent, files, message)


class CreateBranch(Rule):
    tool = "create_branch"

    def choose(self, dice: Dice) -> Json:
        name = dice.one([*NEW_BRANCHES, f"try-{dice.random.randrange(100)}"])
        return {"branch": name, **dice.maybe(0.5, from_ref=dice.one([dice.branch(), "v1.0"]))}

    def apply(self, step: Step, branch, from_ref="main") -> None:
        start = step.resolve(from_ref)
        if step.state["branches"].setdefault(branch, start) != start:
            raise Impossible(f"{branch} is at another commit")


class DeleteBranches(Rule):
    tool = "delete_branches"

    def choose(self, dice: Dice) -> Json:
        in_use = {"main", "stable"} | {dice.state["issues"][number]["head"] for number in dice.pulls(state="open")}
        names = [name for name in dice.state["branches"] if name not in in_use or dice.chance(0.1)]
        return {"branches": dice.some(names), **dice.maybe(0.7, unmerged=True)}

    def apply(self, step: Step, branches, **_) -> None:
        for name in branches:
            step.state["branches"].pop(name, None)
