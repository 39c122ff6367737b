"""A state machine for stacks. After each merge, main must have the tree that git gives by rebasing its own commits.

A pull request's own commits are known here because they are made here. The product has to work them out.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from hypothesis import stateful
from hypothesis import strategies as st

from lab.model.clients import Clients
from lab.model.machine import WORLD_NUMBERS, Options, play
from lab.project import Project, eventually

STYLES = st.sampled_from(["squash", "rebase", "merge", "rebase-merge", "fast-forward-only"])
LINES = 3
# What git would do in these cases is wrong or in doubt, so a refusal is the right result.
FAIR_REFUSALS = ("Use the style squash", "The style squash may work", "has since undone")


@dataclass
class StackedPull:
    branch: str
    number: int = 0
    commits: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"#{self.number}"


class StackRun:
    """One repository, and the stack in it that is not merged yet, lowest first."""

    def __init__(self, clients: Clients, options: Options) -> None:
        self.mcp, self.options, self.random = clients.of("member"), options, Random(options.seed)
        self.project = Project(clients.gitea, f"stacks{next(WORLD_NUMBERS)}")
        self.project.push({"README.md": "Stacks\n"})
        self.project.api("PATCH", "", {"has_pull_requests": True, "allow_fast_forward_only_merge": True})
        self.stack: list[StackedPull] = []
        self.history: list[str] = []
        self.reports: list[str] = []
        self.counts: Counter[str] = Counter()
        self._file, self._values = "", itertools.count(1)

    @property
    def is_over(self) -> bool:
        return self.counts["calls"] >= self.options.calls

    def ensure_stack(self) -> None:
        """Build a stack of two to four, if none is left. All of them work on the lines of one new file."""
        if self.stack:
            return
        self._file, self.history = self.project.unique("file"), []
        self._commit("main", {self._file: _text(["0"] * LINES)})
        start = "main"
        for _ in range(self.random.randint(2, 4)):
            pull = StackedPull(self.project.unique("part"))
            self.project.git("push", "--quiet", self.project.remote, f"{self._fetch(start)}:refs/heads/{pull.branch}")
            for _ in range(self.random.randint(1, 2)):
                self.add_commit(pull)
            eventually(lambda pull=pull: self.project.has(f"/branches/{pull.branch}"))
            base = start if self.random.random() < 0.85 else "main"
            pull.number = self.project.pull(pull.branch, base=base)
            self._note(f"{pull} is {pull.branch}, which starts from {start} and is based on {base}")
            self.stack.append(pull)
            start = pull.branch

    def add_commit(self, pull: StackedPull) -> None:
        """Rewrite a line, undo one, or add or remove a second file."""
        self.project.git("checkout", "--quiet", "--detach", self._fetch(pull.branch))
        values = (self.project.clone / self._file).read_text(encoding="utf-8").split()[2::3]
        changed, extra = [line for line in range(LINES) if values[line] != "0"], f"{self._file}.extra"
        kind = self.random.choice(["rewrite", "rewrite", "undo", "undo", "extra"])
        line = self.random.choice(changed if changed and self.random.random() < 0.7 else range(LINES))
        values[line] = "0" if kind == "undo" and line in changed else str(next(self._values))
        files: dict[str, str | None] = {self._file: _text(values)}
        if kind == "extra":
            files = {extra: None if (self.project.clone / extra).exists() else "extra\n"}
        pull.commits.append(self._commit(pull.branch, files | {f"{pull.branch}.txt": "part\n"}))
        self._note(f"{pull.branch} gets {' '.join(values) if kind != 'extra' else files}")

    def push_to_main(self) -> None:
        self._commit("main", {self.project.unique("news"): "news\n"})
        self._note("A colleague pushes to main")

    def merge_on_the_web_page(self, style: str, deletes: bool) -> None:
        lowest = self.stack[0]
        self._move_to_main(lowest)
        eventually(lambda: not self._is_being_checked(lowest))
        with self.project.gitea.browser("owner") as web:
            form = {"do": style, **({"delete_branch_after_merge": "on"} if deletes else {})}
            web.post(f"/{self.project.name}/pulls/{lowest.number}/merge", data=form)
        if self._read(lowest)["merged"]:
            self._note(f"A colleague merges {lowest} ({style}{', and deletes its branch' * deletes})")
            self.counts["merged on the web page"] += 1
            self.stack.pop(0)

    def merge(self, count: int, style: str, *, deletes: bool, in_parallel: bool) -> None:
        """Merge the lowest few with the product, and judge what came of each."""
        pulls, tip = self.stack[:count], self._settle(self.stack[:count])
        options = {"repo": self.project.name, "style": style, "delete_branch": deletes, "base": "main"}
        options["update_branch"] = style == "fast-forward-only"
        groups = [[pull] for pull in pulls] if in_parallel else [pulls]
        calls = [self.mcp.start("merge_pull_request", pulls=list(map(str, group)), **options) for group in groups]
        said = "\n".join(call.result().text for call in calls)
        self._note(f"Merge {', '.join(map(str, pulls))} ({style}{', in parallel' * in_parallel}) -> {said!r}")
        self.counts["calls"] += len(calls)
        for pull in pulls:
            stored, trees = self._read(pull), self._right_trees(pull, tip)
            if stored["merged"] != (f"Merged {self.project.name}{pull} " in said):
                self._report(f"the result is wrong about whether {pull} is merged")
            if not stored["merged"]:
                self._judge_refusal(pull, trees, said)
                break
            self._fetch("main")
            tip = stored["merge_commit_sha"]
            if self._tree(tip) not in trees:
                self._report(f"main has the wrong tree after {pull}")
            if not self.stack:  # a violation has ended this scene
                return
            self.counts[f"merged ({style})"] += 1
            self.stack.remove(pull)
        if self._fetch("main") != tip:
            self._report("main has a commit that no merge explains")

    def update(self) -> None:
        """Merge main into the lowest one with the product. Its branch must then have the tree of its merge."""
        pull = self.stack[0]
        self._move_to_main(pull)
        trees = self._right_trees(pull, self._settle([pull]))
        result = self.mcp.call("update_pull_request", repo=self.project.name, number=pull.number, update_branch=True)
        self._note(f"Update {pull} -> {result.text!r}")
        self.counts["calls"] += 1
        if result.failed:
            self._judge_refusal(pull, trees, result.text)
        elif self._tree(self._fetch(pull.branch)) not in trees:
            self._report(f"the branch of {pull} has the wrong tree")

    def _judge_refusal(self, pull: StackedPull, trees: list[str | None], said: str) -> None:
        if None in trees:
            self.counts["refused for a real conflict"] += 1
            self.stack = []
        elif any(words in said for words in FAIR_REFUSALS):
            self.counts["refused as a rebase, or after a revert"] += 1
            self.stack = [] if FAIR_REFUSALS[-1] in said else self.stack
        else:
            self._report(f"{pull} was refused, although git rebases it cleanly")

    def _right_trees(self, pull: StackedPull, onto: str) -> list[str | None]:
        """Return the trees that git gives for its own commits, one by one and as one change. None is a conflict."""
        git = self.project.git
        start = f"{pull.commits[0]}^"
        own = self._pick(pull.commits, start)
        squashed = git("commit-tree", own, "-p", start, "-m", "As one").strip() if own else ""
        return [self._pick(pull.commits, onto), *([self._pick([squashed], onto)] if squashed else [])]

    def _pick(self, commits: list[str], onto: str) -> str | None:
        git = self.project.git
        git("checkout", "--quiet", "--detach", onto)
        git("cherry-pick", "--keep-redundant-commits", *commits, check=False)
        if git("ls-files", "--unmerged"):
            git("cherry-pick", "--abort")
            return None
        return self._tree("HEAD")

    def _settle(self, pulls: list[StackedPull]) -> str:
        """Let Gitea catch up, read the pull requests as a careful caller would, and return the head of main."""
        self.project.gitea.flush_queues()
        self.mcp.get_pull_request_diff(repo=self.project.name, numbers=[pull.number for pull in pulls])
        return self._fetch("main")

    def _move_to_main(self, pull: StackedPull) -> None:
        self.project.gitea.flush_queues()
        self.project.api("PATCH", f"/pulls/{pull.number}", {"base": "main"})

    def _is_being_checked(self, pull: StackedPull) -> bool:
        self._read(pull)  # which starts a check that was put off
        query = 'SELECT status FROM pull_request WHERE base_repo_id = ? AND "index" = ?'
        return self.project.gitea.sql(query, self.project.get()["id"], pull.number)[0]["status"] == 1

    def _read(self, pull: StackedPull) -> dict:
        return self.project.get(f"/pulls/{pull.number}")

    def _commit(self, branch: str, files: dict[str, str | None]) -> str:
        self.project.git("checkout", "--quiet", "--detach", self._fetch(branch))
        sha = self.project.commit(files, f"Change {next(self._values)}")
        self.project.git("push", "--quiet", self.project.remote, f"{sha}:refs/heads/{branch}")
        return sha

    def _fetch(self, branch: str) -> str:
        self.project.git("fetch", "--quiet", self.project.remote, f"refs/heads/{branch}")
        return self.project.git("rev-parse", "FETCH_HEAD").strip()

    def _tree(self, commit: str) -> str:
        return self.project.git("rev-parse", f"{commit}^{{tree}}").strip()

    def _note(self, line: str) -> None:
        self.history.append(line)
        if self.options.log:
            self.options.log(line)

    def _report(self, violation: str) -> None:
        self.reports.append("\n    ".join([f"Stacks: {violation}. The steps:", *self.history]))
        self._note(f"VIOLATION: {violation}")
        self.stack = []


class StackMoves(stateful.RuleBasedStateMachine):
    def __init__(self, run: StackRun) -> None:
        super().__init__()
        self.run = run

    def _may_move(self) -> bool:
        if not self.run.is_over:
            self.run.ensure_stack()
        return not self.run.is_over

    @stateful.rule(count=st.integers(1, 4), style=STYLES, deletes=st.booleans())
    def merge_in_one_call(self, count: int, style: str, deletes: bool) -> None:
        if self._may_move():
            self.run.merge(count, style, deletes=deletes, in_parallel=False)

    @stateful.rule(count=st.integers(2, 4), style=STYLES, deletes=st.booleans())
    def merge_in_parallel(self, count: int, style: str, deletes: bool) -> None:
        if self._may_move():
            self.run.merge(count, style, deletes=deletes, in_parallel=True)

    @stateful.rule(style=STYLES, deletes=st.booleans())
    def merge_on_the_web_page(self, style: str, deletes: bool) -> None:
        if self._may_move():
            self.run.merge_on_the_web_page(style, deletes)

    @stateful.rule()
    def add_to_a_lower_one(self) -> None:
        if self._may_move():
            self.run.add_commit(self.run.random.choice(self.run.stack[:-1] or self.run.stack))

    @stateful.rule(updates=st.booleans())
    def push_to_main(self, updates: bool) -> None:
        if self._may_move():
            self.run.push_to_main()
            if updates:
                self.run.update()


def explore_stacks(clients: Clients, options: Options) -> StackRun:
    run = StackRun(clients, options)
    while not run.is_over:
        play(lambda: StackMoves(run), run.random)
    return run


def _text(values: list[str]) -> str:
    """Return lines that are far enough apart for git to merge them one by one."""
    return "".join(f"line {line}: {value}\n\n\n\n" for line, value in enumerate(values))
