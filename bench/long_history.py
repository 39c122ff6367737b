"""A seeded history of many years over real source files, written by `git fast-import`."""

import itertools
import random
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from bench.world import LIBRARY, NOT_SOURCE
from lab.project import Files, Project

FILES = 1_500
BUSY_FILE = "lib/textwrap.py"
"""The file that changes most often."""
AUTHORS = ("Ada Okafor", "Bo Lindqvist", "Chen Wei", "Dana Ruiz", "Emil Novak", "Farah Aziz", "Gus Meyer", "Hana Sato")
VERBS = ("Fix", "Simplify", "Speed up", "Document", "Test", "Harden", "Tidy", "Extend")
TOPICS = ("timeout", "encoding", "locale", "buffer", "symlink", "overflow", "deadlock", "padding", "rounding", "retry")
CAUSES = ("empty input", "a slow disk", "Windows", "long lines", "two threads", "a closed pipe", "a leap second")
FIRST_DAY, SECONDS_APART = 1_420_070_400, 6 * 3600
MERGE_EVERY = 20


def write_history(project: Project, commits: int = 15_000, tags: int = 200) -> None:
    """Into the project's clone, with main checked out."""
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=project.clone, stdin=subprocess.PIPE) as git:
        git.stdin.writelines(_stream(commits, tags))
    assert git.returncode == 0
    project.git("reset", "--quiet", "--hard", "main")


def push_onto(project: Project, branch: str, files: Files, message: str, start: str = "") -> str:
    """One commit on the branch as Gitea has it, or on a new one from `start`. No other branch is pushed."""
    project.git("fetch", "--quiet", "--no-tags", project.remote, start or branch)
    project.git("checkout", "--quiet", "--detach", "FETCH_HEAD")
    sha = project.commit(files, message)
    project.git("push", "--quiet", project.remote, f"HEAD:refs/heads/{branch}")
    return sha


@cache
def sources() -> dict[str, str]:
    """Modules of a usual size. Where the standard library has too few, they come again in other folders."""
    modules = {}
    for file in sorted(LIBRARY.glob("*.py")) + sorted(LIBRARY.glob("[!s]*/**/*.py")):
        path = file.relative_to(LIBRARY)
        if 1_000 < file.stat().st_size < 25_000 and not any(path.parents[-2:][0].match(name) for name in NOT_SOURCE):
            text = file.read_bytes()
            if text.isascii() and b"\r" not in text and b"\f" not in text:
                modules[path.as_posix()] = text.decode()
    folders = itertools.chain(["lib"], (f"vendor/copy{number}" for number in itertools.count(1)))
    everything = ((f"{folder}/{path}", text) for folder in folders for path, text in modules.items())
    return dict(itertools.islice(everything, FILES))


def _stream(commits: int, tags: int) -> Iterator[bytes]:
    choice, marks = random.Random(1), itertools.count(1)
    paths = sorted(sources(), key=lambda path: (path != BUSY_FILE, choice.random()))
    weights = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(paths))))
    touched = [paths] + [
        sorted(set(choice.choices(paths, cum_weights=weights, k=choice.choice((1, 1, 1, 2, 3)))))
        for _ in range(commits - 1)
    ]
    numbers_by_path = defaultdict(list)
    for number, changed in enumerate(touched):
        for path in changed:
            numbers_by_path[path].append(number)

    # A file's versions come in a row, since fast-import makes a delta only against the blob before.
    changes = [""] * commits
    for path, numbers in numbers_by_path.items():
        for number, text in zip(numbers, _versions(sources()[path], numbers, choice), strict=True):
            mark = next(marks)
            changes[number] += f"M 100644 :{mark} {path}\n"
            yield f"blob\nmark :{mark}\n{_data(text)}".encode()

    head = 0
    for number, changed in enumerate(touched):
        message, stamp = _message(changed[0], choice), _stamp(number, choice)
        parent, head = head, next(marks)
        yield _commit(head, stamp, message if number else "Import the library\n", "", changes[number])
        if number % MERGE_EVERY == MERGE_EVERY - 1:
            side, head = head, next(marks)
            parents = f"from :{parent}\nmerge :{side}\n"
            yield _commit(head, stamp, f"Merge branch 'topic-{number}'\n", parents, changes[number])
        release, rest = divmod(number + 1, commits // tags)
        if not rest:
            tag = f"v{release // 10}.{release % 10}.0"
            yield f"tag {tag}\nfrom :{head}\ntagger {stamp}\n{_data(f'Release {tag}')}".encode()


def _versions(text: str, numbers: list[int], choice: random.Random) -> Iterator[str]:
    """Each edit moves a few lines about, and adds a name that no other commit has."""
    yield text
    original = text.splitlines(keepends=True)
    lines = list(original)
    for number in numbers[1:]:
        at, source = choice.randrange(len(lines)), choice.randrange(len(original))
        added = [f"{choice.choice(TOPICS).upper()}_{number:05} = {choice.randrange(1000)}\n"]
        lines[at : at + choice.randrange(4)] = added + original[source : source + choice.randrange(3)]
        yield "".join(lines)


def _message(path: str, choice: random.Random) -> str:
    function = choice.choice(re.findall(r"def (\w+)", sources()[path]) or ["the module"])
    subject = f"{choice.choice(VERBS)} {function} in {path.rpartition('/')[2]}"
    return f"{subject}\n\nThe {choice.choice(TOPICS)} went wrong with {choice.choice(CAUSES)}.\n"


def _stamp(number: int, choice: random.Random) -> str:
    author = choice.choice(AUTHORS)
    return f"{author} <{author.split()[0].lower()}@example.com> {FIRST_DAY + number * SECONDS_APART} +0000"


def _commit(mark: int, stamp: str, message: str, parents: str, changes: str) -> bytes:
    people = f"author {stamp}\ncommitter {stamp}\n"
    return f"commit refs/heads/main\nmark :{mark}\n{people}{_data(message)}{parents}{changes}\n".encode()


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
