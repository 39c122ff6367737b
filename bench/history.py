"""Questions to a long history, beside git's own answer to them."""

import re
import shutil
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.long_history import BUSY_FILE, push_onto, sources, write_history
from bench.measure import (
    MOST_MEGABYTES,
    OURS,
    Row,
    Wire,
    ratio_row,
    seconds,
    side_by_side,
    table,
    variables_for,
    verdict,
    wait_until_idle,
    wired,
)
from lab.project import Project
from lab.server import GIT_ENVIRONMENT, running_gitea
from lab.session import plain_environment

ROUNDS, CHANGED_FILES = 3, 1_000


@dataclass(eq=False)
class Question:
    name: str
    tool: str
    arguments: dict[str, object]
    command: list[str]
    ours: str = r"^([0-9a-f]{7})"
    gits: str = r"^([0-9a-f]{7})"
    """Patterns for the facts in each answer."""
    is_one_page: bool = True


def run() -> None:
    with running_gitea() as gitea:
        project = Project(gitea, "long")
        write_history(project)
        project.publish()
        wide = {path: (project.clone / path).read_bytes() + b"# Reviewed\n" for path in list(sources())[:CHANGED_FILES]}
        push_onto(project, "wide", wide, "Mark as reviewed", start="main")
        wait_until_idle(gitea)
        commits, tags = project.git("rev-list", "--count", "main").strip(), project.git("tag").count("\n")
        print(
            f"{int(commits):,} commits, {tags} tags, {len(sources()):,} files, {project.get()['size'] / 1e3:.0f} MB\n"
        )
        table(["", "Ours", "Beside", "Ratio", "Target"], Trial(project).rows())


def _questions(project: Project) -> list[Question]:
    name = min(re.findall(r"^[A-Z]+_\d{5}", project.git("show", f"main:{BUSY_FILE}"), re.MULTILINE))
    log = ["log", "--max-count=50", "--format=%H %as %an: %s", "main"]
    words = ["--regexp-ignore-case", "--all-match", "--grep=deadlock", "--grep=leap", "--grep=harden"]
    return [
        Question(
            "blame",
            "blame",
            {"path": BUSY_FILE, "end_line": 150},
            ["blame", "--root", "-L1,150", "main", "--", BUSY_FILE],
        ),
        Question("list_commits with changed", "list_commits", {"changed": name}, [*log, f"-S{name}"]),
        Question("list_commits with query", "list_commits", {"query": "deadlock leap harden"}, [*log, *words]),
        Question(
            "A comparison of 1,000 files",
            "compare_commits",
            {"base": "main", "head": "wide", "diff": True},
            ["diff", "main...wide"],
            ours=r"^File (\S+?):?\s",
            gits=r"^\+\+\+ b/(\S+)",
            is_one_page=False,
        ),
    ]


class Trial:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._copy, self._cache = project.gitea.home / "copy.git", Path(variables_for(project)["GITEA_CACHE_DIR"])
        self._peak_megabytes = 0.0

    def rows(self) -> Iterator[Row]:
        blame, changed, query, comparison = _questions(self._project)
        most = {comparison: 3, changed: 1.5, query: 1.5, blame: 1.5}
        timings: defaultdict[Question, list[tuple[float, float]]] = defaultdict(list)
        after_commit = []
        for _ in range(ROUNDS):
            cloned = self._clone()
            for question in most:
                with self._fresh_process() as wire:
                    asked, first = self._first(wire, question)
                    timings[question].append((first, cloned + asked))
                    if question is blame:  # the last of its round, since the clone then falls behind
                        after_commit.append((self._after_a_commit(wire, blame), first))
        for question in reversed(most):
            first, gits = _medians(timings[question])
            yield ratio_row(f"{question.name}, first", first, "a bare clone and git", gits, most[question])
        yield from self._warm(blame, changed, query)
        later, first = _medians(after_commit)
        yield ratio_row("blame, after one new commit", later, "the first", first, 0.1)
        is_small = self._peak_megabytes < MOST_MEGABYTES
        yield "Peak memory", f"{self._peak_megabytes:.0f} MB", "", "", f"{MOST_MEGABYTES} MB: {verdict(is_small)}"

    def _clone(self) -> float:
        shutil.rmtree(self._copy, ignore_errors=True)
        return seconds(partial(_git, self._copy.parent, "clone", "--bare", self._project.remote, self._copy.name))

    def _first(self, wire: Wire, question: Question) -> tuple[float, float]:
        answers = []
        asked = seconds(lambda: answers.append(_git(self._copy, *question.command)))
        first = seconds(lambda: answers.append(wire.call(question.tool, **question.arguments)))
        _check(question, *answers)
        return asked, first

    def _warm(self, *questions: Question) -> Iterator[Row]:
        with self._fresh_process() as wire:
            wire.call(questions[0].tool, **questions[0].arguments)
            wire.wait_until_idle()
            for question in questions:
                ask = partial(wire.call, question.tool, **question.arguments)
                rounds = ROUNDS if "changed" in question.arguments else 11
                ours, gits = side_by_side(rounds, ask, partial(_git, self._copy, *question.command))
                yield ratio_row(f"{question.name}, warm", ours, "git in a clone", gits, 1.5, plus=0.05)

    def _after_a_commit(self, wire: Wire, question: Question) -> float:
        answers = []
        sha = push_onto(self._project, "main", {BUSY_FILE: b"# New\n" + self._project.read(BUSY_FILE)}, "Add a line")
        wait_until_idle(self._project.gitea)
        wire.wait_until_idle()
        took = seconds(lambda: answers.append(wire.call(question.tool, **question.arguments)))
        assert sha[:7] in re.findall(question.ours, answers[0], re.MULTILINE), answers[0]
        return took

    @contextmanager
    def _fresh_process(self) -> Iterator[Wire]:
        shutil.rmtree(self._cache, ignore_errors=True)
        with wired(OURS, variables_for(self._project)) as wire:
            wire.watch_memory()
            yield wire
        self._peak_megabytes = max(self._peak_megabytes, wire.peak_megabytes)


def _medians(rounds: list[tuple[float, float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def _check(question: Question, gits_answer: str, our_answer: str) -> None:
    gits = set(re.findall(question.gits, gits_answer, re.MULTILINE))
    ours = set(re.findall(question.ours, our_answer, re.MULTILINE))
    is_same = ours == gits if question.is_one_page else ours <= gits
    assert ours and is_same, f"{question.name} differs from git's answer:\n{our_answer[:2000]}"


def _git(folder: Path, *arguments: str) -> str:
    """In a session of its own, as the server runs git: on a busy Linux, that decides its share of the processor."""
    options = {"cwd": folder, "env": plain_environment() | GIT_ENVIRONMENT, "start_new_session": True}
    return subprocess.run(["git", *arguments], check=True, capture_output=True, **options).stdout.decode()
